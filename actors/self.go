package actors

import (
	"context"
	"fmt"
	"time"

	"github.com/troupe-go/troupe/actors/engine"
)

// Self returns a weak handle to the actor whose constructor or method has ctx,
// or else a zero Handle.
func Self[S any](ctx context.Context) Handle[S] { return Handle[S]{h: engine.Self(ctx)} }

// Epoch returns a number that grows each time that an actor's name is taken, or
// it restarts or moves. Give it to an outside system with each write, so that it
// can refuse an earlier holder. It is 0 for an actor with no name.
func Epoch(ctx context.Context) uint64 { return engine.Epoch(ctx) }

// After runs fn once, after d, as a turn of the actor whose constructor or method
// has ctx. It ends with that actor or its restart. An error is a dead letter.
func After(ctx context.Context, d time.Duration, fn func(context.Context) error) (stop func()) {
	return engine.After(ctx, d, false, fn)
}

// Every is like After, and runs fn every d. Ticks that the actor is too busy for
// are skipped. It panics if d is not positive.
func Every(ctx context.Context, d time.Duration, fn func(context.Context) error) (stop func()) {
	if d <= 0 {
		panic(fmt.Errorf("troupe: actors.Every needs a positive interval, not %v", d))
	}
	return engine.After(ctx, d, true, fn)
}

// OnExit is like After, and runs fn when another actor is Dead.
func OnExit[S any](ctx context.Context, h Handle[S], fn func(context.Context, Event) error) (stop func()) {
	return engine.OnExit(ctx, h.h, fn)
}
