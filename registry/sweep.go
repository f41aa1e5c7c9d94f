package registry

// The sweep goroutine of the longest-standing member removes what dead nodes
// left behind. Every removal is a compare-and-swap, so two sweepers do no harm.

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/registry/kv"
)

func (r *Registry) sweepLoop() {
	ctx := r.hold.ctx
	// The first sweep comes early, for clusters whose nodes never run for long.
	for wait := min(r.cfg.Lease, r.cfg.sweepEvery); sleep(ctx, wait); wait = r.cfg.sweepEvery {
		r.narrowInterest()
		// Nothing else would tell an idle node that only this bucket was replaced.
		err := r.data.Verify(ctx)
		if err == nil && r.Eldest() {
			err = r.sweep(ctx)
		}
		if err != nil && ctx.Err() == nil {
			r.cfg.Log.Debug().Err(err).Msg("cleaning up after dead nodes is put off")
		}
	}
}

// Eldest reports whether this is the longest-standing member, which does the cluster's chores.
func (r *Registry) Eldest() bool {
	joined := r.view.get(r.id).joined
	for _, id := range r.view.ring() {
		if n := r.view.get(id); n.live != nil && n.joined < joined {
			return false
		}
	}
	return true
}

func (r *Registry) sweep(ctx context.Context) error {
	own, err := r.leases.Item(ctx, leaseKey(r.id))
	if err != nil {
		return err
	}
	return r.sweepAt(ctx, own.Time)
}

// sweepAt takes the time by the store's clock.
func (r *Registry) sweepAt(ctx context.Context, now time.Time) error {
	cutoff := now.Add(-r.cfg.sweepEvery)
	ended, longest, err := r.endedLeases(ctx)
	if err != nil {
		return err
	}
	var records []kv.Item
	named := false
	for it, err := range r.nodes.List(ctx, nodePrefix) {
		if err != nil {
			return err
		}
		id := nodeOf(it.Key)
		rec, err := decode[nodeRecord](it.Key, it.Value)
		old := err == nil && rec.Dead && it.Time.Before(cutoff)
		if old {
			records = append(records, it)
			named = named || !ended[id].Nameless
		}
		if end, ok := ended[id]; ok {
			end.recorded, end.keep = true, !old
			ended[id] = end
		}
	}
	// The records go after the names, so that a sweep which is cut short is repeated.
	if named {
		if err := r.sweepNames(ctx); err != nil {
			return err
		}
	}
	for _, it := range records {
		if err := remove(ctx, r.nodes, it); err != nil {
			return err
		}
	}
	if err := r.sweepLeases(ctx, ended, cutoff); err != nil {
		return err
	}
	return r.forgetHeirs(ctx, ended, now.Add(-heirsLast-longest))
}

type endedLease struct {
	leaseRecord
	item     kv.Item
	recorded bool // its node had a record when the sweep began
	keep     bool // and still has
}

// endedLeases also returns the longest term of the others. It has the leases of
// nodes that crashed while joining observed, so that they end.
func (r *Registry) endedLeases(ctx context.Context) (ended map[ids.Node]endedLease, longest time.Duration, _ error) {
	ended = map[ids.Node]endedLease{}
	for it, err := range r.leases.List(ctx, leasePrefix) {
		if err != nil {
			return nil, 0, err
		}
		id := nodeOf(it.Key)
		switch rec, err := decode[leaseRecord](it.Key, it.Value); {
		case err != nil:
		case rec.Dead:
			ended[id] = endedLease{leaseRecord: rec, item: it}
		default:
			if longest = max(longest, rec.Term); r.view.get(id).live == nil {
				r.suspect(id, rec.Term, false)
			}
		}
	}
	return ended, longest, nil
}

// sweepLeases removes, from the store and from ended, the leases that lead to no live heir.
func (r *Registry) sweepLeases(ctx context.Context, ended map[ids.Node]endedLease, cutoff time.Time) error {
	for it, err := range r.leases.List(ctx, nodeNamePrefix) {
		if err != nil {
			return err
		}
		if holder, _ := decode[ids.Node](it.Key, it.Value); ended[holder].Dead || r.view.get(holder).buried {
			if err := remove(ctx, r.leases, it); err != nil {
				return err
			}
		}
	}
	var removed []ids.Node
	for id, end := range ended {
		heir := end.Heir
		for steps := 0; ended[heir].Dead && steps < len(ended); steps++ {
			heir = ended[heir].Heir
		}
		if end.keep || !end.item.Time.Before(cutoff) {
			continue
		}
		if heir != 0 {
			if rec, _, err := r.readLease(ctx, heir); err != nil {
				return err
			} else if !rec.Dead || rec.Heir != 0 && !ended[heir].Dead {
				continue // Heir must stay answerable
			}
		}
		if err := r.leases.Delete(ctx, end.item.Key, end.item.Revision); err != nil {
			return err // see forgetHeirs about a conflict
		}
		removed = append(removed, id)
	}
	for _, id := range removed {
		delete(ended, id)
	}
	return nil
}

func (r *Registry) sweepNames(ctx context.Context) error {
	prefixes := []string{namePrefix}
	for shard := range 256 {
		prefixes = append(prefixes, fmt.Sprintf("%s.%02x", quietPrefix, shard))
	}
	holders := liveness{}
	for _, prefix := range prefixes {
		for it, err := range r.data.List(ctx, prefix) {
			if err != nil {
				return err
			}
			_, free, err := r.judge(ctx, it, holders)
			if free {
				err = remove(ctx, r.data, it)
			}
			if err != nil && !errors.Is(err, kv.ErrDamaged) {
				return err
			}
		}
	}
	return nil
}

func remove(ctx context.Context, store *kv.Store, it kv.Item) error {
	if err := store.Delete(ctx, it.Key, it.Revision); !errors.Is(err, kv.ErrConflict) {
		return err
	}
	return nil
}
