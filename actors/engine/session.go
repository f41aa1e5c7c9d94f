package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/troupe-go/troupe/internal/errs"
	"github.com/troupe-go/troupe/internal/ids"
	objects "github.com/troupe-go/troupe/objects/engine"
	"github.com/troupe-go/troupe/registry"
	"github.com/troupe-go/troupe/transport"
)

// session is what is needed to recognise the calls that one node sends again.
// It is stored, and so are the operations in its replies.
type session struct {
	Node      ids.Node
	Route     uint64
	Committed uint64  // the last message that changed the state
	Replies   []reply // that the node may not have had, by seq
	executed  uint64  `msgpack:"-"`
}

type reply struct {
	Seq  uint64
	Op   byte
	Data []byte // for opParcel, a frozen value
}

func (d *durable) session(ch *inlet) *session {
	s := d.sessions[ch.link.Peer()]
	if s == nil || s.Route < ch.route {
		s = &session{Node: ch.link.Peer(), Route: ch.route}
		d.sessions[s.Node] = s
	} else if s.Route > ch.route {
		return new(session) // its sender has given these messages up
	}
	return s
}

func (s *session) find(seq uint64) (int, bool) {
	return slices.BinarySearchFunc(s.Replies, seq, func(r reply, seq uint64) int { return cmp.Compare(r.Seq, seq) })
}

var errResultLost = fmt.Errorf("%w: the call ran once, but its result held refs that are not durable, or was large, and went with the connection", objects.ErrLost)

// errFailureLost answers a repeat that has no reply on record, though later messages have.
// Only a failure of the store goes unrecorded, and to run it now would break the order.
var errFailureLost = outcomeUnknown(fmt.Errorf("%w: the call failed and did not change the state; the details went with the connection", registry.ErrStoreUnavailable))

// remember notes an outcome, and forgets those before settled.
func (s *session) remember(out answer, settled uint64, changed bool) {
	if out.seq <= s.executed {
		return
	}
	if s.executed = out.seq; changed {
		s.Committed = out.seq
	}
	done, _ := s.find(settled)
	if s.Replies = s.Replies[done:]; out.call == nil {
		return
	}
	r := reply{Seq: out.seq}
	if r.Op, r.Data = encodeReply(out.result, out.err, out.own); objects.ParcelOf(out.result) != nil {
		var err error
		r.Op = opParcel
		if r.Data, err = objects.FreezeValue(out.result); err != nil {
			r.Op, r.Data = opFailed, errs.Append(nil, errResultLost)
		}
	}
	s.Replies = append(s.Replies, r)
}

// repeated answers a message that has had its turn before, and reports whether it had.
func (a *actor) repeated(m *message, from ids.Node, route, seq uint64) bool {
	d := a.more().durable.Load()
	d.mu.Lock()
	s := d.sessions[from]
	if s == nil || s.Route != route || seq > s.executed {
		d.mu.Unlock()
		return false
	}
	out := answer{message: *m, own: true}
	var first reply
	i, kept := s.find(seq)
	if kept {
		first = s.Replies[i]
	}
	d.mu.Unlock()
	switch data := slices.Clone(first.Data); {
	case m.call == nil:
	case !kept:
		out.err = errFailureLost
	case first.Op == opParcel:
		out.result, out.err = a.kind.engine.cfg.Objects.ThawValue(data)
	default:
		out.result, out.err = decodeReply(first.Op, data)
	}
	if a.begin(m) { // which drops the argument if it refuses
		a.kind.engine.cfg.Objects.Drop(m.arg)
		if m.call != nil {
			m.call.signal.Return()
		}
		d.hold(out)
	} else {
		a.kind.engine.cfg.Objects.Drop(out.result)
	}
	return true
}

// vet refuses a message that looks new, if that may be only because its sender's session
// was dropped when it was declared dead. An earlier host may have heard of that first.
func (ch *inlet) vet() error {
	if !ch.resending {
		return nil
	}
	e := ch.actor.kind.engine
	if !ch.vetted {
		if err := e.cfg.Registry.Refresh(e.ctx); err != nil {
			return e.blame(err)
		}
		ch.vetted = true
	}
	if e.cfg.Registry.Dead(ch.link.Peer()) {
		return fmt.Errorf("%w: its sender was declared dead", transport.ErrClosed)
	}
	return nil
}

// receipt asks a node whether it has the outcomes of a route's messages through Seq.
type receipt struct {
	Actor      registry.Entry
	Route, Seq uint64
}

var receiptProcedure = transport.NewProcedure[receipt, bool]("actors.receipt")

func (e *Engine) serveReceipt(_ context.Context, _ ids.Node, q receipt) (bool, error) {
	key := e.handleTo(&q.Actor, true).key()
	e.mu.RLock()
	r := e.routes[key]
	e.mu.RUnlock()
	if r == nil || r.serial != q.Route {
		return true, nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.first > q.Seq, nil
}

// forgettable reports whether no node can still send again a message that has
// changed the state. Until then even a deleted state needs its sessions.
func (d *durable) forgettable(ctx context.Context) bool {
	e, who := d.actor.kind.engine, *d.actor.entry()
	who.Spec = nil
	d.mu.Lock()
	sessions := d.record().Sessions
	d.mu.Unlock()
	for _, s := range sessions {
		for pause := time.Millisecond; ; pause *= 2 { // the last reply may be on its way
			has, err := receiptProcedure.Call(ctx, e.cfg.Endpoint, s.Node, receipt{who, s.Route, s.Committed})
			if err != nil {
				return false
			} else if has {
				break
			}
			e.awaitChange(ctx, pause)
		}
	}
	return true
}

// resent wraps a message that this node first sent elsewhere, and that may have
// had its turn there.
func resent(inner message, route, seq uint64) message {
	if inner.call != nil {
		inner.call.state.Or(started)
	}
	outer := inner
	outer.method = &Method{Name: inner.method.Name, system: func(a *actor, _ *message) {
		if a.restart(); a.is(crashed) && !a.is(dead) {
			a.reject(&inner, outcomeUnknown(fmt.Errorf("%w: %s cannot restart without it", registry.ErrStoreUnavailable, a.label())))
		} else if !a.is(persistent) || !a.repeated(&inner, a.kind.engine.self, route, seq) {
			a.deliver(new(runner), &inner, 0)
		}
	}}
	return outer
}
