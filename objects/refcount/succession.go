package refcount

import (
	"slices"

	"github.com/troupe-go/troupe/internal/ids"
)

// Dead reports whether Died has been called for a node.
func (t *Table[V]) Dead(node ids.Node) bool {
	_, gone := t.heirs[node]
	return gone && node != t.self
}

// Died drops a node's borrows and loans. What it owned passes to heir, or with
// no heir is orphaned.
func (t *Table[V]) Died(node, heir ids.Node) {
	if t.Dead(node) || node == t.self {
		return
	}
	t.heirs[node] = heir
	delete(t.recalled, node)
	for n, l := range t.loans {
		if l.to == node {
			delete(t.loans, n)
			t.Release(l.records...)
		}
	}
	for r := range t.records.All() {
		switch {
		case r.Owner == node && r.Standing != Unknown:
			t.follow(r, node)
		case r.Borrowed():
			t.forget(r, node)
		}
	}
}

// follow registers again, with a record's new owner. A ref that users' code
// already has stays usable meanwhile.
func (t *Table[V]) follow(r *Record[V], owner ids.Node) {
	was := r.Standing
	r.holds++
	r.Owner = owner
	if t.ask(r); r.Standing == Asked {
		if was == Good {
			r.Standing = Good
		}
		t.host.Changed(r)
	}
	t.Release(r)
}

// Bequest is an object that changes owner.
type Bequest[V any] struct {
	Record    *Record[V]
	Borrowers []ids.Node
}

// Shared returns the objects owned here that other nodes need: those borrowed,
// and what those contain.
func (t *Table[V]) Shared() []*Record[V] {
	var shared []*Record[V]
	seen := map[*Record[V]]bool{}
	add := func(r *Record[V]) {
		if r.Owner == t.self && !seen[r] {
			seen[r], shared = true, append(shared, r)
		}
	}
	for r := range t.records.All() {
		if r.Borrowed() {
			add(r)
		}
	}
	for i := 0; i < len(shared); i++ {
		for _, child := range shared[i].Nested() {
			add(child)
		}
	}
	return shared
}

// Bequeath gives the Shared objects to heir, and returns them with a hold on
// each. Call it when there are no loans. The heir must Inherit them all before
// it accepts what they contain, and this node must be declared dead, naming the
// heir, only after that. Send the bequests before handling another message.
func (t *Table[V]) Bequeath(heir ids.Node) []Bequest[V] {
	var all []Bequest[V]
	for _, r := range t.Shared() {
		all = append(all, Bequest[V]{r, slices.Collect(r.Borrowers())})
		r.holds++
		r.Owner, r.more().borrowers = heir, nil
	}
	t.heirs[t.self] = heir
	return all
}

// Inherit makes this node an object's owner, and returns its record with a hold
// to keep until everything that contains it has been inherited too.
func (t *Table[V]) Inherit(id ids.ID, borrowers []ids.Node) *Record[V] {
	r := t.records.Get(id)
	if r == nil {
		r = t.Own(id)
	} else {
		r.holds++
		r.Owner = t.self
		t.resolve(r, Good)
	}
	for _, b := range borrowers {
		if b != t.self && !t.Dead(b) {
			r.lendTo(b)
		}
	}
	return r
}

// Announce tells an inherited object's borrowers who owns it. Those that no
// longer hold it say so, in case the old owner missed their Return.
func (t *Table[V]) Announce(r *Record[V]) {
	for b := range r.Borrowers() {
		t.host.Send(b, Message{Op: Inherited, ID: r.ID})
	}
}

// refer passes a borrower's question along the line of heirs, behind the
// bequests, and the last of them has the borrower ask again. Leaving it until the
// old owner is dead would let two closing nodes wait for each other's loans.
func (t *Table[V]) refer(id ids.ID, borrower ids.Node) {
	switch heir, r := t.heirs[t.self], t.records.Get(id); {
	case t.Dead(borrower):
	case heir != 0:
		t.host.Send(heir, Message{Op: Refer, ID: id, Loan: uint64(borrower)})
	case borrower != t.self:
		t.host.Send(borrower, Message{Op: Inherited, ID: id})
	case r != nil && r.Standing == Asked: // it was not among the bequests
		t.follow(r, t.self)
	}
}
