package actors_test

import (
	"context"
	"errors"
	"sync"
	"testing"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/internal/nodetest"
	"github.com/troupe-go/troupe/state"
	"github.com/troupe-go/troupe/troupetest"
)

// callDuringConstructor returns the outcomes of a spawn whose constructor
// returns result, and of a call from each node that arrived before it did.
func callDuringConstructor(t *testing.T, w *world, result error) (outcomes []error) {
	g := newGate(t)
	pending := []<-chan error{async(func() error {
		return assert.ErrOf(Puppet.Spawn(w.ctx, w.here, g.step(result), w.onThere(), actors.Named("slow")))
	})}
	assert.Receive(t, g.reached)
	for i, node := range w.roles() {
		h := w.lookup(t, node, "slow")
		pending = append(pending, async(func() error { return record(w.ctx, h, numbered{i, 0, load(i, 3)}) }))
	}
	w.awaitQueued(3)
	g.open()
	for _, c := range pending {
		outcomes = append(outcomes, assert.Receive(t, c))
	}
	return outcomes
}

func TestMessagesWaitForASlowConstructor(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		assert.OK(t, errors.Join(callDuringConstructor(t, w, nil)...))
		w.wantSum(t, w.lookup(t, w.here, "slow"), 0, 3)
	})
}

func TestFailedConstructorFailsWhatWaitedAndFreesTheName(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		outcomes := callDuringConstructor(t, w, errSoldOut)
		wantErr(t, outcomes[0], errSoldOut)
		for _, err := range outcomes[1:] {
			wantErr(t, err, errSoldOut, actors.ErrDied, actors.ErrNotDelivered)
		}
		w.wantSum(t, w.spawn(t, actors.Named("slow")), 1, 1)
	})
}

func TestSpawnThatFailsForWantOfTheStoreLeavesNoActor(t *testing.T) {
	t.Parallel()
	w, g := newWorld(t, nodetest.Embedded), newGate(t)
	host := w.Add(func(cfg *troupe.Config) { cfg.Lease = brief / 4 })
	result := async(func() error { return assert.ErrOf(Puppet.Spawn(w.ctx, host, g.step(nil), actors.Named("x"))) })
	life := assert.Receive(t, g.reached)
	w.Cut(w.here)
	troupetest.Eventually(t, "its lease has run out", func() bool { return !state.Ready(host) })
	g.open()
	if err := assert.Receive(t, result); !errors.Is(err, troupe.ErrClosed) { // a slow machine may have cost it its lease before the cut
		wantErr(t, err, troupe.ErrStoreUnavailable)
	}
	assert.Receive(t, life.Done())
}

func TestAbandonedSpawnLeavesNoActor(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		g := newGate(t)
		ctx, cancel := context.WithCancel(w.ctx)
		result := async(func() error {
			return assert.ErrOf(Puppet.Spawn(ctx, w.here, g.step(nil), w.onThere(), actors.Named("x")))
		})
		life := assert.Receive(t, g.reached)
		cancel()
		wantErr(t, assert.Receive(t, result), context.Canceled)
		assert.Receive(t, life.Done())
		g.open()
		w.Await(w.there, "the actor is gone", func(s troupe.Stats) bool { return s.Actors.Actors == 0 })
		w.spawn(t, actors.Named("x"))
	})
}

func TestConstructorsContextLastsAsLongAsTheActor(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		g := newGate(t)
		g.open()
		ctx, cancel := context.WithCancel(w.ctx)
		h := must(Puppet.Spawn(ctx, w.here, g.step(nil), w.onThere()))
		cancel()
		life := assert.Receive(t, g.reached)
		assert.Equal(t, "the node", troupe.From(life), w.there)
		w.wantSum(t, h, 1, 1)
		assert.OK(t, life.Err())
		assert.OK(t, h.Stop(w.ctx))
		assert.Receive(t, life.Done())
	})
}

func TestStopRunsWhatIsQueuedFirst(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		h := w.spawn(t)
		closed := w.closings(t, h)
		g, held := w.occupy(t, h)
		for seq := range 50 {
			assert.OK(t, Record.Tell(w.ctx, h, numbered{0, seq, load(seq, 30)}))
		}
		stopped := async(func() error { return h.Stop(w.ctx) })
		w.awaitQueued(51)
		g.open()
		assert.OK(t, errors.Join(assert.Receive(t, held), assert.Receive(t, stopped)))
		assert.Equal(t, "closings when Stop returned", len(closed), 1)
		assert.Equal(t, "the total at Close", <-closed, 50)
		wantErr(t, w.add(h), actors.ErrDied, actors.ErrNotDelivered)
	})
}

func TestStopFromSeveralNodesClosesOnce(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		for range 10 {
			h := w.spawn(t, actors.Named("x"))
			closed := w.closings(t, h)
			handles := []handle{h, w.lookup(t, w.there, "x"), w.lookup(t, w.other, "x")}
			assert.Together(t, 6, func(i int) error { return handles[i%3].Stop(w.ctx) })
			assert.OK(t, errors.Join(h.Stop(w.ctx), h.Kill(w.ctx)))
			assert.Equal(t, "closings", len(closed), 1)
		}
	})
}

func TestStopReportsAFailedClose(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		stop := func(onClose func() error) error {
			h := w.spawn(t, actors.Named("x"))
			assert.OK(t, Do.Call(w.ctx, h, do(func(_ context.Context, p *puppet) error { p.onClose = onClose; return nil })))
			return h.Stop(w.ctx)
		}
		wantErr(t, stop(func() error { return errSoldOut }), errSoldOut)
		wantPanic(t, stop(func() error { panic("in Close") }), "in Close")
	})
}

func stopsItself(op *actors.CommandOp[*puppet, step]) scene {
	return func(t *testing.T, w *world) {
		h := spawn(t, w.there, actors.Named("x"))
		closed := w.closings(t, h)
		assert.OK(t, op.Call(w.ctx, w.lookup(t, w.here, "x"), do(func(ctx context.Context, _ *puppet) error { return h.Stop(ctx) })))
		assert.Receive(t, closed)
		wantErr(t, w.add(h), actors.ErrDied)
	}
}

func TestActorMayStopItself(t *testing.T)           { everywhere(t, stopsItself(Do)) }
func TestConcurrentActorMayStopItself(t *testing.T) { everywhere(t, stopsItself(DoTwo)) }

func TestKillDoesNotWaitAndTellsEachCallItsFate(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		h, g := w.spawn(t, actors.Named("x")), newGate(t)
		closed := w.closings(t, h)
		running := async(func() error { return Do.Call(w.ctx, h, g.step(nil)) })
		turn := assert.Receive(t, g.reached)
		queued := async(func() error { return w.add(h) })
		w.awaitQueued(1)

		assert.OK(t, w.lookup(t, w.other, "x").Kill(w.ctx))
		wantErr(t, assert.Receive(t, running), actors.ErrDied, actors.ErrOutcomeUnknown)
		wantErr(t, assert.Receive(t, queued), actors.ErrDied, actors.ErrNotDelivered)
		assert.Receive(t, turn.Done())
		w.spawn(t, actors.Named("x"))
		assert.Equal(t, "closings while a method runs", len(closed), 0)
		g.open()
		assert.Equal(t, "the total at Close", assert.Receive(t, closed), 0)
	})
}

func TestKillReleasesSendersThatWaitForRoom(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		h := w.spawn(t, actors.Mailbox(2))
		w.occupy(t, h)
		fill(t, h, nil)
		waiting := async(func() error { return w.add(h) })
		assert.OK(t, h.Kill(w.ctx))
		wantErr(t, assert.Receive(t, waiting), actors.ErrDied, actors.ErrNotDelivered)
	})
}

// Whenever the end comes, the calls that ran are those that succeeded and at
// most those whose outcome is unknown.
func TestCallsThatRaceAnEndKnowTheirFate(t *testing.T) {
	heavy(t, func(t *testing.T, w *world) {
		for round := range 40 {
			h := w.spawn(t, actors.Named("x"))
			closed := w.closings(t, h)
			end := []func(context.Context) error{h.Stop, h.Kill}[round%2]
			handles := []handle{h, w.lookup(t, w.there, "x"), w.lookup(t, w.other, "x")}
			var mu sync.Mutex
			var ran, unknown int
			assert.Together(t, 9, func(i int) error {
				for n := range 40 {
					if i == 0 && n == round/4 {
						if err := end(w.ctx); err != nil {
							return err
						}
					}
					err := w.add(handles[i%3])
					mu.Lock()
					if err == nil {
						ran++
					} else if !errors.Is(err, actors.ErrNotDelivered) {
						unknown++
					}
					mu.Unlock()
					if errors.Is(err, actors.ErrDied) {
						return nil
					} else if err != nil {
						return err
					}
				}
				return nil
			})
			if sum := assert.Receive(t, closed); sum < ran || sum > ran+unknown || round%2 == 0 && unknown > 0 {
				t.Fatalf("round %d: %d calls ran, but %d succeeded and %d had an unknown outcome", round, sum, ran, unknown)
			}
			assert.OK(t, h.Stop(w.ctx))
		}
	})
}

func TestZeroHandleIsRefused(t *testing.T) {
	var h handle
	ctx := t.Context()
	for _, err := range []error{Reset.Call(ctx, h), Reset.Tell(ctx, h), h.Stop(ctx), h.Kill(ctx)} {
		wantErr(t, err, actors.ErrNotDelivered)
		assert.Says(t, err, "zero", "Spawn or Lookup")
	}
	assert.Equal(t, "ID", h.ID(), actors.ID{})
	assert.Equal(t, "name and description", h.Name()+h.String(), "no actor")
}
