package actors

import (
	"context"

	"github.com/troupe-go/troupe/actors/engine"
	"github.com/troupe-go/troupe/internal/run"
	"github.com/troupe-go/troupe/objects"
)

// none is the argument or result of a method that has none.
type none = struct{}

// QueryOp is a method that takes nothing and returns an R.
type QueryOp[S, R any] struct{ op *Op[S, none, R] }

// Query is like [Method], for a method with no argument.
func Query[S, C, R any](t *Type[S, C], name string, fn func(S, context.Context) (R, error), opts ...Option) *QueryOp[S, R] {
	return &QueryOp[S, R]{method(t.erased, name, engine.Query, func(s S, ctx context.Context, _ none) (R, error) { return fn(s, ctx) }, opts)}
}

// Call is like [Op.Call].
func (q *QueryOp[S, R]) Call(ctx context.Context, h Handle[S]) (R, error) {
	return q.op.Call(ctx, h, none{})
}

// Go is like [Op.Go].
func (q *QueryOp[S, R]) Go(ctx context.Context, h Handle[S]) objects.Ref[R] {
	return q.op.submit(ctx, q.op.capture(ctx, h, none{}), run.Caller())
}

// CommandOp is a method that takes an A and returns only an error.
type CommandOp[S, A any] struct{ op *Op[S, A, none] }

// Command is like [Method], for a method with no result.
func Command[S, C, A any](t *Type[S, C], name string, fn func(S, context.Context, A) error, opts ...Option) *CommandOp[S, A] {
	return &CommandOp[S, A]{method(t.erased, name, engine.Command, func(s S, ctx context.Context, arg A) (none, error) { return none{}, fn(s, ctx, arg) }, opts)}
}

// Call is like [Op.Call].
func (c *CommandOp[S, A]) Call(ctx context.Context, h Handle[S], arg A) error {
	_, err := c.op.Call(ctx, h, arg)
	return err
}

// Tell is like [Op.Tell].
func (c *CommandOp[S, A]) Tell(ctx context.Context, h Handle[S], arg A) error {
	return c.op.Tell(ctx, h, arg)
}

// Go is like [Op.Go].
func (c *CommandOp[S, A]) Go(ctx context.Context, h Handle[S], arg A) objects.Ref[struct{}] {
	return c.op.submit(ctx, c.op.capture(ctx, h, arg), run.Caller())
}

// Then is like [Op.Then].
func (c *CommandOp[S, A]) Then(ctx context.Context, h Handle[S], arg objects.Ref[A]) objects.Ref[struct{}] {
	return c.op.submit(ctx, c.op.byRef(ctx, h, arg), run.Caller())
}

// SignalOp is a method that takes nothing and returns only an error.
type SignalOp[S any] struct{ op *Op[S, none, none] }

// Signal is like [Method], for a method with no argument and no result.
func Signal[S, C any](t *Type[S, C], name string, fn func(S, context.Context) error, opts ...Option) *SignalOp[S] {
	return &SignalOp[S]{method(t.erased, name, engine.Signal, func(s S, ctx context.Context, _ none) (none, error) { return none{}, fn(s, ctx) }, opts)}
}

// Call is like [Op.Call].
func (s *SignalOp[S]) Call(ctx context.Context, h Handle[S]) error {
	_, err := s.op.Call(ctx, h, none{})
	return err
}

// Tell is like [Op.Tell].
func (s *SignalOp[S]) Tell(ctx context.Context, h Handle[S]) error {
	return s.op.Tell(ctx, h, none{})
}

// Go is like [Op.Go].
func (s *SignalOp[S]) Go(ctx context.Context, h Handle[S]) objects.Ref[struct{}] {
	return s.op.submit(ctx, s.op.capture(ctx, h, none{}), run.Caller())
}
