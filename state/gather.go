package state

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/troupe-go/troupe/internal/errs"
	"github.com/troupe-go/troupe/internal/place"
	"github.com/troupe-go/troupe/registry"
	"github.com/troupe-go/troupe/transport"
)

const (
	defaultLimit = 100
	rowPatience  = 50 * time.Microsecond // more for each row, so that a long page does not make a node look silent
	// MaxRows is the furthest into a listing that a page may reach. Filters find the rest.
	MaxRows = 100_000
)

// Query chooses a page of a listing. The zero Query is the first 100 rows.
type Query struct {
	Node   string `json:"node,omitempty"`  // only this node's
	Match  string `json:"match,omitempty"` // only rows whose name, type or site contains this, in any case
	State  string `json:"state,omitempty"` // only rows in this state
	Offset int    `json:"offset,omitempty"`
	Limit  int    `json:"limit,omitempty"`
}

func (q *Query) inState(state string) bool { return q.State == "" || q.State == state }

func (q *Query) matches(texts ...string) bool {
	return q.Match == "" || slices.ContainsFunc(texts, func(s string) bool { return strings.Contains(strings.ToLower(s), q.Match) })
}

func (q *Query) admits(state string, texts ...string) bool {
	return q.inState(state) && q.matches(texts...)
}

// Page is part of a listing.
type Page[T any] struct {
	Rows    []T       `json:"rows"`
	Total   int       `json:"total"`             // rows that match, on the nodes that answered
	Missing []Missing `json:"missing,omitempty"` // the nodes that did not
}

// Missing is a node that did not answer.
type Missing struct {
	Node  string `json:"node"`
	Error string `json:"error"`
}

// members returns the live nodes, or the one with a name.
func (s *Service) members(ctx context.Context, name string) ([]*registry.Member, error) {
	if s.Objects.Context().Err() != nil {
		return nil, context.Cause(s.Objects.Context())
	}
	within, cancel := context.WithTimeout(ctx, patience/5)
	defer cancel()
	_ = s.Registry.Refresh(within) // without the store, the nodes already known will do
	all := s.Registry.Members()
	if name == "" {
		return all, ctx.Err()
	}
	var names []string
	for _, m := range all {
		if names = append(names, m.Name); m.Name == name {
			return []*registry.Member{m}, ctx.Err()
		}
	}
	return nil, errs.Mark(fmt.Errorf("no node is named %q: the nodes are %q", name, names), place.ErrNoNode)
}

// gather asks some nodes at once, and returns their answers in order.
func gather[A, R any](ctx context.Context, s *Service, members []*registry.Member, patience time.Duration, p *transport.Procedure[A, R], arg A) ([]R, []error) {
	within, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	results, failures := make([]R, len(members)), make([]error, len(members))
	var wg sync.WaitGroup
	for i, m := range members {
		wg.Go(func() {
			if results[i], failures[i] = p.Call(within, s.Endpoint, m.ID, arg); errors.Is(failures[i], context.DeadlineExceeded) {
				failures[i] = fmt.Errorf("no answer within %v", patience.Round(50*time.Millisecond))
			}
		})
	}
	wg.Wait()
	return results, failures
}

// listing is one kind of row. Each node gives its first rows in order, and the
// asker merges them.
type listing[T any] struct {
	procedure *transport.Procedure[Query, Page[T]]
	states    []string
	local     func(*Service, *Query) Page[T]
	order     func(a, b T) int
}

func newListing[T any](name string, states []string, local func(*Service, *Query) Page[T], order func(a, b T) int) *listing[T] {
	return &listing[T]{transport.NewProcedure[Query, Page[T]]("state." + name), states, local, order}
}

func (l *listing[T]) serve(s *Service) {
	l.procedure.Serve(s.Endpoint, answer(func(q Query) (Page[T], error) {
		q.Limit = min(max(q.Limit, 1), MaxRows)
		return l.local(s, &q), nil
	}))
}

func (l *listing[T]) list(ctx context.Context, h Host, q Query) (page Page[T], err error) {
	if q.Limit == 0 {
		q.Limit = defaultLimit
	}
	q.State, q.Match = strings.ToLower(q.State), strings.ToLower(q.Match)
	switch {
	case q.Offset < 0 || q.Limit < 0 || q.Offset > MaxRows-q.Limit:
		return page, fmt.Errorf("a page must lie within the first %d rows: filter by node, name or state to see the rest", MaxRows)
	case q.State != "" && !slices.Contains(l.states, q.State):
		return page, fmt.Errorf("there is no state %q: the states are %q", q.State, l.states)
	}
	s := h.StateService()
	members, err := s.members(ctx, q.Node)
	if err != nil {
		return page, err
	}
	offset := q.Offset
	q.Offset, q.Limit = 0, offset+q.Limit
	var rows []T
	pages, failures := gather(ctx, s, members, patience+time.Duration(q.Limit)*rowPatience, l.procedure, q)
	for i, p := range pages {
		if page.Total += p.Total; failures[i] != nil {
			page.Missing = append(page.Missing, Missing{members[i].Name, failures[i].Error()})
		}
		rows = merge(rows, p.Rows, q.Limit, l.order)
	}
	page.Rows = append([]T{}, rows[min(offset, len(rows)):]...)
	return page, ctx.Err()
}

// merge returns the first rows of two sorted lists. Equal rows keep their order,
// so that pages neither overlap nor leave gaps.
func merge[T any](a, b []T, most int, order func(a, b T) int) []T {
	rows := make([]T, min(len(a)+len(b), most))
	for i := range rows {
		if len(b) == 0 || len(a) > 0 && order(a[0], b[0]) <= 0 {
			rows[i], a = a[0], a[1:]
		} else {
			rows[i], b = b[0], b[1:]
		}
	}
	return rows
}

// top keeps the first rows of any number, in memory that does not grow with that.
type top[T any] struct {
	most   int
	order  func(a, b T) int
	rows   []T
	total  int
	culled bool
}

func (t *top[T]) add(row T) {
	if t.total++; t.culled && t.order(row, t.rows[t.most-1]) >= 0 {
		return
	}
	if t.rows = append(t.rows, row); len(t.rows) >= 2*t.most {
		t.rows, t.culled = t.sorted(), true
	}
}

func (t *top[T]) sorted() []T {
	slices.SortFunc(t.rows, t.order)
	return t.rows[:min(len(t.rows), t.most)]
}
