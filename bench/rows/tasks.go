package rows

import (
	"context"
	"errors"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/bench/measure"
	"github.com/troupe-go/troupe/objects"
	"github.com/troupe-go/troupe/tasks"
)

var (
	increment = tasks.Define("bench.increment", func(_ context.Context, n int) (int, error) { return n + 1, nil })
	countTo   = tasks.DefineStream("bench.count-to", func(_ context.Context, n int, yield func(int) error) (err error) {
		for i := 0; i < n && err == nil; i++ {
			err = yield(i)
		}
		return err
	})
)

// taskRows do the same work as the rows of those names in bench/peers/ray.
func taskRows() []measure.Row {
	return append([]measure.Row{
		{Name: "start", Unit: "s", Run: start},
		clientRow("task-sync", "ops/s", troupe.Config{}, taskSync),
	}, measure.Sized(
		clientRow("task-fanout", "ops/s", troupe.Config{}, taskFanout),
		clientRow("task-chain", "ops/s", troupe.Config{}, taskChain),
		clientRow("stream", "ops/s", troupe.Config{}, stream),
	)...)
}

// expectRef checks a ref's value, and releases it.
func expectRef(ctx context.Context, ref objects.Ref[int], want int) error {
	defer ref.Release()
	got, err := ref.Get(ctx)
	if err != nil {
		return err
	}
	return expect(got, want)
}

func start(ctx context.Context, _ *measure.Env) (measure.Result, error) {
	began := time.Now()
	node, err := troupe.Start(ctx, troupe.Config{})
	if err != nil {
		return measure.Result{}, err
	}
	err = expectRef(ctx, increment.Go(ctx, node, 0), 1)
	return measure.Result{Value: time.Since(began).Seconds()}, errors.Join(err, node.Close())
}

func taskSync(ctx context.Context, c *cluster) (measure.Result, error) {
	return measure.Steady(c.env.Window, 1, func() error { return expectRef(ctx, increment.Go(ctx, c, 0), 1) })
}

func taskFanout(ctx context.Context, c *cluster) (measure.Result, error) {
	round := c.env.Size(round)
	refs := make([]objects.Ref[int], round)
	return measure.Steady(c.env.Window, round, func() error {
		for i := range refs {
			refs[i] = increment.Go(ctx, c, i)
		}
		defer release(refs)
		values, err := objects.GetAll(ctx, refs)
		for i := 0; i < round && err == nil; i++ {
			err = expect(values[i], i+1)
		}
		return err
	})
}

func taskChain(ctx context.Context, c *cluster) (measure.Result, error) {
	length := c.env.Size(500)
	return measure.Steady(c.env.Window, length, func() error {
		ref := increment.Go(ctx, c, 0)
		for range length - 1 {
			last := ref
			ref = increment.Then(ctx, c, last)
			last.Release()
		}
		return expectRef(ctx, ref, length)
	})
}

func stream(ctx context.Context, c *cluster) (measure.Result, error) {
	items := c.env.Size(2000)
	return measure.Steady(c.env.Window, items, func() error {
		sum := 0
		for n, err := range countTo.Go(ctx, c, items).Values(ctx) {
			if err != nil {
				return err
			}
			sum += n
		}
		return expect(sum, items*(items-1)/2)
	})
}
