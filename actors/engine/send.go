package engine

import (
	"context"
	"errors"
	"fmt"
	"runtime"

	"github.com/troupe-go/troupe/internal/errs"
	"github.com/troupe-go/troupe/internal/run"
	"github.com/troupe-go/troupe/mailbox"
	"github.com/troupe-go/troupe/transport"
)

// ErrZeroHandle refuses a message to a handle that leads nowhere.
var ErrZeroHandle = notDelivered(errors.New("the actor handle is zero: get one from Spawn or Lookup"))

// Packer packs one argument, as run.Type.Pack does.
type Packer func(e *Engine, local bool, scratch []byte) (run.Value, int, error)

// admit refuses new work while the node closes, except from turns, which are
// finishing what was accepted.
func (e *Engine) admit(ctx context.Context) error {
	switch {
	case !e.closing.Load():
	case e.ctx.Err() != nil:
		return notDelivered(context.Cause(e.ctx))
	case !inTurn(ctx) && ctx.Value(acceptedKey{}) == nil:
		return notDelivered(transport.ErrClosed)
	}
	return nil
}

// Call sends a message and waits for its result.
func (h *Handle) Call(ctx context.Context, m *Method, pack Packer) (run.Value, error) {
	if h == nil {
		return run.Value{}, ErrZeroHandle
	}
	if err := ctx.Err(); err != nil {
		return run.Value{}, errs.Mark(err, transport.ErrNotDelivered)
	}
	var callers *hop
	inside := run.Inside(ctx)
	if inside {
		callers = chain(ctx)
	}
	if callers != nil && m != killMethod {
		if err := cycle(callers, h.ID(), m.slots(h)); err != nil {
			return run.Value{}, err
		}
	}
	for mayVisit := m.system == nil; ; mayVisit = false {
		w := waiters.Get().(*waiter)
		c := w.newCall()
		c.callers, c.mayVisit = callers, mayVisit
		c.deadline, _ = ctx.Deadline()
		if err := h.send(ctx, m, c, pack); err != nil {
			waiters.Put(w)
			return run.Value{}, err
		}
		switch v, err, abandoned := w.wait(ctx, c, inside); {
		case err == errAgain: //nolint:errorlint // it is never wrapped
		case !abandoned:
			return v, err
		case c.withdraw(h.Engine(), errors.Is(err, context.Canceled)): // the turn keeps the deadline itself
			return v, errs.Mark(err, transport.ErrNotDelivered)
		default:
			return v, errs.Mark(err, transport.ErrOutcomeUnknown)
		}
	}
}

// slots is how many turns can run at once with a message to m, as far as this
// node can tell.
func (m *Method) slots(h *Handle) int {
	if h.local != nil {
		return max(m.Concurrent, h.local.kind.Concurrent)
	}
	return max(m.Concurrent, h.found.Concurrent)
}

// Tell sends a message. It waits only for room.
func (h *Handle) Tell(ctx context.Context, m *Method, pack Packer) error {
	if h == nil {
		return ErrZeroHandle
	}
	return h.send(ctx, m, nil, pack)
}

func nothing(*Engine, bool, []byte) (run.Value, int, error) { return run.Value{}, 0, nil }

// Stop ends the actor after the messages that are queued. From within a chain
// of calls that the actor is waiting for, it only asks.
func (h *Handle) Stop(ctx context.Context) error {
	if h != nil && h.pool != nil {
		return h.pool.each(ctx, (*Handle).Stop)
	}
	if h != nil && cycle(chain(ctx), h.ID(), 1) != nil {
		return h.Tell(ctx, stopMethod, nothing)
	}
	_, err := h.Call(ctx, stopMethod, nothing)
	return err
}

// Kill ends the actor ahead of the messages that are queued.
func (h *Handle) Kill(ctx context.Context) error {
	if h != nil && h.pool != nil {
		return h.pool.each(ctx, (*Handle).Kill)
	}
	_, err := h.Call(ctx, killMethod, nothing)
	return err
}

func (h *Handle) send(ctx context.Context, method *Method, c *call, pack Packer) error {
	if e := h.Engine(); e.gated.Load() > 0 {
		if held, err := e.hold(ctx, h, method, c, pack, false); held {
			return err
		}
	}
	return h.sendNow(ctx, method, c, pack)
}

// sendNow hands a message to a mailbox here, or to a route.
func (h *Handle) sendNow(ctx context.Context, method *Method, c *call, pack Packer) error {
	if err := h.takes(method); err != nil {
		return err
	}
	if a := h.local; a != nil {
		err := a.put(ctx, method, c, pack)
		if err != nil && errors.Is(err, mailbox.ErrClosed) {
			err = a.refuse(method, c)
		}
		runtime.KeepAlive(h)
		return err
	}
	for {
		r, err := h.currentRoute()
		if err != nil {
			return err
		}
		if d := r.direct.Load(); d != nil && d.takes(h) {
			if err = d.actor.put(ctx, method, c, pack); err == nil {
				h.bind(d.who)
				return nil
			} else if !errors.Is(err, mailbox.ErrClosed) {
				return err
			}
		}
		if err = r.send(ctx, h, method, c, pack); err == nil || !errors.Is(err, errRetired) {
			return err
		}
	}
}

// refuse answers a message to a dead actor on this node.
func (a *actor) refuse(method *Method, c *call) error {
	if !method.ends() {
		if !a.is(dead) { // IdleStop shuts the mailbox first
			return notDelivered(fmt.Errorf("%w: %s: %w", ErrDied, a.label(), errIdle))
		}
		return notDelivered(a.death())
	}
	if c != nil {
		go func() {
			if method == killMethod {
				a.announce()
			}
			<-a.more().gone
			c.settle(run.Value{}, nil)
		}()
	}
	return nil
}

func (a *actor) put(ctx context.Context, method *Method, c *call, pack Packer) error {
	e := a.kind.engine
	if err := e.admit(ctx); err != nil {
		if a.is(dead) && e != e.cfg.Current() {
			return mailbox.ErrClosed
		}
		return err
	}
	arg, size, err := pack(e, true, nil)
	if err != nil {
		return notDelivered(err)
	}
	var m message
	m.method, m.arg, m.call = method, arg, c
	if method.system != nil {
		return a.control(m)
	}
	start, err := a.box.TryPut(&e.pool, a.kind.Mailbox, &m, size)
	if err != nil && errors.Is(err, mailbox.ErrFull) {
		start, err = a.awaitRoom(ctx, &m, size)
	}
	if start {
		a.wake()
	} else if err != nil {
		e.cfg.Objects.Drop(arg)
	}
	return err
}

func (a *actor) awaitRoom(ctx context.Context, m *message, size int) (start bool, err error) {
	if err := cycle(chain(ctx), a.id, max(m.method.Concurrent, a.kind.Concurrent)); err != nil {
		return false, fmt.Errorf("the mailbox is full: %w", err)
	}
	defer run.Block(ctx).Unblock()
	start, err = a.box.Put(ctx, &a.kind.engine.pool, a.kind.Mailbox, m, size)
	return start, errs.Mark(err, transport.ErrNotDelivered)
}

// control queues a Stop or a Kill, which never waits for room. Both are
// answered by the announcement of the death.
func (a *actor) control(m message) error {
	if m.method == killMethod {
		a.die(ErrKilled)
		return a.refuse(m.method, m.call)
	}
	if !a.push(m) {
		return mailbox.ErrClosed
	}
	return nil
}
