package engine

import (
	"context"
	"sync"

	"github.com/troupe-go/troupe/internal/run"
)

// waiter is the Sink of a caller that blocks.
type waiter struct {
	bell  run.Bell
	value run.Value
	err   error
	spare *call // that another node answered, so that nothing here still has it
}

var waiters = sync.Pool{New: func() any {
	w := new(waiter)
	w.bell.Init()
	return w
}}

// newCall returns a call that wait will wait for.
func (w *waiter) newCall() *call {
	c := w.spare
	if w.spare = nil; c == nil {
		c = new(call)
	}
	c.sink = w
	return c
}

func (w *waiter) Settle(v run.Value, err error) {
	w.value, w.err = v, err
	w.bell.Ring()
}

// wait returns c's outcome, or abandons it when ctx ends. It frees w, and c unless
// it was abandoned. inside is what run.Inside says of ctx.
func (w *waiter) wait(ctx context.Context, c *call, inside bool) (v run.Value, err error, abandoned bool) {
	if inside {
		defer run.Resume(ctx)
		defer run.Block(ctx).Unblock()
	}
	if !w.bell.Wait(ctx) {
		if abandoned = c.claim(); abandoned {
			w.err = ctx.Err()
		} else {
			w.bell.Await()
		}
	}
	v, err = w.value, w.err
	if w.value, w.err = (run.Value{}), nil; !abandoned && c.state.Load()&answered != 0 {
		*c = call{visitor: c.visitor}
		w.spare = c
	}
	waiters.Put(w)
	return v, err, abandoned
}
