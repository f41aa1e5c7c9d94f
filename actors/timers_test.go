package actors_test

import (
	"context"
	"testing"
	"time"

	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/internal/assert"
)

func TestSelfLeadsToTheActor(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		for _, opt := range []actors.Option{actors.Named("x"), actors.Restarts(0), actors.Restarts(1)} {
			found := make(chan handle, 1)
			h := w.start(t, do(func(ctx context.Context, _ *puppet) error {
				found <- actors.Self[*puppet](ctx)
				return Add.Tell(ctx, actors.Self[*puppet](ctx), 3)
			}), opt)
			self := assert.Receive(t, found)
			assert.Equal(t, "its ID", self.ID(), h.ID())
			w.wantSum(t, self, 0, 3)
			wantErr(t, Do.Call(w.ctx, h, do(func(ctx context.Context, _ *puppet) error { return Reset.Call(ctx, self) })), actors.ErrCycle)
			assert.OK(t, Do.Call(w.ctx, h, do(func(ctx context.Context, _ *puppet) error { return self.Stop(ctx) })))
			wantErr(t, watchFrom(w.ctx, h).death(t), actors.ErrDied)
		}
		assert.Equal(t, "outside an actor", actors.Self[*puppet](w.ctx).ID(), actors.ID{})
	})
}

func TestTimersRunAsTurnsUntilStopped(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		done := make(chan bool)
		h := w.start(t, do(func(ctx context.Context, p *puppet) error {
			actors.After(ctx, 0, func(context.Context) error { p.sum += 1000; return nil })()
			actors.After(ctx, time.Hour, func(context.Context) error { p.sum += 1000; return nil })
			var stop func()
			stop = actors.Every(ctx, time.Millisecond, func(ctx context.Context) error {
				if p.sum++; p.sum == 5 {
					stop()
					actors.After(ctx, 10*time.Millisecond, func(context.Context) error { close(done); return errSoldOut })
				}
				return nil
			})
			return nil
		}))
		assert.Receive(t, done)
		w.wantSum(t, h, 0, 5)
		wantErr(t, w.deadLetters(t, 1)[0].Err, errSoldOut)
	})
}

func TestTimersEndWithTheirLife(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		var l lives
		done := make(chan bool)
		h := w.start(t, l.step(func(ctx context.Context, life int32) error {
			if life == 1 {
				actors.Every(ctx, time.Millisecond, func(context.Context) error { panic("a second tick would be final") })
			} else {
				actors.After(ctx, 20*time.Millisecond, func(context.Context) error { close(done); return nil })
			}
			return nil
		}), actors.Restarts(1))
		assert.Receive(t, done)
		w.wantSum(t, h, 1, 1)
	})
}

func TestTicksDoNotPutOffIdleStop(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		h := w.start(t, do(func(ctx context.Context, _ *puppet) error {
			actors.Every(ctx, 3*time.Millisecond, func(context.Context) error { return nil })
			return nil
		}), actors.IdleStop(20*time.Millisecond))
		wantErr(t, watchFrom(w.ctx, h).death(t), actors.ErrDied)
		wantErr(t, w.add(h), actors.ErrDied, actors.ErrNotDelivered)
	})
}
