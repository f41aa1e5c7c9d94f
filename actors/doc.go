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
)

// Host is a node, as actors need it. *troupe.Node is one.
type Host interface {
	ActorEngine() *engine.Engine
}
