package tasks

// What plain and streaming functions have in common.

import (
	"context"
	"fmt"

	"github.com/troupe-go/troupe/internal/defs"
	"github.com/troupe-go/troupe/internal/run"
	"github.com/troupe-go/troupe/lineage"
	"github.com/troupe-go/troupe/objects"
	objectengine "github.com/troupe-go/troupe/objects/engine"
	"github.com/troupe-go/troupe/tasks/engine"
)

// Impl is a function's code for one node. See [Func.With].
type Impl = defs.Impl

type function[A, R any] struct {
	erased *engine.Func
	arg    run.Type[A]
	result run.Type[R]
}

func declare[A, R any](name string, stream bool, opts []Option) function[A, R] {
	what := fmt.Sprintf("task %q", name)
	o, err := apply(defaults, opts)
	if err != nil {
		panic(fmt.Errorf("troupe: %s: %w", what, err))
	}
	f := function[A, R]{arg: run.TypeOf[A]("the argument of " + what), result: run.TypeOf[R]("the result of " + what)}
	f.erased = engine.Declare(&engine.Func{Name: name, Stream: stream, Pipes: !f.result.HasRefs(), Options: *o})
	return f
}

// erase wraps body, whose argument's refs are lent until its result is packed.
func (f *function[A, R]) erase(body func(*engine.Execution, A) (run.Value, error)) engine.Code {
	return func(x *engine.Execution) (run.Value, error) {
		var lending context.Context = x
		if f.arg.HasRefs() {
			var loan *objectengine.Scope
			lending, loan = objectengine.NewScope(x)
			defer loan.Release()
		}
		arg, err := engine.Argument(lending, x, f.arg)
		if err != nil {
			return run.Value{}, err
		}
		return body(x, arg)
	}
}

func (f *function[A, R]) submission(ctx context.Context, e *engine.Engine, opts []Option, site run.Site) lineage.Submission {
	s := lineage.Submission{Site: site}
	var o *engine.Options
	if len(opts) > 0 {
		o, s.Err = apply(f.erased.Options, opts)
	}
	if chain := e.Interceptors(); chain != nil && s.Err == nil {
		s.Baggage, s.Err = chain.Send(ctx, "task", f.erased.Name)
	}
	s.Runner = e.Runner(ctx, f.erased, o)
	return s
}

// byValue captures an argument. A large one becomes an object, so that it counts
// against ObjectMemory and travels as bulk.
func (f *function[A, R]) byValue(ctx context.Context, e *engine.Engine, arg A, opts []Option, site run.Site) lineage.Submission {
	s := f.submission(ctx, e, opts, site)
	switch {
	case s.Err != nil:
	case f.arg.HasRefs() || f.arg.Size(arg) <= objectengine.Inline:
		s.Arg, s.Size, s.Err = objectengine.Pack(e.Objects(), f.arg, arg, false, nil)
	default:
		var o *objectengine.Object
		if o, s.Err = objectengine.Put(ctx, e.Objects(), f.arg, arg, site); s.Err == nil {
			s.Arg.Box = &objectengine.Parcel{Refs: []*objectengine.Object{o}, Deps: []bool{true}, ByRef: true}
			s.Stored = f.arg.Size(arg)
		}
	}
	return s
}

func (f *function[A, R]) byRef(ctx context.Context, e *engine.Engine, arg objects.Ref[A], opts []Option, site run.Site) lineage.Submission {
	s := f.submission(ctx, e, opts, site)
	if s.Err == nil {
		s.Arg, s.Err = e.Objects().ByRef(objectengine.Ref(arg).Hold())
	}
	return s
}

func give[R any](ctx context.Context, o *objectengine.Object, lenient bool) objects.Ref[R] {
	return objects.Ref[R](objectengine.Give(ctx, o).Lenient(lenient).Ref())
}
