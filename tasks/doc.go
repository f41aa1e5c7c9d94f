// Package tasks runs functions on whichever node of the cluster has room.
//
//	var Square = tasks.Define("square", func(_ context.Context, n int) (int, error) { return n * n, nil })
//
//	nine := Square.Go(ctx, node, 3)      // an objects.Ref[int]
//	more := Square.Then(ctx, node, nine) // takes the ref's value without bringing it here
//	v, err := more.Get(ctx)
//
// A task starts when every ref in its argument has settled. It may run more than
// once: the loss of its node retries it, and a large result that is lost is
// rebuilt by running it again. Tasks are goroutines, so they share their node's
// process and stop only when they heed their context.
package tasks

import (
	"github.com/troupe-go/troupe/internal/place"
	"github.com/troupe-go/troupe/tasks/engine"
)

// CPU names, for Needs, the resource that troupe.Config.CPUs offers.
const CPU = place.CPU

// Host is a node, as tasks need it. *troupe.Node is one.
type Host interface {
	TaskEngine() *engine.Engine
}
