package registry

// Node records are applied strictly in the order of their revisions: straight
// from an announcement if it is the next one, and otherwise by the follow
// goroutine, which reads on from the last revision applied.

import (
	"context"
	"fmt"

	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/registry/kv"
)

// A round is one catching up with the store, shared by all who asked before it began.
type round struct {
	done chan struct{}
	err  error
}

// Members returns the live nodes, this one included, sorted by name. The caller must not change them.
func (r *Registry) Members() []*Member { return r.view.snapshot.Load().members }

// Dead reports, without I/O, whether a node is known to be dead.
func (r *Registry) Dead(id ids.Node) bool { return r.view.get(id).dead }

// Member returns a live node, asking the store about one that it has not heard of.
func (r *Registry) Member(ctx context.Context, id ids.Node) (*Member, error) {
	n := r.view.get(id)
	if n.live == nil && !n.buried {
		if err := r.Refresh(ctx); err != nil {
			return nil, err
		}
		r.view.absent(id, false)
		n = r.view.get(id)
	}
	if n.live == nil {
		return nil, fmt.Errorf("node %v: %w", id, ErrDead)
	}
	return n.live, nil
}

// NameOf returns the name of a node that is alive or died lately, or else its ID.
func (r *Registry) NameOf(id ids.Node) string {
	if n := r.view.get(id); n.name != "" {
		return n.name
	}
	return id.String()
}

// Refresh brings Members up to date with every Join and Leave that returned before the call.
func (r *Registry) Refresh(ctx context.Context) error {
	v := &r.view
	v.mu.Lock()
	if v.round == nil {
		v.round = &round{done: make(chan struct{})}
	}
	round := v.round
	v.mu.Unlock()
	v.bell.ring()
	select {
	case <-round.done:
		return round.err
	case <-r.ctx.Done():
		return errClosed
	case <-ctx.Done():
		return ctx.Err()
	}
}

var errClosed = fmt.Errorf("%w: this node is closed", ErrStoreUnavailable)

func (r *Registry) follow() {
	v := &r.view
	// A sweep removes dead records, so a node that has been out of touch may never see one.
	stale := r.cfg.sweepEvery / 2
	for last := r.now(); v.bell.wait(r.ctx, min(r.cfg.Lease, stale/2)); {
		v.mu.Lock()
		round := v.round
		v.round = nil
		v.mu.Unlock()

		began := r.now()
		err := r.catchUp(r.ctx, round != nil)
		if err == nil && r.now()-last > stale {
			err = r.dropMissing(r.ctx)
		}
		if err == nil {
			last = began
		} else if r.ctx.Err() != nil {
			err = errClosed
		}
		if round != nil {
			round.err = err
			close(round.done)
		}
	}
}

// catchUp applies the records written since the last one applied.
func (r *Registry) catchUp(ctx context.Context, certain bool) error {
	if certain {
		if err := r.nodes.Barrier(ctx); err != nil {
			return err
		}
	}
	for it, err := range r.nodes.Since(ctx, nodePrefix, r.view.position()) {
		if err != nil {
			return err
		}
		r.view.mu.Lock()
		r.apply(it) // one that could not be read has no value, and is passed over
		r.view.mu.Unlock()
	}
	return nil
}

func (r *Registry) announced(it kv.Item) {
	r.view.mu.Lock()
	defer r.view.mu.Unlock()
	if it.Revision == r.view.cursor+1 {
		r.apply(it)
	} else if it.Revision > r.view.cursor {
		r.view.bell.ring()
	}
}

func (r *Registry) dropMissing(ctx context.Context) error {
	known := r.view.ring()
	keys, err := r.nodes.Keys(ctx, nodePrefix)
	if err != nil {
		return err
	}
	present := make(map[ids.Node]bool, len(keys))
	for _, key := range keys {
		present[nodeOf(key)] = true
	}
	for _, id := range known {
		if present[id] {
			continue
		}
		end, _, err := r.readLease(ctx, id)
		if err != nil {
			return err
		}
		r.view.mu.Lock()
		if m := r.view.get(id).live; m != nil {
			r.died(m, end.Heir)
		}
		r.view.mu.Unlock()
	}
	return nil
}

// apply needs view.mu.
func (r *Registry) apply(it kv.Item) {
	v := &r.view
	if it.Revision <= v.cursor {
		return
	}
	v.cursor = it.Revision
	id := nodeOf(it.Key)
	if it.Deleted {
		return // only a dead record is deleted, and dropMissing finds one that was never seen
	}
	rec, err := decode[nodeRecord](it.Key, it.Value)
	switch was := v.get(id); {
	case err != nil || rec.ID != id:
		r.cfg.Log.Warn().Str("key", it.Key).Msg("ignoring a node record that is damaged or from a newer version")
	case was.recorded:
	case rec.Dead:
		r.died(&rec.Member, rec.Heir)
	case !was.buried:
		shortest := v.snapshot.Load().shortest
		v.set(id, nodeState{live: &rec.Member, term: rec.Term, joined: it.Revision, store: rec.Store})
		r.events.push(Event{Member: &rec.Member})
		r.watch.bell.ring()
		r.watch.crowded.ring()
		if rec.Term < shortest {
			r.watch.interrupted() // the last renewal vouched for the store for too long
			r.hold.bell.ring()
		}
	}
}

// died needs view.mu.
func (r *Registry) died(m *Member, heir ids.Node) {
	if m.ID == r.id {
		r.evict(declaredDead) // does nothing after Leave
		return
	}
	r.view.set(m.ID, nodeState{dead: true, buried: true, recorded: true, heir: heir})
	r.cache.dropNode(m.ID)
	r.events.push(Event{Member: m, Dead: true, Heir: heir})
	r.watch.bell.ring()
}
