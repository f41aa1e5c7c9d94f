package tasks

import (
	"context"
	"fmt"

	"github.com/troupe-go/troupe/internal/run"
	"github.com/troupe-go/troupe/lineage"
	"github.com/troupe-go/troupe/objects"
	objectengine "github.com/troupe-go/troupe/objects/engine"
	"github.com/troupe-go/troupe/tasks/engine"
)

// MaxSplit is the most results that a Split may have.
const MaxSplit = lineage.MaxSplit

// StreamFunc is a remote function that takes an A and yields any number of Rs.
type StreamFunc[A, R any] struct{ f function[A, R] }

// DefineStream is like [Define], for a function that yields items. yield waits
// while the reader is a Window behind, and its error means that the function
// should return it. One goroutine at a time may call yield.
func DefineStream[A, R any](name string, fn func(context.Context, A, func(R) error) error, opts ...Option) *StreamFunc[A, R] {
	f := DeclareStream[A, R](name, opts...)
	f.Define(fn)
	return f
}

// DeclareStream is like [Declare].
func DeclareStream[A, R any](name string, opts ...Option) *StreamFunc[A, R] {
	return &StreamFunc[A, R]{declare[A, R](name, true, opts)}
}

// Name returns the name that the function was declared with.
func (f *StreamFunc[A, R]) Name() string { return f.f.erased.Name }

// Define is like [Func.Define].
func (f *StreamFunc[A, R]) Define(fn func(context.Context, A, func(R) error) error) {
	f.f.erased.Code.Define(f.Name(), f.erase(fn))
}

// With is like [Func.With].
func (f *StreamFunc[A, R]) With(fn func(context.Context, A, func(R) error) error) Impl {
	return f.f.erased.Code.With(f.erase(fn))
}

func (f *StreamFunc[A, R]) erase(fn func(context.Context, A, func(R) error) error) engine.Code {
	return f.f.erase(func(x *engine.Execution, arg A) (run.Value, error) {
		return run.Value{}, x.Around(func(ctx context.Context) error {
			return fn(ctx, arg, func(item R) error { return lineage.Yield(x, &x.Execution, f.f.result, item) })
		})
	})
}

// Go is like [Func.Go], and returns the stream of the task's items. If the task
// is run again, the reader still sees each item once.
func (f *StreamFunc[A, R]) Go(ctx context.Context, h Host, arg A, opts ...Option) objects.Stream[R] {
	e := h.TaskEngine()
	return f.submit(ctx, e, f.f.byValue(ctx, e, arg, opts, run.Caller()))
}

// Then is like [Func.Then].
func (f *StreamFunc[A, R]) Then(ctx context.Context, h Host, arg objects.Ref[A], opts ...Option) objects.Stream[R] {
	e := h.TaskEngine()
	return f.submit(ctx, e, f.f.byRef(ctx, e, arg, opts, run.Caller()))
}

func (f *StreamFunc[A, R]) submit(ctx context.Context, e *engine.Engine, s lineage.Submission) objects.Stream[R] {
	_, items := e.Table().SubmitStream(ctx, s)
	return objects.Stream[R](objectengine.NewStream(items, engine.Lenient(s.Runner)))
}

// Split is like Go, for a task that yields exactly n items. It returns their refs
// at once; they settle together, and each can be rebuilt. If n is not from 1 to
// MaxSplit, nothing runs and the one ref returned has that error.
func (f *StreamFunc[A, R]) Split(ctx context.Context, h Host, arg A, n int, opts ...Option) []objects.Ref[R] {
	e := h.TaskEngine()
	s := f.f.byValue(ctx, e, arg, opts, run.Caller())
	if n < 1 || n > MaxSplit {
		s.Err, n = fmt.Errorf("%w: Split takes from 1 to %d, not %d", ErrWrongCount, MaxSplit, n), 1
	}
	refs := make([]objects.Ref[R], n)
	for i, o := range e.Table().SubmitSplit(ctx, s, n) {
		refs[i] = give[R](ctx, o, engine.Lenient(s.Runner))
	}
	return refs
}
