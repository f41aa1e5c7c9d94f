package actors

import (
	"context"
	"iter"

	"github.com/troupe-go/troupe/actors/engine"
)

// Event is an actor's state: its Kind, the Node that it is or was on, and the
// Cause of a restart or a death.
type Event = engine.Event

// EventKind is one of Alive, Restarting and Dead.
type EventKind = engine.EventKind

// The states of an actor. Dead is the last.
const (
	Alive      = engine.Alive
	Restarting = engine.Restarting
	Dead       = engine.Dead
)

// Watch yields the actor's present state and then each change, until it is Dead,
// ctx ends or this node closes. It does not keep the actor alive. A node that is
// only unreachable causes no event until it is declared dead.
func (h Handle[S]) Watch(ctx context.Context) iter.Seq[Event] { return h.h.Watch(ctx) }
