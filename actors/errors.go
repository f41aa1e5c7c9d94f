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

// Causes of death, which come wrapped in ErrDied.
var (
	// ErrStopped is an orderly end: by Stop or IdleStop, or with the actor's last
	// handle or its parent.
	ErrStopped = engine.ErrStopped
	// ErrKilled is an end by Kill.
	ErrKilled = engine.ErrKilled
)
