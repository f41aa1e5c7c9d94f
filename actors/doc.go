// Package actors defines typed actors and calls them from any node.
//
// An actor is a Go value that takes one message at a time. Define its type and
// methods once, in package-level variables that every process shares:
//
//	var (
//		Counter = actors.Define("counter", newCounter)
//		Add     = actors.Method(Counter, "add", (*counter).Add)
//	)
//
// Then [Type.Spawn] it on one node, [Type.Lookup] its name on another, and
// [Op.Call] or [Op.Tell] it. Messages from one goroutine to one actor run in
// order, once each. A call behaves the same wherever the actor is, and shares
// no mutable memory with it.
//
// A method's context carries its caller's deadline and cancellation, and ends
// when the method returns. Pass it to the calls that the method makes: that is
// how a cycle is detected. For work in the background, keep the constructor's
// context, which lasts as long as the actor.
package actors

import (
	"github.com/troupe-go/troupe/actors/engine"
	"github.com/troupe-go/troupe/transport"
)

// Match these errors with errors.Is. A message that fails for want of an actor
// or a node also matches one of ErrNotDelivered and ErrOutcomeUnknown.
var (
	// ErrNotFound means that no actor has the name.
	ErrNotFound = engine.ErrNotFound
	// ErrNameTaken means that another actor has the name.
	ErrNameTaken = engine.ErrNameTaken
	// ErrWrongType means that the name or the handle belongs to an actor of another type.
	ErrWrongType = engine.ErrWrongType
	// ErrUnknownMethod means that the actor's node has no such method.
	ErrUnknownMethod = engine.ErrUnknownMethod
	// ErrDied means that the actor was stopped or killed, crashed, failed in
	// its constructor or went with its node. The error wraps the cause.
	ErrDied = engine.ErrDied
	// ErrCycle means that the call, or the one whose result is awaited, could only
	// run after its own caller returns.
	ErrCycle = engine.ErrCycle
	// ErrNotDelivered means that the message did not run and never will.
	ErrNotDelivered = transport.ErrNotDelivered
	// ErrOutcomeUnknown means that the message ran once or not at all, or may
	// yet run.
	ErrOutcomeUnknown = transport.ErrOutcomeUnknown
)

// Host is a node, as actors need it. *troupe.Node is one.
type Host interface {
	ActorEngine() *engine.Engine
}
