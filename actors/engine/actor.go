package engine

import (
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/internal/meter"
	"github.com/troupe-go/troupe/internal/run"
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

// title is what an actor's label is made from, when that is needed.
type title struct {
	id      ids.ID
	name    string // its label or, if it is unnamed, its type
	unnamed bool
}

func (t title) label() string {
	if t.unnamed {
		return t.name + " " + t.id.String()
	}
	return t.name
}

func (a *actor) title() title {
	if a.kind.Named {
		return title{a.id, a.kind.label, false}
	}
	return title{a.id, a.kind.typ.Name, true}
}

func (a *actor) label() string { return a.title().label() }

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
