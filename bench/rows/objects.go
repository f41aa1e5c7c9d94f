package rows

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/bench/measure"
	"github.com/troupe-go/troupe/bench/workload"
	"github.com/troupe-go/troupe/objects"
)

const (
	mib, gib = 1 << 20, 1 << 30
	large    = 64 * mib
	page     = 4096
	round    = 1000 // calls in flight, or small operations between looks at the clock
)

// objectRows do the same work as the rows of those names in bench/peers/ray.
func objectRows() []measure.Row {
	return append([]measure.Row{
		clientRow("lookup", "ops/s", troupe.Config{}, lookup),
		clientRow("put-get-small", "ops/s", troupe.Config{}, putGetSmall),
		clientRow("spill", "GiB/s", troupe.Config{ObjectMemory: 256 * mib}, spill),
	}, measure.Sized(
		clientRow("call-pipelined", "ops/s", troupe.Config{}, callPipelined),
		clientRow("put-large", "GiB/s", troupe.Config{}, putLarge[byte](large)),
		clientRow("put-large-floats", "GiB/s", troupe.Config{}, putLarge[float64](large/8)),
		clientRow("get-large", "GiB/s", troupe.Config{}, getLarge),
	)...)
}

func callPipelined(ctx context.Context, c *cluster) (measure.Result, error) {
	h, err := counterType.Lookup(ctx, c, workload.CounterName(0))
	if err != nil {
		return measure.Result{}, err
	}
	round := c.env.Size(round)
	refs, sent := make([]objects.Ref[int], round), 0
	return measure.Steady(c.env.Window, round, func() error {
		for i := range refs {
			refs[i] = add.Go(ctx, h, 1)
		}
		defer release(refs)
		totals, err := objects.GetAll(ctx, refs)
		for i := 0; i < round && err == nil; i++ {
			sent++
			err = expect(totals[i], sent)
		}
		return err
	})
}

func lookup(ctx context.Context, c *cluster) (measure.Result, error) {
	name := workload.CounterName(0)
	var h handle
	r, err := measure.Steady(c.env.Window, round, func() (err error) {
		for i := 0; i < round && err == nil; i++ {
			h, err = counterType.Lookup(ctx, c, name)
		}
		return err
	})
	if err != nil {
		return r, err
	}
	total, err := add.Call(ctx, h, 1)
	if err != nil {
		return r, err
	}
	return r, expect(total, 1)
}

func putGetSmall(ctx context.Context, c *cluster) (measure.Result, error) {
	return measure.Steady(c.env.Window, round, func() error {
		for i := range round {
			ref, err := objects.Put(ctx, c, i)
			if err != nil {
				return err
			}
			got, err := ref.Get(ctx)
			ref.Release()
			if err == nil {
				err = expect(got, i)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func putLarge[T byte | float64](n int) clusterWork {
	return func(ctx context.Context, c *cluster) (measure.Result, error) {
		n := c.env.Size(n)
		block := ones[T](n)
		r, err := bulkRate(c.env.Window, c.env.Size(large), func() error {
			ref, err := objects.Put(ctx, c, block)
			if err == nil {
				ref.Release()
			}
			return err
		})
		if err != nil {
			return r, err
		}
		ref, err := objects.Put(ctx, c, block)
		if err != nil {
			return r, err
		}
		defer ref.Release()
		return r, ref.View(ctx, expectOnes[T](n))
	}
}

// getLarge times Get, which gives the caller a copy of its own.
func getLarge(ctx context.Context, c *cluster) (measure.Result, error) {
	large := c.env.Size(large)
	ref, err := objects.Put(ctx, c, ones[byte](large))
	if err != nil {
		return measure.Result{}, err
	}
	defer ref.Release()
	return bulkRate(c.env.Window, large, func() error {
		block, err := ref.Get(ctx)
		if err != nil {
			return err
		}
		return expectOnes[byte](large)(block)
	})
}

func spill(ctx context.Context, c *cluster) (measure.Result, error) {
	const count, size = 128, 16 * mib
	block := ones[byte](size)
	var refs []objects.Ref[[]byte]
	defer func() { release(refs) }()
	start := time.Now()
	for range count {
		ref, err := objects.Put(ctx, c, block)
		if err != nil {
			return measure.Result{}, err
		}
		refs = append(refs, ref)
	}
	for _, ref := range refs {
		if err := ref.View(ctx, expectOnes[byte](size)); err != nil {
			return measure.Result{}, err
		}
	}
	return measure.Result{Value: count * size / gib / time.Since(start).Seconds()}, nil
}

func release[T any](refs []objects.Ref[T]) {
	for _, ref := range refs {
		ref.Release()
	}
}

func ones[T byte | float64](n int) []T { return slices.Repeat([]T{1}, n) }

// expectOnes checks a block's length and every 4,096th element.
func expectOnes[T byte | float64](n int) func([]T) error {
	return func(block []T) error {
		for i := 0; i < len(block); i += page {
			if block[i] != 1 {
				return fmt.Errorf("element %d is %v, and should be 1", i, block[i])
			}
		}
		return expect(len(block), n)
	}
}
