// Package transport carries records between nodes over NATS subjects: reliably,
// in order and in batches, with request and reply on top.
//
// An Endpoint is one incarnation's end of all its links. Frames are handled on
// the goroutine of the NATS subscription that brought them; one more goroutine
// ticks every link.
package transport

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/troupe-go/troupe/internal/errs"
	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/transport/broker"
	"github.com/troupe-go/troupe/transport/protocol"
)

var (
	// ErrUnreachable marks the failure of a link. The peer may still be alive.
	ErrUnreachable = errs.Define("troupe.Unreachable", "node unreachable")
	// ErrNotDelivered marks a message that certainly did not run.
	ErrNotDelivered = errs.Define("troupe.NotDelivered", "not delivered")
	// ErrOutcomeUnknown marks a message that may have run, at most once.
	ErrOutcomeUnknown = errs.Define("troupe.OutcomeUnknown", "outcome unknown")
	// ErrClosed reports that the node has closed.
	ErrClosed = errs.Define("troupe.Closed", "node is closed")
)

// Lane chooses a connection, so that bulk data does not delay messages.
type Lane uint8

// The lanes.
const (
	Main Lane = iota
	Bulk
	// Steady links outlast any silence: they fail only when the peer is gone,
	// so between two live nodes every record arrives, once and in order. Only
	// the dialer sends on one.
	Steady
	lanes
)

// Config is what an Endpoint needs.
type Config struct {
	Broker     *broker.Broker
	Self       ids.Node
	Generation uint64        // nodes of different generations never talk
	Deadline   time.Duration // how long a peer may be silent
	Spin       bool          // stay awake between the frames of a rapid exchange
	Log        zerolog.Logger

	Resolve func(context.Context, ids.Node) (addr string, err error)
	ErrDead error               // what Resolve fails with for a dead node
	Dead    func(ids.Node) bool // links from the dead are refused
	Suspect func(ids.Node)      // told when a link breaks
}

type linkKey struct {
	peer   ids.Node
	lane   Lane
	dialed bool
}

// Endpoint is one incarnation's end of its links.
type Endpoint struct {
	cfg       Config
	ctx       context.Context
	cancel    context.CancelFunc
	wg        sync.WaitGroup
	home      [lanes]atomic.Pointer[broker.Line] // nil before Listen
	receivers [kinds]func(*Link) Receiver
	handlers  map[string]handler
	doubted   func(peer ids.Node)

	mu     sync.RWMutex
	links  map[linkKey]*Link
	serial uint64 // the last epoch or session given out
	closed error
}

// New returns an Endpoint. Register receivers and procedures, then Listen.
func New(cfg Config) *Endpoint {
	e := &Endpoint{cfg: cfg, links: map[linkKey]*Link{}, handlers: map[string]handler{}, doubted: func(ids.Node) {}}
	e.ctx, e.cancel = context.WithCancel(context.Background())
	e.Receive(kindRequest, newRequests)
	return e
}

// Receive sets how each link gets its Receiver for a kind of record.
func (e *Endpoint) Receive(kind Kind, open func(*Link) Receiver) { e.receivers[kind] = open }

// OnDoubt sets what to call, on a goroutine of its own, when Doubted changes for
// the steady link to a peer, or that link first hears from it.
func (e *Endpoint) OnDoubt(fn func(peer ids.Node)) { e.doubted = fn }

// subject is where a node gets the frames of links that it dialed, or accepted.
func (e *Endpoint) subject(to string, lane Lane, dialed bool) string {
	side := "in"
	if dialed {
		side = "back"
	}
	return e.cfg.Broker.Subject(fmt.Sprint(side, lane), to)
}

// Listen connects, subscribes and starts accepting links.
func (e *Endpoint) Listen(ctx context.Context) error {
	b := e.cfg.Broker
	for lane := range lanes {
		line, err := broker.Hold(ctx, b.Connector("", nats.WriteBufferSize(1), e.tap(lane, false)), broker.Hooks{Up: func(*nats.Conn) { e.homeChanged(lane) }})
		if err != nil {
			return err
		}
		e.home[lane].Store(line)
		subscribe := func(to string, dialed bool) error {
			_, err := line.Subscribe(e.subscription(to, lane, dialed))
			return err
		}
		if b.External() {
			err = errors.Join(subscribe(e.cfg.Self.String(), false), subscribe(e.cfg.Self.String(), true))
		} else {
			// The wildcard lets this node tell those who dial an earlier
			// incarnation at this address that it is gone.
			err = subscribe("*", false)
		}
		if err == nil {
			err = line.Flush(ctx)
		}
		if err != nil {
			return fmt.Errorf("subscribing on NATS: %w", err)
		}
		e.homeChanged(lane)
	}
	e.wg.Go(e.tick)
	return nil
}

func (e *Endpoint) tap(lane Lane, dialed bool) nats.Option {
	return broker.Tap(func(frame []byte) { e.arrive(frame, lane, dialed) })
}

// subscription has no limit of its own: the links' windows are the bound.
func (e *Endpoint) subscription(to string, lane Lane, dialed bool) broker.Subscription {
	return broker.Subscription{
		Subject: e.subject(to, lane, dialed), Unlimited: true,
		Handle: func(m *nats.Msg) { e.arrive(m.Data, lane, dialed) },
	}
}

// homeChanged has links resend what a lane's connection lost, in frames that its new server takes.
func (e *Endpoint) homeChanged(lane Lane) {
	for _, l := range e.all() {
		if l.key.lane == lane && !l.dials() {
			l.useHome()
		}
	}
}

func (e *Endpoint) arrive(frame []byte, lane Lane, dialed bool) {
	h, payload, err := protocol.Parse(frame)
	if err != nil {
		e.cfg.Log.Debug().Err(err).Msg("dropped a frame")
		return
	}
	key := linkKey{h.From, lane, dialed}
	why := "it has no such session"
	switch {
	case lane == Steady && !dialed && e.cannotDial(h.From):
		return // so that the peer, which awaits answers that cannot come, doubts this node too
	case h.Version != protocol.Version && h.Type != protocol.Reset:
		why = fmt.Sprintf("it speaks wire version %d, not %d: run matching releases of Troupe", protocol.Version, h.Version)
	case h.To != e.cfg.Self:
		why = "another node now has its address"
	case h.Type == protocol.Hello && h.Seq != e.cfg.Generation:
		why = "it uses another control store"
	case h.Type == protocol.Hello && e.cfg.Dead(h.From):
		why = "the caller was declared dead"
	case h.Type == protocol.Hello && !dialed:
		e.accept(key, h)
		fallthrough
	default:
		e.mu.RLock()
		l := e.links[key]
		e.mu.RUnlock()
		if l != nil && l.receive(h, payload) {
			return
		}
	}
	if !dialed && h.Type != protocol.Reset {
		_ = e.home[lane].Load().Conn().Publish(e.subject(h.From.String(), lane, true), protocol.Refuse(h, why)) // else the dialer times out
	}
}

func (e *Endpoint) cannotDial(peer ids.Node) bool {
	e.mu.RLock()
	l := e.links[linkKey{peer, Steady, true}]
	e.mu.RUnlock()
	if l == nil || !l.Doubted() {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.conn == nil
}

func (e *Endpoint) accept(key linkKey, hello protocol.Header) {
	e.mu.Lock()
	old := e.links[key]
	var current *protocol.Machine
	if old != nil {
		current = old.machine
	}
	e.serial++
	machine := protocol.Accept(hello, current, e.serial)
	if machine == nil || e.closed != nil {
		e.mu.Unlock()
		return
	}
	e.start(key, machine)
	e.mu.Unlock()
	if old != nil {
		old.Fail(errors.New("the peer opened a new link"))
	}
}

// start runs under mu.
func (e *Endpoint) start(key linkKey, machine *protocol.Machine) *Link {
	l := newLink(e, key, machine)
	if e.closed != nil {
		l.cancel(e.closed)
		l.err = e.closed
		return l
	}
	e.links[key] = l
	e.wg.Go(l.run)
	return l
}

// Link returns the link to a peer, without waiting for it to connect. After a
// link has failed, the next call makes a new one.
func (e *Endpoint) Link(peer ids.Node, lane Lane) *Link {
	key := linkKey{peer, lane, true}
	e.mu.RLock()
	l := e.links[key]
	e.mu.RUnlock()
	if l != nil {
		return l
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if l = e.links[key]; l == nil {
		e.serial++
		l = e.start(key, protocol.Dial(e.cfg.Self, peer, e.serial, e.cfg.Generation))
	}
	return l
}

func (e *Endpoint) forget(l *Link) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.links[l.key] == l {
		delete(e.links, l.key)
	}
}

func (e *Endpoint) all() []*Link {
	e.mu.RLock()
	defer e.mu.RUnlock()
	return slices.Collect(maps.Values(e.links))
}

// Links returns the number of open links, dialed and accepted.
func (e *Endpoint) Links() int {
	e.mu.RLock()
	defer e.mu.RUnlock()
	return len(e.links)
}

func (e *Endpoint) tick() {
	ticker := time.NewTicker(e.cfg.Deadline / protocol.DeadlineTicks)
	defer ticker.Stop()
	for {
		select {
		case <-e.ctx.Done():
			return
		case <-ticker.C:
			for _, l := range e.all() {
				l.tick()
			}
		}
	}
}

// Drop fails every link with a peer.
func (e *Endpoint) Drop(peer ids.Node, why error) {
	for _, l := range e.all() {
		if l.key.peer == peer {
			l.Fail(why)
		}
	}
}

// Flush waits until each link has had all its records acknowledged, or failed,
// or is doubted.
func (e *Endpoint) Flush(ctx context.Context) error {
	var waits []<-chan struct{}
	for _, l := range e.all() {
		if !l.Doubted() {
			waits = append(waits, l.drained())
		}
	}
	for _, done := range waits {
		select {
		case <-done:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// Close fails every link with why, which matches ErrClosed, and waits for the
// Endpoint's goroutines. With farewell it tells the peers; without, they see a crash.
func (e *Endpoint) Close(why error, farewell bool) {
	e.mu.Lock()
	e.closed = why
	e.mu.Unlock()
	hangUp := func() {
		for lane := range lanes {
			if line := e.home[lane].Load(); line != nil {
				line.Close()
			}
		}
	}
	if !farewell {
		hangUp()
	}
	for _, l := range e.all() {
		l.end(why, farewell)
	}
	e.cancel()
	stuck := time.AfterFunc(e.cfg.Deadline, hangUp)
	e.wg.Wait()
	stuck.Stop()
	hangUp()
}
