package actors

import (
	"context"
	"errors"
	"fmt"

	"github.com/troupe-go/troupe/actors/engine"
	"github.com/troupe-go/troupe/internal/codec"
	"github.com/troupe-go/troupe/internal/run"
	objectengine "github.com/troupe-go/troupe/objects/engine"
)

// Persist makes a named or keyed actor durable. Call it once, in the constructor.
// It replaces *state with what was last saved under the actor's name, if
// anything was, and from then on saves each change before the reply that depends
// on it. A turn that changes nothing writes nothing, and one that panics saves
// nothing. Only turns may change the state.
//
// The actor restarts wherever it can, and calls to it are sent again, so a call
// changes the state exactly once through a crash. Its other effects may repeat.
// The state outlasts Stop: see DeleteState.
//
// The state's version is 1, or one more than the highest that a Migration is from.
func Persist[T any](ctx context.Context, state *T, migrations ...Migration[T]) error {
	c, err := codec.For[T]()
	self := engine.Self(ctx)
	switch {
	case err != nil:
	case self == nil:
		err = engine.ErrNoActor
	case state == nil:
		err = errors.New("the state is a nil pointer")
	default:
		p := &persisted[T]{objects: self.Engine().Objects(), typ: run.Type[T]{Codec: c}, state: state, migrations: migrations, version: 1}
		for _, m := range migrations {
			p.version = max(p.version, m.from+1)
		}
		err = engine.Persist(ctx, p)
	}
	if err != nil {
		return fmt.Errorf("actors.Persist: %w", err)
	}
	return nil
}

// DeleteState, in a turn of a durable actor, puts its state back as it was before
// Persist loaded it. Unless that changes again, nothing is kept once the actor stops.
func DeleteState(ctx context.Context) error {
	if err := engine.DeleteState(ctx); err != nil {
		return fmt.Errorf("actors.DeleteState: %w", err)
	}
	return nil
}

// Migration makes a T of a state that was saved under an earlier version.
type Migration[T any] struct {
	from int
	run  func(context.Context, *objectengine.Engine, []byte) (T, error)
}

// Migrate returns the Migration from a version whose type was Old. Adding a field
// needs none. Removing or changing one does: a field is never dropped in silence.
func Migrate[Old, T any](from int, fn func(Old) (T, error)) Migration[T] {
	return Migration[T]{from, func(ctx context.Context, e *objectengine.Engine, data []byte) (v T, err error) {
		c, err := codec.For[Old]()
		if err != nil {
			return v, err
		}
		old, err := objectengine.Thaw(ctx, e, run.Type[Old]{Codec: c}, data)
		if err != nil {
			return v, err
		}
		return fn(old)
	}}
}
