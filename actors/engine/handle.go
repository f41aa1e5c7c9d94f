package engine

import (
	"fmt"
	"sync/atomic"

	"github.com/troupe-go/troupe/internal/backstop"
	"github.com/troupe-go/troupe/internal/codec"
	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/internal/wire"
	objects "github.com/troupe-go/troupe/objects/engine"
	"github.com/troupe-go/troupe/registry"
)

// Handle is the way to one actor.
type Handle struct {
	backstop.Guard
	root   bool            // it is what the actor's flag rooted stands for
	anchor *objects.Object // held, in any other strong handle

	pool  *pool  // if set, nothing else is
	local *actor // an unnamed actor on this node; the fields below are then unset

	engine *Engine
	found  *registry.Entry                // who it was when the handle was made
	bound  atomic.Pointer[registry.Entry] // who it is for good; nil until a looked-up handle is used
	route  atomic.Pointer[route]
}

func (e *Engine) handleTo(entry *registry.Entry, bound bool) *Handle {
	if h := e.handleHere(entry); h != nil {
		return h
	}
	h := &Handle{engine: e, found: entry}
	if bound {
		h.bound.Store(entry)
	}
	return h
}

// handleHere returns nil unless the entry is of an unnamed actor on this node.
func (e *Engine) handleHere(entry *registry.Entry) *Handle {
	if entry.Name == "" && entry.Node == e.self {
		if a := e.actor(entry.Actor); a != nil {
			return &Handle{local: a}
		}
	}
	return nil
}

func (a *actor) describe() *registry.Entry {
	k := a.kind
	return &registry.Entry{Name: k.Name, Quiet: k.Keyed, Type: k.typ.Name, Actor: a.id, Node: k.engine.self, Mailbox: k.Mailbox, Concurrent: k.Concurrent}
}

func (h *Handle) identity() *registry.Entry {
	if h.pool != nil {
		return h.pool.members[0].identity()
	}
	if a := h.local; a != nil {
		return a.describe()
	}
	if bound := h.bound.Load(); bound != nil {
		return bound
	}
	return h.found
}

// bind fixes a looked-up handle on the actor that took its first message.
func (h *Handle) bind(who *registry.Entry) {
	if h.bound.Load() == nil {
		h.bound.CompareAndSwap(nil, who)
	}
}

// ID identifies the actor.
func (h *Handle) ID() ids.ID {
	if h.local != nil {
		return h.local.id
	}
	return h.identity().Actor
}

// Name is empty for an unnamed actor.
func (h *Handle) Name() string {
	if h.found == nil {
		return ""
	}
	return shownName(h.found.Type, h.found.Name, h.found.Quiet)
}

func (h *Handle) String() string {
	if h.pool != nil {
		return fmt.Sprintf("a pool of %d %s", len(h.pool.members), h.identity().Type)
	}
	return label(h.identity())
}

// Engine returns the engine that the handle sends through now.
func (h *Handle) Engine() *Engine {
	if h.local != nil {
		return h.local.kind.engine
	}
	if r := h.route.Load(); r != nil && !r.retired.Load() {
		return r.engine
	}
	return h.engine.cfg.Current()
}

// home returns the engine that the handle was made by.
func (h *Handle) home() *Engine {
	if h.local != nil {
		return h.local.kind.engine
	}
	return h.engine
}

func (h *Handle) key() routeKey {
	if h.local != nil {
		return routeKey{typ: h.local.kind.typ.Name, id: h.local.id}
	}
	if h.found.Name == "" {
		return routeKey{typ: h.found.Type, id: h.found.Actor}
	}
	return routeKey{typ: h.found.Type, name: h.found.Name, keyed: h.found.Quiet}
}

// CodecReference lets a handle sit inside a message.
func (*Handle) CodecReference() {}

// Export implements objects.Portable.
func (h *Handle) Export(dst []byte, p *objects.Packer, _ bool) ([]byte, error) {
	if dst = wire.AppendBool(dst, h.pool != nil); h.pool != nil {
		for _, member := range h.pool.members {
			one, err := member.Export(nil, p, false)
			if err != nil {
				return nil, err
			}
			dst = wire.AppendBytes(dst, one)
		}
		return dst, nil
	}
	if h.home().cfg.Registry.Generation() != p.Engine().Actors.(*Engine).cfg.Registry.Generation() {
		return nil, fmt.Errorf("%w: the handle to %s", objects.ErrOtherCluster, h)
	}
	who := h.identity()
	dst = wire.AppendBool(wire.AppendBool(dst, h.local != nil || h.bound.Load() != nil), who.Quiet)
	dst = wire.AppendNode(wire.AppendID(wire.AppendBytes(wire.AppendBytes(dst, who.Type), who.Name), who.Actor), who.Node)
	for _, n := range [...]uint64{who.Born, uint64(who.Mailbox.Count), uint64(who.Mailbox.Bytes), uint64(who.Concurrent)} {
		dst = wire.AppendUint(dst, n)
	}
	if h.home().ctx.Err() == nil {
		if anchor := h.retain(); anchor != nil {
			return p.Add(dst, anchor, false)
		}
	}
	return dst, nil
}

// Import implements objects.Portable.
func (*Handle) Import(payload []byte, u *objects.Unpacker) (codec.Reference, error) {
	in := wire.NewReader(payload)
	if !in.Bool() {
		return importOne(&in, u)
	}
	var members []*Handle
	for len(members) == 0 || len(in.Rest()) > 0 {
		one := wire.NewReader(in.Bytes())
		one.Bool()
		h, err := importOne(&one, u)
		if err != nil {
			return nil, err
		}
		members = append(members, h)
	}
	return NewPool(members), nil
}

func importOne(in *wire.Reader, u *objects.Unpacker) (*Handle, error) {
	bound := in.Bool()
	quiet, typ := in.Bool(), in.Bytes()
	who := registry.Entry{Quiet: quiet, Name: string(in.Bytes()), Actor: in.ID(), Node: in.Node(), Born: in.Uint()}
	who.Mailbox.Count, who.Mailbox.Bytes, who.Concurrent = int(in.Uint()), int(in.Uint()), int(in.Uint())
	if in.Err() != nil {
		return nil, fmt.Errorf("%w: got a ref, want an actor's handle", codec.ErrMismatch)
	}
	e := u.Engine().Actors.(*Engine)
	h := e.handleHere(&who)
	if h == nil {
		kept := who // only this copy is on the heap
		kept.Type = string(typ)
		h = e.handleTo(&kept, bound)
	}
	if len(in.Rest()) > 0 {
		var err error
		if h.anchor, err = u.Take(in); err != nil {
			return nil, err
		}
		u.Engine().Nursery.Add(h)
	}
	return h, nil
}
