package engine

// How messages leave a route, and their callers hear of it.

import (
	"errors"
	"sync"

	"github.com/troupe-go/troupe/internal/run"
	"github.com/troupe-go/troupe/internal/wire"
	objects "github.com/troupe-go/troupe/objects/engine"
	"github.com/troupe-go/troupe/transport"
)

type outcome struct {
	pending
	value   run.Value
	err     error
	replied bool // by the actor
}

var outcomes = sync.Pool{New: func() any { return new([]outcome) }}

// forget gives a message's credit back.
func (r *route) forget(m *pending) {
	r.window.Release(r.limit, 1, len(m.data))
	if m.parcel != nil {
		r.engine.cfg.Objects.Drop(run.Value{Box: m.parcel})
	}
	*m = pending{}
}

func (r *route) settle(m *pending, v run.Value, err error) {
	if r.outcomes == nil {
		r.outcomes = *outcomes.Get().(*[]outcome)
	}
	r.outcomes = append(r.outcomes, outcome{pending: *m, value: v, err: err})
	r.forget(m)
}

// refuse fails a message that never started.
func (r *route) refuse(m *pending, why error) {
	if m.method.ends() && errors.Is(why, ErrDied) && (!r.movable.Load() || !passing(why)) {
		r.settle(m, run.Value{}, nil)
	} else {
		r.settle(m, run.Value{}, fate(m.resent, r.engine.blame(why)))
	}
}

func (r *route) trim() {
	for r.log.Len() > 0 && r.log.At(0).method == nil {
		r.log.Drop()
		r.first++
	}
	r.unsent = max(r.unsent, r.first)
}

// unlock releases the route's lock, and then reports what was settled under it.
func (r *route) unlock() {
	var want *transport.Link
	if r.outlet != nil && r.window.Count() > 0 {
		want = r.outlet.owner.link
	}
	if want != r.held {
		if want != nil {
			want.Hold()
		}
		if r.held != nil {
			r.held.Release()
		}
		r.held = want
	}
	if r.anchor != nil && r.window.Count() == 0 {
		objects.Unhold(r.anchor)
		r.anchor = nil
	}
	done := r.outcomes
	if done == nil {
		r.mu.Unlock()
		return
	}
	r.outcomes, r.woken = nil, len(done)
	r.sizeUpCrowd()
	r.mu.Unlock()
	r.report(done)
}

func (r *route) report(done []outcome) {
	for i := range done {
		switch o := &done[i]; {
		case o.call == nil && o.err != nil:
			r.engine.deadLetter(o.handle.String(), o.method.Name, o.err)
		case o.call == nil:
		case !o.replied:
			o.call.settle(o.value, o.err)
		case !o.call.settleAs(settled|answered, o.value, o.err):
			if r.engine.cfg.Objects.Drop(o.value); o.call.ticket == nil { // a Go that was cancelled is no dead letter
				r.engine.deadLetter(o.handle.String(), o.method.Name, callerGone(o.err))
			}
		}
	}
	clear(done)
	done = done[:0]
	outcomes.Put(&done)
}

// withdraw handles a caller that has given up, and reports whether its message
// is certain never to run.
func (r *route) withdraw(c *call, cancel bool) bool {
	r.mu.Lock()
	defer r.unlock()
	if r.admitVisitors(); c.seq >= r.unsent && c.seq < r.next() && r.at(c.seq).call == c {
		resent := r.at(c.seq).resent
		r.forget(r.at(c.seq))
		r.trim()
		return !resent
	}
	if cancel && r.outlet != nil {
		r.outlet.send(opCancel, wire.AppendUint(nil, c.seq))
	}
	return false
}
