package state

import (
	"context"
	"time"

	actorengine "github.com/troupe-go/troupe/actors/engine"
	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/internal/meter"
	"github.com/troupe-go/troupe/lineage"
	objectengine "github.com/troupe-go/troupe/objects/engine"
	"github.com/troupe-go/troupe/registry"
	taskengine "github.com/troupe-go/troupe/tasks/engine"
	"github.com/troupe-go/troupe/transport"
)

// patience is how long a node may take to answer. A page is allowed 50 ms more
// for each thousand rows up to its end.
const patience = 750 * time.Millisecond

// Host is a node, as this package needs it. *troupe.Node is one.
type Host interface {
	StateService() *Service
	Done() <-chan struct{}
}

// Service answers for one incarnation of a node. Programs have no use for it.
type Service struct {
	Registry *registry.Registry
	Endpoint *transport.Endpoint
	Actors   *actorengine.Engine
	Objects  *objectengine.Engine
	Lineage  *lineage.Table
	Tasks    *taskengine.Engine
	Meters   *meter.Set
	Started  time.Time
	Close    func() // begins to close the node
}

// Serve makes the service answer other nodes.
func (s *Service) Serve() {
	nodeProcedure.Serve(s.Endpoint, answer(func(struct{}) (Node, error) { return s.self(), nil }))
	actorListing.serve(s)
	taskListing.serve(s)
	objectListing.serve(s)
	eventListing.serve(s)
	failureListing.serve(s)
	ancestryProcedure.Serve(s.Endpoint, answer(s.ancestry))
	callProcedure.Serve(s.Endpoint, s.call)
	drainProcedure.Serve(s.Endpoint, answer(func(struct{}) (struct{}, error) {
		s.Close()
		return struct{}{}, nil
	}))
}

func answer[A, R any](fn func(A) (R, error)) func(context.Context, ids.Node, A) (R, error) {
	return func(_ context.Context, _ ids.Node, arg A) (R, error) { return fn(arg) }
}
