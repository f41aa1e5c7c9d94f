package engine

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/troupe-go/troupe/internal/run"
	"github.com/troupe-go/troupe/transport"
)

// followUp is how long Drain lets actors go on messaging each other after they
// have run what was queued. Some never stop.
const followUp = 250 * time.Millisecond

var barrierMethod = &Method{Name: "Close", system: func(_ *actor, m *message) { m.arg.Box.(*sync.WaitGroup).Done() }}

// Drain stops taking work, runs and delivers what was accepted, and stops every
// actor. The error says what was left when ctx ended.
func (e *Engine) Drain(ctx context.Context) error {
	e.closing.Store(true)
	run.Until(ctx, func() bool { return e.gated.Load() == 0 && !e.anyRoute(func(r *route) bool { return r.binding }) })
	if e.settleMailboxes(ctx) {
		for end := time.Now().Add(followUp); time.Now().Before(end) && e.settleMailboxes(ctx); {
		}
	}
	e.shut()
	for i, a := range e.allActors() {
		if a.dismiss(); i%64 == 63 {
			runtime.Gosched() // so that goroutines are used again, and not made for each
		}
	}
	var left []error
	if !run.Until(ctx, func() bool { return e.unclosed.Load() == 0 && e.noActors() }) {
		s := e.Stats()
		left = append(left, fmt.Errorf("%d actors had not stopped, with %d messages queued", max(int(e.unclosed.Load()), s.Actors), s.Queued))
	}
	e.passKept(ctx)
	e.cfg.Objects.Avoid(e.Hosts())
	if !run.Until(ctx, func() bool { return !e.anyRoute((*route).owes) }) {
		left = append(left, fmt.Errorf("%d messages to other nodes were unanswered", e.Stats().Outstanding))
	}
	return errors.Join(left...)
}

// dismiss stops an actor because its node is closing. If it moves, its mailbox
// takes nothing after the stop, so later messages wait in their routes for its
// next host, those from this node's other actors too.
func (a *actor) dismiss() {
	stop := message{method: stopMethod, arg: run.Value{Box: transport.ErrClosed}}
	if !a.moves() {
		a.push(stop)
	} else if a.hurry(); a.box.PushLast(&a.kind.engine.pool, stop) {
		a.wake()
	}
}

func (e *Engine) shut() {
	e.mu.Lock()
	e.actorsShut = true
	e.mu.Unlock()
}

// settleMailboxes waits for what is queued now, and reports whether there was any.
func (e *Engine) settleMailboxes(ctx context.Context) (some bool) {
	var queued sync.WaitGroup
	for _, a := range e.allActors() {
		x := a.extra.Load()
		if _, busy := a.box.Len(); busy || x != nil && x.overlapping.Load() > 0 {
			some = true
			a.hurry()
			if queued.Add(1); !a.push(message{method: barrierMethod, arg: run.Value{Box: &queued}}) {
				queued.Done()
			}
		}
	}
	done := make(chan struct{})
	go func() {
		queued.Wait()
		close(done)
	}()
	select {
	case <-done:
		return some
	case <-ctx.Done():
		return false
	}
}

func (e *Engine) anyRoute(is func(*route) bool) bool {
	for _, r := range e.allRoutes() {
		r.mu.Lock()
		found := is(r)
		r.mu.Unlock()
		if found {
			return true
		}
	}
	return false
}

// owes reports whether closing now would lose a Tell, or a reply that a caller
// still waits for.
func (r *route) owes() bool {
	awaited := func(m *pending) bool {
		return m.method != nil && (m.call == nil || m.call.state.Load()&settled == 0)
	}
	for i := range r.log.Len() {
		if awaited(r.log.At(i)) {
			return true
		}
	}
	for _, m := range r.running {
		if awaited(&m) {
			return true
		}
	}
	return false
}

// Abort kills the actors that are left. Their names go with the node.
func (e *Engine) Abort(why error) {
	e.closing.Store(true)
	e.cancel(why)
	e.shut()
	for _, a := range e.allActors() {
		a.kill(a.leaving(why))
	}
}

// Close ends the engine. Close the endpoint first, which fails the messages
// that are on its links.
func (e *Engine) Close(why error) {
	e.Abort(why)
	for _, r := range e.allRoutes() {
		r.retired.Store(true)
	}
	e.workers.Close()
	e.wg.Wait()
}
