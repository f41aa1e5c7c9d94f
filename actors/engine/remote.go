package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/troupe-go/troupe/internal/codec"
	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/internal/place"
	"github.com/troupe-go/troupe/internal/run"
	"github.com/troupe-go/troupe/internal/wire"
	objects "github.com/troupe-go/troupe/objects/engine"
	"github.com/troupe-go/troupe/registry"
	"github.com/troupe-go/troupe/transport"
)

// candidates returns the nodes that an actor may go to, in the order to try them:
// this one unless they are to be spread, and the others by turns. The list of members may lag, so a miss
// is confirmed.
func (e *Engine) candidates(ctx context.Context, t *Type, w *place.Where, spread bool) ([]place.Node, error) {
	nodes, err := e.fit(t.Name, w)
	if err != nil || w.Node != "" && nodes[0].ID != e.self {
		if err = e.cfg.Registry.Refresh(ctx); err == nil {
			nodes, err = e.fit(t.Name, w)
		}
	}
	if err != nil {
		return nil, err
	}
	first := slices.IndexFunc(nodes, func(n place.Node) bool { return n.ID == e.self })
	if first < 0 || spread {
		first = int(e.turns.Add(1) % uint64(len(nodes)))
	}
	return slices.Concat(nodes[first:], nodes[:first]), nil
}

func (e *Engine) fit(typ string, w *place.Where) ([]place.Node, error) {
	t := types.Get([]byte(typ))
	return place.Fit(e.cfg.Registry.Snapshot(func(m *registry.Member) bool {
		return slices.Contains(m.Actors, typ) || m.ID == e.self && t != nil && t.Code.On(e.cfg.Served) != nil
	}), fmt.Sprintf("actor type %q", typ), w)
}

type spawnRequest struct {
	Type    string
	Options Options
	Arg     []byte // with its parcel
	Reuse   bool
	Chain   []byte
}

// spawned is the reply: a handle, with its parcel.
type spawned struct{ handle *Handle }

var (
	spawnProcedure = transport.NewProcedure[spawnRequest, []byte]("actors.spawn")
	spawnedType    = run.TypeOf[spawned]("a handle")
)

// requestBit keeps the tags of requests' loans apart from links' serials.
const requestBit = 1 << 63

// flatten joins a value and its parcel, whose refs are lent to a node.
func (e *Engine) flatten(v run.Value, to ids.Node, via uint64) []byte {
	e.cfg.Objects.Lock()
	defer e.cfg.Objects.Unlock()
	return append(e.cfg.Objects.AppendParcel(nil, to, via, objects.ParcelOf(v)), v.Data()...)
}

func (e *Engine) unflatten(data []byte, from ids.Node) run.Value {
	in := wire.NewReader(data)
	e.cfg.Objects.Lock()
	defer e.cfg.Objects.Unlock()
	return e.cfg.Objects.ReadValue(from, &in)
}

func (e *Engine) spawnOn(ctx context.Context, node ids.Node, s Spawning, o *Options) (*Handle, error) {
	e.noteHost(o.Owner, node) // Spawn sees to a child whose parent has ended
	store, via := e.cfg.Objects, requestBit|e.lastID.Add(1)
	request := spawnRequest{Type: s.Type.Name, Options: *o, Arg: e.flatten(s.Arg, node, via), Reuse: s.Reuse, Chain: appendChain(nil, chain(ctx))}
	blocked := run.Block(ctx)
	reply, err := spawnProcedure.CallOr(ctx, e.cfg.Endpoint, node, request, func(late []byte) { store.Drop(e.unflatten(late, node)) })
	if blocked.Unblock(); err != nil {
		store.Recall(via)
		return nil, err
	}
	packed := e.unflatten(reply, node)
	defer store.Drop(packed)
	result, err := objects.Unpack(ctx, store, spawnedType, packed, codec.Options{})
	return result.handle, Unread(err)
}

func (e *Engine) serveSpawn(ctx context.Context, from ids.Node, r spawnRequest) ([]byte, error) {
	store, arg := e.cfg.Objects, e.unflatten(r.Arg, from)
	defer store.Drop(arg)
	t := types.Get([]byte(r.Type))
	if t == nil {
		return nil, e.noCode(r.Type)
	}
	if err := e.admit(ctx); err != nil {
		return nil, err
	}
	h, err := e.spawnHere(ctx, Spawning{Type: t, Options: &r.Options, Arg: arg, Reuse: r.Reuse}, parseChain(r.Chain))
	if err != nil {
		return nil, err
	}
	defer h.Release()
	packed, _, err := objects.Pack(store, spawnedType, spawned{h}, false, nil)
	defer store.Drop(packed)
	var via uint64
	link := transport.LinkOf(ctx)
	if link != nil {
		via = link.Serial()
	}
	reply := e.flatten(packed, from, via)
	if link != nil && link.Err() != nil {
		store.Recall(via)
	}
	return reply, err
}
