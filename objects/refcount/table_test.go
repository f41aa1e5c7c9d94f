package refcount

import (
	"runtime/debug"
	"slices"
	"testing"

	"github.com/troupe-go/troupe/internal/ids"
)

// peer is a table whose messages wait until the script delivers them.
type peer struct {
	*Table[struct{}]
	outbox map[ids.Node][]Message
	freed  int
}

type ref = *Record[struct{}]

func (p *peer) Send(to ids.Node, m Message) { p.outbox[to] = append(p.outbox[to], m) }
func (p *peer) Freed(ref)                   { p.freed++ }
func (p *peer) Changed(ref)                 {}

func peers() (a, b, c, d *peer) {
	var all [4]*peer
	for i := range all {
		all[i] = &peer{outbox: map[ids.Node][]Message{}}
		all[i].Table = New[struct{}](ids.Node(i+1), all[i])
	}
	return all[0], all[1], all[2], all[3]
}

var object = ids.ID{Node: 1, Seq: 1}

func (p *peer) pass(r ref, to *peer) ref {
	return to.Accept(p.self, p.Lend(to.self, 0, []ref{r}), []Entry{{r.ID, r.Owner}})[0]
}

// tell delivers what p has sent to another.
func (p *peer) tell(to *peer) bool {
	messages := p.outbox[to.self]
	delete(p.outbox, to.self)
	for _, m := range messages {
		to.Receive(p.self, m)
	}
	return len(messages) > 0
}

func settle(all ...*peer) {
	for moved := true; moved; {
		moved = false
		for _, from := range all {
			for _, to := range all {
				moved = from.tell(to) || moved
			}
		}
	}
}

func (p *peer) handOver(heir *peer) {
	for _, b := range p.Bequeath(heir.self) {
		r := heir.Inherit(b.Record.ID, b.Borrowers)
		heir.Announce(r)
		heir.Release(r)
	}
}

func wantStanding(t *testing.T, r ref, want Standing) {
	t.Helper()
	if r.Standing != want {
		t.Fatalf("the standing is %d, want %d", r.Standing, want)
	}
}

func wantEmpty(t *testing.T, all ...*peer) {
	t.Helper()
	settle(all...)
	for _, p := range all {
		if p.Len()+p.Loans()+p.Debts() > 0 {
			t.Errorf("node %d has %d records, %d loans and %d debts", p.self, p.Len(), p.Loans(), p.Debts())
		}
	}
}

// lentOnce makes an object that only the borrower holds.
func lentOnce(owner, borrower *peer) ref {
	r := owner.Own(object)
	borrowed := owner.pass(r, borrower)
	owner.Release(r)
	settle(owner, borrower)
	return borrowed
}

func TestMiddleBorrowerDiesAfterPassing(t *testing.T) {
	owner, middle, last, _ := peers()
	r := middle.pass(lentOnce(owner, middle), last)
	wantStanding(t, r, Asked)
	settle(owner, last)
	wantStanding(t, r, Good)
	owner.Died(middle.self, 0)
	if got := slices.Collect(owner.Find(object).Borrowers()); !slices.Equal(got, []ids.Node{last.self}) {
		t.Fatalf("the borrowers are %v", got)
	}
	last.Release(r)
	wantEmpty(t, owner, last)
}

func TestMiddleBorrowerDiesWhilePassing(t *testing.T) {
	owner, middle, last, next := peers()
	r := middle.pass(lentOnce(owner, middle), last)
	owner.Died(middle.self, 0)
	settle(owner, last)
	wantStanding(t, r, Unknown)
	passed := last.pass(r, next)
	settle(owner, last, next)
	wantStanding(t, passed, Unknown)
	last.Release(r)
	next.Release(passed)
	wantEmpty(t, owner, last, next)
}

func TestRecalledRefArrivesLate(t *testing.T) {
	owner, receiver, _, _ := peers()
	r := owner.Own(object)
	loan := owner.Lend(receiver.self, 7, []ref{r})
	owner.Release(r)
	owner.RecallVia(7)
	wantEmpty(t, owner, receiver)
	late := receiver.Accept(owner.self, loan, []Entry{{object, owner.self}})[0]
	wantStanding(t, late, Asked)
	settle(owner, receiver)
	wantStanding(t, late, Unknown)
	if !late.Late() {
		t.Error("the ref is not known to be late")
	}
	if receiver.Accept(owner.self, loan, []Entry{{ID: ids.ID{Node: owner.self, Seq: 99}}})[0].Late() {
		t.Error("an object with no owner cannot have been freed by one")
	}
}

func TestAnOldGrantAnswersNoNewBorrow(t *testing.T) {
	owner, heir, holder, fickle := peers()
	kept := lentOnce(owner, holder)
	first := holder.pass(kept, fickle)
	settle(owner, holder, fickle)
	owner.handOver(heir)
	settle(heir, holder)
	heir.tell(fickle)
	fickle.tell(heir) // the Granted is now on its way
	fickle.Release(first)
	second := holder.pass(kept, fickle)
	heir.tell(fickle)
	wantStanding(t, second, Asked)
	settle(heir, fickle)
	wantStanding(t, second, Good)
}

func TestHeirsAnnounceOutOfOrder(t *testing.T) {
	owner, first, second, holder := peers()
	r := lentOnce(owner, holder)
	owner.handOver(first)
	first.handOver(second)
	second.tell(holder)
	first.tell(holder)
	wantStanding(t, r, Good)
	holder.Release(r)
	wantEmpty(t, second, holder)
}

func TestNothingIsGrantedAfterTheHandOver(t *testing.T) {
	owner, middle, last, heir := peers()
	r := middle.pass(owner.pass(owner.Own(object), middle), last)
	owner.Died(middle.self, 0)
	owner.handOver(heir) // of nothing, since nobody is known to need the object
	settle(owner, last)
	wantStanding(t, r, Asked)
	settle(owner, heir, last)
	wantStanding(t, r, Unknown)
}

func TestBorrowerReachesTheHeirBeforeTheOwnerHasLeft(t *testing.T) {
	owner, heir, middle, last := peers()
	held := lentOnce(owner, middle)
	r := middle.pass(held, last)
	owner.handOver(heir)
	settle(owner, heir, middle, last)
	wantStanding(t, r, Good)
	middle.Release(held)
	last.Release(r)
	wantEmpty(t, heir, middle, last)
}

func TestMillionDeepChain(t *testing.T) {
	defer debug.SetMaxStack(debug.SetMaxStack(1 << 20))
	const depth = 1_000_000
	p, _, _, _ := peers()
	head := p.Own(object)
	for seq := range uint64(depth - 1) {
		outer := p.Own(ids.ID{Node: 1, Seq: seq + 2})
		p.Nest(outer, []ref{head})
		head = outer
	}
	if p.Release(head); p.freed != depth {
		t.Errorf("%d objects were freed", p.freed)
	}
	wantEmpty(t, p)
}
