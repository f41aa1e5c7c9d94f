package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/troupe-go/troupe/internal/place"
	"github.com/troupe-go/troupe/registry"
	"github.com/troupe-go/troupe/transport"
	"github.com/troupe-go/troupe/transport/protocol"
)

// secondOpinion bounds the look at the store after a cached host has failed.
const secondOpinion = time.Second

// bind finds the route's actor and attaches to it. A failed attempt fails only
// the messages that were there before it began: later ones may know better.
func (r *route) bind() {
	for {
		r.mu.Lock()
		before := r.next()
		r.mu.Unlock()
		err := r.persevere()
		if err == nil {
			return
		}
		if errors.Is(err, place.ErrNoNode) {
			err = r.endHomeless(before, err)
		}
		r.mu.Lock()
		for seq := r.first; seq < before; seq++ {
			if m := r.at(seq); m.method != nil {
				r.refuse(m, r.explain(m.handle, err))
			}
		}
		r.trim()
		more := r.log.Len() > 0
		if r.binding = more; !more {
			r.retireIfEmpty()
		}
		r.unlock()
		if !more {
			return
		}
	}
}

// endHomeless carries out a Stop or a Kill, among the messages before a seq, of an
// actor that no node can take. It returns what those messages come to.
func (r *route) endHomeless(before uint64, why error) error {
	e := r.engine
	var h *Handle
	r.mu.Lock()
	for seq := r.first; seq < before; seq++ {
		if m := r.at(seq); m.method.ends() {
			h = m.handle
		}
	}
	r.mu.Unlock()
	if h == nil || r.key.keyed {
		return why
	}
	who, err := e.resolve(e.ctx, r.key.name, false)
	if err != nil || who.Actor != h.ID() || !e.orphaned(e.ctx, who) || e.cfg.Registry.Release(e.ctx, *who) != nil {
		return why
	}
	if now, err := e.resolve(e.ctx, r.key.name, false); !errors.Is(err, ErrNotFound) && (err != nil || now.Actor == who.Actor) {
		return why // a node has taken it meanwhile
	}
	return fmt.Errorf("%w: %s: %w, while it waited for a node (%s)", ErrDied, label(who), ErrStopped, why.Error())
}

// callers returns the chain of the first call that waits for the route's actor.
func (r *route) callers() *hop {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range r.log.Len() {
		if c := r.log.At(i).call; c != nil && c.callers != nil {
			return c.callers
		}
	}
	return nil
}

// explain words a failure to bind for one handle.
func (r *route) explain(h *Handle, err error) error {
	if !errors.Is(err, ErrNotFound) || errors.Is(err, ErrDied) {
		return err
	}
	return fmt.Errorf("%w (%w)", r.engine.goneError(h.ID(), h.String()), err)
}

// persevere connects. It waits for an actor that is to be restarted, for longer
// than it takes to declare its node dead.
func (r *route) persevere() error {
	e := r.engine
	for pause, end := time.Millisecond, time.Now().Add(e.cfg.Patience); ; pause = min(2*pause, retryPause) {
		err := r.connect()
		if err == nil || !r.movable.Load() || !passing(err) || e.ctx.Err() != nil || time.Now().After(end) {
			return err
		}
		if e.closing.Load() { // nodes that close together must not wait for each other
			if _, none := e.fit(r.key.typ, new(place.Where)); none != nil {
				return none
			}
		}
		e.awaitChange(e.ctx, pause)
	}
}

// connect tries the actor's last known place, and then once more.
func (r *route) connect() error {
	e := r.engine
	if e.ctx.Err() != nil {
		return context.Cause(e.ctx)
	}
	if r.key.keyed {
		who, err := e.activate(e.ctx, r.found, r.callers())
		if err == nil {
			if err = r.reach(who); errors.Is(err, ErrDied) {
				err = fmt.Errorf("%w: %w", err, errMoved) // the next attempt starts another
			}
		}
		return err
	}
	who, known := r.found, true
	if r.key.name != "" {
		who, known = e.cfg.Registry.Cached(r.key.name)
	}
	ctx := e.ctx
	var first error
	if known && who.Type == r.key.typ {
		if first = r.reach(who); first == nil {
			return nil
		}
		if errors.Is(first, transport.ErrUnreachable) {
			var cancel func()
			ctx, cancel = context.WithTimeout(ctx, secondOpinion)
			defer cancel()
		}
	}
	if r.key.name != "" {
		now, err := e.resolve(ctx, r.key.name, false)
		switch {
		case err != nil && e.ctx.Err() != nil:
			return context.Cause(e.ctx)
		case err != nil && ctx.Err() != nil:
			return first
		case err != nil:
			return err
		case now.Type != r.key.typ:
			return fmt.Errorf("%w: %q is now a %s", ErrNotFound, now.Name, now.Type)
		case first == nil || now.Epoch != who.Epoch:
			return r.reach(now)
		}
	}
	if errors.Is(first, protocol.ErrIdle) || errors.Is(first, protocol.ErrReset) {
		return r.reach(who) // the link was an old one
	}
	return first
}

func (r *route) reach(who *registry.Entry) (err error) {
	e := r.engine
	if r.movable.Store(movable(who)); e.orphaned(e.ctx, who) {
		if who, err = e.revive(e.ctx, who, false); err != nil {
			return err
		}
		if who.Type != r.key.typ {
			return fmt.Errorf("%w: %q is now a %s", ErrNotFound, who.Name, who.Type)
		}
	}
	if who.Node == e.self {
		return r.reside(who)
	}
	err = r.open(who)
	if errors.Is(err, transport.ErrUnreachable) && !errors.Is(err, ErrDied) {
		return e.unreachable(who, err)
	}
	return err
}

// reside attaches to an actor on this node.
func (r *route) reside(who *registry.Entry) error {
	a := r.engine.actor(who.Actor)
	if a == nil {
		return r.engine.goneError(who.Actor, label(who))
	}
	r.mu.Lock()
	defer r.unlock()
	return r.lodge(a, who)
}

func (r *route) lodge(a *actor, who *registry.Entry) error {
	x := a.more()
	x.mu.Lock()
	notified, cause := x.notified, x.cause
	if !notified {
		x.route = r
	}
	x.mu.Unlock()
	if notified {
		return cause
	}
	r.resident, r.limit, r.binding = &resident{a, who}, a.kind.Mailbox, false
	r.pump(false)
	return nil
}
