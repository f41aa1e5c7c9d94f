package rows

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/bench/measure"
	"github.com/troupe-go/troupe/bench/workload"
)

const countersWorker = "counters"

type counter struct {
	total int
	relay func(context.Context, int) (int, error) // if set, it counts in place of this one
}

func newCounter(_ context.Context, start int) (*counter, error) { return &counter{total: start}, nil }

func (c *counter) add(ctx context.Context, n int) (int, error) {
	if c.relay != nil {
		return c.relay(ctx, n)
	}
	c.total += n
	return c.total, nil
}

func (c *counter) addRecord(ctx context.Context, r workload.Record) (int, error) {
	return c.add(ctx, r.Weight())
}

func (c *counter) addBytes(ctx context.Context, b []byte) (int, error) {
	return c.add(ctx, workload.BytesWeight(b))
}

var (
	counterType = actors.Define("bench.counter", newCounter)
	add         = actors.Method(counterType, "add", (*counter).add)
	addRecord   = actors.Method(counterType, "add-record", (*counter).addRecord)
	addBytes    = actors.Method(counterType, "add-bytes", (*counter).addBytes)
)

type handle = actors.Handle[*counter]

func actorRows() []measure.Row { return workload.Actors[handle](new(counters)) }

// serveCounters hosts as many named counters as arg says.
func serveCounters(ctx context.Context, arg string, serve func(addr string)) error {
	n, err := strconv.Atoi(arg)
	if err != nil {
		return err
	}
	node, err := troupe.Start(ctx, troupe.Config{})
	if err != nil {
		return err
	}
	if _, err = spawnCounters(ctx, node, n); err == nil {
		serve(node.Addr())
	}
	return errors.Join(err, node.Close())
}

func spawnCounters(ctx context.Context, node *troupe.Node, n int, opts ...actors.Option) (measure.Result, error) {
	return measure.Each(n, 64, func(i int) error {
		_, err := counterType.Spawn(ctx, node, 0, append(slices.Clip(opts), actors.Named(workload.CounterName(i)))...)
		return err
	})
}

// counters is the driver's side of the actor rows.
type counters struct{ node *troupe.Node }

func (c *counters) Remote(ctx context.Context, env *measure.Env, n int) ([]handle, error) {
	addr, err := env.StartWorker(ctx, countersWorker, strconv.Itoa(n))
	if err != nil {
		return nil, err
	}
	c.node, err = troupe.Start(ctx, troupe.Config{Join: []string{addr}})
	handles := make([]handle, n)
	for i := 0; i < n && err == nil; i++ {
		handles[i], err = counterType.Lookup(ctx, c.node, workload.CounterName(i))
	}
	return handles, err
}

func (c *counters) Local(ctx context.Context) (err error) {
	c.node, err = troupe.Start(ctx, troupe.Config{})
	return err
}

func (c *counters) Spawn(ctx context.Context) (handle, error) {
	return counterType.Spawn(ctx, c.node, 0)
}

func (*counters) Add(ctx context.Context, h handle, n int) (int, error) { return add.Call(ctx, h, n) }

func (*counters) Tell(ctx context.Context, h handle, n int) error { return add.Tell(ctx, h, n) }

func (*counters) AddRecord(ctx context.Context, h handle, r workload.Record) (int, error) {
	return addRecord.Call(ctx, h, r)
}

func (*counters) AddBytes(ctx context.Context, h handle, b []byte) (int, error) {
	return addBytes.Call(ctx, h, b)
}

func (c *counters) Close() error {
	if c.node == nil {
		return nil
	}
	return c.node.Close()
}
