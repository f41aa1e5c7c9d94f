package objects

import (
	"context"
	"fmt"
	"iter"
	"sync"
	"sync/atomic"

	"github.com/troupe-go/troupe/internal/run"
	"github.com/troupe-go/troupe/objects/engine"
)

// parallelFetches is how many values GetAll brings from other nodes at once.
const parallelFetches = 8

// watch starts to watch refs, for a caller that needs n of them to settle.
func watch[T any](ctx context.Context, refs []Ref[T], n int) (*engine.Watch, error) {
	w, err := engine.NewWatch(ctx, len(refs), func(i int) *engine.Hold { return refs[i].hold() })
	if err == nil && n > len(refs)-len(w.Stuck) {
		err = w.Cycle
	}
	return w, err
}

// GetAll returns the values of refs, in their order. It stops at the first
// failure to arrive, without waiting for the rest.
func GetAll[T any](ctx context.Context, refs []Ref[T]) ([]T, error) {
	defer run.Resume(ctx)
	t, err := typeOf[T]()
	if err != nil {
		return nil, err
	}
	w, err := watch(ctx, refs, len(refs))
	if err != nil {
		w.Close()
		return nil, err
	}
	defer w.Close()
	within, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	values := make([]T, len(refs))
	var failed atomic.Bool
	get := func(i int) {
		var err error
		if values[i], err = engine.GetHeld(within, t, refs[i].hold()); err != nil {
			fail(err)
			failed.Store(true)
		}
	}
	var fetching sync.WaitGroup
	slots := make(chan struct{}, parallelFetches)
	for left := len(refs); left > 0 && !failed.Load(); {
		settled, err := w.Next(within)
		if err != nil {
			failed.Store(true)
		}
		left -= len(settled)
		for _, i := range settled {
			switch {
			case failed.Load():
			case engine.GetTiny(t, refs[i].hold(), &values[i]):
			case refs[i].hold().Remote():
				slots <- struct{}{}
				fetching.Go(func() {
					get(i)
					<-slots
				})
			default:
				get(i)
			}
		}
	}
	if fetching.Wait(); !failed.Load() {
		return values, nil
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return nil, context.Cause(within)
}

// Wait returns once n of refs have settled, with the first n to do so and the
// rest, both in the order of refs. A failure counts as settled. If ctx ends
// first, it returns those that have, and ctx's error. It fetches no large value.
func Wait[T any](ctx context.Context, refs []Ref[T], n int) (ready, rest []Ref[T], err error) {
	defer run.Resume(ctx)
	if n < 0 || n > len(refs) {
		return nil, refs, fmt.Errorf("%w: %d of %d", ErrWaitCount, n, len(refs))
	}
	w, err := watch(ctx, refs, n)
	if err != nil {
		w.Close()
		return nil, refs, err
	}
	defer w.Close()
	done := make([]bool, len(refs))
	for n > 0 && err == nil {
		var settled []int
		settled, err = w.Next(ctx)
		for _, i := range settled[:min(n, len(settled))] {
			done[i] = true
			n--
		}
	}
	for i, r := range refs {
		if done[i] {
			ready = append(ready, r)
		} else {
			rest = append(rest, r)
		}
	}
	return ready, rest, err
}

// AsCompleted yields the index of each ref as it settles. If ctx ends, it yields
// the rest at once, and their Get gives ctx's error: a loop that calls Get never
// mistakes a timeout for the end. Refs to calls that wait for the caller's own turn
// come last in the same way.
func AsCompleted[T any](ctx context.Context, refs []Ref[T]) iter.Seq[int] {
	return func(yield func(int) bool) {
		w, _ := watch(ctx, refs, 0) // a bad ref is yielded first, and its Get says what is wrong
		defer w.Close()
		seen := make([]bool, len(refs))
		for left := len(refs); left > 0; {
			settled, err := []int(nil), w.Cycle
			if left > len(w.Stuck) {
				settled, err = w.Next(ctx)
			}
			for i := 0; err != nil && i < len(refs); i++ {
				if !seen[i] {
					settled = append(settled, i)
				}
			}
			for _, i := range settled {
				if seen[i], left = true, left-1; !yield(i) {
					return
				}
			}
		}
	}
}
