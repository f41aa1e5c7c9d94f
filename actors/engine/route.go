package engine

// A route's lock guards all of it. Senders append under it, the link's
// receiving goroutine removes under it, and a goroutine that exists only while
// the route is unbound finds the actor. Callers are told their outcome after
// the lock is released, by unlock.

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/troupe-go/troupe/internal/buffer"
	"github.com/troupe-go/troupe/internal/credit"
	"github.com/troupe-go/troupe/internal/errs"
	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/internal/ring"
	"github.com/troupe-go/troupe/internal/run"
	objects "github.com/troupe-go/troupe/objects/engine"
	"github.com/troupe-go/troupe/registry"
	"github.com/troupe-go/troupe/transport"
)

const (
	smallArg = 1 << 10 // arguments up to this size share a buffer
	maxArena = 16 << 10

	backlog, maxGathered = 256, 1024 // messages: see gathering
)

// routeKey is a name, or the ID of an unnamed actor. All of a node's handles
// with one key share a route, which keeps their messages in order.
type routeKey struct {
	typ, name string
	id        ids.ID
	keyed     bool
}

type route struct {
	engine    *Engine
	key       routeKey
	found     *registry.Entry          // where an unnamed actor is
	direct    atomic.Pointer[resident] // set while messages may skip the route
	retired   atomic.Bool
	movable   atomic.Bool // the actor last found outlasts its node
	resending atomic.Bool // it has had a message that may have run
	serial    uint64      // grows with each route of the node

	lobby atomic.Pointer[lobby] // made when it is first needed

	mu       sync.Mutex
	window   credit.Window
	limit    credit.Limit
	log      ring.Queue[pending] // not known to have started
	first    uint64              // seq of the log's front
	unsent   uint64              // seq of the next to hand over
	running  map[uint64]pending  // calls that have started
	arena    []byte
	outlet   *outlet
	resident *resident
	binding  bool
	used     bool // since the last sweep
	held     *transport.Link
	anchor   *objects.Object // keeps an unnamed actor alive while messages are on their way
	outcomes []outcome
	woken    int // callers that were last answered together; the next to send is then not alone
}

// resident is a route's actor when that is on this node.
type resident struct {
	actor *actor
	who   *registry.Entry
}

func (d *resident) takes(h *Handle) bool { return h.identity().Actor == d.who.Actor }

// pending is a message that holds credit. One with no method has been settled,
// and only keeps its place.
type pending struct {
	handle *Handle
	method *Method
	data   []byte
	loan   *buffer.Loan // that data is in
	parcel *objects.Parcel
	call   *call
	ticket transport.Ticket
	resent bool // it may have had its turn at an earlier host
}

// arrived follows the host's word of the message, which came with the link's
// acknowledgement of it. The route never sends a message again after that.
func (m *pending) arrived() {
	if m.loan != nil {
		m.loan.Return()
		m.loan = nil
	}
}

var (
	errRetired = errors.New("the route was retired")
	scratches  = sync.Pool{New: func() any { return new([smallArg]byte) }}
)

func (h *Handle) currentRoute() (*route, error) {
	if r := h.route.Load(); r != nil && !r.retired.Load() {
		return r, nil
	}
	e := h.engine.cfg.Current()
	if e.cfg.Registry.Generation() != h.engine.cfg.Registry.Generation() {
		return nil, notDelivered(fmt.Errorf("%w: %s went with the control store: look it up again", ErrDied, h))
	}
	key := h.key()
	e.mu.Lock()
	if e.ctx.Err() != nil {
		e.mu.Unlock()
		return nil, notDelivered(context.Cause(e.ctx))
	}
	r := e.routes[key]
	if r == nil || r.retired.Load() {
		r = &route{engine: e, key: key, found: h.found, first: 1, unsent: 1, limit: h.found.Mailbox, serial: e.lastID.Add(1)}
		r.movable.Store(movable(h.found))
		e.routes[key] = r
	}
	a := e.actors.Get(h.found.Actor)
	e.mu.Unlock()
	if a != nil && a.kind.engine.self == h.found.Node && !key.keyed {
		r.mu.Lock()
		if !r.binding && r.outlet == nil && r.resident == nil && !r.retired.Load() {
			_ = r.lodge(a, h.found) // if it has just died, binding finds out
		}
		r.unlock()
	}
	h.route.Store(r)
	return r, nil
}

func (r *route) next() uint64 { return r.first + uint64(r.log.Len()) }

func (r *route) at(seq uint64) *pending { return r.log.At(int(seq - r.first)) }

func (r *route) send(ctx context.Context, h *Handle, method *Method, c *call, pack Packer) error {
	if err := r.engine.admit(ctx); err != nil {
		return err
	}
	scratch := scratches.Get().(*[smallArg]byte)
	defer scratches.Put(scratch)
	arg, size, err := pack(r.engine, false, scratch[:0])
	if err != nil {
		return notDelivered(err)
	}
	if l := r.lobby.Load(); l != nil && c != nil && c.mayVisit && l.open.Load() && size <= smallArg && arg.Box == nil {
		r.visit(l, h, method, c, arg.Data())
		return nil
	}

	r.mu.Lock()
	if r.retired.Load() {
		r.mu.Unlock()
		r.engine.cfg.Objects.Drop(arg)
		return errRetired
	}
	if method.system != nil {
		r.window.Take(size)
	} else if !r.window.TryTake(r.limit, size) {
		if err := r.awaitCredit(ctx, h, method, size); err != nil {
			r.unlock()
			r.engine.cfg.Objects.Drop(arg)
			return err
		}
	}
	data := arg.Data()
	if size <= smallArg {
		data = r.keep(data)
	}
	m := r.enter(h, method, c)
	m.data, m.parcel, m.loan = data, objects.ParcelOf(arg), arg.Loan()
	out, push := r.outlet, false
	if c != nil || method.system != nil || size > smallArg || !r.gathering() {
		push = r.pump(c != nil && c.ticket == nil && r.woken <= 1)
	}
	r.unlock()
	if push {
		out.owner.link.Push()
	}
	return nil
}

// gathering reports whether Tells should wait for more. The host has plenty to do, and
// its word of that is sure to come, so they lose little and travel in far fewer frames.
func (r *route) gathering() bool {
	return r.outlet != nil && r.unsent-r.first >= backlog && r.next()-r.unsent < maxGathered
}

// enter adds a message that has its credit to the log, for its argument to be filled in.
func (r *route) enter(h *Handle, method *Method, c *call) *pending {
	if c != nil {
		if c.seq = r.next(); c.via.Load() != r {
			c.via.Store(r)
		}
	}
	if h.anchor != nil && r.anchor == nil {
		r.anchor = h.retain()
	}
	r.used = true
	m := r.log.Grow()
	m.handle, m.method, m.call = h, method, c
	return m
}

func (r *route) awaitCredit(ctx context.Context, h *Handle, method *Method, size int) error {
	if err := cycle(chain(ctx), h.ID(), method.slots(h)); err != nil {
		return fmt.Errorf("the mailbox is full: %w", err)
	}
	defer run.Block(ctx).Unblock()
	if err := r.window.Wait(ctx, &r.mu, r.limit, size); err != nil {
		return errs.Mark(err, transport.ErrNotDelivered)
	}
	if r.retired.Load() {
		r.window.Release(r.limit, 1, size)
		return errRetired
	}
	return nil
}

// keep copies a small argument out of the sender's scratch buffer.
func (r *route) keep(data []byte) []byte {
	if len(data) > cap(r.arena)-len(r.arena) {
		r.arena = make([]byte, 0, min(2*(cap(r.arena)+len(data)), maxArena))
	}
	at := len(r.arena)
	r.arena = append(r.arena, data...)
	return r.arena[at:len(r.arena):len(r.arena)]
}

// pump hands over the messages that have not been, or starts to bind.
func (r *route) pump(urgent bool) (push bool) {
	var who *registry.Entry
	switch {
	case r.outlet != nil:
		who = r.outlet.who
	case r.resident != nil:
		who = r.resident.who
	default:
		if r.trim(); !r.binding && r.log.Len() > 0 {
			r.binding = true
			go r.bind()
		}
		return false
	}
	for ; r.unsent < r.next(); r.unsent++ {
		m := r.at(r.unsent)
		if m.method == nil {
			continue
		}
		if want := m.handle.identity(); want.Actor != who.Actor {
			if want.Born > who.Born {
				break // who has lost the name, and the news is on its way
			}
			if m.handle.bound.Load() != nil {
				r.refuse(m, r.engine.goneError(want.Actor, m.handle.String()))
				continue
			}
		}
		if r.outlet != nil {
			push = r.outlet.transmit(r.unsent, m, urgent) || push
		} else if !r.deliverHere(m) {
			break
		}
	}
	if r.trim(); r.resident != nil && r.log.Len() == 0 {
		r.direct.Store(r.resident)
	}
	return push
}

// deliverHere moves a message, with no wait, to the mailbox of the resident.
func (r *route) deliverHere(m *pending) bool {
	a, msg := r.resident.actor, message{method: m.method, arg: run.Encoded(m.data), call: m.call}
	if m.parcel != nil {
		msg.arg.Box = m.parcel
	}
	if m.resent && m.method.system == nil {
		msg = resent(msg, r.serial, r.unsent)
	}
	if m.method == killMethod {
		_ = a.control(msg) // a Kill is never refused
	} else if !a.push(msg) {
		return false
	}
	m.handle.bind(r.resident.who)
	m.parcel = nil
	r.forget(m)
	return true
}

// retireIfUnused drops a route that has carried nothing since the last sweep.
func (r *route) retireIfUnused() {
	r.mu.Lock()
	defer r.unlock()
	if !r.used && r.resident == nil {
		r.retireIfEmpty()
	}
	r.used = false
}

func (r *route) retireIfEmpty() {
	if r.binding || r.window.Count() > 0 {
		return
	}
	if r.outlet != nil {
		r.outlet.hangUp()
		r.outlet = nil
	}
	r.retired.Store(true)
	e := r.engine
	e.mu.Lock()
	if e.routes[r.key] == r {
		delete(e.routes, r.key)
	}
	e.mu.Unlock()
}
