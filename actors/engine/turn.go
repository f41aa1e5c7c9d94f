package engine

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe/internal/run"
	"github.com/troupe-go/troupe/internal/throttle"
	"github.com/troupe-go/troupe/lineage"
)

// scopeKey finds, in a context, the scope of the actor code that was given it.
type scopeKey struct{}

// scope is what the three kinds of context tell about the code that holds them.
type scope interface {
	// within returns the actor, whether it is still in this turn, and the
	// actors that are waiting for the turn to end.
	within() (a *actor, active bool, callers *hop)
}

// life is the context of a constructor. It lasts until the actor dies or restarts.
type life struct {
	actor  *actor
	signal run.Signal
}

func (l *life) Parent() context.Context     { return l.actor.kind.engine.cfg.Values }
func (l *life) Deadline() (time.Time, bool) { return time.Time{}, false }
func (l *life) Done() <-chan struct{}       { return l.signal.Context(l).Done() }
func (l *life) Err() error                  { return l.signal.Err(l) }

func (l *life) Value(key any) any {
	if key == (scopeKey{}) {
		return l
	}
	return l.signal.Value(key, l.Parent())
}

func (l *life) within() (*actor, bool, *hop) {
	a := l.actor
	active := a.is(constructing) && a.life.Load() == l
	if active && l == &a.first {
		return a, true, a.spawners.Load()
	}
	return a, active, nil
}

// turn is the context of a Tell. It ends when the method returns.
type turn struct {
	actor  *actor
	signal run.Signal
	place  throttle.Place
}

func (t *turn) Parent() context.Context     { return t.actor.life.Load() }
func (t *turn) Deadline() (time.Time, bool) { return time.Time{}, false }
func (t *turn) Done() <-chan struct{}       { return t.signal.Context(t).Done() }
func (t *turn) Err() error                  { return t.signal.Err(t) }
func (t *turn) Value(key any) any           { return t.value(t, key) }

func (t *turn) value(s scope, key any) any {
	switch key.(type) {
	case scopeKey:
		return s
	case run.ThrottledKey:
		return t
	}
	return t.signal.Value(key, t.actor.kind.engine.cfg.Values)
}

// Throttle implements run.Throttled.
func (t *turn) Throttle() (*throttle.Place, *throttle.Line, *run.Signal) {
	return &t.place, &t.actor.kind.typ.resuming, &t.signal
}

// queue waits for a place in a crowded process, and returns why the turn may no
// longer run, if it may not.
func (t *turn) queue(m *Method) error {
	a := t.actor
	if t.place.Take(&m.line, nil); a.is(dead) {
		return a.death()
	} else if a.kind.Named {
		return a.awaitLease()
	}
	return nil
}

func (t *turn) within() (*actor, bool, *hop) { return t.actor, !t.signal.Returned(), nil }

// Sink takes the outcome of a call. It must not block.
type Sink interface {
	Settle(run.Value, error)
}

// call is one Call on its way, and the context of its turn, which carries the
// caller's deadline and cancellation. Only one that another node has answered is used
// again, so a late reply can reach no other caller.
type call struct {
	turn
	deadline time.Time
	callers  *hop
	sink     Sink   // nil if the caller is on another node
	seq      uint64 // in the route or channel that it came by
	ticket   *lineage.Ticket
	via      atomic.Pointer[route]
	visitor  *visitor
	state    atomic.Uint32
	mayVisit bool // its caller sends it again after errAgain
}

// The bits of call.state.
const (
	started uint32 = 1 << iota
	settled
	answered // by another node
)

func (c *call) Deadline() (time.Time, bool) { return c.deadline, !c.deadline.IsZero() }
func (c *call) Done() <-chan struct{}       { return c.signal.Context(c).Done() }
func (c *call) Err() error                  { return c.signal.Err(c) }
func (c *call) Value(key any) any           { return c.value(c, key) }

func (c *call) within() (*actor, bool, *hop) { return c.actor, !c.signal.Returned(), c.callers }

// claim reports whether the caller of claim is the one to settle the call.
func (c *call) claim() bool { return c.state.Or(settled)&settled == 0 }

func (c *call) settle(v run.Value, err error) bool { return c.settleAs(settled, v, err) }

func (c *call) settleAs(state uint32, v run.Value, err error) bool {
	if c.state.Or(state)&settled != 0 {
		return false
	}
	c.sink.Settle(v, err)
	return true
}

// abort settles a local call that its actor will never answer.
func (c *call) abort(why error) {
	if was := c.state.Or(settled); was&settled == 0 {
		c.sink.Settle(run.Value{}, fate(was&started != 0, why))
	}
}

// withdraw handles a call whose caller has given up, and reports whether it is
// certain never to run.
func (c *call) withdraw(e *Engine, cancel bool) bool {
	if e.gated.Load() > 0 {
		e.unblock(c)
	}
	if via := c.via.Load(); via != nil && via.withdraw(c, cancel) {
		return true
	}
	if cancel {
		c.signal.Cancel()
	}
	return false
}

// acceptedKey marks the context of work that a closing node still has to do.
type acceptedKey struct{}

// inTurn reports whether ctx belongs to a turn that is still running.
func inTurn(ctx context.Context) bool {
	s, ok := ctx.Value(scopeKey{}).(scope)
	if ok {
		_, ok, _ = s.within()
	}
	return ok
}
