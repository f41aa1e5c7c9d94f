package engine

// An actor's turns run on its mailbox's consumer, a goroutine that exists only
// while there are messages. That goroutine alone touches state, except that it
// lends it to the turns of concurrent methods, each on a goroutine of its own.

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe/internal/codec"
	"github.com/troupe-go/troupe/internal/errs"
	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/internal/meter"
	"github.com/troupe-go/troupe/internal/run"
	"github.com/troupe-go/troupe/internal/throttle"
	"github.com/troupe-go/troupe/mailbox"
	objects "github.com/troupe-go/troupe/objects/engine"
	"github.com/troupe-go/troupe/registry"
)

// kind is what actors spawned with the same options share.
type kind struct {
	engine *Engine
	typ    *Type
	Options
	label string // of a named actor
	meter *meter.Meter
}

// actor is kept small, since there may be millions: what only some need is in extra.
type actor struct {
	kind  *kind
	id    ids.ID
	state any
	life  atomic.Pointer[life]
	extra atomic.Pointer[extra]
	flags atomic.Uint32

	// Senders write box, and turns read what is above. The padding makes the
	// actor two aligned cache lines, one for each.
	box      mailbox.Mailbox[message]
	first    life
	spawners atomic.Pointer[hop] // the chain that waits for the constructor
	_        [8]byte
}

func newActor(id ids.ID, flags uint32) *actor {
	a := &actor{id: id}
	a.first.actor = a
	a.life.Store(&a.first)
	a.flags.Store(flags)
	return a
}

// The bits of actor.flags.
const (
	constructing uint32 = 1 << iota
	dead
	stateClosed
	crashed     // it is to be made again before its next message
	persistent  // its present life has called Persist
	rooted      // the handle that Spawn returned here is held
	anchored    // its anchor exists
	constructed // its spawner has taken its first message back
	hurried     // a stop is queued, or its node is closing
)

type extra struct {
	overlapping atomic.Int32
	anchor      *objects.Object // guarded by the objects' lock
	active      atomic.Int64    // when its last turn ended, if it stops when idle
	durable     atomic.Pointer[durable]
	deleted     bool       // by the turn in progress
	claiming    sync.Mutex // orders the writes of its entry
	releasing   sync.Once
	nudge       atomic.Pointer[chan struct{}] // closed to end a backoff
	gone        chan struct{}                 // closed once the death has been announced

	mu        sync.Mutex
	slotFree  sync.Cond
	running   map[*call]struct{} // local calls to concurrent methods
	entry     *registry.Entry    // once the name is won
	route     *route             // this node's own, if it leads here
	inlets    map[*inlet]struct{}
	cause     error // of death
	closeErr  error
	notified  bool
	origin    *origin // if it may have to be made again
	family    uint64  // numbers its present life, once that has children
	idle      *time.Timer
	events    []event
	forgotten int // events before those
	changed   chan struct{}
	watched   bool
}

type message struct {
	method *Method
	arg    run.Value
	call   *call  // nil in a Tell
	inlet  *inlet // nil if the sender is on this node
	seq    uint64
}

func (a *actor) is(flag uint32) bool { return a.flags.Load()&flag != 0 }

func (a *actor) more() *extra {
	if x := a.extra.Load(); x != nil {
		return x
	}
	x := &extra{gone: make(chan struct{})}
	x.slotFree.L = &x.mu
	a.extra.CompareAndSwap(nil, x)
	return a.extra.Load()
}

func label(who *registry.Entry) string {
	if name := shownName(who.Type, who.Name, who.Quiet); name != "" || who.Quiet {
		return who.Type + " " + strconv.Quote(name)
	}
	return who.Type + " " + who.Actor.String()
}

func (a *actor) label() string {
	if a.kind.Named {
		return a.kind.label
	}
	return a.kind.typ.Name + " " + a.id.String()
}

// push queues messages that need no credit, and reports whether the mailbox was open.
func (a *actor) push(ms ...message) bool {
	start, err := a.box.Push(&a.kind.engine.pool, ms...)
	for i := range ms {
		if ms[i].method == stopMethod {
			a.hurry()
		}
	}
	if start {
		a.wake()
	}
	return err == nil
}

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
