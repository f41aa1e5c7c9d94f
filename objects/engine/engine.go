// Package engine keeps shared objects with their types erased. Programs use
// package objects; only Troupe's own packages use this one.
//
// One lock guards the engine, and the tables of work that make its objects.
// Nothing under it blocks or runs users' code. What one step sets off is queued
// and run by Unlock, before the lock is given up, so a chain of any length takes
// no stack. Exported methods say if the caller must hold the lock.
package engine

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/troupe-go/troupe/internal/backstop"
	"github.com/troupe-go/troupe/internal/errs"
	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/internal/ring"
	"github.com/troupe-go/troupe/internal/run"
	"github.com/troupe-go/troupe/objects/refcount"
	"github.com/troupe-go/troupe/objects/store"
	"github.com/troupe-go/troupe/registry"
	"github.com/troupe-go/troupe/registry/vault"
	"github.com/troupe-go/troupe/transport"
)

// The errors of package objects, where they are described.
var (
	ErrOwnerDied    = errs.Define("objects.OwnerDied", "the object's owner died")
	ErrLost         = errs.Define("objects.Lost", "the object is lost")
	ErrReleased     = errs.Define("objects.Released", "the ref was released")
	ErrZeroRef      = errs.Define("objects.ZeroRef", "the ref is zero: get one from Put or Go")
	ErrOtherCluster = errs.Define("objects.OtherCluster", "the ref belongs to another cluster")
)

const (
	// tiny values live in their record and travel with their refs.
	tiny = 256
	// Inline is the largest value that travels to its owner, and on to readers,
	// inside a message. Larger ones stay where they were made.
	Inline = 32 << 10
)

// Config is what an Engine needs.
type Config struct {
	Registry *registry.Registry
	Endpoint *transport.Endpoint
	Vault    *vault.Vault
	Memory   int64
	SpillDir string
	Patience time.Duration // how long a reader waits for a node that is unreachable but not dead
	Log      zerolog.Logger
}

// Engine is the objects of one incarnation of a node.
type Engine struct {
	// Nursery takes every hold that users' code is given.
	Nursery backstop.Nursery
	// Workers runs what must not run under the lock.
	Workers run.Workers
	// Actors is the node's actor engine, for the handles that are decoded.
	Actors any

	cfg     Config
	self    ids.Node
	store   *store.Store
	ctx     context.Context
	cancel  context.CancelCauseFunc
	lastID  atomic.Uint64
	collect chan byte

	mu        sync.Mutex
	table     *refcount.Table[value]
	due       ring.Queue[notice]
	loopback  ring.Queue[[]byte]
	after     []func()
	copies    map[ids.ID]*replica
	peers     map[ids.Node]*peer
	handlers  [256]Handler
	observers []Observer
	loading   map[*Object]bool // durable objects on their way from the vault
	estates   map[ids.Node]*estate
	room      room
	sites     sites
	rescues   ring.Queue[rescue]
	rescuers  int
	closing   bool
	heir      ids.Node         // once it has been given this node's objects
	avoided   map[ids.Node]int // as heirs
	inherited bool             // it has confirmed that
}

// New returns an engine that serves on cfg.Endpoint.
func New(cfg Config) (*Engine, error) {
	e := &Engine{
		cfg: cfg, self: cfg.Registry.Self().ID, collect: make(chan byte, 1),
		loading: map[*Object]bool{}, copies: map[ids.ID]*replica{}, peers: map[ids.Node]*peer{}, estates: map[ids.Node]*estate{},
	}
	var err error
	e.store, err = store.Open(store.Config{
		Memory: cfg.Memory, Dir: cfg.SpillDir, Log: cfg.Log, Pressure: func() { e.askToCollect(fullReach) }, Evicted: e.evicted,
	})
	if err != nil {
		return nil, err
	}
	e.ctx, e.cancel = context.WithCancelCause(context.Background())
	e.table = refcount.New[value](e.self, (*counter)(e))
	e.serve()
	go e.collector()
	return e, nil
}

// Self returns the node's incarnation.
func (e *Engine) Self() ids.Node { return e.self }

// Context ends when the engine closes, with the reason as its cause.
func (e *Engine) Context() context.Context { return e.ctx }

// NewIDs reserves n consecutive IDs and returns the first.
func (e *Engine) NewIDs(n int) ids.ID {
	return ids.ID{Node: e.self, Seq: e.lastID.Add(uint64(n)) - uint64(n) + 1}
}

// Waiter is told, under the lock, that an object has settled.
type Waiter interface {
	Settled(o *Object, tag int)
}

type notice struct {
	waiter Waiter
	tag    int
	object *Object
}

// Lock takes the engine's lock.
func (e *Engine) Lock() { e.mu.Lock() }

// Unlock runs what is due, releases the lock, and runs what After was given.
func (e *Engine) Unlock() {
	for e.due.Len()+e.loopback.Len() > 0 {
		if e.due.Len() > 0 {
			n := e.due.Pop()
			n.waiter.Settled(n.object, n.tag)
		} else if err := e.dispatch(e.self, e.loopback.Pop()); err != nil {
			panic(err) // this node cannot read what it wrote
		}
	}
	e.chargeRecords()
	after := e.after
	e.after = nil
	e.mu.Unlock()
	for _, fn := range after {
		fn()
	}
}

// Soon calls w under the lock, once the present step is over. Hold the lock.
func (e *Engine) Soon(w Waiter, tag int) { e.due.Push(notice{waiter: w, tag: tag}) }

// After calls fn, which must not block, once the lock is released. Hold the lock.
func (e *Engine) After(fn func()) { e.after = append(e.after, fn) }

// Stats counts what an engine holds.
type Stats struct {
	Owned    int // objects that this node owns
	Borrowed int // objects of other nodes that it holds refs to
	Anchors  int // records that stand for actors' handles, which are in neither count
	Loans    int // messages with refs whose receivers are not yet counted
	Store    store.Stats
}

// Stats walks the engine's tables.
func (e *Engine) Stats() Stats {
	e.Lock()
	defer e.Unlock()
	s := Stats{Loans: e.table.Loans() + e.table.Debts(), Store: e.store.Stats()}
	for o := range e.table.All() {
		switch {
		case isAnchor(o.ID):
			s.Anchors++
		case o.Owner == e.self:
			s.Owned++
		default:
			s.Borrowed++
		}
	}
	return s
}

// Close fails every object with why and removes the spill files.
func (e *Engine) Close(why error) {
	e.Lock()
	e.cancel(why)
	e.closing = true
	for o := range e.table.All() {
		if v := &o.Value; v.state == failed && !v.read && v.producer() != nil {
			v.producer().Unread()
		}
		e.fail(o, why)
	}
	e.Unlock()
	e.store.Close()
	e.Workers.Close()
}
