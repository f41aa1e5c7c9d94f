package actors

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/troupe-go/troupe/actors/engine"
	"github.com/troupe-go/troupe/internal/codec"
	"github.com/troupe-go/troupe/internal/defs"
	"github.com/troupe-go/troupe/internal/run"
	objectengine "github.com/troupe-go/troupe/objects/engine"
)

// Type is a kind of actor, whose state is an S made from an A.
type Type[S, A any] struct {
	erased *engine.Type
	arg    run.Type[A]
}

// Impl is a type's code for one node. See [Type.With].
type Impl = defs.Impl

// Define declares a type and gives it its constructor. S is a pointer or an
// interface. The constructor's context lasts as long as the actor. An actor
// that is an io.Closer is closed once, after its last message.
//
// Define panics if the name is in use or A cannot be sent.
func Define[S, A any](name string, fn func(context.Context, A) (S, error), opts ...Option) *Type[S, A] {
	t := Declare[S, A](name, opts...)
	t.Define(fn)
	return t
}

// Declare names a type without giving it code: for programs that only call it,
// for injecting a database or a fake, and for code that mentions its own type.
func Declare[S, A any](name string, opts ...Option) *Type[S, A] {
	what := fmt.Sprintf("actor type %q", name)
	o, err := apply(engine.Options{Mailbox: engine.DefaultMailbox, Supervision: engine.DefaultSupervision}, opts)
	switch state := reflect.TypeFor[S](); {
	case err != nil:
	case o.Named:
		err = errors.New("actors.Named is for one actor: give it to Spawn")
	case state.Kind() != reflect.Pointer && state.Kind() != reflect.Interface:
		err = fmt.Errorf("its state must be a pointer or an interface: use *%v", state)
	}
	if err != nil {
		panic(fmt.Errorf("troupe: %s: %w", what, err))
	}
	arg := run.TypeOf[A]("the constructor's argument of " + what)
	return &Type[S, A]{engine.Declare(name, *o, arg.Check), arg}
}

// Name returns the name that the type was declared with.
func (t *Type[S, A]) Name() string { return t.erased.Name }

// Define gives a declared type its constructor, for every node of the process.
// Call it before the nodes start.
func (t *Type[S, A]) Define(fn func(context.Context, A) (S, error)) {
	t.erased.Code.Define(t.Name(), t.erase(fn))
}

// With gives the type a constructor on one node, through troupe.Config.Serve.
func (t *Type[S, A]) With(fn func(context.Context, A) (S, error)) Impl {
	return t.erased.Code.With(t.erase(fn))
}

func (t *Type[S, A]) erase(fn func(context.Context, A) (S, error)) engine.Constructor {
	return func(ctx context.Context, e *objectengine.Engine, packed run.Value, opt codec.Options) (any, error) {
		arg, err := objectengine.Unpack(ctx, e, t.arg, packed, opt)
		if err != nil {
			return nil, err
		}
		return checkState(fn(ctx, arg))
	}
}

func checkState[S any](state S, err error) (any, error) {
	if err == nil && any(state) == nil {
		err = errors.New("it returned neither an actor nor an error")
	}
	return state, err
}

// Spawn starts an actor and returns once its constructor has. It runs on this
// node, unless it is placed or only other nodes have its code. If ctx ends
// first, the actor is killed.
func (t *Type[S, A]) Spawn(ctx context.Context, h Host, arg A, opts ...Option) (Handle[S], error) {
	return t.spawn(ctx, h, arg, engine.Spawning{}, opts)
}

// GetOrSpawn returns the actor with this name, starting it if there is none. Of
// any number of calls at once, one starts it and all get that one.
func (t *Type[S, A]) GetOrSpawn(ctx context.Context, h Host, name string, arg A, opts ...Option) (Handle[S], error) {
	return t.spawn(ctx, h, arg, engine.Spawning{Reuse: true}, append(slices.Clip(opts), Named(name)))
}

// SpawnLocal starts an actor on this node from a closure, so it may own what
// cannot be sent, such as a socket. Other nodes can still call it.
func (t *Type[S, A]) SpawnLocal(ctx context.Context, h Host, fn func(context.Context) (S, error), opts ...Option) (Handle[S], error) {
	var unused A
	return t.spawn(ctx, h, unused, engine.Spawning{
		Local: func(ctx context.Context, _ *objectengine.Engine, _ run.Value, _ codec.Options) (any, error) {
			return checkState(fn(ctx))
		},
	}, opts)
}

func (t *Type[S, A]) spawn(ctx context.Context, h Host, arg A, s engine.Spawning, opts []Option) (_ Handle[S], err error) {
	e, o := h.ActorEngine(), &t.erased.Options
	s.Type = t.erased
	if len(opts) > 0 {
		if o, err = apply(*o, opts); err != nil {
			return Handle[S]{}, err
		}
		s.Options = o
	}
	if s.Local == nil {
		if s.Arg, _, err = objectengine.Pack(e.Objects(), t.arg, arg, !s.Spread && e.StartsHere(t.erased, o), nil); err != nil {
			return Handle[S]{}, err
		}
	}
	handle, err := e.Spawn(ctx, s)
	return Handle[S]{h: handle}, err
}

// Lookup finds the actor with a name, with no I/O if the name was seen lately.
// The handle binds to whoever holds the name when it is first used, and stays
// with that actor.
func (t *Type[S, A]) Lookup(ctx context.Context, h Host, name string) (Handle[S], error) {
	handle, err := h.ActorEngine().Lookup(ctx, t.erased, name)
	return Handle[S]{h: handle}, err
}
