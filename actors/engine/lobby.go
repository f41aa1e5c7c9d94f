package engine

// When one frame wakes hundreds of callers, their next calls come from every core at
// once, and would pass the route's lock and the link's from core to core for each. So
// they wait in a lobby, which takes one swap to enter. Whoever finds it empty gives the
// others a moment, and then takes the locks for all. Whoever fills it does so at once.

import (
	"errors"
	"runtime"
	"sync/atomic"

	"github.com/troupe-go/troupe/internal/run"
	"github.com/troupe-go/troupe/transport"
)

const (
	lobbyFrom = 16 // callers that must be answered together for their next calls to use it
	// lobbySize calls go ahead of the rest, so that the host works while those gather.
	lobbySize = transport.FullBatch
)

// errAgain tells a caller that its call left the lobby unsent, and must take the usual way.
var errAgain = errors.New("the route had no room")

type lobby struct {
	last atomic.Pointer[visitor]
	size atomic.Int32
	_    [52]byte // every core writes what is above, and reads what is below
	open atomic.Bool
	calm int // answers in a row that came in no crowd; guarded by the route's lock
	_    [48]byte
}

// sizeUpCrowd opens or shuts the lobby, as callers are woken. Hold the lock.
func (r *route) sizeUpCrowd() {
	switch l := r.lobby.Load(); {
	case r.woken >= lobbyFrom && l == nil:
		r.lobby.Store(new(lobby))
	case r.woken >= lobbyFrom:
		if l.calm = 0; !l.open.Load() {
			l.open.Store(true)
		}
	case l != nil && l.calm < lobbyFrom:
		if l.calm++; l.calm == lobbyFrom {
			l.open.Store(false)
		}
	}
}

// visitor is a small call, with no refs, whose caller is blocked until it is answered.
type visitor struct {
	next   *visitor
	handle *Handle
	method *Method
	call   *call
	data   []byte
}

func (r *route) visit(l *lobby, h *Handle, method *Method, c *call, data []byte) {
	if c.visitor == nil {
		c.visitor = new(visitor)
	}
	v := c.visitor
	v.handle, v.method, v.call, v.data = h, method, c, append(v.data[:0], data...)
	c.via.Store(r)
	for {
		before := l.last.Load()
		if v.next = before; !l.last.CompareAndSwap(before, v) {
			continue
		}
		if full := l.size.Add(1) == lobbySize; before == nil || full {
			if !full {
				runtime.Gosched()
			}
			r.mu.Lock()
			r.admitVisitors()
			r.unlock()
		}
		return
	}
}

// admitVisitors empties the lobby, in order. Hold the lock.
func (r *route) admitVisitors() {
	l := r.lobby.Load()
	if l == nil {
		return
	}
	var first *visitor
	l.size.Store(0)
	for v := l.last.Swap(nil); v != nil; {
		v.next, first, v = first, v, v.next
	}
	for v := first; v != nil; {
		m, data := pending{handle: v.handle, method: v.method, call: v.call}, v.data
		v, v.next, v.handle = v.next, nil, nil
		if r.retired.Load() || !r.window.TryTake(r.limit, len(data)) {
			l.open.Store(false)
			m.call.settle(run.Value{}, errAgain)
			continue
		}
		r.enter(m.handle, m.method, m.call).data = r.keep(data)
	}
	if first != nil {
		r.pump(false)
	}
}
