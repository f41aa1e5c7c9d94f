package state

import (
	"cmp"
	"context"
	"fmt"

	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/internal/run"
	"github.com/troupe-go/troupe/lineage"
	objectengine "github.com/troupe-go/troupe/objects/engine"
	"github.com/troupe-go/troupe/transport"
)

const (
	maxAncestors   = 200 // in a lineage graph
	maxObjectError = 512 // bytes; Failures has the whole text
)

// Object describes a live object, as its owner knows it.
type Object struct {
	ID        string   `json:"id"`
	Owner     string   `json:"owner"`
	State     string   `json:"state"` // pending, ready, failed or lost
	Size      int      `json:"size"`
	Places    []string `json:"places,omitempty"`    // the nodes that have its bytes
	Spilled   bool     `json:"spilled,omitempty"`   // the owner's own copy is on disk only
	Holds     int      `json:"holds"`               // on the owner: refs, pending tasks, containers, lineage, messages
	Borrowers []string `json:"borrowers,omitempty"` // the other nodes that hold it
	Contains  int      `json:"contains,omitempty"`  // refs inside it
	Site      string   `json:"site,omitempty"`      // the line that made it
	Error     string   `json:"error,omitempty"`
}

var objectListing = newListing("objects", []string{"pending", "ready", "failed", "lost"}, (*Service).objects, func(a, b Object) int {
	return cmp.Or(cmp.Compare(b.Size, a.Size), compareIDs(a.ID, b.ID))
})

// Objects lists objects, the largest first. Durable objects have no owner, and are left out.
func Objects(ctx context.Context, h Host, q Query) (Page[Object], error) {
	return objectListing.list(ctx, h, q)
}

func (s *Service) names(nodes []ids.Node) (names []string) {
	for _, id := range nodes {
		names = append(names, s.Registry.NameOf(id))
	}
	return names
}

// remember saves repeating fn for the few arguments that many rows share.
func remember[K comparable, V any](fn func(K) V) func(K) V {
	known := map[K]V{}
	return func(key K) V {
		v, ok := known[key]
		if !ok {
			v = fn(key)
			known[key] = v
		}
		return v
	}
}

func (s *Service) objects(q *Query) Page[Object] {
	site, matches := remember(run.Site.String), remember(func(site string) bool { return q.matches(site) })
	first := top[objectengine.Summary]{most: q.Limit, order: func(a, b objectengine.Summary) int {
		return cmp.Or(cmp.Compare(b.Size, a.Size), a.ID.Compare(b.ID))
	}}
	wanted, _ := ids.Parse(q.Match)
	s.Objects.Each(func(o objectengine.Summary) {
		if q.inState(o.State) && (q.Match == "" || o.ID == wanted || matches(cmp.Or(o.Origin, site(o.Site)))) {
			first.add(o)
		}
	})
	page := Page[Object]{Total: first.total}
	for _, o := range first.sorted() {
		d := s.Objects.Describe(o.ID)
		row := Object{
			ID: o.ID.String(), Owner: s.Registry.Self().Name, State: o.State, Size: o.Size, Places: s.names(d.Places), Spilled: d.Spilled,
			Holds: d.Holds, Borrowers: s.names(d.Borrowers), Contains: len(d.Nested), Site: cmp.Or(o.Origin, site(o.Site)),
		}
		if d.Err != nil {
			row.Error = clip(d.Err.Error(), maxObjectError)
		}
		page.Rows = append(page.Rows, row)
	}
	return page
}

// Ancestor is one object of a lineage graph.
type Ancestor struct {
	ID          string   `json:"id"`
	State       string   `json:"state"` // as in Object, or freed
	Size        int      `json:"size,omitempty"`
	Maker       string   `json:"maker,omitempty"` // the task or method; empty for a Put, or another owner's object
	Rebuildable bool     `json:"rebuildable,omitempty"`
	Inputs      []string `json:"inputs,omitempty"` // IDs of other ancestors
	More        int      `json:"more,omitempty"`   // inputs that are left out
}

var ancestryProcedure = transport.NewProcedure[ids.ID, []lineage.Ancestor]("state.ancestry")

func (s *Service) ancestry(id ids.ID) ([]lineage.Ancestor, error) {
	return s.Lineage.Ancestry(id, maxAncestors), nil
}

// Lineage returns an object and then up to 200 of those that it is or was made
// from, nearest first. A task that has finished keeps its inputs only while its
// result could have to be rebuilt.
func Lineage(ctx context.Context, h Host, object string) ([]Ancestor, error) {
	id, err := ids.Parse(object)
	if err != nil {
		return nil, err
	}
	s := h.StateService()
	members, err := s.members(ctx, "")
	if err != nil {
		return nil, err
	}
	answers, failures := gather(ctx, s, members, patience, ancestryProcedure, id) // its owner may be an heir
	var best []lineage.Ancestor
	for i, found := range answers {
		if members[i].ID == id.Node && failures[i] != nil {
			return nil, cmp.Or(ctx.Err(), fmt.Errorf("asking node %q, which owns object %v: %w", members[i].Name, id, failures[i]))
		}
		if len(found) > 0 && (best == nil || members[i].ID == id.Node) {
			best = found
		}
	}
	if best == nil {
		return nil, cmp.Or(ctx.Err(), fmt.Errorf("%w: no node that answered has object %v", objectengine.ErrReleased, id))
	}
	graph := make([]Ancestor, len(best))
	for i, a := range best {
		graph[i] = Ancestor{ID: a.ID.String(), State: a.State, Size: a.Size, Maker: a.Maker, Rebuildable: a.Rebuildable, More: a.More}
		for _, in := range a.Inputs {
			graph[i].Inputs = append(graph[i].Inputs, in.String())
		}
	}
	return graph, nil
}
