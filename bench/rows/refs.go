package rows

// The rows of values that hold many refs. They count refs.

import (
	"context"

	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/bench/measure"
	"github.com/troupe-go/troupe/objects"
	"github.com/troupe-go/troupe/tasks"
)

type intRefs = []objects.Ref[int]

var (
	sumMethod = actors.Method(counterType, "sum", func(_ *counter, ctx context.Context, refs intRefs) (int, error) { return sumRefs(ctx, refs) })
	sumTask   = tasks.Define("bench.sum", sumRefs)
)

// sumRefs reads the refs and releases them.
func sumRefs(ctx context.Context, refs intRefs) (sum int, err error) {
	defer release(refs)
	values, err := objects.GetAll(ctx, refs)
	for _, v := range values {
		sum += v
	}
	return sum, err
}

func refRows() []measure.Row {
	return measure.Sized(
		refRow("refs-call", func(ctx context.Context, _ *cluster, h handle, refs intRefs) (int, error) {
			return sumMethod.Call(ctx, h, refs)
		}),
		refRow("refs-task", func(ctx context.Context, c *cluster, _ handle, refs intRefs) (int, error) {
			sum := sumTask.Go(ctx, c, refs)
			defer sum.Release()
			return sum.Get(ctx)
		}),
		refRow("refs-object", func(ctx context.Context, c *cluster, _ handle, refs intRefs) (int, error) {
			all, err := objects.Put(ctx, c, refs)
			if err != nil {
				return 0, err
			}
			defer all.Release()
			sum := sumTask.Then(ctx, c, all)
			defer sum.Release()
			return sum.Get(ctx)
		}),
	)
}

// refRow puts 10,000 integers, has the worker add them up, and releases them.
func refRow(name string, sum func(context.Context, *cluster, handle, intRefs) (int, error)) measure.Row {
	return workerRow(name, "refs/s", func(ctx context.Context, c *cluster) (measure.Result, error) {
		h, err := c.counter(ctx)
		if err != nil {
			return measure.Result{}, err
		}
		n := c.env.Size(10_000)
		return measure.Rate(c.env.Window, n, func() error {
			refs, err := putInts(ctx, c, n)
			defer release(refs)
			if err != nil {
				return err
			}
			got, err := sum(ctx, c, h, refs)
			if err != nil {
				return err
			}
			return expect(got, n*(n-1)/2)
		})
	})
}

func putInts(ctx context.Context, h objects.Host, n int) (refs intRefs, err error) {
	refs = make(intRefs, n)
	for i := 0; i < n && err == nil; i++ {
		refs[i], err = objects.Put(ctx, h, i)
	}
	return refs, err
}
