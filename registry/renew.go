package registry

// The renew goroutine keeps this node's lease, on a connection and in a bucket
// that carry nothing but leases. Any goroutine may read the expiry or end it.

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/registry/internal/lease"
	"github.com/troupe-go/troupe/registry/kv"
)

type holding struct {
	expiry  atomic.Int64    // a reading of Registry.now
	ctx     context.Context // ends with the lease, for good
	cancel  context.CancelFunc
	evicted chan struct{}
	bell    bell // renew now
	begun   bool // used only by Join

	mu      sync.Mutex
	renewed chan struct{} // closed and replaced at each renewal
}

func (h *holding) init(ctx context.Context) {
	h.ctx, h.cancel = context.WithCancel(ctx)
	h.evicted, h.renewed, h.bell = make(chan struct{}), make(chan struct{}), newBell()
}

func (h *holding) extend(expiry time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.ctx.Err() == nil {
		h.expiry.Store(int64(expiry))
		close(h.renewed)
		h.renewed = make(chan struct{})
	}
}

// end gives up the lease, and reports whether this call did it.
func (h *holding) end(evicted bool) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.ctx.Err() != nil {
		return false
	}
	h.expiry.Store(0)
	if evicted {
		close(h.evicted)
	}
	h.cancel()
	return true
}

// Held reports whether this node's lease holds now. While it does, nobody can have declared the node dead.
func (r *Registry) Held() bool { return int64(r.now()) < r.hold.expiry.Load() }

// Expiry returns when this node's lease runs out, or ran out.
func (r *Registry) Expiry() time.Time { return r.born.Add(time.Duration(r.hold.expiry.Load())) }

// AwaitLease returns nil once Held, ErrEvicted after an eviction, Leave or Close, or ctx's error.
func (r *Registry) AwaitLease(ctx context.Context) error {
	for {
		r.hold.mu.Lock()
		renewed := r.hold.renewed
		r.hold.mu.Unlock()
		if r.Held() {
			return nil
		}
		select {
		case <-renewed:
		case <-r.hold.ctx.Done():
			return errEnded
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Evicted is closed when this incarnation learns that it was declared dead,
// or that the store has a new generation. Leave and Close do not close it.
func (r *Registry) Evicted() <-chan struct{} { return r.hold.evicted }

func (r *Registry) wasEvicted() bool {
	select {
	case <-r.hold.evicted:
		return true
	default:
		return false
	}
}

func (r *Registry) evict(why string) {
	if r.hold.end(true) {
		r.cache.clear()
		r.cfg.Log.Warn().Str("cause", why).Msg("this node is no longer a member of the cluster")
	}
}

const declaredDead = "it was declared dead after its lease ran out"

// promptSubject is where a node can be asked to renew at once, to show that it is alive.
func (r *Registry) promptSubject(id ids.Node) string {
	return r.cfg.Broker.Subject("renew", id.String())
}

func (r *Registry) beginLease(ctx context.Context) error {
	if _, err := r.leaseConn.Subscribe(r.promptSubject(r.id), func(*nats.Msg) { r.hold.bell.ring() }); err != nil {
		return err
	}
	value, sent := encode(leaseRecord{Term: r.cfg.Lease}), r.now()
	revision, err := r.leases.Swap(ctx, leaseKey(r.id), value, 0)
	if errors.Is(err, kv.ErrConflict) {
		return fmt.Errorf("node id %v has been used before: join with a new one", r.id)
	} else if err != nil {
		return err
	}
	r.hold.begun = true
	r.renewed(revision, sent)
	r.tasks.run(func() { r.renew(value, revision, sent) })
	return nil
}

// interval follows the shortest lease in the cluster, so that this node
// notices every outage that is long enough to make another look dead.
func (r *Registry) interval() time.Duration { return lease.Interval(r.view.snapshot.Load().shortest) }

func (r *Registry) renewed(revision uint64, sent time.Duration) {
	r.hold.extend(lease.Expiry(sent, r.cfg.Lease))
	r.watch.mu.Lock()
	outage := r.watch.observer.Renewed(revision, r.interval(), r.now())
	r.watch.mu.Unlock()
	r.watch.bell.ring()
	if outage {
		r.view.bell.ring()
	}
}

func (r *Registry) renew(value []byte, revision uint64, sent time.Duration) {
	ctx := r.hold.ctx
	for r.hold.bell.wait(ctx, sent+r.interval()-r.now()) {
		sent = r.now()
		w := r.leases.NewWrite(leaseKey(r.id), value, revision)
		next, err := w.Do(ctx)
		for warned := false; err != nil && !errors.Is(err, kv.ErrConflict); warned = true {
			if !sleep(ctx, r.interval()) {
				return
			}
			if !warned {
				r.cfg.Log.Warn().Err(err).Msg("cannot renew this node's lease; its named actors are paused")
			}
			next, err = w.Do(ctx)
		}
		if err == nil {
			lapsed := !r.Held()
			revision = next
			r.renewed(revision, sent)
			if lapsed {
				r.cache.clear() // announcements were probably lost too
			}
			continue
		}
		// Unless it is dead, the store has lost our last write and gone back to an earlier one.
		if rec, current, err := r.readLease(ctx, r.id); err == nil && rec.Dead {
			r.evict(declaredDead)
		} else if err == nil {
			revision = current
		}
	}
}
