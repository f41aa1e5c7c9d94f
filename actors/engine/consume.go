package engine

// An actor's turns run on its mailbox's consumer, a goroutine that exists only
// while there are messages. That goroutine alone touches state, except that it
// lends it to the turns of concurrent methods, each on a goroutine of its own.

import (
	"context"
	"fmt"
	"sync"

	"github.com/troupe-go/troupe/internal/codec"
	"github.com/troupe-go/troupe/internal/errs"
	"github.com/troupe-go/troupe/internal/run"
	"github.com/troupe-go/troupe/internal/throttle"
	"github.com/troupe-go/troupe/registry"
)

// runner is the working memory of a goroutine that runs turns.
type runner struct {
	io      IO
	turns   []turn // allocated in slabs, as contexts can never be reused
	owed    *inlet // has had Tells run, and no credit for them yet
	ran     uint64 // turns that have not been counted
	dice    uint32
	batches uint32
	leased  bool // the lease was checked for the last reply, and nothing has waited since
	scratch [1024]byte
}

var runners = sync.Pool{New: func() any { return new(runner) }}

func (r *runner) repay() {
	if r.owed != nil {
		r.owed.credit()
		r.owed = nil
	}
}

// crowded reads the clock for one batch in a few. Each goroutine of a crowd has a
// runner of its own, and a new runner looks at once.
func (r *runner) crowded() bool {
	if r.ran == 0 {
		if r.batches++; r.batches%8 == 1 {
			return throttle.Look()
		}
	}
	return throttle.Crowded()
}

func (a *actor) count(r *runner) {
	if r.ran > 0 {
		a.kind.meter.Runs.Add(r.ran)
		r.ran = 0
	}
}

func (a *actor) wake() { a.kind.engine.workers.Go(a) }

// Run implements run.Job.
func (a *actor) Run() { a.consume(nil) }

// consume is the mailbox's consumer. It starts with what is left of a batch.
func (a *actor) consume(batch []message) {
	r := runners.Get().(*runner)
	idle := false
	defer func() {
		r.repay()
		a.count(r)
		r.io, r.turns = IO{}, nil
		runners.Put(r)
		if !idle { // the user's code called runtime.Goexit
			go a.consume(batch)
		}
	}()
	for {
		for len(batch) > 0 {
			m := &batch[0]
			batch = batch[1:]
			a.deliver(r, m, len(batch))
		}
		r.repay()
		a.count(r)
		if batch = a.box.Take(&a.kind.engine.pool, a.kind.Mailbox); batch == nil {
			idle = true
			return
		}
	}
}

// deliver runs one message, which has left more behind it in its batch.
func (a *actor) deliver(r *runner, m *message, left int) {
	slots, leased := max(m.method.Concurrent, a.kind.Concurrent), r.leased
	r.leased = false
	if m.method.system != nil {
		r.repay()
		a.awaitSlot(1)
		m.method.system(a, m)
		return
	}
	if a.awaitSlot(max(slots, 1)); a.is(crashed | persistent) {
		if leased = false; !a.prepare(r, m) {
			return
		}
		if a.is(persistent) {
			slots = 1
		}
	}
	if a.kind.Named && !leased && !a.is(dead) {
		if err := a.awaitLease(); err != nil {
			a.reject(m, notDelivered(err))
			return
		}
	}
	if !a.begin(m) {
		return
	}
	if m.inlet != r.owed {
		r.repay()
	}
	if m.inlet != nil && (m.call == nil || slots > 1) && !a.is(persistent) {
		r.owed = m.inlet
	}
	if slots > 1 {
		a.overlap(*m)
	} else {
		a.turn(r, m, left)
	}
}

// prepare restarts an actor that has crashed, and reports whether a message still
// needs its turn.
func (a *actor) prepare(r *runner, m *message) bool {
	r.repay()
	if a.restart(); a.is(crashed) && !a.is(dead) {
		a.reject(m, notDelivered(fmt.Errorf("%w: %s cannot restart without it", registry.ErrStoreUnavailable, a.label())))
		return false
	}
	if !a.is(persistent) || m.inlet == nil {
		return true
	}
	if a.repeated(m, m.inlet.link.Peer(), m.inlet.route, m.seq) {
		return false
	}
	err := m.inlet.vet()
	if err != nil {
		a.reject(m, outcomeUnknown(err))
	}
	return err == nil
}

// begin marks a message as started, or refuses it if the actor is dead. It
// looks again after marking, so that either it sees a death or whoever
// announces that death sees the mark.
func (a *actor) begin(m *message) bool {
	if !a.is(dead) {
		if m.inlet != nil {
			m.inlet.started.Store(m.seq)
		} else if m.call != nil {
			m.call.state.Or(started)
		}
		if !a.is(dead) {
			return true
		}
	}
	a.orphan(m)
	return false
}

func (a *actor) turn(r *runner, m *message, left int) {
	var t *turn
	var ctx context.Context
	if m.call != nil {
		t, ctx = &m.call.turn, m.call
	} else {
		if len(r.turns) == 0 {
			r.turns = make([]turn, min(left+1, 32))
		}
		t, r.turns = &r.turns[0], r.turns[1:]
		ctx = t
	}
	t.actor = a
	e, io := a.kind.engine, &r.io
	if io.Objects == nil {
		io.Interceptors = e.cfg.Interceptors
		io.Objects, io.Decode = e.cfg.Objects, codec.Options{DropUnknown: a.kind.DropUnknown, Alias: true}
	}
	if io.Ticket = nil; m.call != nil {
		io.Ticket = m.call.ticket
	}
	io.Wanted, io.Local, io.Refused, io.Scratch = m.call != nil, m.inlet == nil, false, nil
	if io.Wanted && !io.Local && !a.is(persistent) {
		io.Scratch = r.scratch[:0]
	}

	finished := false
	defer func() {
		if !finished {
			t.signal.Return()
			t.place.Drop()
			a.crash(m, errs.Recovered(recover()))
		}
	}()
	var result run.Value
	var err error
	if r.crowded() {
		err = t.queue(m.method)
	}
	own := err != nil
	if own {
		e.cfg.Objects.Drop(m.arg)
		err = notDelivered(err)
	} else {
		r.ran++
		sample := a.kind.meter.Begin(&r.dice)
		result, err = m.method.Invoke(ctx, a.state, m.arg, io)
		if a.kind.meter.End(sample); err != nil {
			a.kind.meter.Errors.Add(1)
		}
	}
	var unsaved error
	if a.is(persistent) {
		unsaved = a.capture()
	}
	finished = true
	t.signal.Return()
	if t.place.Drop(); a.kind.Idle > 0 && !m.method.background {
		a.touch()
	}
	if io.Refused {
		own, err = true, notDelivered(fmt.Errorf("the argument of %s.%s: %w", a.kind.typ.Name, m.method.Name, err))
	}
	switch {
	case unsaved != nil:
		e.cfg.Objects.Drop(result)
		a.fail(m, fmt.Errorf("after %s: %w", m.method.Name, unsaved))
	case a.is(persistent):
		a.more().durable.Load().hold(answer{*m, result, errs.Copy(err), own})
	case m.call != nil || err != nil:
		r.leased = a.finish(m, result, err, own, left == 0) && left > 0
	}
}
