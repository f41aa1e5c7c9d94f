package refcount

import (
	"slices"

	"github.com/troupe-go/troupe/internal/ids"
)

// Op is a kind of message.
type Op uint8

// The messages.
const (
	Borrow    Op = iota // to the owner: count me, and say so
	Claim               // to an owner that lent the ref itself: count me
	Granted             // you are counted
	Denied              // it is already freed
	Return              // to the owner: I hold it no longer
	Repay               // to the lender: your loan has served
	Recall              // to the receiver: repay, even if the refs never came
	Inherited           // to a borrower: I own it now
	Refer               // to the heir: this node has asked me for it
	Ops                 // the number of messages
)

// Message is about an object, or for Repay and Recall about a loan. In a Borrow,
// Loan numbers the question, and the answer repeats it. In a Refer it is the node
// that asked.
type Message struct {
	Op   Op
	ID   ids.ID
	Loan uint64
}

// Entry is a ref as it travels.
type Entry struct {
	ID    ids.ID
	Owner ids.Node
}

type loan[V any] struct {
	to      ids.Node
	via     uint64
	records []*Record[V]
}

type debtKey struct {
	lender ids.Node
	loan   uint64
}

// debt is a loan whose refs the owners have not all answered for.
type debt[V any] struct {
	debtKey
	waiting int
}

// Lend holds records for a message to a node, and returns the loan's number to
// send with their entries. via names what carries the message, for RecallVia.
func (t *Table[V]) Lend(to ids.Node, via uint64, records []*Record[V]) uint64 {
	t.lastLoan++
	if !t.Dead(to) {
		for _, r := range records {
			r.holds++
		}
		t.loans[t.lastLoan] = &loan[V]{to, via, records}
	}
	return t.lastLoan
}

// RecallVia asks for the loans whose carrier has failed.
func (t *Table[V]) RecallVia(via uint64) {
	for n, l := range t.loans {
		if l.via == via {
			t.host.Send(l.to, Message{Op: Recall, Loan: n})
		}
	}
}

// Accept takes the refs of a message and returns their records, with a hold on
// each. Users' code may have those whose Standing is not Asked.
func (t *Table[V]) Accept(lender ids.Node, number uint64, entries []Entry) []*Record[V] {
	records := make([]*Record[V], len(entries))
	var d *debt[V]
	for i, e := range entries {
		r := t.records.Get(e.ID)
		if r == nil {
			r = &Record[V]{ID: e.ID, Owner: e.Owner}
			t.records.Set(e.ID, r)
			switch {
			case number <= t.recalled[lender]:
				r.more().uncovered = number != 0 && e.Owner != 0 // else it had no loan, or needs none
				t.ask(r)
			case e.Owner == lender && lender != t.self && !t.Dead(lender):
				// The owner's own loan covers the time until it reads the Claim,
				// which is ahead of the Repay.
				t.host.Send(lender, Message{Op: Claim, ID: r.ID})
			default:
				t.ask(r)
			}
		}
		r.holds++
		if records[i] = r; r.Standing == Asked {
			if d == nil {
				d = &debt[V]{debtKey: debtKey{lender, number}}
				t.debts[d.debtKey] = d
			}
			d.waiting++
			r.holds++
			r.more().debts = append(r.more().debts, d)
		}
	}
	if d == nil {
		t.repay(debtKey{lender, number})
	}
	return records
}

func (t *Table[V]) repay(k debtKey) {
	if !t.Dead(k.lender) {
		t.host.Send(k.lender, Message{Op: Repay, Loan: k.loan})
	}
}

// ask registers with a record's owner, or with the heir of one that is gone.
func (t *Table[V]) ask(r *Record[V]) {
	for t.heirs[r.Owner] != 0 {
		r.Owner = t.heirs[r.Owner]
	}
	switch {
	case t.Dead(r.Owner):
		t.resolve(r, Orphaned)
	case r.Owner == t.self || r.Owner == 0: // it was freed, or not among what this node inherited
		r.Owner = 0
		t.resolve(r, Unknown)
	default:
		t.lastAsked++
		r.Standing, r.more().asked = Asked, t.lastAsked
		t.host.Send(r.Owner, Message{Op: Borrow, ID: r.ID, Loan: t.lastAsked})
	}
}

func (t *Table[V]) resolve(r *Record[V], s Standing) {
	r.Standing = s
	if r.holds == 0 && !r.Borrowed() {
		return // Accept is still making it
	}
	r.holds++
	t.host.Changed(r)
	if r.links != nil {
		for _, d := range r.links.debts {
			r.holds--
			if d.waiting--; d.waiting == 0 {
				delete(t.debts, d.debtKey)
				t.repay(d.debtKey)
			}
		}
		r.links.debts = nil
	}
	t.Release(r)
}

// Receive handles a message from another node, or from this one.
func (t *Table[V]) Receive(from ids.Node, m Message) {
	if t.Dead(from) {
		return
	}
	r := t.records.Get(m.ID)
	owned := r != nil && r.Owner == t.self
	switch m.Op {
	case Borrow, Claim:
		switch {
		case t.heirs[t.self] != 0:
			t.refer(m.ID, from)
		case owned:
			r.lendTo(from)
			if m.Op == Borrow {
				t.host.Send(from, Message{Op: Granted, ID: m.ID, Loan: m.Loan})
			}
		default:
			t.host.Send(from, Message{Op: Denied, ID: m.ID, Loan: m.Loan})
		}
	case Granted:
		// An answer to an earlier Borrow may have been undone by a Return since.
		if r != nil && r.Owner == from && r.Standing == Asked && r.links.asked == m.Loan {
			r.links.uncovered = false
			t.resolve(r, Good)
		}
	case Denied:
		if r != nil && r.Owner == from {
			t.resolve(r, Unknown)
		}
	case Return:
		if owned && r.links != nil {
			t.forget(r, from)
		}
	case Repay:
		if l := t.loans[m.Loan]; l != nil && l.to == from {
			delete(t.loans, m.Loan)
			t.Release(l.records...)
		}
	case Recall:
		t.recalled[from] = max(t.recalled[from], m.Loan)
		if k := (debtKey{from, m.Loan}); t.debts[k] == nil {
			t.repay(k)
		}
	case Refer:
		t.refer(m.ID, ids.Node(m.Loan))
	case Inherited:
		if r == nil {
			t.host.Send(from, Message{Op: Return, ID: m.ID})
		} else if !owned {
			if r.Owner != from && r.Owner != 0 {
				r.more().former = append(r.more().former, r.Owner)
			}
			t.follow(r, from)
		}
	}
}

func (r *Record[V]) lendTo(node ids.Node) {
	if i, known := slices.BinarySearch(r.more().borrowers, node); !known {
		r.links.borrowers = slices.Insert(r.links.borrowers, i, node)
	}
}

func (t *Table[V]) forget(r *Record[V], borrower ids.Node) {
	if i, known := slices.BinarySearch(r.links.borrowers, borrower); known {
		r.links.borrowers = slices.Delete(r.links.borrowers, i, i+1)
		t.check(r)
	}
}
