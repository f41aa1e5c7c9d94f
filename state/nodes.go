package state

import (
	"context"
	"maps"
	"runtime"
	"runtime/metrics"
	"time"

	"github.com/troupe-go/troupe/internal/meter"
	"github.com/troupe-go/troupe/registry"
	"github.com/troupe-go/troupe/transport"
)

// Meter is the totals of one actor type or one function on one node.
type Meter = meter.Reading

// Node describes a member of the cluster. Totals count from when it last joined.
type Node struct {
	Name      string             `json:"name"`
	ID        string             `json:"id"` // new each time that it joins
	Addr      string             `json:"addr,omitempty"`
	Client    bool               `json:"client,omitempty"`
	Leaving   bool               `json:"leaving,omitempty"`
	CPUs      float64            `json:"cpus"`
	Resources map[string]float64 `json:"resources,omitempty"`
	Labels    map[string]string  `json:"labels,omitempty"`

	// Error, if set, says why the node did not answer. The rest is then zero.
	Error string `json:"error,omitempty"`

	Joined     time.Time `json:"joined,omitzero"`
	Ready      bool      `json:"ready"`     // it holds its lease and is not closing
	CPUsUsed   float64   `json:"cpus_used"` // held by tasks and actors
	Goroutines int       `json:"goroutines"`
	HeapBytes  int64     `json:"heap_bytes"`
	Links      int       `json:"links"`

	Actors      int    `json:"actors"`
	Queued      int    `json:"queued"` // messages in their mailboxes
	DeadLetters uint64 `json:"dead_letters"`

	Running      int    `json:"running"` // tasks here, the blocked ones too
	Pending      int    `json:"pending"` // work that it has submitted
	Finished     uint64 `json:"finished"`
	Failed       uint64 `json:"failed"`
	Retried      uint64 `json:"retried"`
	Rebuilt      uint64 `json:"rebuilt"`
	LineageBytes int64  `json:"lineage_bytes"`

	Objects      int   `json:"objects"` // that it owns
	Borrowed     int   `json:"borrowed"`
	ObjectMemory int64 `json:"object_memory"`
	ObjectLimit  int64 `json:"object_limit"`
	SpilledBytes int64 `json:"spilled_bytes"`

	Meters []Meter `json:"meters,omitempty"`
}

var nodeProcedure = transport.NewProcedure[struct{}, Node]("state.node")

// Nodes returns the live nodes, by name.
func Nodes(ctx context.Context, h Host) ([]Node, error) {
	s := h.StateService()
	members, err := s.members(ctx, "")
	if err != nil {
		return nil, err
	}
	nodes, failures := gather(ctx, s, members, patience, nodeProcedure, struct{}{})
	for i, err := range failures {
		if err != nil {
			nodes[i] = describe(members[i])
			nodes[i].Error = err.Error()
		}
	}
	return nodes, ctx.Err()
}

// Self describes one node without asking any other.
func Self(h Host) Node { return h.StateService().self() }

// Ready reports whether a node holds its lease and is not closing. It costs next to nothing.
func Ready(h Host) bool { return h.StateService().ready() }

func (s *Service) ready() bool {
	return s.Objects.Context().Err() == nil && s.Registry.Held() && !s.Registry.Self().Leaving
}

func describe(m *registry.Member) Node {
	return Node{
		Name: m.Name, ID: m.ID.String(), Addr: m.Addr, Client: m.Client, Leaving: m.Leaving,
		CPUs: m.CPUs, Resources: maps.Clone(m.Resources), Labels: maps.Clone(m.Labels),
	}
}

func (s *Service) self() Node {
	n, actors, work := describe(s.Registry.Self()), s.Actors.Stats(), s.Lineage.Stats()
	owned, borrowed, store := s.Objects.Usage()
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(heap)
	n.Joined, n.Ready, n.Links, n.Meters = s.Started, s.ready(), s.Endpoint.Links(), s.Meters.Read()
	n.Goroutines, n.HeapBytes = runtime.NumGoroutine(), int64(heap[0].Value.Uint64())
	n.CPUsUsed, n.Running = s.Tasks.Load()
	n.Actors, n.Queued, n.DeadLetters = actors.Actors, actors.Queued, actors.DeadLetters
	n.Pending, n.LineageBytes = work.Pending, work.LineageBytes
	n.Finished, n.Failed, n.Retried, n.Rebuilt = work.Finished, work.Failed, work.Retried, work.Rebuilt
	n.Objects, n.Borrowed = owned, borrowed
	n.ObjectMemory, n.ObjectLimit, n.SpilledBytes = store.Memory, store.Limit, store.Spilled
	return n
}
