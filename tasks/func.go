package tasks

import (
	"context"

	"github.com/troupe-go/troupe/internal/run"
	"github.com/troupe-go/troupe/objects"
	objectengine "github.com/troupe-go/troupe/objects/engine"
	"github.com/troupe-go/troupe/tasks/engine"
)

// Func is a remote function from an A to an R.
type Func[A, R any] struct{ f function[A, R] }

// Define declares a function and gives it its code. It panics if the name is in
// use, or A or R cannot be sent.
func Define[A, R any](name string, fn func(context.Context, A) (R, error), opts ...Option) *Func[A, R] {
	f := Declare[A, R](name, opts...)
	f.Define(fn)
	return f
}

// Declare names a function without giving it code: for programs that only call
// it, for injecting a database or a fake, and for recursion.
func Declare[A, R any](name string, opts ...Option) *Func[A, R] {
	return &Func[A, R]{declare[A, R](name, false, opts)}
}

// Name returns the name that the function was declared with.
func (f *Func[A, R]) Name() string { return f.f.erased.Name }

// Define gives a declared function its code, for every node of the process. Call
// it before the nodes start.
func (f *Func[A, R]) Define(fn func(context.Context, A) (R, error)) {
	f.f.erased.Code.Define(f.Name(), f.erase(fn))
}

// With gives the function code on one node, through troupe.Config.Serve.
func (f *Func[A, R]) With(fn func(context.Context, A) (R, error)) Impl {
	return f.f.erased.Code.With(f.erase(fn))
}

func (f *Func[A, R]) erase(fn func(context.Context, A) (R, error)) engine.Code {
	return f.f.erase(func(x *engine.Execution, arg A) (run.Value, error) {
		var result R
		err := x.Around(func(ctx context.Context) (err error) {
			result, err = fn(ctx, arg)
			return err
		})
		if err != nil {
			return run.Value{}, err
		}
		return objectengine.Produce(x, x.Objects(), f.f.result, result, x.ID, objectengine.ForResult)
	})
}

// Go submits a task and returns a ref to its result; any error shows in Get. It
// captures arg before it returns, and the task starts when every ref in arg that
// is not Lazy has settled. Those refs are lent to the task until it returns.
//
// Cancelling ctx cancels the task until it has settled, and never prevents
// rebuilding. The context of a task or method that merely returns cancels
// nothing. From an HTTP handler, use context.WithoutCancel.
func (f *Func[A, R]) Go(ctx context.Context, h Host, arg A, opts ...Option) objects.Ref[R] {
	e := h.TaskEngine()
	s := f.f.byValue(ctx, e, arg, opts, run.Caller())
	_, o := e.Table().Submit(ctx, s)
	return give[R](ctx, o, engine.Lenient(s.Runner))
}

// Then is like Go, with the value of a ref as the argument, which is not brought
// to this node.
func (f *Func[A, R]) Then(ctx context.Context, h Host, arg objects.Ref[A], opts ...Option) objects.Ref[R] {
	e := h.TaskEngine()
	s := f.f.byRef(ctx, e, arg, opts, run.Caller())
	_, o := e.Table().Submit(ctx, s)
	return give[R](ctx, o, engine.Lenient(s.Runner))
}
