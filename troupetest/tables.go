package troupetest

import (
	"maps"
	"runtime"
	"time"

	"github.com/troupe-go/troupe"
)

// counts are the sizes of a node's tables, by what they hold. Every count in
// troupe.Stats that can leak belongs in one of the three functions below.
type counts map[string]int

// unfinished returns what must be zero on a running node that is at rest.
func unfinished(s troupe.Stats) counts {
	return counts{
		"queued messages":     s.Actors.Queued,
		"unanswered messages": s.Actors.Outstanding,
		"pending work":        s.Work.Pending,
		"executions":          s.Work.Executing,
	}
}

// stored returns what must be zero once nobody holds a ref.
func stored(s troupe.Stats) counts {
	return counts{
		"owned objects":    s.Objects.Owned,
		"borrowed objects": s.Objects.Borrowed,
		"loans":            s.Objects.Loans,
		"blobs":            s.Objects.Store.Blobs,
		"bytes of blobs":   int(s.Objects.Store.Memory),
		"spill files":      s.Objects.Store.Files,
		"lineage bytes":    int(s.Work.LineageBytes),
	}
}

func (c counts) nonzero() counts {
	maps.DeleteFunc(c, func(_ string, n int) bool { return n == 0 })
	return c
}

// Leftovers returns the tables of a node that would be empty if it had no work and
// nobody held a ref, with their sizes. It is for tests whose nodes are in other processes.
func Leftovers(node *troupe.Node) map[string]int {
	s := node.Stats()
	all := unfinished(s)
	maps.Copy(all, stored(s))
	return all.nonzero()
}

// held returns what must be zero on a closed node.
func held(s troupe.Stats) counts {
	all := counts{
		"actors":   s.Actors.Actors,
		"channels": s.Actors.Channels,
		"links":    s.Links,
	}
	maps.Copy(all, unfinished(s))
	return all
}

// expectEmpty fails a test that has passed so far if the tables do not empty.
func (c *Cluster) expectEmpty(when string, tables func(troupe.Stats) counts) {
	c.t.Helper()
	for _, node := range c.Nodes() {
		var left counts
		if !c.t.Failed() && !poll(func() bool {
			left = tables(node.Stats()).nonzero()
			return len(left) == 0
		}) {
			c.t.Errorf("troupetest: %s, node %s still has %v", when, node.Name(), left)
		}
	}
}

// expectNoObjects fails a test that has passed so far if a running node keeps an
// object that no actor needs, and that the collector cannot free.
func (c *Cluster) expectNoObjects() {
	c.t.Helper()
	var running []*troupe.Node
	for _, node := range c.Nodes() {
		if h := c.host(node); node.ObjectEngine().Context().Err() == nil {
			running = append(running, node)
		} else if h.hasStore || h.longLease && h.killed.Load() {
			return // a dead node's holds last until it is declared dead, which will not be soon
		}
	}
	left := map[string]counts{}
	var due time.Time
	if c.t.Failed() || poll(func() bool {
		clear(left)
		for _, node := range running {
			if n := stored(node.Stats()).nonzero(); len(n) > 0 {
				left[node.Name()] = n
			}
		}
		if start := time.Now(); len(left) > 0 && start.After(due) {
			for _, node := range running {
				node.ActorEngine().Abort(troupe.ErrClosed) // an actor may keep refs for life
				node.ObjectEngine().Nursery.Flush()
			}
			runtime.GC()
			due = time.Now().Add(4 * time.Since(start)) // leave parallel tests most of the time
		}
		return len(left) == 0
	}) {
		return
	}
	c.t.Errorf("troupetest: objects outlived the test: %v", left)
}
