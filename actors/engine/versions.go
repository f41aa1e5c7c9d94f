package engine

// What keeps two versions of a program from mistaking each other's definitions.

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/troupe-go/troupe/internal/codec"
	"github.com/troupe-go/troupe/internal/errs"
	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/registry/kv"
	"github.com/troupe-go/troupe/transport"
)

// Shape says which function defined a method. It travels with the method's name,
// since the bytes do not tell a missing argument or result from an empty struct.
type Shape byte

// The shapes.
const (
	Plain Shape = iota
	Query
	Command
	Signal
	Stream
)

func (s Shape) String() string {
	return [...]string{"Method", "Query", "Command", "Signal", "StreamMethod", "unknown shape"}[min(s, Stream+1)]
}

// method finds the method that a message names. One that is unknown or of another
// shape fails in its turn, which keeps the channel's order.
func (a *actor) method(name []byte, shape Shape) *Method {
	t := a.kind.typ
	m := t.methods.Get(name)
	if m != nil && m.Shape == shape {
		return m
	}
	var err error
	if node := a.kind.engine.cfg.Registry.Self().Name; m == nil {
		err = fmt.Errorf("%w: type %q has no method %q on node %q: it has %q",
			ErrUnknownMethod, t.Name, name, node, t.methods.Names(func(*Method) bool { return true }))
	} else {
		err = fmt.Errorf("%w: %s.%s is a %v for its caller and a %v on node %q: give the new one another name",
			codec.ErrMismatch, t.Name, name, shape, m.Shape, node)
	}
	return &Method{Name: string(name), system: func(a *actor, m *message) { a.reject(m, notDelivered(err)) }}
}

// takes refuses a method of another type than the actor's. Go's types do not, where
// two share their state's, or the handle came from a program that has another there.
func (h *Handle) takes(m *Method) error {
	switch {
	case m.typ == nil, h.local != nil && h.local.kind.typ == m.typ, h.local == nil && h.found.Type == m.typ.Name:
		return nil
	}
	return notDelivered(fmt.Errorf("%w: %q is a method of %q, and the handle is to %s", ErrWrongType, m.Name, m.typ.Name, h))
}

// otherVersion reports whether a failure is one that a node with another version
// of the program might not have.
func otherVersion(err error) bool {
	return errors.Is(err, codec.ErrMismatch) || errors.Is(err, kv.ErrNewerFormat)
}

type obituary struct {
	Actor ids.ID
	Cause []byte
}

var obituaryProcedure = transport.NewProcedure[obituary, struct{}]("actors.obituary")

// publishDeath tells every node why an actor that had moved here has died. Once
// its name is free, its callers would not know which node to ask.
func (a *actor) publishDeath() {
	e, entry := a.kind.engine, a.entry()
	if entry == nil || len(entry.Spec) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(e.ctx, releaseWait)
	defer cancel()
	news := obituary{a.id, errs.Append(nil, a.death())}
	var told sync.WaitGroup
	for _, m := range e.cfg.Registry.Members() {
		if m.ID != e.self {
			told.Go(func() { _, _ = obituaryProcedure.Call(ctx, e.cfg.Endpoint, m.ID, news) }) // else it learns only that the actor is gone
		}
	}
	told.Wait()
}

func (e *Engine) serveObituary(_ context.Context, _ ids.Node, news obituary) (struct{}, error) {
	e.bury(news.Actor, errs.Decode(news.Cause))
	return struct{}{}, nil
}
