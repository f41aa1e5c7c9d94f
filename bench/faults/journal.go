//go:build unix

package main

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe/bench/faults/history"
)

// journal gathers a history from many goroutines. The zero journal is empty.
type journal struct {
	mu         sync.Mutex
	ops        map[int64]*history.Op
	succeeded  map[[2]string]time.Duration // by node and work: when the latest to succeed began
	violations []history.Violation
	wrong      atomic.Bool
}

// note takes an operation's start, or its end in place of that.
func (j *journal) note(o *history.Op) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.ops == nil {
		j.ops, j.succeeded = map[int64]*history.Op{}, map[[2]string]time.Duration{}
	}
	if j.ops[o.ID] = o; o.Outcome == history.OK {
		j.succeeded[[2]string{o.Node, o.Work}] = o.Began
	} else if o.Outcome == history.Wrong {
		j.wrong.Store(true)
	}
}

func (j *journal) sawWrong() bool { return j.wrong.Load() }

func (j *journal) violation(what string, ops ...*history.Op) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.violations = append(j.violations, history.Violation{What: what, Ops: ops})
}

func (j *journal) lastSuccess(node, work string) time.Duration {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.succeeded[[2]string{node, work}]
}

// open returns the operations that running members have not ended.
func (j *journal) open(members ...*member) []*history.Op {
	ops, _ := j.contents()
	return slices.DeleteFunc(ops, func(o *history.Op) bool {
		return o.Outcome != history.Open || !slices.ContainsFunc(members, func(m *member) bool {
			p := m.process.Load()
			return p != nil && p.number == o.Process
		})
	})
}

// contents returns the operations in the order in which they began.
func (j *journal) contents() ([]*history.Op, []history.Violation) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.SortedFunc(maps.Values(j.ops), func(a, b *history.Op) int { return cmp.Compare(a.Began, b.Began) }), j.violations
}
