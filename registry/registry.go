// Package registry knows which nodes are alive and what is named.
//
// The control store decides both, by compare-and-swap. Announcements from the
// store, gossip and broken links are hints that make a node look sooner.
//
// A Registry runs goroutines to renew its lease (renew.go), judge
// others' leases (observe.go), follow the members (members.go), deliver events
// (events.go) and clean up (sweep.go). Its methods are safe for concurrent use.
package registry

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/troupe-go/troupe/internal/errs"
	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/registry/internal/gossip"
	"github.com/troupe-go/troupe/registry/kv"
	"github.com/troupe-go/troupe/transport"
	"github.com/troupe-go/troupe/transport/broker"
)

var (
	// ErrNotFound means that nobody holds a name.
	ErrNotFound = errs.Define("troupe.NameNotFound", "no actor has that name")
	// ErrDead means that a node died, left or never was.
	ErrDead = errs.Define("troupe.NodeDead", "the node is dead or has left the cluster")
	// ErrEvicted means that this incarnation is no longer a member.
	ErrEvicted = errs.Define("troupe.Evicted", "this node is no longer a member of the cluster")
	// ErrNodeNameTaken means that a live node has the name that Join was given.
	ErrNodeNameTaken = errs.Define("troupe.NodeNameTaken", "a running node has that name")
	// ErrStoreUnavailable means that the store stayed out of reach for several leases.
	ErrStoreUnavailable = kv.ErrStoreUnavailable

	// errEnded is ErrEvicted as programs can match it, and as another node knows to ask elsewhere.
	errEnded = errs.Mark(ErrEvicted, transport.ErrClosed)
)

// Member describes one incarnation of a node. It is immutable once published.
type Member struct {
	ID              ids.Node
	Name, Addr      string
	Client, Leaving bool
	Actors, Tasks   []string // names of the definitions that it has code for
	CPUs            float64
	Resources       map[string]float64
	Labels          map[string]string
}

// Config says how to join.
type Config struct {
	Broker *broker.Broker
	// Self needs an ID that has never been used. Name defaults to the ID, and Addr to the broker's.
	Self Member
	// Join lists running nodes. It is not used if the store is here or external.
	Join []string
	// Lease is how long this node may go without renewing before others
	// declare it dead: by default 5 s, or 10 s with an external store.
	Lease time.Duration
	// OwnersIn returns the nodes that an entry's Spec names as owners. Heir
	// answers for those as long as the entry lasts, and for others for five minutes.
	OwnersIn func(*Entry) ([]ids.Node, error)
	Log      zerolog.Logger

	sweepEvery time.Duration
}

// Registry is one incarnation's membership of a cluster.
type Registry struct {
	cfg       Config
	id        ids.Node
	born      time.Time
	storeAddr string // "" if the store is here or external
	hidden    error

	ctx    context.Context // ends at Close
	cancel context.CancelFunc
	tasks  group

	conn, leaseConn     *kv.Conn
	data, nodes, leases *kv.Store
	gossip              *gossip.Gossip

	self    atomic.Pointer[Member]
	leaving atomic.Bool

	hold     holding
	watch    watching
	view     view
	events   eventQueue
	cache    cache
	interest interest
	claims   claims
}

// now reads the monotonic clock.
func (r *Registry) now() time.Duration { return time.Since(r.born) }

// Self returns this node's member as it was last published.
func (r *Registry) Self() *Member { return r.self.Load() }

// Generation identifies the store. Nodes of different generations must not talk.
func (r *Registry) Generation() uint64 { return r.data.Generation() }

// Store returns the bucket that holds the names. Keys outside "name." and "quiet." are free for other uses.
func (r *Registry) Store() *kv.Store { return r.data }

// StoreAddr returns the address of the node that has the store, or "" if it
// is here or external. It is the best address at which to join again.
func (r *Registry) StoreAddr() string { return r.storeAddr }

// StoreNode returns the live member in which the store is embedded, or 0.
func (r *Registry) StoreNode() ids.Node { return r.view.storeNode() }

// Hidden returns an error, with the remedy, if this node listens only on
// loopback although its cluster is on another machine. Only a client can be so.
func (r *Registry) Hidden() error { return r.hidden }

// Drain publishes that this node is leaving.
func (r *Registry) Drain(ctx context.Context) error {
	r.leaving.Store(true)
	m := *r.Self()
	m.Leaving = true
	r.self.Store(&m)
	err := r.amend(ctx, r.id, func(rec *nodeRecord) { rec.Leaving = true })
	if err == nil {
		err = r.Refresh(ctx)
	}
	if err != nil && r.storeGone(ctx) {
		return nil
	}
	return err
}

// Leave marks this node dead, so that its names are free at once, and records
// heir (if not 0) for Heir. If nothing listens at the store's address there is
// nobody to tell, which is an error only if a durable store misses an heir.
func (r *Registry) Leave(ctx context.Context, heir ids.Node) error {
	r.leaving.Store(true)
	r.hold.end(false)
	end := leaseRecord{Term: r.cfg.Lease, Dead: true, Heir: heir, Nameless: !r.claims.ever.Load()}
	got, err := r.endLease(ctx, r.id, end)
	if err == nil {
		err = r.bury(ctx, r.id, got)
	}
	switch {
	case r.wasEvicted() || err == nil && got.Heir != heir:
		if heir != 0 {
			return fmt.Errorf("naming an heir: %w", ErrEvicted)
		}
		return nil
	case err != nil && (heir == 0 || !r.data.Durable()) && r.storeGone(ctx):
		return nil
	}
	return err
}

// Close stops every goroutine and tells nobody. It waits for a subscriber
// that is running, so a subscriber must not call it.
func (r *Registry) Close() {
	r.hold.end(false)
	r.cancel()
	for _, c := range []*kv.Conn{r.conn, r.leaseConn} {
		if c != nil {
			c.Close()
		}
	}
	r.tasks.close()
}

// A group is the goroutines that Close waits for.
type group struct {
	mu     sync.Mutex
	closed bool
	wg     sync.WaitGroup
}

// run starts fn unless the group is closed, and reports whether it did.
func (g *group) run(fn func()) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.closed {
		g.wg.Go(fn)
	}
	return !g.closed
}

func (g *group) close() {
	g.mu.Lock()
	g.closed = true
	g.mu.Unlock()
	g.wg.Wait()
}

// A bell wakes one goroutine. Rings that it has not yet heard count as one.
type bell chan struct{}

func newBell() bell { return make(bell, 1) }

func (b bell) ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// wait returns true after a ring or d, and false once ctx has ended. A nil bell never rings.
func (b bell) wait(ctx context.Context, d time.Duration) bool {
	t := time.NewTimer(d)
	defer t.Stop()
	select {
	case <-b:
	case <-t.C:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

func sleep(ctx context.Context, d time.Duration) bool { return bell(nil).wait(ctx, d) }
