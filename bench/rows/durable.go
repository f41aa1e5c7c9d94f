package rows

// The rows of durable actors. Their store is on disk, synced before each
// acknowledgement.

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/bench/measure"
	"github.com/troupe-go/troupe/transport/broker"
)

const durableWorker = "durable"

type ledger struct{ Total int }

func newLedger(ctx context.Context, _ string) (*ledger, error) {
	l := new(ledger)
	return l, actors.Persist(ctx, l)
}

func (l *ledger) add(_ context.Context, n int) (int, error) {
	l.Total += n
	return l.Total, nil
}

var (
	ledgerType = actors.Define("bench.ledger", newLedger)
	credit     = actors.Method(ledgerType, "add", (*ledger).add)

	accountType = actors.Define("bench.account", newLedger, actors.IdleStop(100*time.Millisecond))
	deposit     = actors.Method(accountType, "add", (*ledger).add)
)

func durableRows() []measure.Row {
	return []measure.Row{
		{Name: "durable-64", Unit: "ops/s", Run: withStore(durable64)},
		{Name: "failover", Unit: "s", Run: withStore(failover)},
		{Name: "keyed", Unit: "ops/s", Run: func(ctx context.Context, _ *measure.Env) (measure.Result, error) { return keyed(ctx, 10_000) }},
		{Name: "keyed-100k", Unit: "ops/s", Slow: true, Run: func(ctx context.Context, _ *measure.Env) (measure.Result, error) { return keyed(ctx, 100_000) }},
		{Name: "swap-loop", Unit: "ops/s", Slow: true, Run: swapLoop},
	}
}

func inTempDir(work func(dir string) error) error {
	dir, err := os.MkdirTemp("", "troupe-bench-")
	if err != nil {
		return err
	}
	return errors.Join(work(dir), os.RemoveAll(dir))
}

func serveDurable(ctx context.Context, _ string, serve func(addr string)) error {
	return inTempDir(func(dir string) error {
		node, err := troupe.Start(ctx, troupe.Config{Name: "store", DataDir: dir})
		if err != nil {
			return err
		}
		serve(node.Addr())
		return node.Close()
	})
}

func withStore(work func(context.Context, *cluster) (measure.Result, error)) func(context.Context, *measure.Env) (measure.Result, error) {
	return func(ctx context.Context, env *measure.Env) (r measure.Result, err error) {
		addr, err := env.StartWorker(ctx, durableWorker, "")
		if err != nil {
			return r, err
		}
		c := &cluster{env: env, spec: nodeSpec{Join: []string{addr}}}
		return c.run(ctx, nil, work)
	}
}

func durable64(ctx context.Context, c *cluster) (measure.Result, error) {
	h, err := ledgerType.Spawn(ctx, c, "", actors.Named("ledger"), actors.On("store"))
	if err != nil {
		return measure.Result{}, err
	}
	return countedCalls(ctx, c.env.Window, 64, func(ctx context.Context, n int) (int, error) { return credit.Call(ctx, h, n) })
}

// swapLoop is what durable-64 is compared with: one compare-and-swap for each
// call, on the same kind of store and from within its process.
func swapLoop(ctx context.Context, env *measure.Env) (r measure.Result, err error) {
	err = inTempDir(func(dir string) error {
		b, err := broker.Open(ctx, broker.Config{Store: true, DataDir: dir})
		if err != nil {
			return err
		}
		defer b.Close()
		nc, err := b.Connect(ctx, "")
		if err != nil {
			return err
		}
		js, err := jetstream.New(nc)
		if err != nil {
			return err
		}
		bucket, err := js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: "loop"})
		if err != nil {
			return err
		}
		var revision uint64
		r, err = measure.Calls(ctx, env.Window, 1, func(ctx context.Context, _ int) (err error) {
			revision, err = bucket.Update(ctx, "total", strconv.AppendUint(nil, revision, 10), revision)
			return err
		})
		return err
	})
	return r, err
}

// failover times a call that is made as its actor's process is killed.
func failover(ctx context.Context, c *cluster) (r measure.Result, err error) {
	if err := c.add(ctx, "doomed", "doomed"); err != nil {
		return r, err
	}
	h, err := ledgerType.Spawn(ctx, c, "", actors.Named("ledger"), actors.On("doomed"))
	if err == nil {
		_, err = credit.Call(ctx, h, 1)
	}
	began := time.Now()
	if err = errors.Join(err, c.env.KillWorker(1)); err != nil {
		return r, err
	}
	total, err := credit.Call(ctx, h, 1)
	return measure.Result{Value: time.Since(began).Seconds()}, errors.Join(err, expect(total, 2))
}

// keyed starts n durable keyed actors, changes each once and lets it be put away.
// It fails if the heap is not flat, beyond the store's own index of the keys.
func keyed(ctx context.Context, n int) (r measure.Result, err error) {
	const callers, perKey, slack = 64, 512, 32 * mib
	heap := func() int {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int(m.HeapAlloc)
	}
	err = inTempDir(func(dir string) error {
		node, err := troupe.Start(ctx, troupe.Config{DataDir: dir})
		if err != nil {
			return err
		}
		before := heap()
		r, err = measure.Each(n, callers, func(key int) error {
			total, err := deposit.Call(ctx, actors.Keyed(accountType, node, strconv.Itoa(key)), 1)
			return errors.Join(err, expect(total, 1))
		})
		if grown := heap() - before; grown > slack+n*perKey {
			err = errors.Join(err, fmt.Errorf("the heap grew by %d MiB", grown/mib))
		}
		return errors.Join(err, node.Close())
	})
	return r, err
}
