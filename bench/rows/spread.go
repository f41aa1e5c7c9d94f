package rows

// The rows that spread work over a cluster.

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/troupe-go/troupe/bench/measure"
	"github.com/troupe-go/troupe/bench/workload"
	"github.com/troupe-go/troupe/objects"
	"github.com/troupe-go/troupe/tasks"
)

// uneven holds its CPU for 20 ms if its argument is a multiple of 100.
var uneven = tasks.Define("bench.uneven", func(_ context.Context, n int) (int, error) {
	if n%100 == 0 {
		time.Sleep(20 * time.Millisecond)
	}
	return n, nil
})

func spreadRows() []measure.Row {
	var ten []string
	for i := range 10 {
		ten = append(ten, fmt.Sprint("node-", i))
	}
	return slices.Concat(measure.Sized(
		measure.Row{Name: "lookup-uncached", Unit: "ops/s", Run: lookupUncached},
		clusterRow("task-uneven", "ops/s", false, two, taskUneven),
	), measure.Sized(measure.Slow(
		clusterRow("broadcast", "GiB/s", false, ten, broadcast(ten)),
	)...), []measure.Row{
		clusterRow("latency-transfer", "µs", false, two, latencyBesideTransfer),
		workerRow("latency-echo", "µs", latencyBesideEcho),
	})
}

// lookupUncached looks up names that another node took before this one joined.
func lookupUncached(ctx context.Context, env *measure.Env) (measure.Result, error) {
	n := env.Size(5000)
	addr, err := env.StartWorker(ctx, countersWorker, strconv.Itoa(n))
	if err != nil {
		return measure.Result{}, err
	}
	c := &cluster{env: env, spec: nodeSpec{Join: []string{addr}}}
	return c.run(ctx, nil, func(ctx context.Context, c *cluster) (measure.Result, error) {
		handles := make([]handle, n)
		r, err := measure.Each(n, 64, func(i int) (err error) {
			handles[i], err = counterType.Lookup(ctx, c, workload.CounterName(i))
			return err
		})
		if err == nil {
			_, err = measure.Each(n, 64, func(i int) error {
				total, err := add.Call(ctx, handles[i], 1)
				return cmp.Or(err, expect(total, 1))
			})
		}
		return r, err
	})
}

func taskUneven(ctx context.Context, c *cluster) (measure.Result, error) {
	refs := make(intRefs, c.env.Size(2000))
	return measure.Rate(c.env.Window, len(refs), func() error {
		for i := range refs {
			refs[i] = uneven.Go(ctx, c, i)
		}
		sum, err := sumRefs(ctx, refs)
		return cmp.Or(err, expect(sum, len(refs)*(len(refs)-1)/2))
	})
}

// broadcast counts the bytes that arrive at all of the nodes.
func broadcast(nodes []string) clusterWork {
	return func(ctx context.Context, c *cluster) (measure.Result, error) {
		block, sums := ones[byte](c.env.Size(16*mib)), make(intRefs, len(nodes))
		r, err := measure.Rate(c.env.Window, len(nodes)*len(block), func() error {
			ref, err := objects.Put(ctx, c, block)
			if err != nil {
				return err
			}
			defer ref.Release()
			for i, node := range nodes {
				sums[i] = checksum.Go(ctx, c, ref, tasks.On(node))
			}
			sum, err := sumRefs(ctx, sums)
			return cmp.Or(err, expect(sum, len(nodes)*len(block)/page))
		})
		r.Value /= gib
		return r, err
	}
}

// latencyBesideTransfer calls an actor whose node keeps fetching 64 MiB.
func latencyBesideTransfer(ctx context.Context, c *cluster) (measure.Result, error) {
	return latencyBeside(ctx, c, func() error { return transferOnce(ctx, c, large) })
}

// latencyBesideEcho shares a link with calls that take and return 16 MiB.
func latencyBesideEcho(ctx context.Context, c *cluster) (measure.Result, error) {
	echo, err := viaActor(ctx, c)
	if err != nil {
		return measure.Result{}, err
	}
	block := ones[byte](16 * mib)
	return latencyBeside(ctx, c, func() error {
		got, err := echo(block)
		return cmp.Or(err, expect(len(got), len(block)))
	})
}

func latencyBeside(ctx context.Context, c *cluster, bulk func() error) (measure.Result, error) {
	h, err := c.counter(ctx)
	if err != nil {
		return measure.Result{}, err
	}
	return workload.While(bulk, func() (measure.Result, error) {
		return workload.Latency(ctx, c.env.Window, workload.BesideBulk, h, add.Call)
	})
}
