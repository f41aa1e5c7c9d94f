package registry

// An ended lease says who has its node's objects, for refs that name the old
// owner. A held ref is changed when its node hears of the death, so after a
// while only the specs in the store can have such refs. A sweep keeps the leases
// that they name, points those past the heirs in between, and removes the rest.

import (
	"context"
	"fmt"
	"time"

	"github.com/troupe-go/troupe/internal/ids"
)

// heirsLast is how long an heir is kept for refs in flight, beyond the longest
// that a live node can go without hearing from the store.
const heirsLast = 5 * time.Minute

// Heir returns the node that has what dead left, or 0 if it named none or is
// alive. It passes over heirs that this node never knew, and that named heirs in turn.
func (r *Registry) Heir(ctx context.Context, dead ids.Node) (ids.Node, error) {
	known := r.view.get(dead)
	if known.recorded && r.followed(known.heir) {
		return known.heir, nil
	}
	for heir, lost := known.heir, ids.Node(0); ; {
		rec, revision, err := r.readLease(ctx, dead)
		if err != nil || revision == 0 {
			return heir, err
		}
		passed := map[ids.Node]bool{}
		for heir = rec.Heir; !r.followed(heir) && !passed[heir]; heir = rec.Heir {
			if rec, revision, err = r.readLease(ctx, heir); err != nil {
				return 0, err
			}
			if passed[heir] = true; rec.Heir == 0 {
				break
			}
		}
		// A sweep may have removed that lease since the first was read, after pointing past it.
		if revision != 0 || heir == lost {
			return heir, nil
		}
		lost = heir
	}
}

// followed reports whether the view can say what has become of a node.
func (r *Registry) followed(id ids.Node) bool {
	n := r.view.get(id)
	return id == 0 || n.live != nil || n.recorded
}

// forgetHeirs removes the leases that ended before cutoff and that no spec names.
// It stops at a conflict, because another sweeper's changes are not in ended.
func (r *Registry) forgetHeirs(ctx context.Context, ended map[ids.Node]endedLease, cutoff time.Time) error {
	old := map[ids.Node]bool{}
	for id, end := range ended {
		if end.Heir != 0 && !end.recorded && end.item.Time.Before(cutoff) {
			old[id] = true
		}
	}
	if len(old) == 0 {
		return nil
	}
	named, err := r.ownersInSpecs(ctx)
	if err != nil {
		return err
	}
	goes := func(id ids.Node) bool { return old[id] && !named[id] }
	for id, end := range ended {
		// To write a lease again also spares the next few sweeps the reading of the specs.
		if goes(id) || !old[id] && !goes(end.Heir) {
			continue
		}
		for steps := 0; goes(end.Heir) && steps < len(ended); steps++ {
			end.Heir = ended[end.Heir].Heir
		}
		if _, err := r.leases.Swap(ctx, end.item.Key, encode(end.leaseRecord), end.item.Revision); err != nil {
			return err
		}
	}
	for id, end := range ended {
		if goes(id) {
			if err := r.leases.Delete(ctx, end.item.Key, end.item.Revision); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *Registry) ownersInSpecs(ctx context.Context) (map[ids.Node]bool, error) {
	named := map[ids.Node]bool{}
	for e, err := range r.Entries(ctx) {
		if err != nil {
			return nil, err
		}
		if len(e.Spec) == 0 || r.cfg.OwnersIn == nil {
			continue
		}
		owners, err := r.cfg.OwnersIn(&e)
		if err != nil {
			return nil, fmt.Errorf("any heir may still be needed: %w", err)
		}
		for _, id := range owners {
			named[id] = true
		}
	}
	return named, nil
}
