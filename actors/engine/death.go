package engine

// An actor dies in steps. die shuts the mailbox. closeState runs as the last
// turn. release frees the name. announce comes after that, so that whoever
// hears of the death can take the name at once. Stop takes them in that order;
// Kill skips ahead of a turn that is still running.

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/troupe-go/troupe/internal/errs"
	"github.com/troupe-go/troupe/internal/run"
	"github.com/troupe-go/troupe/registry"
	"github.com/troupe-go/troupe/transport"
)

// releaseWait is how long an unavailable store may delay the news of a death.
const releaseWait = time.Second

var (
	stopMethod  = &Method{Name: "Stop"}
	killMethod  = &Method{Name: "Kill"}
	closeMethod = &Method{Name: "Close"}
)

func init() {
	stopMethod.system = (*actor).stop
	killMethod.system = (*actor).stop // the actor is dead by the time that this has its turn
	closeMethod.system = func(a *actor, _ *message) { a.closeState() }
}

// ends reports whether a method asks for the actor's death, and so succeeds
// however that comes about.
func (m *Method) ends() bool { return m == stopMethod || m == killMethod }

// died is the error of a dead actor. It is worded only if someone reads it.
type died struct {
	who   title
	cause error
}

func (d *died) Error() string   { return fmt.Sprintf("%v: %s: %v", ErrDied, d.who.label(), d.cause) }
func (d *died) Unwrap() []error { return []error{ErrDied, d.cause} }

func (a *actor) die(cause error) {
	x := a.more()
	x.mu.Lock()
	first := x.cause == nil
	if first {
		x.cause = &died{a.title(), cause}
		if a.flags.Or(dead); x.idle != nil {
			x.idle.Stop()
		}
	}
	x.mu.Unlock()
	if first {
		a.push(message{method: closeMethod})
		a.box.Close(func(*message) {})
		a.life.Load().signal.Cancel()
	}
}

// death returns the error that a dead actor's messages fail with.
func (a *actor) death() error {
	x := a.more()
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.cause
}

func (a *actor) stop(m *message) {
	cause, ok := m.arg.Box.(error)
	if !ok {
		cause = ErrStopped
	}
	defer func() { // even if Close calls runtime.Goexit
		a.announce()
		if m.inlet == nil && m.call != nil {
			m.call.settle(run.Value{}, a.more().closeErr)
		}
	}()
	a.flush()
	a.stopChildren()
	if errors.Is(cause, transport.ErrClosed) {
		cause = a.leaving(cause)
	}
	alive := !a.is(dead)
	a.die(cause)
	if a.closeState(); alive {
		a.shelve()
	}
}

func (a *actor) kill(cause error) {
	a.die(cause)
	a.announce()
}

func (a *actor) crash(m *message, p *errs.Panic) {
	a.kind.meter.Errors.Add(1)
	a.kind.engine.cfg.Meters.Fail("crash", a.label()+" "+m.method.Name, p)
	a.kind.engine.noisy.Error().Str("actor", a.label()).Str("method", m.method.Name).
		Str("panic", p.Value).Str("stack", p.Stack).Msg("actor crashed")
	a.fail(m, fmt.Errorf("in %s: %w", m.method.Name, p))
}

// fail ends the actor because of what happened in m's turn.
func (a *actor) fail(m *message, cause error) {
	if a.is(dead) {
		a.orphan(m)
		return
	}
	if a.supervise(cause) {
		a.answerFailure(m, fmt.Errorf("%s crashed, and will restart: %w", a.label(), cause), false)
		return
	}
	a.flush()
	defer func() {
		a.release()
		a.reply(m, run.Value{}, a.death(), false, false)
		a.announce()
	}()
	a.die(cause)
	if a.more().overlapping.Load() == 0 {
		a.closeState()
	}
}

// closeState runs when no turn does.
func (a *actor) closeState() {
	if a.flags.Or(stateClosed)&stateClosed != 0 {
		return
	}
	e, x := a.kind.engine, a.more()
	defer e.unclosed.Add(-1)
	defer func() { _ = e.reserve(Spawning{Type: a.kind.typ, Options: &a.kind.Options}, false) }()
	x.mu.Lock()
	o := x.origin
	x.mu.Unlock()
	if o != nil {
		defer func() {
			go func() { // the next host borrows its refs before the death is announced
				<-x.gone
				e.cfg.Objects.Drop(o.arg)
			}()
		}()
	}
	a.closeCurrent()
}

// closeCurrent closes the state of the present life.
func (a *actor) closeCurrent() {
	e, x := a.kind.engine, a.more()
	if d := x.durable.Load(); d != nil {
		a.flags.And(^persistent)
		d.state, x.deleted = nil, false
	}
	closer, ok := a.state.(io.Closer)
	a.state = nil
	if !ok {
		return
	}
	var err error
	defer func() {
		if v := recover(); v != nil {
			err = errs.Recovered(v)
		}
		if err != nil {
			e.noisy.Warn().Str("actor", a.label()).Err(err).Msg("closing an actor failed")
			x.mu.Lock()
			x.closeErr = errs.Copy(fmt.Errorf("closing %s: %w", a.label(), err))
			x.mu.Unlock()
		}
	}()
	err = closer.Close()
}

func (a *actor) release() {
	e, x := a.kind.engine, a.more()
	x.releasing.Do(func() {
		x.claiming.Lock()
		entry := a.entry()
		x.claiming.Unlock()
		switch {
		case entry == nil:
		case len(entry.Spec) > 0 && errors.Is(a.death(), errMoved):
			a.handOff(entry)
		default:
			e.releaseName(*entry)
		}
	})
}

// releaseName keeps trying for as long as the node lives, but waits only briefly.
func (e *Engine) releaseName(entry registry.Entry) {
	if e.ctx.Err() != nil {
		return
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		for errors.Is(e.cfg.Registry.Release(e.ctx, entry), registry.ErrStoreUnavailable) && e.ctx.Err() == nil {
		}
	}()
	wait := releaseWait
	if e.closing.Load() && !e.cfg.Registry.Held() {
		wait = 0 // the names go with the node
	}
	ctx, cancel := context.WithTimeout(e.ctx, wait)
	defer cancel()
	select {
	case <-done:
	case <-ctx.Done():
	}
}

func (a *actor) announce() {
	a.release()
	e, x := a.kind.engine, a.more()
	x.mu.Lock()
	if x.notified {
		x.mu.Unlock()
		<-x.gone
		return
	}
	x.notified = true
	inlets, route, running, cause, closeErr := x.inlets, x.route, slices.Collect(maps.Keys(x.running)), x.cause, x.closeErr
	x.inlets, x.route = nil, nil
	watched, children := x.watched, x.family != 0
	x.mu.Unlock()

	if children {
		go a.stopChildren()
	}
	memorable := watched || !errors.Is(cause, ErrStopped) && !errors.Is(cause, transport.ErrClosed)
	if errors.Is(cause, errMoved) {
		memorable = e.closing.Load() // else it lost a race, and says nothing about the winner
	}
	if memorable && !a.kind.Keyed {
		e.bury(a.id, cause)
	}
	e.mu.Lock()
	e.actors.Delete(a.id)
	if family := e.dependents[a.kind.Owner]; family != nil {
		if delete(family, a); len(family) == 0 {
			delete(e.dependents, a.kind.Owner)
		}
	}
	e.mu.Unlock()
	for in := range inlets {
		in.close(cause, closeErr)
	}
	var stops []*call
	a.box.Close(func(m *message) {
		switch {
		case m.call == nil || m.inlet != nil || m.method == constructMethod && a.is(constructed):
		case m.method.ends():
			stops = append(stops, m.call)
		default:
			running = append(running, m.call)
		}
	})
	for _, c := range running {
		c.abort(cause)
	}
	for _, c := range stops {
		c.settle(run.Value{}, closeErr)
	}
	close(x.gone)
	if route != nil {
		route.detach(a)
	}
}
