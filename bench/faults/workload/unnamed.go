//go:build unix

package workload

import (
	"context"
	"errors"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/state"
)

// spawn starts an unnamed actor on a node, and holds its handle until the operation ends.
func spawn[S any](r *round, t *actors.Type[S, struct{}], host string) (actors.Handle[S], error) {
	h, err := t.Spawn(r.ctx, r.node, struct{}{}, actors.On(host))
	if err == nil {
		r.held = append(r.held, h)
	}
	return h, err
}

type handle interface {
	ID() actors.ID
	Release()
}

// release lets go of an operation's actors. If it failed because one of them had died,
// that must be the doing of a node that ended.
func (r *round) release(service *state.Service, err error) error {
	held := r.held
	defer func() {
		for _, h := range held {
			h.Release()
		}
	}()
	if r.held = nil; len(held) == 0 || !errors.Is(err, actors.ErrDied) || errors.Is(err, troupe.ErrClosed) {
		return err
	}
	ctx, members := context.Background(), service.Registry
	if members.Refresh(ctx) != nil || !members.Held() || r.closing.Load() {
		return err
	}
	for _, h := range held {
		if m, gone := members.Member(ctx, h.ID().Node); gone != nil || m.Leaving {
			return err
		}
	}
	return wrong("an unnamed actor died while a live node held its handle: %v", err)
}
