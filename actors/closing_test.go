package actors_test

import (
	"context"
	"testing"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/troupetest"
)

// beginClose returns once the node refuses new work.
func beginClose(t *testing.T, w *world, node *troupe.Node) <-chan error {
	probe := spawn(t, node)
	closing := async(node.Close)
	var err error
	troupetest.Eventually(t, "the node refuses work", func() bool { err = w.add(probe); return err != nil })
	wantErr(t, err, troupe.ErrClosed, actors.ErrNotDelivered)
	return closing
}

func TestCloseRunsWhatItsActorsHadAccepted(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		h := w.spawn(t, actors.Named("x"))
		closed := w.closings(t, h)
		g, held := w.occupy(t, h)
		for seq := range 100 {
			assert.OK(t, Record.Tell(w.ctx, h, numbered{0, seq, load(seq, 60)}))
		}
		last := async(func() error { return record(w.ctx, h, numbered{0, 100, large}) })
		w.awaitQueued(101)
		closing := beginClose(t, w, w.there)
		g.open()
		for _, result := range []<-chan error{closing, held, last} {
			assert.OK(t, assert.Receive(t, result))
		}
		assert.Equal(t, "closings when Close returned", len(closed), 1)
		assert.Equal(t, "the total at Close", <-closed, 101)
		w.deadLetters(t, 0)
	})
}

func TestCloseDeliversWhatWasTold(t *testing.T) {
	apart(t, func(t *testing.T, w *world) {
		h := w.spawn(t, actors.Named("x"))
		sender := w.lookup(t, w.other, "x")
		for seq := range 2000 {
			assert.OK(t, Record.Tell(w.ctx, sender, numbered{0, seq, load(seq, 1000)}))
		}
		assert.OK(t, w.other.Close())
		w.wantSum(t, h, 0, 2000)
	})
}

func TestTurnsMayStillCallWhileTheirNodeCloses(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		near, far, g := spawn(t, w.there), spawn(t, w.there, actors.On(w.other.Name())), newGate(t)
		h := w.spawn(t)
		result := async(func() error {
			return Do.Call(w.ctx, h, do(func(ctx context.Context, _ *puppet) error {
				g.pass(ctx)
				if err := Reset.Call(ctx, near); err != nil {
					return err
				}
				return Reset.Call(ctx, far)
			}))
		})
		assert.Receive(t, g.reached)
		closing := beginClose(t, w, w.there)
		g.open()
		assert.OK(t, assert.Receive(t, result))
		assert.OK(t, assert.Receive(t, closing))
	})
}

func TestActorThatWentWithAClosingNodeSaysSo(t *testing.T) {
	apart(t, func(t *testing.T, w *world) {
		gone, g := w.spawn(t), newGate(t)
		last := w.spawn(t)
		assert.OK(t, Do.Call(w.ctx, last, do(func(_ context.Context, p *puppet) error {
			p.onClose = func() error { g.pass(w.ctx); return nil }
			return nil
		})))
		closing := beginClose(t, w, w.there)
		assert.Receive(t, g.reached)
		w.Await(w.there, "the other has stopped", func(s troupe.Stats) bool { return s.Actors.Actors == 1 })
		wantErr(t, w.add(gone), actors.ErrDied, actors.ErrNotDelivered, troupe.ErrClosed)
		g.open()
		assert.OK(t, assert.Receive(t, closing))
	})
}

func TestCloseEndsActorsThatNeverRest(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		h := spawn(t, w.there)
		closed := w.closings(t, h)
		var again step
		again = do(func(ctx context.Context, _ *puppet) error { return Do.Tell(ctx, h, again) })
		assert.OK(t, Do.Tell(w.ctx, h, again))
		assert.OK(t, w.there.Close())
		assert.Equal(t, "closings", len(closed), 1)
	})
}

func TestShutdownReportsWhatItCouldNotFinish(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		h := w.spawn(t)
		closed := w.closings(t, h)
		g, running := w.occupy(t, h)
		queued := async(func() error { return w.add(h) })
		w.awaitQueued(1)
		ctx, cancel := context.WithTimeout(w.ctx, 100*time.Millisecond)
		defer cancel()
		err := w.there.Shutdown(ctx)
		wantErr(t, err, context.DeadlineExceeded)
		assert.Says(t, err, w.there.Name(), "1 actors had not stopped")
		assert.Equal(t, "a second Close", w.there.Close(), err)
		wantErr(t, assert.Receive(t, running), actors.ErrDied, actors.ErrOutcomeUnknown)
		wantErr(t, assert.Receive(t, queued), actors.ErrDied, actors.ErrNotDelivered)
		g.open()
		assert.Equal(t, "the total at Close", assert.Receive(t, closed), 0)
	})
}

func TestClosedNodeRefusesEverything(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		local, placed := spawn(t, w.other), spawn(t, w.other, w.onThere(), actors.Named("x"))
		w.wantSum(t, placed, 1, 1)
		assert.OK(t, w.other.Close())
		for _, h := range []handle{local, placed} {
			wantErr(t, w.add(h), troupe.ErrClosed, actors.ErrNotDelivered)
			wantErr(t, Reset.Tell(w.ctx, h), troupe.ErrClosed, actors.ErrNotDelivered)
		}
		wantErr(t, assert.ErrOf(Puppet.Spawn(w.ctx, w.other, 0)), troupe.ErrClosed)
		wantErr(t, assert.ErrOf(Puppet.Lookup(w.ctx, w.other, "x")), troupe.ErrClosed)
	})
}

func TestCloseFreesNamesAtOnce(t *testing.T) {
	apart(t, func(t *testing.T, w *world) {
		h := w.spawn(t, actors.Named("x"))
		w.wantSum(t, h, 1, 1)
		unused := w.lookup(t, w.here, "x")
		assert.OK(t, w.there.Close())
		wantErr(t, w.add(h), actors.ErrDied, actors.ErrNotDelivered)
		spawn(t, w.other, actors.Named("x"))
		w.wantSum(t, unused, 5, 5)
		w.Add(func(cfg *troupe.Config) { cfg.Name = w.there.Name() })
		w.wantSum(t, w.spawn(t), 1, 1)
	})
}
