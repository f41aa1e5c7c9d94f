package actors_test

import (
	"context"
	"runtime"
	"testing"

	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/internal/assert"
)

var echoHandle = echo[handle]("echo a handle")

// collect lets go of the handles that only Go's collector can release.
func collect(w *world) {
	for _, node := range w.roles() {
		node.ObjectEngine().Nursery.Flush()
	}
	runtime.GC()
}

type events chan actors.Event

func watchFrom(ctx context.Context, h handle) events {
	c := make(events, 256)
	go func() {
		defer close(c)
		for ev := range h.Watch(ctx) {
			c <- ev
		}
	}()
	return c
}

// watch returns the events after the first, which must be Alive.
func (w *world) watch(t *testing.T, h handle) events {
	t.Helper()
	c := watchFrom(w.ctx, h)
	c.want(t, actors.Alive)
	return c
}

func (c events) want(t *testing.T, kind actors.EventKind) actors.Event {
	t.Helper()
	ev := assert.Receive(t, c)
	if ev.Kind != kind {
		t.Fatalf("got %+v, want %v", ev, kind)
	}
	return ev
}

// death skips to the last event, and returns its cause.
func (c events) death(t *testing.T) error {
	t.Helper()
	for {
		switch ev := assert.Receive(t, c); ev.Kind {
		case actors.Dead:
			assert.Equal(t, "after Dead", assert.Receive(t, c).Kind, 0)
			return ev.Cause
		case 0:
			t.Fatal("the watch ended before the actor")
		}
	}
}

func TestWatchSeesRestartsAndTheCauseOfDeath(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		for _, h := range []handle{w.spawn(t, actors.Restarts(1)), w.spawn(t, actors.Restarts(1), actors.Named("x"))} {
			c := w.watch(t, h)
			w.crash(t, h)
			assert.Says(t, c.want(t, actors.Restarting).Cause, "boom")
			assert.Equal(t, "its node", c.want(t, actors.Alive).Node, w.there.Name())
			w.crash(t, h)
			assert.Says(t, c.want(t, actors.Dead).Cause, "boom")
			assert.Says(t, watchFrom(w.ctx, h).want(t, actors.Dead).Cause, "boom")
		}
		stopped, killed := w.spawn(t), w.spawn(t, actors.Named("x"))
		stops, kills := w.watch(t, stopped), w.watch(t, killed)
		assert.OK(t, stopped.Stop(w.ctx))
		assert.OK(t, killed.Kill(w.ctx))
		w.spawn(t, actors.Named("x"))
		wantErr(t, stops.death(t), actors.ErrDied, actors.ErrStopped)
		wantErr(t, kills.death(t), actors.ErrDied, actors.ErrKilled)
		assert.Says(t, watchFrom(w.ctx, handle{}).death(t), "zero")

		ctx, cancel := context.WithCancel(w.ctx)
		c := watchFrom(ctx, w.spawn(t))
		c.want(t, actors.Alive)
		cancel()
		assert.Equal(t, "after its context", assert.Receive(t, c).Kind, 0)
	})
}

func TestOnExitRunsAsATurn(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		observer, exits := spawn(t, w.here), make(chan actors.Event, 4)
		observe := func(h handle) (stop func()) {
			assert.OK(t, Do.Call(w.ctx, observer, do(func(ctx context.Context, p *puppet) error {
				stop = actors.OnExit(ctx, h, func(_ context.Context, ev actors.Event) error {
					p.sum++
					exits <- ev
					return nil
				})
				return nil
			})))
			return stop
		}
		ignored, h := w.spawn(t), w.spawn(t, actors.Restarts(1))
		observe(ignored)()
		observe(h)
		assert.OK(t, ignored.Stop(w.ctx))
		w.crash(t, h)
		w.wantSum(t, observer, 0, 0)
		w.crash(t, h)
		assert.Says(t, assert.Receive(t, exits).Cause, "boom")
		observe(ignored) // it is dead already
		wantErr(t, assert.Receive(t, exits).Cause, actors.ErrDied)
		w.wantSum(t, observer, 0, 2)
	})
}
