package actors

import (
	"context"
	"errors"
	"fmt"

	"github.com/troupe-go/troupe/actors/engine"
	"github.com/troupe-go/troupe/internal/codec"
	"github.com/troupe-go/troupe/internal/run"
	"github.com/troupe-go/troupe/lineage"
	"github.com/troupe-go/troupe/objects"
	objectengine "github.com/troupe-go/troupe/objects/engine"
)

// Op is a method that takes an A and returns an R.
type Op[S, A, R any] struct {
	method      *engine.Method
	arg         run.Type[A]
	result      run.Type[R]
	dropUnknown bool
}

// Method defines an operation of a type, usually from a method expression such
// as (*counter).Add. It takes the options Concurrent, DropUnknownFields,
// Rebuildable, AnyRun and Label.
//
// Method panics if the type has one of that name, or A or R cannot be sent.
func Method[S, C, A, R any](t *Type[S, C], name string, fn func(S, context.Context, A) (R, error), opts ...Option) *Op[S, A, R] {
	return method(t.erased, name, engine.Plain, fn, opts)
}

func method[S, A, R any](t *engine.Type, name string, shape engine.Shape, fn func(S, context.Context, A) (R, error), opts []Option) *Op[S, A, R] {
	op := newOp[S, A, R](t, name, shape, opts)
	op.method.Invoke = func(ctx context.Context, state any, packed run.Value, io *engine.IO) (run.Value, error) {
		self, ok := state.(S)
		arg, boxed := packed.Box.(A)
		if !ok || !boxed {
			var err error
			if self, arg, err = op.receive(ctx, state, packed, io); err != nil {
				return run.Value{}, err
			}
		}
		var result R
		var err error
		if io.Interceptors == nil {
			result, err = fn(self, ctx, arg)
		} else {
			result, err = op.intercepted(ctx, fn, self, arg, packed, io)
		}
		switch {
		case err != nil || !io.Wanted:
			return run.Value{}, err
		case io.Ticket != nil:
			// The method has run, so its result is stored even if ctx has ended.
			return objectengine.Produce(io.Objects.Context(), io.Objects, op.result, result, io.Ticket.ID, objectengine.ForResult)
		}
		packed, _, err = objectengine.Pack(io.Objects, op.result, result, io.Local, io.Scratch)
		return packed, err
	}
	op.method.CallJSON = op.callJSON
	t.Add(op.method)
	return op
}

func newOp[S, A, R any](t *engine.Type, name string, shape engine.Shape, opts []Option) *Op[S, A, R] {
	what := fmt.Sprintf("method %q of actor type %q", name, t.Name)
	o, err := apply(engine.Options{Window: lineage.DefaultWindow, Labels: t.Options.Labels}, opts)
	if err == nil && o.ForActor() {
		err = errors.New("it was given an option that is for a type or an actor")
	}
	if err != nil {
		panic(fmt.Errorf("troupe: %s: %w", what, err))
	}
	spec := &lineage.Spec{
		Name: t.Name + "." + name, Call: true,
		Policy: lineage.Policy{Rebuild: o.Rebuild, AnyRun: o.AnyRun, Window: o.Window, Labels: o.Labels},
	}
	return &Op[S, A, R]{
		method: &engine.Method{Name: name, Shape: shape, Concurrent: o.Concurrent, Spec: spec},
		arg:    run.TypeOf[A]("the argument of " + what), result: run.TypeOf[R]("the result of " + what),
		dropUnknown: o.DropUnknown || t.Options.DropUnknown,
	}
}

// receive gives a message's state and argument their types.
func (op *Op[S, A, R]) receive(ctx context.Context, state any, packed run.Value, io *engine.IO) (self S, arg A, err error) {
	self, ok := state.(S)
	if !ok {
		err = fmt.Errorf("%w: its state is a %T", ErrWrongType, state)
	} else {
		opt := io.Decode
		opt.DropUnknown = opt.DropUnknown || op.dropUnknown
		arg, err = objectengine.Unpack(ctx, io.Objects, op.arg, packed, opt)
	}
	io.Objects.Drop(packed)
	io.Refused = err != nil
	return self, arg, err
}

// Call runs the method and returns its result. If ctx ends first, Call returns
// its error, and the method, if it runs, finds its own context ended.
func (op *Op[S, A, R]) Call(ctx context.Context, h Handle[S], arg A) (result R, err error) {
	h.h = h.h.Next()
	packed, err := h.h.Call(ctx, op.method, func(e *engine.Engine, local bool, scratch []byte) (run.Value, int, error) {
		return op.pack(ctx, e, arg, true, local, scratch)
	})
	if result, boxed := packed.Box.(R); boxed || err != nil {
		return result, err
	}
	e := h.h.Engine().Objects()
	result, err = objectengine.Unpack(ctx, e, op.result, packed, codec.Options{DropUnknown: op.dropUnknown, Alias: true})
	if e.Drop(packed); err != nil {
		err = engine.Unread(fmt.Errorf("the result of %s: %w", op.method.Name, err))
	}
	return result, err
}

// Tell sends the message and does not wait for it to run. ctx bounds only the
// wait for room in the mailbox. If the message fails later, or the method
// returns an error, that is a dead letter.
func (op *Op[S, A, R]) Tell(ctx context.Context, h Handle[S], arg A) error {
	return h.h.Next().Tell(ctx, op.method, func(e *engine.Engine, local bool, scratch []byte) (run.Value, int, error) {
		return op.pack(ctx, e, arg, false, local, scratch)
	})
}

// Go sends the message and returns a ref to its result, or to any error. It
// waits only for room in the mailbox. Cancelling ctx cancels the call until it
// has settled. A large result stays on the actor's node until it is read.
func (op *Op[S, A, R]) Go(ctx context.Context, h Handle[S], arg A) objects.Ref[R] {
	return op.submit(ctx, op.capture(ctx, h, arg), run.Caller())
}

// Then is like Go, with the value of a ref as the argument, which is not brought
// to this node. It keeps its place: later messages to the actor wait behind it
// until the ref has settled. If the ref fails, so does the result.
func (op *Op[S, A, R]) Then(ctx context.Context, h Handle[S], arg objects.Ref[A]) objects.Ref[R] {
	return op.submit(ctx, op.byRef(ctx, h, arg), run.Caller())
}

// addressed is a packed argument and the actor that it is for.
type addressed struct {
	engine.Packed
	to *engine.Handle
}

func (op *Op[S, A, R]) capture(ctx context.Context, h Handle[S], arg A) (p addressed) {
	if p.to = h.h.Next(); p.to != nil {
		p.Value, p.Size, p.Err = op.pack(ctx, p.to.Engine(), arg, true, false, nil)
	}
	return p
}

func (op *Op[S, A, R]) byRef(ctx context.Context, h Handle[S], arg objects.Ref[A]) (p addressed) {
	if p.to = h.h.Next(); p.to != nil {
		e := p.to.Engine()
		if p.Value, p.Err = e.Objects().ByRef(objectengine.Ref(arg).Hold()); p.Err == nil && e.Interceptors() != nil {
			p.Value, p.Err = op.addBaggage(ctx, e, p.Value, true)
		}
	}
	return p
}

func (op *Op[S, A, R]) submit(ctx context.Context, arg addressed, site run.Site) objects.Ref[R] {
	if arg.to == nil {
		return objects.Ref[R](objectengine.Failed(engine.ErrZeroHandle).Ref())
	}
	return objects.Ref[R](objectengine.Give(ctx, arg.to.Go(ctx, op.method, arg.Packed, site)).Lenient(op.dropUnknown).Ref())
}
