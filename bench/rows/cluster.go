package rows

// The rows that need more than one worker.

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/bench/measure"
	"github.com/troupe-go/troupe/objects"
	"github.com/troupe-go/troupe/tasks"
)

const nodeWorker = "node"

var (
	filled = tasks.Define("bench.filled", func(_ context.Context, size int) ([]byte, error) { return bytes.Repeat([]byte{1}, size), nil })
	bump   = tasks.Define("bench.bump", func(_ context.Context, block []byte) ([]byte, error) {
		for i := range block {
			block[i]++
		}
		return block, nil
	})
	// checksum reads in place, as a Ray task reads its NumPy argument.
	checksum = tasks.Define("bench.checksum", func(ctx context.Context, ref objects.Ref[[]byte]) (sum int, err error) {
		err = ref.View(ctx, func(block []byte) error {
			for i := 0; i < len(block); i += page {
				sum += int(block[i])
			}
			return nil
		})
		return sum, err
	})

	near, far = tasks.Needs("near", 1), tasks.Needs("far", 1)
)

// nodeSpec is the part of a worker's Config that a row chooses.
type nodeSpec struct {
	Name       string
	Join, NATS []string
	Resource   string
	Plaintext  bool
}

func serveNode(ctx context.Context, arg string, serve func(addr string)) error {
	var spec nodeSpec
	if err := json.Unmarshal([]byte(arg), &spec); err != nil {
		return err
	}
	node, err := troupe.Start(ctx, troupe.Config{Name: spec.Name, Join: spec.Join, NATS: spec.NATS, Plaintext: spec.Plaintext, Resources: map[string]float64{spec.Resource: 1}})
	if err != nil {
		return err
	}
	serve(node.Addr())
	return node.Close()
}

// cluster is a Client node and its workers.
type cluster struct {
	*troupe.Node
	env  *measure.Env
	spec nodeSpec
}

func (c *cluster) add(ctx context.Context, name, resource string) error {
	c.spec.Name, c.spec.Resource = name, resource
	arg, err := json.Marshal(c.spec)
	if err != nil {
		return err
	}
	addr, err := c.env.StartWorker(ctx, nodeWorker, string(arg))
	if c.spec.Join == nil && c.spec.NATS == nil {
		c.spec.Join = []string{addr}
	}
	return err
}

// clusterRow runs work with a worker for each of the resources.
func clusterRow(name, unit string, plaintext bool, resources []string, work clusterWork) measure.Row {
	return measure.Row{Name: name, Unit: unit, Run: func(ctx context.Context, env *measure.Env) (measure.Result, error) {
		c := &cluster{env: env, spec: nodeSpec{Plaintext: plaintext}}
		return c.run(ctx, resources, work)
	}}
}

type clusterWork func(context.Context, *cluster) (measure.Result, error)

// run gives each node the next of the external servers, if there are any.
func (c *cluster) run(ctx context.Context, resources []string, work clusterWork) (r measure.Result, err error) {
	servers := c.spec.NATS
	useServer := func(i int) {
		if len(servers) > 0 {
			c.spec.NATS = []string{servers[i%len(servers)]}
		}
	}
	for i, resource := range resources {
		useServer(i)
		if err := c.add(ctx, resource, resource); err != nil {
			return r, err
		}
	}
	useServer(len(resources))
	if c.Node, err = troupe.Start(ctx, troupe.Config{Client: true, Join: c.spec.Join, NATS: c.spec.NATS, Plaintext: c.spec.Plaintext}); err != nil {
		return r, err
	}
	r, err = work(ctx, c)
	return r, errors.Join(err, c.Close())
}

var one, two = []string{"near"}, []string{"near", "far"}

// workerRow runs work with one worker.
func workerRow(name, unit string, work clusterWork) measure.Row {
	return clusterRow(name, unit, false, one, work)
}

func clusterRows() []measure.Row {
	return append(measure.Sized(clusterRow("transfer", "GiB/s", false, two, transfer)),
		clusterRow("transfer-plaintext", "GiB/s", true, two, transfer),
		clusterRow("recover", "s", false, two, recovery),
	)
}

func transfer(ctx context.Context, c *cluster) (measure.Result, error) {
	size := c.env.Size(large)
	return bulkRate(c.env.Window, size, func() error { return transferOnce(ctx, c, size) })
}

func transferOnce(ctx context.Context, c *cluster, size int) error {
	block := filled.Go(ctx, c, size, far)
	defer block.Release()
	return expectRef(ctx, checksum.Go(ctx, c, block, near), size/page)
}

func recovery(ctx context.Context, c *cluster) (measure.Result, error) {
	ref := filled.Go(ctx, c, mib, far)
	for range 10 {
		last := ref
		ref = bump.Then(ctx, c, last, far)
		last.Release()
	}
	defer ref.Release()
	if _, _, err := objects.Wait(ctx, []objects.Ref[[]byte]{ref}, 1); err != nil {
		return measure.Result{}, err
	}
	if err := c.add(ctx, "spare", "far"); err != nil {
		return measure.Result{}, err
	}
	began := time.Now()
	if err := c.env.KillWorker(1); err != nil {
		return measure.Result{}, err
	}
	block, err := ref.Get(ctx)
	if err != nil {
		return measure.Result{}, err
	}
	return measure.Result{Value: time.Since(began).Seconds()}, expect(int(block[0]), 11)
}
