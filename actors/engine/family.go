package engine

// An actor may have an owner: the life of its parent, or for an unnamed actor that
// restarts elsewhere, the node that spawned it. Its host stops it when that ends.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/internal/run"
	objects "github.com/troupe-go/troupe/objects/engine"
	"github.com/troupe-go/troupe/transport"
)

// childWait bounds a parent's wait for its children, one of which may be calling it.
const childWait = 2 * time.Second

var errOwnerGone = fmt.Errorf("%w with its parent, or the node that spawned it", ErrStopped)

// adopt completes the options of an actor that has an owner.
func (e *Engine) adopt(ctx context.Context, o Options, local bool) (*Options, error) {
	if o.Child {
		s, ok := ctx.Value(scopeKey{}).(scope)
		if !ok {
			return nil, errors.New("actors.Child needs the context of the parent's constructor or method")
		}
		parent, _, _ := s.within()
		if parent.kind.engine != e {
			return nil, errors.New("actors.Child needs the parent's own node: spawn it with troupe.From(ctx)")
		}
		x := parent.more()
		x.mu.Lock()
		ended := parent.is(dead) || lifeOf(ctx).Err() != nil
		if x.family == 0 && !ended {
			x.family = e.lastID.Add(1)
			e.families.Store(ids.ID{Node: e.self, Seq: x.family}, &brood{hosts: []ids.Node{e.self}})
		}
		o.Owner = ids.ID{Node: e.self, Seq: x.family}
		if x.mu.Unlock(); ended {
			return nil, fmt.Errorf("the parent, %s, has ended: %w", parent.label(), context.Canceled)
		}
	}
	if o.Supervision.Restarts > 0 && !o.Named && !local {
		o.Name, o.Named, o.Owner.Node = hiddenPrefix+e.cfg.Objects.NewIDs(1).String(), true, e.self
	}
	return &o, nil
}

// own makes the handle to an actor with a hidden name a strong one.
func (e *Engine) own(h *Handle) *Handle {
	weak := e.handleTo(h.identity(), true)
	e.cfg.Objects.Lock()
	h.anchor = e.cfg.Objects.NewAnchor(func(*objects.Object) {
		go func() { _ = weak.Tell(e.accepted, stopMethod, nothing) }() // it fails only if the actor is dead
	})
	e.cfg.Objects.Unlock()
	e.cfg.Objects.Nursery.Add(h)
	return h
}

// disown kills the actor with a hidden name if it started after its spawner gave up.
func (e *Engine) disown(t *Type, name string) {
	if h, err := e.Lookup(e.ctx, t, name); err == nil {
		_ = h.Tell(e.accepted, killMethod, nothing) // it fails only if the actor is dead
	}
}

var (
	orphanProcedure = transport.NewProcedure[ids.ID, struct{}]("actors.stop-children")
	parentProcedure = transport.NewProcedure[ids.ID, bool]("actors.parent-lives")
)

func (e *Engine) parentLives(family ids.ID) bool {
	_, ok := e.families.Load(family)
	return ok
}

// A brood is the nodes that may have children of one life.
type brood struct {
	mu    sync.Mutex
	hosts []ids.Node // nil once the life has ended
}

// noteHost has a node told when a family ends, and reports false if it has already.
func (e *Engine) noteHost(family ids.ID, host ids.Node) bool {
	stored, ok := e.families.Load(family)
	if !ok {
		return false
	}
	b := stored.(*brood)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.hosts != nil && !slices.Contains(b.hosts, host) {
		b.hosts = append(slices.DeleteFunc(b.hosts, e.cfg.Registry.Dead), host)
	}
	return b.hosts != nil
}

// endFamily returns the nodes to tell, which is all of them if it had ended before.
func (e *Engine) endFamily(family ids.ID) (hosts []ids.Node) {
	if stored, ok := e.families.LoadAndDelete(family); ok {
		b := stored.(*brood)
		b.mu.Lock()
		defer b.mu.Unlock()
		hosts, b.hosts = b.hosts, nil
		return hosts
	}
	for _, m := range e.cfg.Registry.Members() {
		hosts = append(hosts, m.ID)
	}
	return hosts
}

func (e *Engine) serveParentLives(_ context.Context, from ids.Node, family ids.ID) (bool, error) {
	return e.noteHost(family, from), nil
}

// confirmParent tells the parent's node where a child has moved to, and stops
// the child if its parent ended while it was between hosts.
func (a *actor) confirmParent() {
	e, family := a.kind.engine, a.kind.Owner
	if family.Seq == 0 {
		return
	}
	lives, err := parentProcedure.Call(e.ctx, e.cfg.Endpoint, family.Node, family)
	switch {
	case err == nil && !lives:
		a.disinherit()
	case err != nil && !a.is(dead): // its node's death would stop the child
		time.AfterFunc(retryPause, a.confirmParent)
	}
}

// disinherit stops an actor whose owner is gone.
func (a *actor) disinherit() { a.push(message{method: stopMethod, arg: run.Value{Box: errOwnerGone}}) }

// stopChildren stops the children of the actor's present life. It waits for
// them, but not for ever.
func (a *actor) stopChildren() {
	e, x := a.kind.engine, a.extra.Load()
	if x == nil {
		return
	}
	x.mu.Lock()
	family := ids.ID{Node: e.self, Seq: x.family}
	x.family = 0
	x.mu.Unlock()
	if family.Seq != 0 {
		e.stopFamily(family)
	}
}

func (e *Engine) stopFamily(family ids.ID) {
	hosts := e.endFamily(family)
	if e.ctx.Err() != nil {
		return
	}
	var wg sync.WaitGroup
	for _, host := range hosts {
		wg.Go(func() {
			for {
				_, err := orphanProcedure.Call(e.ctx, e.cfg.Endpoint, host, family)
				if err == nil || e.ctx.Err() != nil || e.cfg.Registry.Dead(host) {
					return
				}
				e.awaitChange(e.ctx, retryPause)
			}
		})
	}
	ctx, cancel := context.WithTimeout(e.ctx, childWait)
	go func() {
		wg.Wait()
		cancel()
	}()
	<-ctx.Done()
}

func (e *Engine) serveStopChildren(ctx context.Context, _ ids.Node, family ids.ID) (struct{}, error) {
	e.mu.RLock()
	var children []*actor
	for a := range e.dependents[family] {
		children = append(children, a)
	}
	e.mu.RUnlock()
	for _, a := range children {
		a.disinherit()
	}
	for _, a := range children {
		select {
		case <-a.more().gone:
		case <-ctx.Done():
			return struct{}{}, ctx.Err()
		}
	}
	return struct{}{}, nil
}

func (e *Engine) stopDependents(of func(owner ids.ID) bool) {
	e.mu.RLock()
	defer e.mu.RUnlock()
	for owner, actors := range e.dependents {
		if of(owner) {
			for a := range actors {
				a.disinherit()
			}
		}
	}
}
