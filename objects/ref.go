package objects

import (
	"context"

	"github.com/troupe-go/troupe/internal/codec"
	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/internal/run"
	"github.com/troupe-go/troupe/objects/engine"
)

// ID identifies an object. It is comparable, and never used for another.
type ID = ids.ID

// Ref is one hold on a value. Go copies of a Ref share the hold; Clone and
// decoding make new ones. A hold lasts until Release or the end of its Scope,
// and failing those until Go's collector finds it unused. A Ref may sit anywhere
// in a message or in another object, and any goroutine may use it.
type Ref[T any] engine.Ref

// Lazy is a ref in a task's argument that the task does not wait for.
type Lazy[T any] struct {
	Ref Ref[T] `troupe:"lazy"`
}

// Option configures a Put.
type Option func(*putOptions)

type putOptions struct{ durable bool }

// Durable keeps the value in the control store's JetStream, where it outlives
// every node and stays until [Ref.Delete]. Only durable refs may be inside it,
// or inside an actor's persisted state.
func Durable() Option { return func(o *putOptions) { o.durable = true } }

func apply(opts []Option) (o putOptions) {
	for _, opt := range opts {
		opt(&o)
	}
	return o
}

func (r Ref[T]) hold() *engine.Hold { return engine.Ref(r).Hold() }

func typeOf[T any]() (run.Type[T], error) {
	c, err := codec.For[T]()
	return run.Type[T]{Codec: c}, err
}

// Put copies a value into an object that this node owns. It waits if memory is
// full, until something has spilled.
func Put[T any](ctx context.Context, h Host, v T, opts ...Option) (Ref[T], error) {
	t, err := typeOf[T]()
	if err != nil {
		return Ref[T]{}, err
	}
	var o *engine.Object
	if len(opts) > 0 && apply(opts).durable {
		o, err = engine.PutDurable(ctx, h.ObjectEngine(), t, v)
	} else {
		o, err = engine.Put(ctx, h.ObjectEngine(), t, v, run.Caller())
	}
	if err != nil {
		return Ref[T]{}, err
	}
	return Ref[T](engine.Give(ctx, o).Ref()), nil
}

// Get waits for the value and returns a copy of it, or the error of the work
// that was to make it. If ctx ends first, only the wait is given up.
func (r Ref[T]) Get(ctx context.Context) (v T, err error) {
	t, err := typeOf[T]()
	if err != nil {
		return v, err
	}
	return engine.GetHeld(ctx, t, r.hold())
}

// View is like Get without the copy: the byte and number slices of the value
// that use is given point into the node's store. Do not change them, and do not
// keep them after use returns, when that memory may be reused or unmapped.
func (r Ref[T]) View(ctx context.Context, use func(T) error) error {
	t, err := typeOf[T]()
	if err != nil {
		return err
	}
	o, err := r.hold().Retain()
	if err != nil {
		return err
	}
	defer engine.Unhold(o)
	opt := r.hold().Options()
	opt.Alias = true
	return engine.View(ctx, t, o, opt, use)
}

// OnSettled calls fn once, on a goroutine of its own, when the ref has a value
// or an error. No goroutine waits meanwhile. stop reports whether it prevented
// the call.
func (r Ref[T]) OnSettled(fn func()) (stop func() bool) { return r.hold().OnSettled(fn) }

// ID returns the object's ID, or the zero ID for a zero Ref.
func (r Ref[T]) ID() ID {
	if r.hold() == nil {
		return ID{}
	}
	return r.hold().ID()
}

// String returns the object's ID.
func (r Ref[T]) String() string { return "ref " + r.ID().String() }

// Clone returns a new hold, which outlives this one, its Scope and a task's loan.
func (r Ref[T]) Clone() Ref[T] { return Ref[T](r.hold().Clone().Ref()) }

// Release ends the hold. It may be called again, and cancels nothing.
func (r Ref[T]) Release() { r.hold().Release() }

// Delete removes a Durable object's value, so that reading it gives ErrLost. A
// node that has read it may go on showing its copy while it holds the ref.
func (r Ref[T]) Delete(ctx context.Context) error { return r.hold().Delete(ctx) }

// Cancel cancels the task or call that makes the value, from any node that holds
// the ref. It does nothing once the ref has settled.
func (r Ref[T]) Cancel() { r.hold().Cancel() }

// Scope returns a context under which every ref that is made or decoded is
// released by release. Clone those that must outlive it.
func Scope(ctx context.Context) (_ context.Context, release func()) {
	ctx, s := engine.NewScope(ctx)
	return ctx, s.Release
}
