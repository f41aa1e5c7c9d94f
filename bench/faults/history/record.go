// Package history records what the nodes of a fault campaign did, and checks it
// against Troupe's guarantees.
package history

import (
	"fmt"
	"strings"
	"time"
)

// The workloads whose operations are checked against each other.
const (
	Ledger  = "ledger"  // appends to, and reads of, a durable list
	Crown   = "crown"   // calls to whoever holds a contested name
	Plan    = "plan"    // runs of a plan
	Command = "command" // what agents ran for those
	Fault   = "fault"   // what the campaign did to the cluster
)

// Outcome is how an operation ended.
type Outcome string

// The outcomes.
const (
	Open    Outcome = ""        // it has not ended, or its process was killed first
	OK      Outcome = "ok"      // with the right answer
	Refused Outcome = "refused" // with an error that says that it did not run
	Unknown Outcome = "unknown" // with any other error that its workload allows
	Sent    Outcome = "sent"    // it was a Tell, which has no answer
	Wrong   Outcome = "WRONG"   // with a wrong answer, or an error that is not allowed
)

// Op is one operation. It is reported before it starts, and again when it has ended.
type Op struct {
	ID      int64
	Node    string
	Process int // counts the campaign's processes
	Work    string
	Key     string `json:",omitempty"`
	// Times are on the machine's monotonic clock, which all processes share.
	Began, Ended time.Duration
	Outcome      Outcome `json:",omitempty"`
	Cause        string  `json:",omitempty"` // which of the allowed errors it was
	Text         string  `json:",omitempty"`

	List   *List   `json:",omitempty"`
	Holder *Holder `json:",omitempty"`
	Step   *Step   `json:",omitempty"`
}

// List is an operation on a list that only grows. An append adds its own ID.
type List struct {
	Append bool
	Caller int64   // the goroutine that made it, whose IDs grow
	Length int     // of the list afterwards
	Tail   []int64 // its last items
}

// Holder is who answered under a name.
type Holder struct {
	Node       string
	Epoch      uint64
	Born, Turn time.Duration // when its constructor and this turn ran
}

// Step is a command of a plan, or for the plan itself only its Run.
type Step struct {
	Run   string
	Stage int
}

const shownItems = 6

// Line describes the operation, with times counted from start.
func (o *Op) Line(start time.Duration) string {
	var b strings.Builder
	at := func(t time.Duration) float64 { return (t - start).Seconds() }
	fmt.Fprintf(&b, "%8.3f ", at(o.Began))
	if o.Outcome == Open {
		b.WriteString("     ...")
	} else {
		fmt.Fprintf(&b, "%8.3f", at(o.Ended))
	}
	fmt.Fprintf(&b, "  %-6s %-8s %-7s #%d %s", o.Node, o.Work, o.Outcome, o.ID, o.Key)
	if l := o.List; l != nil {
		b.WriteString(map[bool]string{true: " append", false: " read"}[l.Append])
		if o.Outcome == OK {
			fmt.Fprintf(&b, " -> %d items, ending %v", l.Length, l.Tail[max(len(l.Tail)-shownItems, 0):])
		}
	}
	if h := o.Holder; h != nil {
		fmt.Fprintf(&b, " answered at %.3f by the holder born at %.3f on %s, epoch %d", at(h.Turn), at(h.Born), h.Node, h.Epoch)
	}
	if s := o.Step; s != nil {
		fmt.Fprintf(&b, " run %s stage %d", s.Run, s.Stage)
	}
	if o.Text != "" {
		b.WriteString(": " + o.Text)
	}
	return b.String()
}

// Violation is a broken promise, with the operations that show it.
type Violation struct {
	What string
	Ops  []*Op
}

// Check returns the violations in a history.
func Check(ops []*Op) []Violation {
	var c checker
	type subject struct{ work, key string }
	groups := map[subject][]*Op{}
	var steps []*Op
	for _, o := range ops {
		if o.Outcome == Wrong {
			c.report("a wrong answer, or an error that is not allowed", o)
		}
		switch {
		case o.Step != nil:
			steps = append(steps, o)
		case o.List != nil, o.Holder != nil:
			groups[subject{o.Work, o.Key}] = append(groups[subject{o.Work, o.Key}], o)
		}
	}
	for s, group := range groups {
		if s.work == Ledger {
			c.list(group)
		} else {
			c.name(group)
		}
	}
	c.plans(steps)
	return c.found
}

type checker struct{ found []Violation }

func (c *checker) report(what string, ops ...*Op) { c.found = append(c.found, Violation{what, ops}) }
