// Package objects shares immutable values between nodes.
//
// [Put] a value once and pass its small [Ref] around, inside any message. The
// value lives as long as some node holds a ref to it, and moves to a node only
// when code there calls [Ref.Get]. Values past the node's memory limit spill to
// disk.
package objects

import (
	"github.com/troupe-go/troupe/objects/engine"
)

// Host is a node, as objects need it. *troupe.Node is one.
type Host interface {
	ObjectEngine() *engine.Engine
}
