package engine

// The host's end of a channel. The link's receiving goroutine owns inlets and
// feeds the mailboxes; the actors' goroutines send replies and credit.

import (
	"fmt"
	"slices"
	"sort"
	"sync"
	"sync/atomic"

	"github.com/troupe-go/troupe/internal/errs"
	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/internal/run"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/lineage"
	"github.com/troupe-go/troupe/mailbox"
	objects "github.com/troupe-go/troupe/objects/engine"
	"github.com/troupe-go/troupe/transport"
)

// inlet carries one route's messages to one actor.
type inlet struct {
	link      *transport.Link
	number    uint64
	actor     *actor
	route     uint64
	resending bool          // it may bring messages that have run
	vetted    bool          // by the consumer, since it was opened: see vet
	settled   atomic.Uint64 // the sender has the outcomes of all before this seq
	started   atomic.Uint64 // the last seq whose turn began

	mu     sync.Mutex // orders queuing against closing
	queued uint64     // the last seq that the mailbox took

	method    *Method // of the last message
	deadlines deadlines
	calls     []*call // that may still be cancelled, by seq
}

// inlets is the channels that one link brings to this node.
type inlets struct {
	engine   *Engine
	link     *transport.Link
	byNumber map[uint64]*inlet

	current *inlet    // of the last record
	batch   []message // for current's mailbox
	slab    []call
}

func (s *inlets) Receive(payload []byte) error {
	in := wire.NewReader(payload)
	op, number := in.Byte(), in.Uint()
	if s.current == nil || s.current.number != number || op != opMessage && op != opSettled {
		s.flush()
		s.current = s.byNumber[number]
	}
	switch ch := s.current; {
	case op == opOpen && ch == nil:
		s.open(number, &in)
	case op == opMessage:
		return s.message(ch, &in)
	case ch == nil:
	case op == opSettled:
		ch.settled.Store(in.Uint())
	case op == opCancel:
		ch.cancel(in.Uint())
	case op == opHangUp:
		s.drop(ch)
	default:
		return wire.ErrShort
	}
	return in.Err()
}

func (s *inlets) Pause() { s.flush() }

func (s *inlets) flush() {
	if len(s.batch) == 0 {
		return
	}
	ch := s.current
	ch.mu.Lock()
	if ch.actor.push(s.batch...) {
		ch.queued = s.batch[len(s.batch)-1].seq
	} else {
		s.discard(0)
	}
	ch.mu.Unlock()
	clear(s.batch)
	s.batch = s.batch[:0]
}

// discard drops the batch from an index on.
func (s *inlets) discard(from int) {
	for _, m := range s.batch[from:] {
		s.engine.cfg.Objects.Drop(m.arg)
	}
	clear(s.batch[from:])
	s.batch = s.batch[:from]
}

func (s *inlets) open(number uint64, in *wire.Reader) {
	id := in.ID()
	ch := &inlet{link: s.link, number: number, actor: s.engine.actor(id), route: in.Uint(), resending: in.Bool()}
	if ch.actor != nil {
		x := ch.actor.more()
		x.mu.Lock()
		defer x.mu.Unlock()
		if !x.notified {
			if x.inlets == nil {
				x.inlets = map[*inlet]struct{}{}
			}
			x.inlets[ch], s.byNumber[number] = struct{}{}, ch
			s.engine.channels.Add(1)
			ch.describe()
			return
		}
		ch.close(x.cause, nil)
		return
	}
	why := s.engine.goneError(id, id.String())
	if s.engine.closing.Load() && s.engine.tombstone(id) == nil { // those that Close stops get none
		why = fmt.Errorf("%w, on a node that is closing: %w", why, transport.ErrClosed)
	}
	ch.close(why, nil)
}

// describe tells the sender about the actor. It runs under the extra's lock.
func (ch *inlet) describe() {
	limit := ch.actor.kind.Mailbox
	ch.send(opOpened, uint64(limit.Count), wire.AppendBool(wire.AppendUint(nil, uint64(limit.Bytes)), ch.actor.more().resends()))
}

// resends reports whether callers send again what was not answered. It runs under the lock.
func (x *extra) resends() bool { return x.origin != nil && x.origin.durable && !x.origin.local }

// goneError says that an actor is dead, and why if that is remembered.
func (e *Engine) goneError(id ids.ID, label string) error {
	if cause := e.tombstone(id); cause != nil {
		return cause
	}
	return fmt.Errorf("%w: %s no longer exists", ErrDied, label)
}

func (s *inlets) drop(ch *inlet) {
	x := ch.actor.more()
	x.mu.Lock()
	delete(x.inlets, ch)
	x.mu.Unlock()
	delete(s.byNumber, ch.number)
	s.current = nil
	s.engine.channels.Add(-1)
}

func (s *inlets) message(ch *inlet, in *wire.Reader) error {
	flags := in.Byte()
	s.batch = append(s.batch, message{})
	m := &s.batch[len(s.batch)-1]
	m.inlet, m.seq = ch, in.Uint()
	if flags&hasMethod != 0 {
		if name, shape := in.Bytes(), Shape(in.Byte()); ch != nil {
			ch.method = ch.actor.method(name, shape)
		}
	}
	if flags&wantsReply != 0 {
		if len(s.slab) == 0 {
			s.slab = make([]call, 16)
		}
		m.call, s.slab = &s.slab[0], s.slab[1:]
		m.call.seq = m.seq
		if flags&hasDeadline != 0 && ch != nil {
			m.call.deadline = ch.deadlines.read(in)
		} else if flags&hasDeadline != 0 {
			in.Uint()
		}
		if flags&hasChain != 0 {
			m.call.callers = readChain(in)
		}
		if flags&hasTicket != 0 {
			m.call.ticket = new(lineage.Ticket)
			m.call.ticket.Read(in)
		}
	}
	if m.arg = run.Encoded(in.Rest()); flags&hasParcel != 0 {
		m.arg = readParcel(s.engine.cfg.Objects, s.link, in)
	}
	if ch == nil {
		s.discard(len(s.batch) - 1)
		return in.Err()
	}
	if m.method = ch.method; m.call != nil {
		ch.track(m.call)
	}
	if flags&(isStop|isKill) != 0 {
		m.method = stopMethod
	}
	switch {
	case in.Err() != nil || m.method == nil:
		s.discard(len(s.batch) - 1)
		return wire.ErrShort
	case flags&isKill != 0:
		s.discard(len(s.batch) - 1)
		s.flush()
		ch.actor.die(ErrKilled)
		go ch.actor.announce()
	case len(s.batch) == mailbox.BatchSize:
		s.flush()
	}
	return nil
}

func (ch *inlet) track(c *call) {
	if len(ch.calls) == cap(ch.calls) {
		ch.calls = slices.DeleteFunc(ch.calls, func(c *call) bool { return c.signal.Returned() })
		ch.calls = slices.Grow(ch.calls, max(len(ch.calls), 1))
	}
	ch.calls = append(ch.calls, c)
}

func (ch *inlet) cancel(seq uint64) {
	i := sort.Search(len(ch.calls), func(i int) bool { return ch.calls[i].seq >= seq })
	if i < len(ch.calls) && ch.calls[i].seq == seq {
		ch.calls[i].signal.Cancel()
	}
}

func (s *inlets) Down(_ error, lost [][]byte) {
	for _, record := range lost {
		in := wire.NewReader(record)
		op, ch := in.Byte(), s.byNumber[in.Uint()]
		if ch != nil && (op == opResult || op == opParcel || op == opReturned) && s.engine.ctx.Err() == nil && ch.actor.more().durable.Load() == nil {
			s.engine.deadLetter(ch.actor.label(), "", errCallerGone)
		}
	}
	for _, ch := range s.byNumber {
		for _, c := range ch.calls {
			if ch.actor.more().durable.Load() == nil { // a durable actor's caller is still waiting
				c.signal.Cancel()
			}
		}
		s.drop(ch)
	}
}

func (ch *inlet) send(op byte, n uint64, body []byte) transport.Ticket {
	var head [headSize]byte
	return ch.link.Send(transport.KindActor, wire.AppendUint(appendHead(head[:0], op, ch.number), n), body)
}

func (ch *inlet) credit() { ch.send(opCredit, ch.started.Load(), nil) }

// reply reports whether the link took the reply.
func (ch *inlet) reply(seq uint64, result run.Value, err error, own, urgent bool) bool {
	op, body := encodeReply(result, err, own)
	if p := objects.ParcelOf(result); p != nil {
		e := ch.actor.kind.engine.cfg.Objects
		defer e.Drop(result)
		return sendParcel(e, ch.link, wire.AppendUint(appendHead(nil, opParcel, ch.number), seq), p, body) != transport.Refused
	}
	var head [headSize]byte
	if loan := result.Loan(); loan != nil && transport.Large(len(body)) {
		return ch.link.Lend(transport.KindActor, wire.AppendUint(appendHead(head[:0], op, ch.number), seq), body, loan.Return) != transport.Refused
	} else if loan != nil {
		defer loan.Return() // the link makes a copy
	}
	if !urgent {
		return ch.send(op, seq, body) != transport.Refused
	}
	ticket, push := ch.link.SendUrgent(transport.KindActor, wire.AppendUint(appendHead(head[:0], op, ch.number), seq), body)
	if push {
		ch.link.Push()
	}
	return ticket != transport.Refused
}

// close tells the sender which of its messages started, and which only queued.
// The channel stays in the table, dropping what arrives, until it hangs up.
func (ch *inlet) close(cause, closeErr error) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	body := wire.AppendBytes(wire.AppendUint(nil, ch.queued), errs.Append(nil, cause))
	if closeErr != nil {
		body = errs.Append(body, closeErr)
	}
	ch.send(opClosed, ch.started.Load(), body)
}
