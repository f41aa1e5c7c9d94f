package engine

// The sender's end of a channel. Records from the host are handled on the
// link's receiving goroutine, under the lock of the route that they concern.

import (
	"errors"
	"fmt"
	"maps"
	"sync"

	"github.com/troupe-go/troupe/internal/credit"
	"github.com/troupe-go/troupe/internal/errs"
	"github.com/troupe-go/troupe/internal/run"
	"github.com/troupe-go/troupe/internal/wire"
	objects "github.com/troupe-go/troupe/objects/engine"
	"github.com/troupe-go/troupe/registry"
	"github.com/troupe-go/troupe/transport"
)

// outlet is a route's channel to one actor over one link.
type outlet struct {
	owner  *outlets
	number uint64
	route  *route
	who    *registry.Entry
	opened chan error

	// Guarded by the route's lock.
	method    *Method // of the last message
	deadlines deadlines
	attached  bool
	durable   bool
	told      uint64 // the last opSettled
}

// outlets is the channels that this node has opened over one link.
type outlets struct {
	objects *objects.Engine
	link    *transport.Link
	current *outlet // of the last record

	mu       sync.Mutex
	last     uint64
	byNumber map[uint64]*outlet // nil once the link is down
}

// open asks the host for a channel. On success the route has been attached to it.
func (r *route) open(who *registry.Entry) error {
	link := r.engine.cfg.Endpoint.Link(who.Node, transport.Main)
	s := link.Receiver(transport.KindActor).(*outlets)
	out := &outlet{owner: s, route: r, who: who, opened: make(chan error, 1)}
	if err := link.Err(); err != nil { // a closed endpoint's links never report Down
		return err
	}
	s.mu.Lock()
	if s.byNumber == nil {
		s.mu.Unlock()
		return link.Err()
	}
	s.last++
	out.number, s.byNumber[s.last] = s.last, out
	s.mu.Unlock()
	link.Hold()
	defer link.Release()
	out.send(opOpen, wire.AppendBool(wire.AppendUint(wire.AppendID(nil, who.Actor), r.serial), r.resending.Load()))
	return <-out.opened
}

func (out *outlet) send(op byte, body []byte) {
	out.owner.link.Send(transport.KindActor, appendHead(nil, op, out.number), body)
}

func (out *outlet) hangUp() {
	out.send(opHangUp, nil)
	out.owner.mu.Lock()
	delete(out.owner.byNumber, out.number)
	out.owner.mu.Unlock()
}

// transmit sends one message. If push is true, the link awaits a Push.
func (out *outlet) transmit(seq uint64, m *pending, urgent bool) (push bool) {
	var flags byte
	var buf [headSize]byte
	if first := out.route.first; out.durable && first > out.told {
		out.told = first
		var own [32]byte
		out.owner.link.Send(transport.KindActor, wire.AppendUint(appendHead(own[:0], opSettled, out.number), first), nil)
	}
	head := appendHead(buf[:0], opMessage, out.number)
	at := len(head)
	head = wire.AppendUint(append(head, 0), seq)
	switch m.method {
	case out.method:
	case stopMethod:
		flags = isStop
	case killMethod:
		flags = isKill
	default:
		flags, head, out.method = hasMethod, append(wire.AppendBytes(head, m.method.Name), byte(m.method.Shape)), m.method
	}
	if c := m.call; c != nil {
		flags |= wantsReply
		if !c.deadline.IsZero() {
			flags, head = flags|hasDeadline, out.deadlines.append(head, c.deadline, seq > out.route.first)
		}
		if c.callers != nil {
			flags, head = flags|hasChain, appendChain(head, c.callers)
		}
		if c.ticket != nil {
			flags, head = flags|hasTicket, c.ticket.Append(head)
		}
	}
	if m.parcel != nil {
		head[at] = flags | hasParcel
		m.ticket = sendParcel(out.owner.objects, out.owner.link, head, m.parcel, m.data)
		return false
	}
	head[at] = flags
	if urgent {
		m.ticket, push = out.owner.link.SendUrgent(transport.KindActor, head, m.data)
	} else {
		m.ticket = out.owner.link.Send(transport.KindActor, head, m.data)
	}
	return push
}

// sendParcel sends a record whose value has refs, which are lent to the peer.
func sendParcel(e *objects.Engine, l *transport.Link, head []byte, p *objects.Parcel, data []byte) transport.Ticket {
	e.Lock()
	head = e.AppendParcel(head, l.Peer(), l.Serial(), p)
	e.Unlock()
	ticket := l.Send(transport.KindActor, head, data)
	if ticket == transport.Refused {
		e.Recall(l.Serial())
	}
	return ticket
}

func readParcel(e *objects.Engine, l *transport.Link, in *wire.Reader) run.Value {
	e.Lock()
	defer e.Unlock()
	return e.ReadValue(l.Peer(), in)
}

func (s *outlets) Receive(payload []byte) error {
	in := wire.NewReader(payload)
	op, number, n := in.Byte(), in.Uint(), in.Uint()
	if in.Err() != nil {
		return in.Err()
	}
	result := run.Encoded(in.Rest())
	if op == opParcel {
		op, result = opResult, readParcel(s.objects, s.link, &in)
	}
	if s.current == nil || s.current.number != number {
		s.Pause()
		s.mu.Lock()
		s.current = s.byNumber[number]
		s.mu.Unlock()
		if s.current == nil {
			s.objects.Drop(result)
			return nil
		}
		s.current.route.mu.Lock() // for as long as the records are this channel's
	}
	out, r := s.current, s.current.route
	switch {
	case op == opOpened:
		limit := credit.Limit{Count: int(n), Bytes: int(in.Uint())}
		if out.durable = in.Bool(); out.durable {
			r.movable.Store(true)
		}
		if !out.attached { // it is said again if the actor becomes durable
			out.attached = true
			r.attach(out, limit)
			out.answer(nil)
		}
	case op == opClosed:
		queued, cause := in.Uint(), errs.Decode(in.Bytes())
		var closeErr error
		if len(in.Rest()) > 0 {
			closeErr = errs.Decode(in.Rest())
		}
		out.hangUp()
		if r.outlet == out {
			r.closed(n, queued, cause, closeErr)
		} else {
			out.answer(cause)
		}
	case r.outlet != out || in.Err() != nil:
		s.objects.Drop(result)
	case op == opCredit:
		r.started(n)
	case op == opResult:
		r.answered(n, result, nil)
	case op == opReturned || op == opFailed:
		v, err := decodeReply(op, in.Rest())
		r.answered(n, v, err)
	default:
		return wire.ErrShort
	}
	return in.Err()
}

// answer ends the wait in open, if it has not ended.
func (out *outlet) answer(err error) {
	select {
	case out.opened <- err:
	default:
	}
}

func (s *outlets) Pause() {
	if s.current != nil {
		r := s.current.route
		if r.trim(); r.outlet == s.current && r.unsent < r.next() && !r.gathering() {
			r.pump(false)
		}
		r.unlock()
		s.current = nil
	}
}

func (s *outlets) Down(err error, _ [][]byte) {
	s.mu.Lock()
	all := s.byNumber
	s.byNumber = nil
	s.mu.Unlock()
	for out := range maps.Values(all) {
		r := out.route
		r.mu.Lock()
		if r.outlet == out {
			r.broken(r.engine.unreachable(out.who, err))
		} else {
			out.answer(err)
		}
		r.unlock()
	}
}

// unreachable words a link's failure for the callers of one actor.
func (e *Engine) unreachable(who *registry.Entry, err error) error {
	name := label(who)
	if errors.Is(err, registry.ErrDead) {
		return fmt.Errorf("%w: %s was on a node that is gone: %w", ErrDied, name, err)
	}
	return fmt.Errorf("%s on node %q: %w", name, e.cfg.Registry.NameOf(who.Node), err)
}
