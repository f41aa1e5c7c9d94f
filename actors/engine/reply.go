package engine

// How a message is answered, whether or not it had its turn.

import (
	"context"
	"errors"
	"fmt"

	"github.com/troupe-go/troupe/internal/errs"
	"github.com/troupe-go/troupe/internal/run"
	"github.com/troupe-go/troupe/registry"
)

// orphan disposes of a message whose actor has died. A sender on another node
// learns its fate from the closing of its channel.
func (a *actor) orphan(m *message) {
	a.kind.engine.cfg.Objects.Drop(m.arg)
	<-a.more().gone
	switch {
	case m.inlet != nil && (m.inlet.link.Err() == nil || errors.Is(a.death(), errMoved)):
	case m.inlet == nil && m.call != nil:
		m.call.abort(a.death())
	default:
		a.kind.engine.deadLetter(a.label(), m.method.Name, notDelivered(a.death()))
	}
}

// reject fails a message in its turn without running it.
func (a *actor) reject(m *message, err error) {
	if a.begin(m) {
		a.kind.engine.cfg.Objects.Drop(m.arg)
		a.answerFailure(m, err, true)
	}
}

// answerFailure answers a message whose turn did not end in the usual way.
func (a *actor) answerFailure(m *message, err error, own bool) {
	if m.call != nil {
		m.call.signal.Return()
	}
	if a.is(persistent) && !a.is(dead) {
		a.more().durable.Load().hold(answer{message: *m, err: err, own: own})
		return
	}
	if a.reply(m, run.Value{}, err, own, true); m.inlet != nil && m.call == nil {
		m.inlet.credit()
	}
}

// finish answers a turn, if the actor still has the right to. It reports whether it
// has just seen the node's lease hold.
func (a *actor) finish(m *message, result run.Value, err error, own, urgent bool) (leased bool) {
	if m.call != nil {
		if a.kind.Named {
			lapsed := a.awaitLease()
			if leased = lapsed == nil; !leased {
				a.kind.engine.cfg.Objects.Drop(result)
				result, err, own = run.Value{}, outcomeUnknown(lapsed), true
			}
		}
		if a.is(dead) {
			a.kind.engine.cfg.Objects.Drop(result)
			a.orphan(m)
			return false
		}
	}
	a.reply(m, result, err, own, urgent)
	return leased
}

var errCallerGone = errors.New("the caller had gone when the reply was ready")

func callerGone(reply error) error {
	if reply == nil {
		return errCallerGone
	}
	return fmt.Errorf("%w: %w", errCallerGone, errs.Copy(reply))
}

// reply sends an outcome to whoever awaits it. own says that err is the
// engine's, not one that the method returned.
func (a *actor) reply(m *message, result run.Value, err error, own, urgent bool) {
	switch {
	case m.call == nil:
	case m.inlet != nil:
		if m.inlet.reply(m.seq, result, err, own, urgent) || a.is(persistent) { // the caller will ask again
			return
		}
		err = callerGone(err)
	default:
		if err = errs.Copy(err); !own {
			err = returned(err)
		}
		if m.call.settle(result, err) {
			return
		}
		if a.kind.engine.cfg.Objects.Drop(result); m.call.ticket != nil {
			return // a Go that was cancelled
		}
		err = callerGone(err)
	}
	a.kind.engine.deadLetter(a.label(), m.method.Name, err)
}

// awaitLease returns once the node is sure that it still holds its names.
func (a *actor) awaitLease() error {
	e := a.kind.engine
	if e.cfg.Registry.Held() {
		return nil
	}
	ctx, cancel := context.WithDeadline(e.ctx, e.cfg.Registry.Expiry().Add(e.cfg.Patience))
	defer cancel()
	switch err := e.cfg.Registry.AwaitLease(ctx); {
	case err == nil:
		return nil
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%w: %s is paused until its node can renew its lease", registry.ErrStoreUnavailable, a.label())
	default:
		a.kill(a.leaving(err))
		return a.death()
	}
}
