// Package refcount decides when shared objects are freed. It is a state machine
// with no clock, goroutine or I/O.
//
// An object's owner frees it when the owner has no hold on it and no other node
// borrows it. A borrower counts its own holds, and tells the owner only of the
// first and the last. A ref in a message is covered by a loan: the sender keeps
// a hold until the receiver repays, which it does once the owner knows of it.
// So at every moment some node that the owner knows of stands for the ref.
//
// Messages between two live nodes must arrive in order; the transport's steady
// lane sees to that through losses and repeats. Each message sets or clears a
// fact, and so does the same when it is handled twice running.
package refcount

import (
	"iter"
	"slices"

	"github.com/troupe-go/troupe/internal/ids"
)

// Standing is what a node knows of its right to an object.
type Standing uint8

// The standings.
const (
	Good     Standing = iota // owned here, or the owner knows of this borrower
	Asked                    // the owner has yet to answer: users' code must not have the ref
	Unknown                  // the owner had already freed it
	Orphaned                 // the owner died and left no heir
)

// Record is one node's count of one object. V is the caller's.
type Record[V any] struct {
	ID       ids.ID
	Owner    ids.Node
	holds    int32
	Standing Standing
	links    *links[V]
	Value    V
}

// links is what most records lack.
type links[V any] struct {
	borrowers []ids.Node // sorted; a map would cost more than all the rest of a record
	nested    []*Record[V]
	debts     []*debt[V] // that wait for the owner's answer
	asked     uint64     // the number of the latest Borrow
	uncovered bool       // it came after its loan was recalled, and has not been granted since
	// former is the owners that an Inherited has displaced. Successive heirs'
	// announcements can cross, so any of them may be the real one.
	former []ids.Node
}

func (r *Record[V]) more() *links[V] {
	if r.links == nil {
		r.links = new(links[V])
	}
	return r.links
}

// Holds returns the number of holds on this node, loans and containers included.
func (r *Record[V]) Holds() int { return int(r.holds) }

// Borrowers yields the nodes that the owner knows to hold the object.
func (r *Record[V]) Borrowers() iter.Seq[ids.Node] {
	if r.links == nil {
		return func(func(ids.Node) bool) {}
	}
	return slices.Values(r.links.borrowers)
}

// Borrowed reports whether the object has a borrower.
func (r *Record[V]) Borrowed() bool { return r.links != nil && len(r.links.borrowers) > 0 }

// Late reports whether the object was freed because the message that brought its ref
// came after the sender had given that up.
func (r *Record[V]) Late() bool { return r.Standing == Unknown && r.links != nil && r.links.uncovered }

// Nested returns the objects that this one contains.
func (r *Record[V]) Nested() []*Record[V] {
	if r.links == nil {
		return nil
	}
	return r.links.nested
}

// Host is what a Table acts through. Its methods may call Retain and Release.
type Host[V any] interface {
	Send(to ids.Node, m Message)
	// Freed is told of a record that has left the table.
	Freed(*Record[V])
	// Changed is told of a new Standing or a new Owner.
	Changed(*Record[V])
}

// Table is one node's records.
type Table[V any] struct {
	self    ids.Node
	host    Host[V]
	records ids.Table[*Record[V]]

	lastLoan  uint64
	lastAsked uint64
	loans     map[uint64]*loan[V]
	debts     map[debtKey]*debt[V]
	recalled  map[ids.Node]uint64 // the newest loan that each lender has recalled
	heirs     map[ids.Node]ids.Node

	unused  []*Record[V] // a stack, in place of recursion
	freeing bool
}

// New returns an empty table.
func New[V any](self ids.Node, host Host[V]) *Table[V] {
	return &Table[V]{
		self: self, host: host, loans: map[uint64]*loan[V]{},
		debts: map[debtKey]*debt[V]{}, recalled: map[ids.Node]uint64{}, heirs: map[ids.Node]ids.Node{},
	}
}

// Own adds an object that this node owns, with one hold.
func (t *Table[V]) Own(id ids.ID) *Record[V] {
	r := &Record[V]{ID: id, Owner: t.self, holds: 1}
	t.records.Set(id, r)
	return r
}

// Find returns an object's record, or nil.
func (t *Table[V]) Find(id ids.ID) *Record[V] { return t.records.Get(id) }

// All yields every record. Records may be freed meanwhile.
func (t *Table[V]) All() iter.Seq[*Record[V]] { return t.records.All() }

// Len returns the number of records.
func (t *Table[V]) Len() int { return t.records.Len() }

// Loans returns the number of loans that others have yet to repay.
func (t *Table[V]) Loans() int { return len(t.loans) }

// Debtors yields the node that each loan went to.
func (t *Table[V]) Debtors() iter.Seq[ids.Node] {
	return func(yield func(ids.Node) bool) {
		for _, l := range t.loans {
			if !yield(l.to) {
				return
			}
		}
	}
}

// Debts returns the number of loans that this node has yet to repay.
func (t *Table[V]) Debts() int { return len(t.debts) }

// Retain adds a hold to a record that is in the table.
func (t *Table[V]) Retain(r *Record[V]) { r.holds++ }

// Release drops a hold, and frees what that leaves unused, to any depth.
func (t *Table[V]) Release(records ...*Record[V]) {
	for _, r := range records {
		r.holds--
		t.check(r)
	}
}

// Nest records that r contains children, whose holds it takes over, in place
// of what it contained before.
func (t *Table[V]) Nest(r *Record[V], children []*Record[V]) {
	old := r.Nested()
	if len(old)+len(children) > 0 {
		r.more().nested = children
		t.Release(old...)
	}
}

func (t *Table[V]) check(r *Record[V]) {
	if r.holds > 0 || r.Borrowed() {
		return
	}
	t.records.Delete(r.ID)
	if t.unused = append(t.unused, r); t.freeing {
		return
	}
	t.freeing = true
	for last := len(t.unused) - 1; last >= 0; last = len(t.unused) - 1 {
		r, t.unused[last] = t.unused[last], nil
		t.unused = t.unused[:last]
		t.giveBack(r)
		t.host.Freed(r)
		t.Nest(r, nil)
	}
	t.freeing = false
}

// giveBack tells whoever may count this node as a borrower of r to stop.
func (t *Table[V]) giveBack(r *Record[V]) {
	if r.Owner == t.self {
		return
	}
	if r.Standing == Good || r.Standing == Asked {
		t.host.Send(r.Owner, Message{Op: Return, ID: r.ID})
	}
	if r.links != nil {
		for _, owner := range r.links.former {
			if !t.Dead(owner) {
				t.host.Send(owner, Message{Op: Return, ID: r.ID})
			}
		}
	}
}
