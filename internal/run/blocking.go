package run

import (
	"context"

	"github.com/troupe-go/troupe/internal/throttle"
)

// NodeKey finds, in the context of a turn, a constructor or a task, the node that runs it.
type NodeKey struct{}

// Inside reports whether ctx is such a context. No other has a Blocker, or is Throttled.
func Inside(ctx context.Context) bool { return ctx.Value(NodeKey{}) != nil }

// Blocker is told when code waits for other work, so that a task can give its
// CPU back meanwhile.
type Blocker interface {
	Block()
	Unblock()
}

// BlockerKey finds a Blocker in a context.
type BlockerKey struct{}

type nobody struct{}

func (nobody) Block()   {}
func (nobody) Unblock() {}

// Block says that code with ctx is about to wait. Call Unblock on the result after.
func Block(ctx context.Context) Blocker {
	if throttle.Crowded() {
		if t, ok := ctx.Value(ThrottledKey{}).(Throttled); ok {
			place, _, _ := t.Throttle()
			place.Drop()
		}
	}
	b, ok := ctx.Value(BlockerKey{}).(Blocker)
	if !ok {
		return nobody{}
	}
	b.Block()
	return b
}

// Throttled is a turn or a task.
type Throttled interface {
	// Throttle returns its place, the line that it waits in to resume, and its signal.
	Throttle() (*throttle.Place, *throttle.Line, *Signal)
}

// ThrottledKey finds a Throttled in a context.
type ThrottledKey struct{}

// Resume follows a wait by users' code, with no lock held. One event may wake
// hundreds of turns or tasks, which must not all compute at once. It belongs
// after the last taking of a shared lock too, since they may gather again there.
func Resume(ctx context.Context) {
	if t, ok := ctx.Value(ThrottledKey{}).(Throttled); ok && throttle.Look() {
		if place, line, signal := t.Throttle(); !place.Held() && !signal.Returned() {
			if place.Take(line, ctx.Done()); signal.Returned() {
				place.Drop()
			}
		}
	}
}

// Await waits for a signal, as a blocked task if ctx is a task's.
func Await(ctx context.Context, signal <-chan struct{}) error {
	defer Resume(ctx)
	defer Block(ctx).Unblock()
	select {
	case <-signal:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
