package registry

// The observe goroutine chooses whose leases to follow and runs the observer's
// steps, each read or verdict on a short-lived goroutine. Those, keepTime
// and NATS's callbacks feed the observer under watching.mu.

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/registry/internal/lease"
	"github.com/troupe-go/troupe/registry/kv"
)

const (
	// neighbours is how many punctual successors on the ring of ids a node observes.
	neighbours = 3
	// witnesses is how many nodes before a suspect on the ring act on a rumor. If
	// all did, a crash would have every node read its lease and race to end it.
	witnesses = 8
)

type suspicion struct {
	until   time.Duration
	hearsay bool
}

type watching struct {
	bell    bell
	crowded bell // there may be more members than neighbours

	mu       sync.Mutex
	observer lease.Observer
	suspects map[ids.Node]suspicion
	busy     map[lease.Action]bool
}

func (w *watching) init() {
	w.bell, w.crowded = newBell(), newBell()
	w.suspects, w.busy = map[ids.Node]suspicion{}, map[lease.Action]bool{}
}

func (w *watching) interrupted() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.observer.Interrupted()
}

// Suspect hints that a link to a node broke, so that its lease is watched closely. It never blocks.
func (r *Registry) Suspect(id ids.Node) {
	if r.suspectMember(id, false) {
		r.gossip.Spread(id)
	}
}

func (r *Registry) suspectMember(id ids.Node, hearsay bool) (news bool) {
	n := r.view.get(id)
	if n.live == nil && !n.dead {
		r.view.bell.ring()
	}
	return n.live != nil && id != r.id && r.suspect(id, n.term, hearsay)
}

// suspect observes a node for long enough to see a lease of that term run out.
func (r *Registry) suspect(id ids.Node, term time.Duration, hearsay bool) (news bool) {
	w := &r.watch
	w.mu.Lock()
	defer w.mu.Unlock()
	was, known := w.suspects[id]
	hearsay = hearsay && (!known || was.hearsay)
	w.suspects[id] = suspicion{r.now() + 2*term, hearsay}
	if !known || hearsay != was.hearsay {
		w.bell.ring()
	}
	return !known
}

func (r *Registry) observe() {
	w := &r.watch
	followed := map[ids.Node]func(){}
	for next := time.Duration(0); w.bell.wait(r.hold.ctx, next-r.now()); {
		w.mu.Lock()
		wanted := r.chooseTargets()
		for id := range followed {
			if !wanted[id] {
				w.observer.Forget(id)
			}
		}
		for id := range wanted {
			w.observer.Watch(id)
		}
		var actions []lease.Action
		actions, next = w.observer.Step(r.now())
		actions = slices.DeleteFunc(actions, func(a lease.Action) bool { return w.busy[a] })
		for _, a := range actions {
			w.busy[a] = true
		}
		w.mu.Unlock()

		for id, stop := range followed {
			if !wanted[id] {
				stop()
				delete(followed, id)
			}
		}
		for id := range wanted {
			if followed[id] == nil {
				followed[id] = r.followLease(id)
			}
		}
		for _, a := range actions {
			r.tasks.run(func() { r.act(a) })
		}
	}
}

// keepTime fills the gaps between the renewals that this node hears of, so
// that it can tell how old the lease of a node beyond its neighbours is.
func (r *Registry) keepTime() {
	w, ctx := &r.watch, r.hold.ctx
	due := func() time.Duration {
		w.mu.Lock()
		defer w.mu.Unlock()
		return w.observer.MarkDue() - r.now()
	}
	for {
		if len(r.view.ring()) <= neighbours+1 {
			if !w.crowded.wait(ctx, lease.Never) {
				return
			}
		} else if !sleep(ctx, due()) {
			return
		} else if due() <= 0 {
			revision, _ := r.leases.Revision(ctx) // 0 after a failure, which dates nothing
			w.mu.Lock()
			w.observer.Mark(revision, r.now())
			w.mu.Unlock()
		}
	}
}

func (r *Registry) followLease(id ids.Node) (stop func()) {
	stop, err := r.leases.Watch(leaseKey(id), func(it kv.Item) {
		if rec, err := decode[leaseRecord](it.Key, it.Value); err == nil && !rec.Dead {
			r.saw(id, it.Revision, rec.Term)
		}
	})
	if err != nil {
		return func() {} // the observer reads a lease that it does not hear of
	}
	return stop
}

// chooseTargets looks past neighbours that are late, so that a run of crashed nodes is all found at once.
func (r *Registry) chooseTargets() map[ids.Node]bool {
	w, now, ring := &r.watch, r.now(), r.view.ring()
	wanted := map[ids.Node]bool{}
	start, _ := slices.BinarySearch(ring, r.id)
	for i, punctual := 0, 0; i < len(ring) && punctual < neighbours; i++ {
		if id := ring[(start+i)%len(ring)]; id != r.id {
			wanted[id] = true
			if !w.observer.Late(id, now) {
				punctual++
			}
		}
	}
	for id, s := range w.suspects {
		place, _ := slices.BinarySearch(ring, id)
		if r.view.get(id).buried || now > s.until && !w.observer.Late(id, now) {
			delete(w.suspects, id)
		} else if !s.hearsay || place > start && place <= start+witnesses || place+len(ring) <= start+witnesses {
			wanted[id] = true
		}
	}
	return wanted
}

func (r *Registry) saw(id ids.Node, revision uint64, term time.Duration) {
	r.watch.mu.Lock()
	defer r.watch.mu.Unlock()
	r.watch.observer.Saw(id, revision, term, r.now())
}

// act ignores failures, because the observer asks again.
func (r *Registry) act(a lease.Action) {
	ctx, w := r.hold.ctx, &r.watch
	if a.Revision != 0 {
		if _, err := r.leases.NewWrite(leaseKey(a.Node), encode(leaseRecord{Dead: true}), a.Revision).Try(ctx); err == nil {
			log := r.cfg.Log.Warn().Stringer("id", a.Node)
			if m := r.view.get(a.Node).live; m != nil {
				log = log.Str("name", m.Name)
			}
			log.Msg("a node stopped renewing its lease and is now dead")
		}
	}
	rec, revision, err := r.readLease(ctx, a.Node)
	if err == nil && !rec.Dead {
		r.saw(a.Node, revision, rec.Term)
	}
	buried := err == nil && rec.Dead && r.bury(ctx, a.Node, rec) == nil
	w.mu.Lock()
	delete(w.busy, a)
	if buried {
		delete(w.suspects, a.Node)
	}
	w.mu.Unlock()
	w.bell.ring()
}

// readLease counts a missing lease as dead, with revision 0.
func (r *Registry) readLease(ctx context.Context, id ids.Node) (leaseRecord, uint64, error) {
	value, revision, err := r.leases.Get(ctx, leaseKey(id))
	if errors.Is(err, kv.ErrNotFound) {
		return leaseRecord{Dead: true}, 0, nil
	} else if err != nil {
		return leaseRecord{}, 0, err
	}
	rec, err := decode[leaseRecord](leaseKey(id), value)
	return rec, revision, err
}

// endLease ends the lease of a node that is known to have stopped acting on
// it. It returns the final record, which is another if it had ended already.
func (r *Registry) endLease(ctx context.Context, id ids.Node, end leaseRecord) (leaseRecord, error) {
	for {
		rec, revision, err := r.readLease(ctx, id)
		if err != nil || rec.Dead {
			return rec, err
		}
		if _, err := r.leases.Swap(ctx, leaseKey(id), encode(end), revision); !errors.Is(err, kv.ErrConflict) {
			return end, err
		}
	}
}

// bury copies the end of a lease to the record that everyone follows. Whoever
// finds a dead lease does so, in case its killer crashed in between.
func (r *Registry) bury(ctx context.Context, id ids.Node, end leaseRecord) error {
	return r.amend(ctx, id, func(rec *nodeRecord) { rec.Dead, rec.Heir = true, end.Heir })
}

// amend changes a node's record, unless it is missing or dead.
func (r *Registry) amend(ctx context.Context, id ids.Node, change func(*nodeRecord)) error {
	for {
		value, revision, err := r.nodes.Get(ctx, nodeKey(id))
		if errors.Is(err, kv.ErrNotFound) {
			return nil
		} else if err != nil {
			return err
		}
		rec, err := decode[nodeRecord](nodeKey(id), value)
		if err != nil || rec.Dead {
			return err
		}
		change(&rec)
		if _, err := r.nodes.Swap(ctx, nodeKey(id), encode(rec), revision); !errors.Is(err, kv.ErrConflict) {
			return err
		}
	}
}

// alive asks the store, because the view may not yet show a node that has just left.
func (r *Registry) alive(ctx context.Context, id ids.Node) (bool, error) {
	if id == r.id && r.Held() {
		return true, nil
	}
	if r.view.get(id).buried {
		return false, nil
	}
	rec, _, err := r.readLease(ctx, id)
	if err != nil || !rec.Dead {
		return err == nil, err
	}
	if err := r.bury(ctx, id, rec); err != nil {
		return false, err
	}
	if err := r.Refresh(ctx); err != nil {
		return false, err
	}
	r.view.absent(id, true)
	return false, nil
}
