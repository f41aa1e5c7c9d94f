package engine

// An actor that crashes and may restart is flagged, and its mailbox's consumer
// makes it again before the next message. The mailbox and the channels stay as
// they are, so waiting messages keep their order.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/troupe-go/troupe/internal/codec"
	"github.com/troupe-go/troupe/internal/errs"
	"github.com/troupe-go/troupe/internal/run"
	"github.com/troupe-go/troupe/registry"
)

const (
	// maxFailedStarts ends the restarts of a durable actor whose constructor keeps failing.
	maxFailedStarts = 5
	// timedCrashes is how many crashes keep their times when only the backoff needs them.
	timedCrashes = 40
)

// Supervision says when an actor is restarted.
type Supervision struct {
	Limited    bool // Restarts was given; a durable actor has no limit otherwise
	Restarts   int
	Window     time.Duration // over which they count; 0 is for ever
	Backoff    time.Duration
	MaxBackoff time.Duration
}

// DefaultSupervision restarts nothing.
var DefaultSupervision = Supervision{Backoff: 10 * time.Millisecond, MaxBackoff: 5 * time.Second}

// charge adds a crash to an actor's history, and reports whether a restart may follow.
func (s *Supervision) charge(o *origin) bool {
	now, crashes := time.Now().UnixNano(), slices.Clone(o.crashes)
	if s.Limited && s.Window > 0 {
		crashes = slices.DeleteFunc(crashes, func(at int64) bool { return now-at > int64(s.Window) })
	} else if over := len(crashes) - timedCrashes; over > 0 {
		crashes, o.earlier = crashes[over:], o.earlier+over
	}
	o.crashes = append(crashes, now)
	if s.Limited {
		return o.earlier+len(crashes) < s.Restarts
	}
	return o.durable
}

// delay doubles with each crash of the last minute.
func (s *Supervision) delay(crashes []int64) time.Duration {
	d := s.Backoff
	for i := len(crashes) - 2; i >= 0 && d < s.MaxBackoff && crashes[len(crashes)-1]-crashes[i] < int64(time.Minute); i-- {
		d *= 2
	}
	return min(d, s.MaxBackoff)
}

// origin is what an actor can be made again from. The extra's lock guards its fields.
type origin struct {
	build   Constructor
	arg     run.Value // encoded, with holds of its own
	local   bool      // build is a closure, which cannot move
	crashes []int64
	earlier int // crashes before those
	durable bool
	why     error // the crash to restart from
	fresh   bool  // it has just arrived from another node
}

var restartMethod = &Method{Name: "the constructor"}

func init() { restartMethod.system = func(a *actor, _ *message) { a.remake(false) } }

// supervise flags a crashed actor for a restart, and reports whether it may have one.
func (a *actor) supervise(cause error) bool {
	x := a.more()
	x.mu.Lock()
	o, l, already := x.origin, a.life.Load(), a.is(crashed)
	granted := o != nil && !already && !a.is(constructing) && a.kind.Supervision.charge(o)
	if granted {
		o.why = cause
		a.flags.Or(crashed)
	}
	x.mu.Unlock()
	if granted {
		l.signal.Cancel() // the restart waits for the turns that overlap this one
		a.push(message{method: restartMethod})
	}
	return granted || already
}

// hurry ends the actor's backoff, now and from now on, since it is about to be stopped.
func (a *actor) hurry() {
	a.flags.Or(hurried)
	if x := a.extra.Load(); x != nil {
		if nudge := x.nudge.Swap(nil); nudge != nil {
			close(*nudge)
		}
	}
}

func (a *actor) backOff(d time.Duration) {
	x, nudge := a.more(), make(chan struct{})
	if x.nudge.Store(&nudge); !a.is(hurried) {
		select {
		case <-time.After(d):
		case <-nudge:
		case <-x.gone:
		}
	}
}

// restart makes a crashed actor again, for a message that is waiting.
func (a *actor) restart() { a.remake(true) }

// remake runs on the mailbox's consumer. An actor that is about to be stopped
// gets one try, and only if it is needed.
func (a *actor) remake(needed bool) {
	x := a.more()
	for failures := 1; a.is(crashed) && !a.is(dead); failures++ {
		x.mu.Lock()
		o := *x.origin
		x.origin.fresh = false
		x.mu.Unlock()
		if !o.fresh {
			a.record(Restarting, o.why)
			a.endLife()
			_ = a.reclaim(false) // without the store it goes on under the same epoch
			a.backOff(a.kind.Supervision.delay(o.crashes))
		}
		last := a.is(hurried)
		if a.is(dead) || last && !needed {
			return
		}
		err := a.reconstruct(o)
		if a.is(dead) {
			return
		}
		if err == nil {
			a.record(Alive, nil)
			return
		}
		outage := errors.Is(err, registry.ErrStoreUnavailable)
		x.mu.Lock()
		x.origin.why = err
		again := outage && o.durable ||
			a.kind.Supervision.charge(x.origin) && (a.kind.Supervision.Limited || failures < maxFailedStarts)
		x.mu.Unlock()
		switch {
		case again && outage:
			a.push(message{method: restartMethod})
			return // so that the messages which have waited too long can fail
		case again && last && a.kind.engine.closing.Load():
			a.giveUp(a.leaving(err))
		case !again || last:
			a.giveUp(err)
		}
	}
}

func (a *actor) giveUp(err error) {
	a.kind.engine.noisy.Error().Str("actor", a.label()).Err(err).Msg("an actor could not be restarted")
	if a.die(err); otherVersion(err) {
		a.publishDeath()
	}
	defer a.announce() // even if Close calls runtime.Goexit
	a.closeState()
}

// endLife ends the present state's context, children and turns, and closes it.
func (a *actor) endLife() {
	a.life.Load().signal.Cancel()
	a.awaitSlot(1)
	a.flush()
	a.stopChildren()
	done := make(chan struct{})
	go func() { // Close may call runtime.Goexit
		defer close(done)
		a.closeCurrent()
	}()
	<-done
}

// reconstruct runs the constructor again, on a goroutine that it may end.
func (a *actor) reconstruct(o origin) error {
	l := &life{actor: a}
	if a.life.Store(l); a.is(dead) {
		l.signal.Cancel()
		return nil
	}
	if a.kind.Named {
		if err := a.awaitLease(); err != nil {
			return err
		}
	}
	a.flags.Or(constructing)
	defer a.flags.And(^constructing)
	result := make(chan error, 1)
	go func() {
		var err error
		returned := false
		defer func() {
			if !returned {
				err = errs.Recovered(recover())
			}
			result <- err
		}()
		state, err := o.build(l, a.kind.engine.cfg.Objects, o.arg, codec.Options{DropUnknown: a.kind.DropUnknown})
		if err == nil {
			a.state = state
			a.flags.And(^crashed)
			err = a.commitConstruction()
		}
		returned = true
	}()
	if err := <-result; err != nil {
		a.flags.Or(crashed)
		return fmt.Errorf("in the constructor: %w", errs.Copy(err))
	}
	return nil
}

// reclaim writes a named actor's entry again, with its present spec and a new epoch.
func (a *actor) reclaim(parked bool) error {
	e, x := a.kind.engine, a.more()
	x.claiming.Lock()
	defer x.claiming.Unlock()
	old := a.entry()
	if old == nil || a.is(dead) && !parked {
		return nil
	}
	spec, err := a.spec(parked)
	if err != nil {
		return err
	}
	// This is not given up midway, which would leave the entry under an unknown epoch.
	entry, won, err := e.cfg.Registry.TakeOver(e.ctx, *old, spec)
	if err == nil && !won && entry.Actor == a.id && entry.Node == e.self {
		entry, won, err = e.cfg.Registry.TakeOver(e.ctx, entry, spec)
	}
	if err != nil || !won {
		return cmp.Or(err, context.Cause(e.ctx), registry.ErrEvicted)
	}
	x.mu.Lock()
	x.entry = &entry
	x.mu.Unlock()
	return nil
}

func (a *actor) entry() *registry.Entry {
	x := a.more()
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.entry
}
