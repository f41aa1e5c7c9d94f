package engine

// A closing node gives the objects that others need to one heir, and then has
// the owners of the values that only it keeps take them.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/internal/run"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/objects/refcount"
	"github.com/troupe-go/troupe/registry"
	"github.com/troupe-go/troupe/transport"
)

const (
	maxRescuers = 4
	// maxInlineEstate bounds the small values that are pushed to an heir, which
	// cannot make them wait. It fetches the rest as it has room.
	maxInlineEstate = 32 << 20
)

// estate is what this node has inherited so far from one that is closing.
type estate struct{ objects []*Object }

type rescue struct {
	object *Object
	from   place
}

var inheritProcedure = transport.NewProcedure[struct{}, struct{}]("objects.inherit")

func (e *Engine) serveHandover() {
	inheritProcedure.Serve(e.cfg.Endpoint, func(_ context.Context, from ids.Node, _ struct{}) (struct{}, error) {
		e.Lock()
		defer e.Unlock()
		if e.closing || e.table.Dead(from) {
			return struct{}{}, transport.ErrClosed
		}
		e.estates[from] = new(estate)
		return struct{}{}, nil
	})
	e.Handle(opBequest, e.onBequest)
	e.Handle(opHeirloom, func(from ids.Node, in *wire.Reader) {
		o := e.table.Find(in.ID())
		if o != nil && o.Owner == e.self {
			e.dropReplicas(o.ID, func(r *replica) bool { return r.private })
			o.Value.state = pending
		} else {
			o = nil
		}
		e.readStatus(from, in, o)
	})
	e.Handle(opBequeathed, func(from ids.Node, _ *wire.Reader) {
		e.closeEstate(from)
		e.Send(from, []byte{opInherited}, nil)
	})
	e.Handle(opInherited, func(ids.Node, *wire.Reader) { e.inherited = true })
}

func (e *Engine) onBequest(from ids.Node, in *wire.Reader) {
	id, borrowers := in.ID(), make([]ids.Node, in.Count(8))
	for i := range borrowers {
		borrowers[i] = in.Node()
	}
	if s := e.estates[from]; s != nil && in.Err() == nil {
		o := e.table.Inherit(id, borrowers)
		if o.Value.engine == nil {
			o.Value.engine = e
		}
		o.Value.more().origin = string(in.Rest())
		for r := e.copies[id]; r != nil; r = r.next {
			r.owner = e.self
		}
		s.objects = append(s.objects, o)
	}
}

func (e *Engine) closeEstate(from ids.Node) {
	s := e.estates[from]
	if s == nil {
		return
	}
	delete(e.estates, from)
	for _, o := range s.objects {
		if !Settled(o) {
			e.fail(o, fmt.Errorf("%w: %s was being handed over by node %v", ErrOwnerDied, describe(o), from))
		}
		e.table.Announce(o)
	}
	e.table.Release(s.objects...)
}

// Avoid has Drain ask a node to be the heir the later, the higher its count. It takes the lock.
func (e *Engine) Avoid(counts map[ids.Node]int) {
	e.Lock()
	defer e.Unlock()
	e.avoided = counts
}

// Drain moves what other nodes need off this one, and returns its heir, if any.
// Settle the objects that are pending first.
func (e *Engine) Drain(ctx context.Context) (heir ids.Node, err error) {
	// until returns with the lock held.
	until := func(done func() bool) bool {
		ok := run.Until(ctx, func() bool {
			if e.Lock(); done() {
				return true
			}
			e.Unlock()
			return false
		})
		if !ok {
			e.Lock()
		}
		return ok
	}
	until(func() bool {
		e.closing = true
		return len(e.estates)+e.rescuers == 0 && e.repaid()
	})
	candidates := e.heirs()
	e.Unlock()
	for _, node := range candidates {
		if _, err := inheritProcedure.Call(ctx, e.cfg.Endpoint, node, struct{}{}); err == nil {
			heir = node
			break
		}
	}

	until(e.repaid)
	if heir != 0 {
		e.bequeath(heir)
		e.Await(heir, 1)
		e.Unlock()
		if until(func() bool { return e.inherited || e.Doubted(heir) }); !e.inherited {
			heir, err = 0, errors.New("no node took over its objects")
		}
	}
	e.Unlock()
	offered := map[*replica]ids.Node{}
	if !until(func() bool { return e.offerOriginals(offered)+e.rescuers == 0 && e.repaid() }) {
		err = errors.Join(err, fmt.Errorf("%d values had not been moved, and %d messages with refs were unconfirmed",
			e.offerOriginals(offered), e.table.Loans()))
	}
	e.Unlock()
	return heir, err
}

// repaid reports whether every node within reach has repaid its loans.
func (e *Engine) repaid() bool {
	for node := range e.table.Debtors() {
		if !e.Doubted(node) {
			if e.peer(node).awaited == 0 { // so that a debtor that is gone is noticed
				e.Await(node, 1)
				e.sendCount(node, refcount.Message{Op: refcount.Repay})
			}
			return false
		}
	}
	return true
}

// offerOriginals asks each owner, once, to take the values that only this node
// keeps, and counts those still here. An owner may itself close meanwhile, and
// then its heir is asked.
func (e *Engine) offerOriginals(offered map[*replica]ids.Node) (n int) {
	for id, first := range e.copies {
		for r := first; r != nil; r = r.next {
			if !r.original || r.owner == e.self {
				continue
			}
			if offered[r] != r.owner {
				offered[r] = r.owner
				e.Await(r.owner, 1)
				e.sendLeaving(r.owner, id, place{e.self, r.sum})
			}
			if !e.Doubted(r.owner) || e.mayHaveHeir(r.owner) {
				n++
			}
		}
	}
	return n
}

// mayHaveHeir reports whether a node has left, and its heir is being looked up.
func (e *Engine) mayHaveHeir(node ids.Node) bool {
	p := e.peers[node]
	return p != nil && p.link != nil && errors.Is(p.link.Err(), registry.ErrDead)
}

// heirs returns the nodes that could inherit, or none if nothing is shared. Of
// those that are avoided alike, the ones that borrow the most come first.
func (e *Engine) heirs() []ids.Node {
	borrows := map[ids.Node]int{}
	for o := range e.table.All() {
		for node := range o.Borrowers() {
			if !isAnchor(o.ID) && !e.Doubted(node) {
				borrows[node]++
			}
		}
	}
	if len(borrows) == 0 {
		return nil
	}
	reluctance := func(m *registry.Member) int {
		if m.Client && borrows[m.ID] == 0 { // it may be a command that is about to exit
			return math.MaxInt
		}
		return e.avoided[m.ID]
	}
	members := slices.Clone(e.cfg.Registry.Members())
	slices.SortStableFunc(members, func(a, b *registry.Member) int {
		return cmp.Or(cmp.Compare(reluctance(a), reluctance(b)), cmp.Compare(borrows[b.ID], borrows[a.ID]))
	})
	var heirs []ids.Node
	for _, m := range members {
		if m.ID != e.self && !e.Doubted(m.ID) {
			heirs = append(heirs, m.ID)
		}
	}
	return heirs
}

func (e *Engine) bequeath(heir ids.Node) {
	for _, o := range e.table.Shared() {
		if !Settled(o) {
			e.fail(o, fmt.Errorf("%w: %s was unfinished when its owner closed: %w", ErrLost, describe(o), transport.ErrClosed))
		}
	}
	e.heir = heir
	all := e.table.Bequeath(heir)
	for _, b := range all {
		head := wire.AppendUint(wire.AppendID([]byte{opBequest}, b.Record.ID), uint64(len(b.Borrowers)))
		for _, node := range b.Borrowers {
			head = wire.AppendNode(head, node)
		}
		e.Send(heir, append(head, siteOf(b.Record)...), nil)
	}
	left := maxInlineEstate
	for _, b := range all {
		o := b.Record
		status, inline := e.appendStatus(wire.AppendID([]byte{opHeirloom}, o.ID), heir, o, min(left, Inline))
		if inline {
			left -= Size(o)
		}
		if r := e.copies[o.ID]; r != nil {
			r.owner, r.private, r.original = heir, inline, !inline && Location(o) == e.self
		}
		e.Send(heir, status, nil)
	}
	e.Send(heir, []byte{opBequeathed}, nil)
}

func (e *Engine) sendLeaving(owner ids.Node, id ids.ID, p place) {
	e.Send(owner, appendPlace(wire.AppendID([]byte{opLeaving}, id), p), nil)
}

// onLeaving brings a value here, so that the node that keeps it can close.
func (e *Engine) onLeaving(id ids.ID, from place) {
	o := e.table.Find(id)
	if o != nil && o.Owner != e.self { // bequeathed; the keeper may be waiting for this node, and this node for it
		if o.Owner == e.heir {
			e.sendLeaving(e.heir, id, from)
		}
		return
	}
	if o == nil || o.Value.state != ready || e.heir != 0 || o.Value.more().sum != from.sum {
		e.free(id, from)
		return
	}
	e.table.Retain(o)
	if e.rescues.Push(rescue{o, from}); e.rescuers < maxRescuers {
		e.rescuers++
		go e.rescue()
	}
}

func (e *Engine) rescue() {
	e.Lock()
	defer e.Unlock()
	for e.rescues.Len() > 0 {
		next := e.rescues.Pop()
		o, sum := next.object, next.from.sum
		var err error
		for err == nil && o.Value.state == ready {
			if o.Owner != e.self {
				e.onLeaving(o.ID, next.from)
				break
			}
			if e.promote(o.ID, sum); e.replica(o.ID, sum) != nil && e.replica(o.ID, sum).original {
				here := place{e.self, sum}
				d := o.Value.detail
				d.places = slices.Insert(slices.DeleteFunc(d.places, func(p place) bool { return p == here }), 0, here)
				e.dropPlaces(o, func(p place) bool { return p == next.from })
				break
			}
			err = e.fetch(e.ctx, o)
		}
		if err != nil && e.ctx.Err() == nil {
			e.cfg.Log.Warn().Err(err).Stringer("object", o.ID).Msg("cannot take a value from a closing node")
		}
		e.table.Release(o)
	}
	e.rescuers--
}
