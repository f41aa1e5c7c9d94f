package actors_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/objects"
	"github.com/troupe-go/troupe/troupetest"
)

var (
	boom      = do(func(context.Context, *puppet) error { panic("boom") })
	EpochOf   = actors.Query(Puppet, "epoch", func(_ *puppet, ctx context.Context) (uint64, error) { return actors.Epoch(ctx), nil })
	neverEnds = actors.RestartBackoff(time.Hour, time.Hour)
)

// lives counts an actor's constructions and closings.
type lives struct{ made, closed atomic.Int32 }

// step is a constructor that runs then, if any, with the number of the life.
func (l *lives) step(then func(ctx context.Context, life int32) error) step {
	return do(func(ctx context.Context, p *puppet) error {
		p.onClose = func() error { l.closed.Add(1); return nil }
		if life := l.made.Add(1); then != nil {
			return then(ctx, life)
		}
		return nil
	})
}

// start spawns a puppet there, from here, with a constructor.
func (w *world) start(t *testing.T, s step, opts ...actors.Option) handle {
	t.Helper()
	h, err := Puppet.Spawn(w.ctx, w.here, s, append([]actors.Option{w.onThere()}, opts...)...)
	assert.OK(t, err)
	return keep(t, h)
}

func (w *world) crash(t *testing.T, h handle) {
	t.Helper()
	assert.Says(t, Do.Call(w.ctx, h, boom), "boom")
}

func TestCallsWaitThroughARestartInOrder(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		var l lives
		local := must(Puppet.SpawnLocal(w.ctx, w.there, func(ctx context.Context) (*puppet, error) {
			p := &puppet{next: map[int]int{}}
			return p, p.do(ctx, l.step(nil))
		}, actors.Restarts(1)))
		for _, h := range []handle{w.start(t, l.step(nil), actors.Restarts(1), actors.Named("x")), w.start(t, l.step(nil), actors.Restarts(1)), local} {
			w.wantSum(t, h, 5, 5)
			g, held := w.occupy(t, h)
			crash, queued := Do.Go(w.ctx, h, boom), make([]objects.Ref[numbered], 199)
			for i := range queued {
				queued[i] = Record.Go(w.ctx, h, numbered{Seq: i})
			}
			g.open()
			assert.OK(t, assert.Receive(t, held))
			assert.Says(t, assert.ErrOf(crash.Get(w.ctx)), "boom", "will restart")
			assert.OK(t, assert.ErrOf(objects.GetAll(w.ctx, queued)))
			w.wantSum(t, h, 0, len(queued))

			wantErr(t, Do.Call(w.ctx, h, boom), actors.ErrDied)
			wantErr(t, w.add(h), actors.ErrDied, actors.ErrNotDelivered)
			crash.Release()
			for _, r := range queued {
				r.Release()
			}
		}
		assert.Equal(t, "constructions", l.made.Load(), 6)
		assert.Equal(t, "closings", l.closed.Load(), 6)
	})
}

func TestRestartsBackOffAndCountWithinTheirWindow(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		const first = 10 * time.Millisecond
		h := w.spawn(t, actors.Restarts(1), actors.RestartWindow(first/2), actors.RestartBackoff(first, first), actors.Named("x"))
		for range 4 { // each backoff outlasts the window
			before := must(EpochOf.Call(w.ctx, h))
			w.crash(t, h)
			assert.Equal(t, "the epoch grew", must(EpochOf.Call(w.ctx, h)) > before, true)
		}

		h = w.spawn(t, actors.Restarts(3), actors.RestartWindow(time.Hour), actors.RestartBackoff(first, time.Hour))
		for i := range 3 {
			began := time.Now()
			w.crash(t, h)
			w.wantSum(t, h, 1, 1)
			assert.Equal(t, "it waited out the backoff", time.Since(began) >= first<<i, true)
		}
		wantErr(t, Do.Call(w.ctx, h, boom), actors.ErrDied)

		h = w.spawn(t, actors.Restarts(50), actors.RestartBackoff(1, 1))
		for range 50 {
			assert.Says(t, Do.Call(w.ctx, h, boom), "will restart")
		}
		wantErr(t, Do.Call(w.ctx, h, boom), actors.ErrDied)
		assert.Equal(t, "the epoch with no name", must(EpochOf.Call(w.ctx, w.spawn(t))), 0)
	})
}

func TestCrashCancelsConcurrentTurnsAndRestartsOnce(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		var l lives
		h, running := w.start(t, l.step(nil), actors.Restarts(1), actors.Concurrent(4)), make(chan bool)
		second := async(func() error {
			return Do.Call(w.ctx, h, do(func(ctx context.Context, _ *puppet) error { close(running); <-ctx.Done(); panic("too") }))
		})
		assert.Receive(t, running)
		w.crash(t, h)
		assert.Says(t, assert.Receive(t, second), "too", "will restart")
		w.wantSum(t, h, 1, 1)
		assert.Equal(t, "constructions", l.made.Load(), 2)
	})
}

func TestFailedConstructorCostsARestart(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		var l lives
		h := w.start(t, l.step(func(_ context.Context, life int32) error {
			switch life {
			case 1, 4:
				return nil
			case 2:
				panic("in the second life")
			}
			return errSoldOut
		}), actors.Restarts(4), actors.Named("x"), actors.RestartBackoff(1, 1))
		w.crash(t, h)
		w.wantSum(t, h, 1, 1)
		events := w.watch(t, h)
		w.crash(t, h)
		wantErr(t, events.death(t), actors.ErrDied, errSoldOut)
		assert.Equal(t, "constructions", l.made.Load(), 5)
		assert.Equal(t, "closings", l.closed.Load(), 2)
		w.spawn(t, actors.Named("x"))
		wantErr(t, assert.ErrOf(Puppet.Spawn(w.ctx, w.here, failWith(errSoldOut), actors.Restarts(3))), errSoldOut)
	})
}

func TestStopAndKillDuringARestart(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		for _, end := range []func(handle, context.Context) error{handle.Stop, handle.Kill} {
			var l lives
			h := w.start(t, l.step(nil), actors.Restarts(1), neverEnds, actors.Named("x"))
			w.crash(t, h)
			assert.OK(t, end(h, w.ctx))
			wantErr(t, w.add(h), actors.ErrDied)
			troupetest.Eventually(t, "it is closed", func() bool { return l.closed.Load() == 1 })
			assert.Equal(t, "constructions", l.made.Load(), 1)
		}

		h := w.spawn(t, actors.Restarts(1), neverEnds)
		w.crash(t, h)
		queued := Add.Go(w.ctx, h, 7)
		defer queued.Release()
		assert.OK(t, h.Stop(w.ctx))
		assert.Equal(t, "the call ahead of Stop", must(queued.Get(w.ctx)), 7)

		var l lives
		g := newGate(t)
		h = w.start(t, l.step(func(ctx context.Context, life int32) error {
			if life > 1 {
				g.pass(ctx)
			}
			return nil
		}), actors.Restarts(5))
		w.crash(t, h)
		constructing := assert.Receive(t, g.reached)
		assert.OK(t, h.Kill(w.ctx))
		assert.Receive(t, constructing.Done())
		g.open()
		troupetest.Eventually(t, "both lives are closed", func() bool { return l.closed.Load() == 2 })
	})
}

func TestUnnamedRestartableActorStopsWithItsLastHandle(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		h := w.spawn(t, actors.Restarts(1))
		assert.Equal(t, "its name", h.Name(), "")
		events, second := w.watch(t, h), must(echoHandle.Call(w.ctx, w.spawn(t), h))
		h.Release()
		w.wantSum(t, second, 1, 1)
		second.Release()
		troupetest.Eventually(t, "it has stopped", func() bool { collect(w); return errors.Is(w.add(h), actors.ErrDied) })
		wantErr(t, events.death(t), actors.ErrStopped)
	})
}

// Holder is made from a ref, and starts with the length of its value.
var (
	Holder = actors.Define("holder", func(ctx context.Context, r objects.Ref[[]byte]) (*puppet, error) {
		defer r.Release()
		data, err := r.Get(ctx)
		return &puppet{sum: len(data)}, err
	})
	HolderDo  = actors.Command(Holder, "do", (*puppet).do)
	HolderSum = actors.Query(Holder, "sum", func(p *puppet, _ context.Context) (int, error) { return p.sum, nil })
)

func TestRestartKeepsTheRefsInItsArgument(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		ref := must(objects.Put(w.ctx, w.here, large))
		h := must(Holder.Spawn(w.ctx, w.here, ref, w.onThere(), actors.Restarts(2), actors.Named("x")))
		ref.Release()
		assert.Says(t, HolderDo.Call(w.ctx, h, boom), "boom")
		assert.Equal(t, "after a crash", must(HolderSum.Call(w.ctx, h)), len(large))
		if w.there != w.here {
			events := w.watch(t, h)
			w.Kill(w.there)
			events.want(t, actors.Restarting)
			assert.Equal(t, "after its node's death", must(HolderSum.Call(w.ctx, h)), len(large))
		}
		assert.OK(t, h.Stop(w.ctx))
		w.Await(w.here, "the argument is freed", func(s troupe.Stats) bool { return s.Objects.Owned == 0 })
	}, mortal)
}
