package engine

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/troupe-go/troupe/internal/defs"
	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/internal/intercept"
	"github.com/troupe-go/troupe/internal/meter"
	"github.com/troupe-go/troupe/internal/place"
	"github.com/troupe-go/troupe/internal/ring"
	"github.com/troupe-go/troupe/internal/run"
	"github.com/troupe-go/troupe/lineage"
	"github.com/troupe-go/troupe/mailbox"
	objects "github.com/troupe-go/troupe/objects/engine"
	"github.com/troupe-go/troupe/registry"
	"github.com/troupe-go/troupe/transport"
)

const (
	sweepEvery    = 15 * time.Second // a route unused for this long is dropped
	maxTombstones = 4096
)

// Config is what an Engine needs.
type Config struct {
	Values   context.Context // what users' code finds in its context; never cancelled
	Registry *registry.Registry
	Endpoint *transport.Endpoint
	Objects  *objects.Engine
	Lineage  *lineage.Table
	Ledger   *place.Ledger // guarded by the objects' lock
	Served   defs.Served
	Patience time.Duration // how long a named actor's messages wait for the lease
	Log      zerolog.Logger

	Meters       *meter.Set
	Interceptors *intercept.Chain // nil if there are none

	// Current returns the node's engine of the moment, which is a new one once
	// the node has rejoined.
	Current    func() *Engine
	DeadLetter func(DeadLetter)
}

// DeadLetter is a message that failed with nobody to tell.
type DeadLetter struct {
	Actor  string // its type, and its name or ID
	Method string
	Err    error
}

// Engine is the actors of one incarnation of a node, and its routes to others.
type Engine struct {
	cfg      Config
	self     ids.Node
	ctx      context.Context
	cancel   context.CancelCauseFunc
	wg       sync.WaitGroup
	accepted context.Context // for sending what was accepted earlier
	noisy    zerolog.Logger  // sampled
	pool     mailbox.Pool[message]
	workers  run.Workers
	closing  atomic.Bool

	born     time.Time
	rescan   chan struct{}
	homeless atomic.Bool // the last scan found actors with no host
	kept     sync.Map    // from each keptRef to its actor's last known entry

	families sync.Map // owner IDs of the lives here that have children

	gateLock sync.Mutex
	gates    map[gateKey]*gate
	gated    atomic.Int32

	turns       atomic.Uint64 // spreads actors over the nodes
	lastID      atomic.Uint64
	channels    atomic.Int64
	deadLetters atomic.Uint64
	unclosed    atomic.Int64 // actors whose state has yet to be closed

	mu             sync.RWMutex
	actors         ids.Table[*actor]
	actorsShut     bool // no more are entered
	routes         map[routeKey]*route
	kinds          map[*Type]*kind
	tombstones     map[ids.ID]error // why actors died lately
	starting       map[ids.ID]chan struct{}
	dependents     map[ids.ID]map[*actor]struct{} // by owner
	membersChanged chan struct{}                  // closed and replaced
	buried         ring.Queue[ids.ID]
}

// New returns an engine that serves on cfg.Endpoint.
func New(cfg Config) *Engine {
	e := &Engine{
		cfg: cfg, self: cfg.Registry.Self().ID,
		noisy:  cfg.Log.Sample(&zerolog.BurstSampler{Burst: 10, Period: time.Second}),
		routes: map[routeKey]*route{},
		kinds:  map[*Type]*kind{}, tombstones: map[ids.ID]error{},
	}
	e.ctx, e.cancel = context.WithCancelCause(context.Background())
	e.accepted, e.gates = context.WithValue(e.ctx, acceptedKey{}, true), map[gateKey]*gate{}
	cfg.Objects.Actors = e
	cfg.Endpoint.Receive(transport.KindActor, func(l *transport.Link) transport.Receiver {
		if l.Dialed() {
			return &outlets{objects: cfg.Objects, link: l, byNumber: map[uint64]*outlet{}}
		}
		return &inlets{engine: e, link: l, byNumber: map[uint64]*inlet{}}
	})
	e.starting, e.dependents = map[ids.ID]chan struct{}{}, map[ids.ID]map[*actor]struct{}{}
	e.born, e.membersChanged, e.rescan = time.Now(), make(chan struct{}), make(chan struct{}, 1)
	spawnProcedure.Serve(cfg.Endpoint, e.serveSpawn)
	reviveProcedure.Serve(cfg.Endpoint, e.serveRevive)
	activateProcedure.Serve(cfg.Endpoint, e.serveActivate)
	watchProcedure.Serve(cfg.Endpoint, e.serveWatch)
	keepProcedure.Serve(cfg.Endpoint, e.serveKeep)
	obituaryProcedure.Serve(cfg.Endpoint, e.serveObituary)
	orphanProcedure.Serve(cfg.Endpoint, e.serveStopChildren)
	receiptProcedure.Serve(cfg.Endpoint, e.serveReceipt)
	parentProcedure.Serve(cfg.Endpoint, e.serveParentLives)
	e.wg.Go(e.coordinate)
	e.wg.Go(e.sweep)
	return e
}

// Interceptors returns the node's, or nil.
func (e *Engine) Interceptors() *intercept.Chain { return e.cfg.Interceptors }

// Objects returns the node's object engine.
func (e *Engine) Objects() *objects.Engine { return e.cfg.Objects }

func (e *Engine) actor(id ids.ID) *actor {
	e.mu.RLock()
	defer e.mu.RUnlock()
	return e.actors.Get(id)
}

func (e *Engine) allActors() []*actor {
	e.mu.RLock()
	defer e.mu.RUnlock()
	return slices.Collect(e.actors.All())
}

func (e *Engine) noActors() bool {
	e.mu.RLock()
	defer e.mu.RUnlock()
	return e.actors.Len() == 0
}

func (e *Engine) allRoutes() []*route {
	e.mu.RLock()
	defer e.mu.RUnlock()
	return slices.Collect(maps.Values(e.routes))
}

func (e *Engine) sweep() {
	ticker := time.NewTicker(sweepEvery)
	defer ticker.Stop()
	for {
		select {
		case <-e.ctx.Done():
			return
		case <-ticker.C:
			for _, r := range e.allRoutes() {
				r.retireIfUnused()
			}
		}
	}
}

// bury remembers, for a while, why an actor died.
func (e *Engine) bury(id ids.ID, why error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.buried.Len() == maxTombstones {
		delete(e.tombstones, e.buried.Pop())
	}
	e.buried.Push(id)
	e.tombstones[id] = why
}

// tombstone returns why an actor died, or nil if that is not remembered.
func (e *Engine) tombstone(id ids.ID) error {
	e.mu.RLock()
	defer e.mu.RUnlock()
	return e.tombstones[id]
}

func (e *Engine) deadLetter(actor, method string, err error) {
	e.deadLetters.Add(1)
	e.cfg.Meters.Fail("dead letter", strings.TrimSpace(actor+" "+method), err)
	e.noisy.Warn().Str("actor", actor).Str("method", method).Err(err).Msg("dead letter")
	if e.cfg.DeadLetter != nil {
		e.cfg.DeadLetter(DeadLetter{actor, method, err})
	}
}

// Stats counts what an engine holds.
type Stats struct {
	Actors      int    // alive on this node
	Queued      int    // messages waiting in their mailboxes
	Outstanding int    // messages from this node that other nodes have yet to answer
	Channels    int    // open from other nodes to actors here
	DeadLetters uint64 // since this incarnation started
}

// Stats walks the engine's tables.
func (e *Engine) Stats() Stats {
	s := Stats{Channels: int(e.channels.Load()), DeadLetters: e.deadLetters.Load()}
	for _, a := range e.allActors() {
		waiting, _ := a.box.Len()
		s.Actors, s.Queued = s.Actors+1, s.Queued+waiting
	}
	for _, r := range e.allRoutes() {
		r.mu.Lock()
		s.Outstanding += r.window.Count()
		r.mu.Unlock()
	}
	return s
}
