package engine

// A node keeps the objects that the constructors of actors elsewhere will need again.

import (
	"context"
	"errors"
	"slices"

	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/objects/refcount"
	"github.com/troupe-go/troupe/registry"
	"github.com/troupe-go/troupe/transport"
)

// keptRef is a ref in an actor's argument.
type keptRef struct{ actor, ref ids.ID }

type keeping struct {
	Actor registry.Entry
	Refs  []refcount.Entry
}

var keepProcedure = transport.NewProcedure[keeping, struct{}]("actors.keep")

// keepArgument has the owners of the refs in a movable actor's argument hold them
// until it is dead, since this node's own holds would go with it. This node is
// among them only as it closes.
func (a *actor) keepArgument(who *registry.Entry) {
	e, x := a.kind.engine, a.more()
	if len(who.Spec) == 0 {
		return
	}
	x.mu.Lock()
	arg := x.origin.arg
	x.mu.Unlock()
	byOwner := map[ids.Node][]refcount.Entry{}
	for _, ref := range e.cfg.Objects.Entries(arg) {
		if ref.Owner != 0 && (ref.Owner != e.self || e.closing.Load()) {
			byOwner[ref.Owner] = append(byOwner[ref.Owner], ref)
		}
	}
	for owner, refs := range byOwner {
		_, _ = keepProcedure.Call(e.ctx, e.cfg.Endpoint, owner, keeping{*who, refs}) // an owner that is gone has lost them
	}
}

func (e *Engine) serveKeep(ctx context.Context, _ ids.Node, k keeping) (struct{}, error) {
	key := func(ref refcount.Entry) keptRef { return keptRef{k.Actor.Actor, ref.ID} }
	k.Refs = slices.DeleteFunc(k.Refs, func(ref refcount.Entry) bool {
		_, already := e.kept.Swap(key(ref), &k.Actor)
		return already
	})
	if len(k.Refs) == 0 {
		return struct{}{}, nil
	}
	held := e.cfg.Objects.Reclaim(k.Refs, nil)
	go func() {
		defer e.cfg.Objects.Drop(held)
		for range e.handleTo(&k.Actor, true).Watch(e.ctx) {
		}
		for _, ref := range k.Refs {
			e.kept.Delete(key(ref))
		}
	}()
	return struct{}{}, e.cfg.Objects.AwaitCounted(ctx, held)
}

// passKept has another node keep what this closing one does for actors that have no
// host. Nobody else holds those objects, so they would not be handed over.
func (e *Engine) passKept(ctx context.Context) {
	homeless := map[ids.ID]keeping{}
	for key, value := range e.kept.Range {
		kept, who := key.(keptRef), value.(*registry.Entry)
		if who.Node != e.self && !e.orphaned(ctx, who) {
			continue
		}
		e.cfg.Objects.Lock()
		if o := e.cfg.Objects.Find(kept.ref); o != nil {
			homeless[kept.actor] = keeping{*who, append(homeless[kept.actor].Refs, refcount.Entry{ID: o.ID, Owner: o.Owner})}
		}
		e.cfg.Objects.Unlock()
	}
	for _, k := range homeless {
		for _, m := range e.cfg.Registry.Members() {
			if m.ID == e.self || m.Leaving {
				continue
			}
			if _, err := keepProcedure.Call(ctx, e.cfg.Endpoint, m.ID, k); err == nil {
				break
			}
		}
	}
}

// An object is lost with its owner. So that one crash does not take both an actor
// and what it is to be made from, a closing owner looks for an heir other than the
// host, and an actor for a host other than the owner.

// Hosts counts, by node, what the actors there need of the objects that this node keeps for them.
func (e *Engine) Hosts() map[ids.Node]int {
	hosts := map[ids.Node]int{}
	for _, who := range e.kept.Range {
		hosts[who.(*registry.Entry).Node]++
	}
	return hosts
}

// owners counts refs by their present owner.
func (e *Engine) owners(ctx context.Context, refs []refcount.Entry) map[ids.Node]int {
	first, now := map[ids.Node]int{}, map[ids.Node]int{}
	for _, ref := range refs {
		first[ref.Owner]++
	}
	for owner, n := range first {
		for owner != 0 {
			if _, err := e.cfg.Registry.Member(ctx, owner); !errors.Is(err, registry.ErrDead) {
				break
			}
			owner, _ = e.cfg.Registry.Heir(ctx, owner) // without an answer, any host will do
		}
		now[owner] += n
	}
	return now
}
