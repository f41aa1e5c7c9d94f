package engine

// The coordinator restarts the actors that have lost their host.

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/internal/place"
	"github.com/troupe-go/troupe/registry"
	"github.com/troupe-go/troupe/transport"
)

const (
	rescanPause      = time.Second
	parallelRevivals = 16
)

// MemberChanged takes the news that a node has joined, changed or died.
func (e *Engine) MemberChanged(event registry.Event) {
	e.mu.Lock()
	close(e.membersChanged)
	e.membersChanged = make(chan struct{})
	e.mu.Unlock()
	if event.Dead {
		go e.stopDependents(func(owner ids.ID) bool { return owner.Node == event.Member.ID })
	}
	if event.Heir != 0 { // what the old owner kept, the heir must
		go func() {
			for _, a := range e.allActors() {
				if a.kind.Named && a.entry() != nil {
					a.keepArgument(a.entry())
				}
			}
		}()
	}
	if len(event.Member.Actors) > 0 && (event.Dead || e.homeless.Load()) {
		e.Coordinate()
	}
}

// awaitChange waits until the members change, or for a while.
func (e *Engine) awaitChange(ctx context.Context, most time.Duration) {
	e.mu.RLock()
	changed := e.membersChanged
	e.mu.RUnlock()
	select {
	case <-changed:
	case <-time.After(most):
	case <-ctx.Done():
	}
}

// Coordinate has the names looked through for actors with no host, if this node
// is the coordinator: the one with the lowest ID of those that host actors.
func (e *Engine) Coordinate() {
	for _, m := range e.cfg.Registry.Members() {
		if m.ID < e.self && len(m.Actors) > 0 && !m.Leaving {
			return
		}
	}
	select {
	case e.rescan <- struct{}{}:
	default:
	}
}

func (e *Engine) coordinate() {
	for {
		select {
		case <-e.ctx.Done():
			return
		case <-e.rescan:
		}
		for !e.closing.Load() && !e.reviveAll() {
			e.awaitChange(e.ctx, rescanPause)
		}
	}
}

// reviveAll reports whether there is nothing to try again soon.
func (e *Engine) reviveAll() bool {
	var wg sync.WaitGroup
	var again sync.Once
	settled, slots := true, make(chan struct{}, parallelRevivals)
	e.homeless.Store(false)
	for entry, err := range e.cfg.Registry.Entries(e.ctx) {
		if err != nil {
			again.Do(func() { settled = false })
			break
		}
		if !e.orphaned(e.ctx, &entry) {
			continue
		}
		e.homeless.Store(true) // a node that joins from now on may be the one to take it
		slots <- struct{}{}
		wg.Go(func() {
			defer func() { <-slots }()
			now, err := e.revive(e.ctx, &entry, false)
			if err == nil && e.orphaned(e.ctx, now) || passing(err) && !errors.Is(err, place.ErrNoNode) {
				again.Do(func() { settled = false })
			}
		})
	}
	wg.Wait()
	return settled
}

// orphaned reports whether an actor is waiting to be made again.
func (e *Engine) orphaned(ctx context.Context, who *registry.Entry) bool {
	if len(who.Spec) == 0 {
		return false
	}
	_, err := e.cfg.Registry.Member(ctx, who.Node)
	return errors.Is(err, registry.ErrDead)
}

// passing reports whether a failure to reach a movable actor may end by itself.
func passing(err error) bool {
	switch {
	case errors.Is(err, errMoved), errors.Is(err, registry.ErrDead):
		return true
	case errors.Is(err, ErrDied):
		return false
	}
	return errors.Is(err, transport.ErrUnreachable) || errors.Is(err, registry.ErrStoreUnavailable) || errors.Is(err, place.ErrNoNode)
}
