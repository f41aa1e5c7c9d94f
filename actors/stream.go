package actors

import (
	"context"

	"github.com/troupe-go/troupe/actors/engine"
	"github.com/troupe-go/troupe/internal/run"
	"github.com/troupe-go/troupe/lineage"
	"github.com/troupe-go/troupe/objects"
	objectengine "github.com/troupe-go/troupe/objects/engine"
)

// StreamOp is a method that takes an A and yields any number of Rs.
type StreamOp[S, A, R any] struct{ op *Op[S, A, R] }

// StreamMethod is like [Method], for a method that yields items. yield waits
// while the reader is a Window behind, and its error means that the method
// should return. The actor takes no other message meanwhile, unless the method
// is Concurrent.
func StreamMethod[S, C, A, R any](t *Type[S, C], name string, fn func(S, context.Context, A, func(R) error) error, opts ...Option) *StreamOp[S, A, R] {
	op := newOp[S, A, R](t.erased, name, engine.Stream, opts)
	op.method.Invoke = func(ctx context.Context, state any, packed run.Value, io *engine.IO) (run.Value, error) {
		self, arg, err := op.receive(ctx, state, packed, io)
		if err != nil {
			return run.Value{}, err
		}
		return io.RunStream(ctx, func(x *lineage.Execution) error {
			return op.around(ctx, packed, io, func(ctx context.Context) error {
				return fn(self, ctx, arg, func(item R) error { return lineage.Yield(ctx, x, op.result, item) })
			})
		})
	}
	t.erased.Add(op.method)
	return &StreamOp[S, A, R]{op}
}

// Go sends the message and returns the stream of its items.
func (s *StreamOp[S, A, R]) Go(ctx context.Context, h Handle[S], arg A) objects.Stream[R] {
	return s.submit(ctx, s.op.capture(ctx, h, arg), run.Caller())
}

// Then is like [Op.Then].
func (s *StreamOp[S, A, R]) Then(ctx context.Context, h Handle[S], arg objects.Ref[A]) objects.Stream[R] {
	return s.submit(ctx, s.op.byRef(ctx, h, arg), run.Caller())
}

func (s *StreamOp[S, A, R]) submit(ctx context.Context, arg addressed, site run.Site) objects.Stream[R] {
	if arg.to == nil {
		return objects.Stream[R](objectengine.FailedStream(engine.ErrZeroHandle))
	}
	return objects.Stream[R](objectengine.NewStream(arg.to.Stream(ctx, s.op.method, arg.Packed, site), s.op.dropUnknown))
}
