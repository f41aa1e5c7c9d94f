package state

import (
	"context"
	"errors"
	"fmt"

	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/internal/run"
	"github.com/troupe-go/troupe/registry"
	"github.com/troupe-go/troupe/transport"
)

type jsonCall struct {
	Actor  registry.Entry
	Method string
	Arg    []byte
}

var (
	callProcedure  = transport.NewProcedure[jsonCall, []byte]("state.call")
	drainProcedure = transport.NewProcedure[struct{}, struct{}]("state.drain")
)

// Call calls a method of a named actor, with the argument and the result as JSON.
// The actor's own node converts them, so this program need not know the type.
func Call(ctx context.Context, h Host, name, method string, arg []byte) ([]byte, error) {
	s := h.StateService()
	_, who, err := s.Actors.Find(ctx, name)
	if err != nil {
		return nil, err
	}
	return callProcedure.Call(ctx, s.Endpoint, who.Node, jsonCall{*who, method, arg})
}

func (s *Service) call(ctx context.Context, _ ids.Node, c jsonCall) ([]byte, error) {
	return s.Actors.CallJSON(ctx, &c.Actor, c.Method, c.Arg)
}

// Stop stops a named actor of any type, after the messages that are queued, or
// with kill at once.
func Stop(ctx context.Context, h Host, name string, kill bool) error {
	actor, _, err := h.StateService().Actors.Find(ctx, name)
	switch {
	case err != nil:
		return err
	case kill:
		return actor.Kill(ctx)
	}
	return actor.Stop(ctx)
}

// Drain has a node close, as its Close method does, and waits until it has left
// the cluster. The node that holds an embedded control store takes that with it.
func Drain(ctx context.Context, h Host, node string) error {
	if node == "" {
		return errors.New("name the node to drain")
	}
	s := h.StateService()
	members, err := s.members(ctx, node)
	if err != nil {
		return err
	}
	id := members[0].ID
	hasStore := id == s.Registry.StoreNode() && id != s.Registry.Self().ID
	if _, err := drainProcedure.Call(ctx, s.Endpoint, id, struct{}{}); err != nil && !errors.Is(err, transport.ErrOutcomeUnknown) {
		return err
	}
	if !run.Until(ctx, func() bool {
		return id == s.Registry.Self().ID && s.Objects.Context().Err() != nil || s.Registry.Dead(id) ||
			hasStore && !s.answers(ctx, id)
	}) {
		return fmt.Errorf("node %q is still closing: %w", node, ctx.Err())
	}
	return nil
}

func (s *Service) answers(ctx context.Context, id ids.Node) bool {
	_, err := drainProcedure.Call(ctx, s.Endpoint, id, struct{}{})
	return !errors.Is(err, transport.ErrUnreachable)
}
