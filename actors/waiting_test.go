package actors_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/objects"
)

// Stepper is a keyed puppet whose key is its constructor's step.
var (
	Stepper = actors.Define("stepper", func(ctx context.Context, key string) (*puppet, error) {
		p := &puppet{}
		return p, p.do(ctx, step(must(strconv.Atoi(key))))
	})
	Touch = actors.Signal(Stepper, "touch", func(*puppet, context.Context) error { return nil })
	Once  = actors.StreamMethod(Puppet, "once", func(_ *puppet, _ context.Context, n int, yield func(int) error) error { return yield(n) })
)

func touch(ctx context.Context, constructor step) error {
	return Touch.Call(ctx, actors.Keyed(Stepper, troupe.From(ctx), fmt.Sprint(constructor)))
}

func TestKeyedConstructorIsInItsCallersChain(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		h := w.spawn(t)
		for range 4 { // keys go to different nodes
			callsBack := do(func(ctx context.Context, _ *puppet) error { return assert.ErrOf(Add.Call(ctx, h, 1)) })
			through := do(func(ctx context.Context, _ *puppet) error { return touch(ctx, callsBack) })
			for _, constructor := range []step{callsBack, through} {
				err := Do.Call(w.ctx, h, do(func(ctx context.Context, _ *puppet) error { return touch(ctx, constructor) }))
				wantErr(t, err, actors.ErrCycle)
				assert.Says(t, err, fmt.Sprintf(`stepper "%d" -> %v`, callsBack, h))
			}
			assert.OK(t, Touch.Call(w.ctx, actors.Keyed(Stepper, w.here, fmt.Sprint(through)))) // nobody waits for it now
		}
		w.wantSum(t, h, 0, 4)
	})
}

// inTurn runs fn as a turn of h, and fails the test with its error.
func (w *world) inTurn(t *testing.T, h handle, fn func(ctx context.Context, self handle) error) {
	t.Helper()
	assert.OK(t, Do.Call(w.ctx, h, do(func(ctx context.Context, _ *puppet) error {
		ctx, release := objects.Scope(ctx)
		defer release()
		return fn(ctx, actors.Self[*puppet](ctx))
	})))
}

// isCycle returns nil for the error of a wait for a call that has yet to run.
func isCycle(what string, err error) error {
	if !errors.Is(err, actors.ErrCycle) || errors.Is(err, actors.ErrNotDelivered) {
		return fmt.Errorf("%s gave the error %w", what, err)
	}
	return nil
}

func TestWaitForACallBehindTheWaitingTurnIsACycle(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		for _, h := range []handle{w.spawn(t), w.spawn(t, actors.Named("x"))} {
			var earlier objects.Ref[int]
			w.inTurn(t, h, func(ctx context.Context, self handle) error {
				ready := must(objects.Put(ctx, troupe.From(ctx), 0))
				own := Add.Go(ctx, self, 1)
				earlier = own.Clone()
				refs := []objects.Ref[int]{own, ready}
				_, _, waitOne := objects.Wait(ctx, refs, 1)
				_, _, waitAll := objects.Wait(ctx, refs, 2)
				var streamed error
				for _, streamed = range Once.Go(ctx, self, 0).Values(ctx) {
				}
				if order := slices.Collect(objects.AsCompleted(ctx, refs)); !slices.Equal(order, []int{1, 0}) {
					return fmt.Errorf("AsCompleted gave %v", order)
				}
				return errors.Join(waitOne, isCycle("Wait", waitAll), isCycle("Get", assert.ErrOf(own.Get(ctx))),
					isCycle("GetAll", assert.ErrOf(objects.GetAll(ctx, refs))), isCycle("a stream", streamed))
			})
			w.inTurn(t, h, func(ctx context.Context, _ handle) error { return assert.ErrOf(earlier.Get(ctx)) }) // it has run since
			earlier.Release()

			// An earlier turn queues the reader ahead of the call.
			read := make(chan error, 1)
			w.inTurn(t, h, func(ctx context.Context, self handle) error {
				err := Do.Tell(ctx, self, do(func(ctx context.Context, _ *puppet) error {
					read <- assert.ErrOf(earlier.Get(ctx))
					earlier.Release()
					return nil
				}))
				earlier = Add.Go(ctx, self, 1).Clone()
				return err
			})
			assert.OK(t, isCycle("Get in a later turn", assert.Receive(t, read)))

			callee := spawn(t, w.other)
			w.inTurn(t, h, func(ctx context.Context, _ handle) error {
				return Do.Call(ctx, callee, do(func(ctx context.Context, _ *puppet) error {
					back := Add.Go(ctx, h, 1)
					defer back.Release()
					return isCycle("Get of a call to the caller", assert.ErrOf(back.Get(ctx)))
				}))
			})
		}

		w.inTurn(t, w.spawn(t, actors.Concurrent(2)), func(ctx context.Context, self handle) error {
			return assert.ErrOf(Add.Go(ctx, self, 1).Get(ctx))
		})
	})
}
