//go:build unix

package workload

import (
	"context"
	"errors"
	"fmt"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/bench/faults/history"
)

const crowns = 4 // the first restarts elsewhere by itself, and the last is keyed

// crown holds a name that every node wants.
type crown struct{ holder history.Holder }

var (
	crownType = actors.Define("crown", func(ctx context.Context, _ string) (*crown, error) {
		return &crown{history.Holder{Node: troupe.From(ctx).Name(), Epoch: actors.Epoch(ctx), Born: history.Now()}}, nil
	})
	whoReigns = actors.Query(crownType, "who", func(c *crown, _ context.Context) (history.Holder, error) {
		c.holder.Turn = history.Now()
		return c.holder, nil
	})
)

// seekCrown calls the holder of a name that it knows, or else tries to take the
// name. It keeps to its handle until that fails, as a deposed holder's callers would.
func seekCrown(r *round) (err error) {
	i := r.IntN(crowns)
	name := fmt.Sprint("crown-", i)
	r.start("%s", name)
	h, known := r.crowns[name]
	switch delete(r.crowns, name); {
	case known:
	case i == crowns-1:
		h = actors.Keyed(crownType, r.node, name)
	case i == 0:
		h, err = crownType.GetOrSpawn(r.ctx, r.node, name, "", actors.Restarts(3))
	default:
		if h, err = crownType.Spawn(r.ctx, r.node, "", actors.Named(name)); errors.Is(err, actors.ErrNameTaken) {
			h, err = crownType.Lookup(r.ctx, r.node, name)
		}
	}
	if err != nil {
		return err
	}
	switch r.IntN(400) {
	case 0:
		return h.Stop(r.ctx)
	case 1:
		return h.Kill(r.ctx)
	}
	holder, err := whoReigns.Call(r.ctx, h)
	if err == nil {
		r.op.Holder, r.crowns[name] = &holder, h
	}
	return fated(err)
}

// StopNamed ends the actors that last until they are stopped. Their states stay.
func StopNamed(ctx context.Context, node *troupe.Node) error {
	failures := []error{actors.Keyed(crownType, node, fmt.Sprint("crown-", crowns-1)).Stop(ctx)}
	for i := range crowns {
		failures = append(failures, stop(ctx, node, crownType, fmt.Sprint("crown-", i)), stop(ctx, node, ledgerType, fmt.Sprint("ledger-", i)))
	}
	return errors.Join(failures...)
}

func stop[S any](ctx context.Context, node *troupe.Node, t *actors.Type[S, string], name string) error {
	h, err := t.Lookup(ctx, node, name)
	if err == nil {
		err = h.Stop(ctx)
	}
	if errors.Is(err, actors.ErrNotFound) {
		return nil
	}
	return err
}
