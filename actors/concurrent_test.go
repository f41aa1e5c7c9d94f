package actors_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/internal/assert"
)

func TestConcurrentActorRunsUpToItsLimit(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		h, g := w.spawn(t, actors.Concurrent(4)), newGate(t)
		var running atomic.Int32
		s := do(func(ctx context.Context, _ *puppet) error {
			defer running.Add(-1)
			if running.Add(1) > 4 {
				return errors.New("more than 4 turns at once")
			}
			g.pass(ctx)
			return nil
		})
		go func() {
			defer g.open()
			for range 4 {
				select {
				case <-g.reached:
				case <-w.ctx.Done():
				}
			}
		}()
		assert.Together(t, 200, func(int) error { return Do.Call(w.ctx, h, s) })
	})
}

func TestConcurrentRepliesMayOvertake(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		h := w.spawn(t, actors.Concurrent(2))
		g, held := w.occupy(t, h)
		for i := range 20 {
			assert.Equal(t, "the reply", must(echoInt.Call(w.ctx, h, i)), i)
		}
		g.open()
		assert.OK(t, assert.Receive(t, held))
	})
}

func TestOtherMethodsAndStopWaitForConcurrentOnes(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		h, g := w.spawn(t), newGate(t)
		var finished atomic.Int32
		assert.OK(t, Do.Call(w.ctx, h, do(func(_ context.Context, p *puppet) error {
			p.onClose = func() error { finished.CompareAndSwap(4, -1); return nil }
			return nil
		})))
		shared := do(func(ctx context.Context, _ *puppet) error { g.pass(ctx); finished.Add(1); return nil })
		seen := make(chan int32, 1)
		exclusive := do(func(context.Context, *puppet) error { seen <- finished.Load(); return nil })
		assert.OK(t, errors.Join(DoTwo.Tell(w.ctx, h, shared), DoTwo.Tell(w.ctx, h, shared), Do.Tell(w.ctx, h, exclusive),
			DoTwo.Tell(w.ctx, h, shared), DoTwo.Tell(w.ctx, h, shared)))
		stopped := async(func() error { return h.Stop(w.ctx) })
		assert.Receive(t, g.reached)
		assert.Receive(t, g.reached)
		g.open()
		assert.Equal(t, "turns finished before the exclusive one", assert.Receive(t, seen), 2)
		assert.OK(t, assert.Receive(t, stopped))
		assert.Equal(t, "Close came after all four", finished.Load(), -1)
	})
}

// relay is a step that passes another on to a named actor.
func relay(op *actors.CommandOp[*puppet, step], name string, next step) step {
	return do(func(ctx context.Context, _ *puppet) error {
		h, err := lookupFromTurn(ctx, name)
		if err != nil {
			return err
		}
		return op.Call(ctx, h, next)
	})
}

func TestCycleOfCallsIsAnErrorThatNamesTheChain(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		a := spawn(t, w.here, actors.Named("a"))
		spawn(t, w.there, actors.Named("b"))
		spawn(t, w.other, actors.Named("c"))
		err := Do.Call(w.ctx, a, relay(Do, "b", relay(Do, "c", relay(Do, "a", 0))))
		wantErr(t, err, actors.ErrCycle)
		assert.Says(t, err, `puppet "a" -> puppet "b" -> puppet "c" -> puppet "a"`, "Tell")
		wantErr(t, Do.Call(w.ctx, a, relay(Do, "a", 0)), actors.ErrCycle)
		wantErr(t, assert.ErrOf(Puppet.Spawn(w.ctx, w.here, relay(Do, "d", 0), w.onThere(), actors.Named("d"))), actors.ErrCycle)
		assert.OK(t, Do.Call(w.ctx, a, relay(Do, "b", relay(Do, "c", 0))))
	})
}

func TestTellOrAFinishedTurnIsNoCycle(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		a, b := spawn(t, w.here, actors.Named("a")), w.spawn(t)
		g := newGate(t)
		g.open()
		assert.OK(t, Do.Call(w.ctx, a, do(func(ctx context.Context, _ *puppet) error { return Do.Tell(ctx, b, relay(Do, "a", g.step(nil))) })))
		assert.Receive(t, g.reached)
		assert.OK(t, Do.Call(w.ctx, a, g.step(nil)))
		assert.OK(t, Reset.Call(context.WithoutCancel(assert.Receive(t, g.reached)), a))
	})
}

func TestTellToOwnFullMailboxIsACycle(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		h := spawn(t, w.there, actors.Mailbox(2))
		wantErr(t, Do.Call(w.ctx, h, do(func(ctx context.Context, _ *puppet) error {
			return errors.Join(Reset.Tell(ctx, h), Reset.Tell(ctx, h), Reset.Tell(ctx, h))
		})), actors.ErrCycle)
	})
}

func TestConcurrentActorMayBeCalledBack(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		a := w.spawn(t, actors.Named("a"), actors.Concurrent(2))
		spawn(t, w.other, actors.Named("b"))
		assert.OK(t, Do.Call(w.ctx, a, relay(Do, "b", relay(Do, "a", 0))))
	})
}

func TestCycleThroughConcurrentMethod(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		a := w.spawn(t, actors.Named("a"))
		spawn(t, w.other, actors.Named("b"))
		wantErr(t, DoTwo.Call(w.ctx, a, relay(Do, "b", relay(Do, "a", 0))), actors.ErrCycle)
		wantErr(t, DoTwo.Call(w.ctx, a, relay(DoTwo, "a", relay(DoTwo, "a", 0))), actors.ErrCycle)
	})
}
