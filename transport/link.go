package transport

// Any goroutine may send on a Link: it adds to the machine's stream under mu.
// Whoever sets publishing owns scratch and publishes. That is the link's own
// goroutine (run), or a sender that found the link quiet and saves a hand-off.
// Receivers run under receiving, on a NATS subscription's goroutine, and last
// on one that the failure starts, to hear that the link is down.

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nats.go"

	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/transport/broker"
	"github.com/troupe-go/troupe/transport/internal/awake"
	"github.com/troupe-go/troupe/transport/protocol"
)

// Kind says which part of a node a record is for.
type Kind uint8

// The kinds of record.
const (
	kindRequest Kind = iota
	KindActor
	KindObject // on the steady lane: objects, and the tasks that make them
	KindChunk  // on the bulk lane
	kinds
)

const (
	// ChunkSize is the largest body that crosses a link in one frame, and so
	// without being copied together again.
	ChunkSize = 256 << 10
	maxFrame  = ChunkSize + 4<<10
	// FullBatch is the number of records from which a frame waits for no more.
	FullBatch = awake.BatchFrom
	// inlineBelow is well under a socket's buffer, so the write cannot block.
	inlineBelow = 4 << 10
)

// Receiver takes one kind of record from one link. Its methods never run at
// the same time as each other, and must not block.
type Receiver interface {
	// Receive takes a record, and may keep it. An error fails the link.
	Receive(payload []byte) error
	// Pause follows the last record that has arrived for now.
	Pause()
	// Down comes last, once. lost holds the start of each record of this kind
	// that the peer never acknowledged.
	Down(err error, lost [][]byte)
}

// Ticket marks a record's place in a link's stream.
type Ticket uint64

// Refused is the ticket of a record sent on a link that had already failed.
const Refused = ^Ticket(0)

// Link is one end of a reliable, ordered stream in each direction. It lasts
// through lost frames and connections, until its peer is silent past the
// deadline. It then fails for good. Sending never blocks: the layers above
// bound what they have outstanding.
type Link struct {
	endpoint *Endpoint
	key      linkKey
	subject  string
	ctx      context.Context
	cancel   context.CancelCauseFunc
	wake     chan struct{}
	holds    atomic.Int64
	serial   uint64
	doubt    atomic.Bool
	homing   sync.Mutex // so that the latest connection is the one that stays

	mu         sync.Mutex
	machine    *protocol.Machine
	conn       *nats.Conn // nil while dialing
	frameLimit int
	publishing bool
	records    int // written since the last frame
	scratch    []byte
	whenEmpty  []chan struct{}
	err        error
	dialErr    error // why the last attempt to connect failed

	receiving sync.Mutex
	splitter  protocol.Splitter
	receivers [kinds]Receiver
}

func newLink(e *Endpoint, key linkKey, machine *protocol.Machine) *Link {
	l := &Link{
		endpoint: e, key: key, machine: machine, serial: e.serial, wake: make(chan struct{}, 1),
		subject: e.subject(key.peer.String(), key.lane, !key.dialed),
	}
	l.ctx, l.cancel = context.WithCancelCause(context.Background())
	for kind, open := range e.receivers {
		if open != nil {
			l.receivers[kind] = open(l)
		}
	}
	return l
}

// Peer returns the node at the other end.
func (l *Link) Peer() ids.Node { return l.key.peer }

// Serial tells this link from the endpoint's others. It is never zero.
func (l *Link) Serial() uint64 { return l.serial }

// Lane returns the link's lane.
func (l *Link) Lane() Lane { return l.key.lane }

// Dialed reports whether this end opened the link.
func (l *Link) Dialed() bool { return l.key.dialed }

// Receiver returns this link's receiver for a kind.
func (l *Link) Receiver(kind Kind) Receiver { return l.receivers[kind] }

// Context ends when the link fails, with the failure as its cause.
func (l *Link) Context() context.Context { return l.ctx }

// Hold says that something is awaited from the peer, until Release. A held link
// sends heartbeats, so it fails if the peer falls silent, and is never idle.
func (l *Link) Hold() { l.holds.Add(1) }

// Release undoes one Hold.
func (l *Link) Release() { l.holds.Add(-1) }

// Send queues one record, made of head and then body. The link may keep body,
// which must not change afterwards if it has protocol.CopyBelow bytes or more.
func (l *Link) Send(kind Kind, head, body []byte) Ticket { return l.Lend(kind, head, body, nil) }

// Large reports whether a link keeps a body of this size rather than copy it.
func Large(size int) bool { return size >= protocol.CopyBelow }

// Lend is like Send, and calls release once the link no longer needs body.
func (l *Link) Lend(kind Kind, head, body []byte, release func()) Ticket {
	l.mu.Lock()
	if l.err != nil {
		l.mu.Unlock()
		if release != nil {
			release()
		}
		return Refused
	}
	t := l.machine.Write(byte(kind), head, body, release)
	l.records++
	if l.whenEmpty != nil {
		l.machine.Probe()
	}
	if !l.publishing {
		l.kick()
	}
	l.mu.Unlock()
	return Ticket(t)
}

// SendUrgent is like Send, for a record that is likely to travel alone. If push
// is true the caller must call Push, after releasing its own locks.
func (l *Link) SendUrgent(kind Kind, head, body []byte) (t Ticket, push bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err != nil {
		return Refused, false
	}
	quiet := l.machine.Unacked() == 0 && len(head)+len(body) < inlineBelow && !l.endpoint.cfg.Broker.External()
	t = Ticket(l.machine.Write(byte(kind), head, body, nil))
	l.records++
	if quiet && !l.publishing {
		l.publishing = true
		return t, true
	}
	l.kick()
	return t, false
}

// Push publishes on the caller's goroutine what SendUrgent queued.
func (l *Link) Push() {
	l.mu.Lock()
	if l.machine.Unacked() < 2*inlineBelow {
		l.publish()
	}
	l.publishing = false
	l.kick()
	l.mu.Unlock()
}

// Left reports whether a record may have reached the peer.
func (l *Link) Left(t Ticket) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return uint64(t) <= l.machine.Sent()
}

func (l *Link) ready() bool { return l.err == nil && l.conn != nil && l.machine.Ready() }

// kick wakes the link's goroutine if there is a frame to send. It runs under mu.
func (l *Link) kick() {
	if !l.publishing && l.ready() {
		l.publishing = true
		l.wake <- struct{}{}
	}
}

// publish sends one frame, if there is one. It unlocks mu meanwhile.
func (l *Link) publish() bool {
	if !l.ready() {
		return false
	}
	conn, records := l.conn, l.records
	l.records = 0
	l.scratch = l.machine.Next(l.scratch[:0], l.frameLimit)
	l.mu.Unlock()
	_ = broker.Publish(conn, l.subject, protocol.Seal(l.scratch)) // a frame that is lost is resent
	if n := len(l.scratch); records >= awake.BatchFrom {
		awake.Batch()
	} else if n > protocol.HeaderSize && n < protocol.CopyBelow && l.endpoint.cfg.Spin {
		awake.Frame()
	}
	l.mu.Lock()
	return true
}

func (l *Link) run() {
	e := l.endpoint
	if l.dials() {
		e.wg.Go(l.dial)
	} else {
		l.useHome()
		if l.key.dialed {
			e.wg.Go(l.checkAlive)
		}
	}
	for {
		select {
		case <-l.wake:
			if l.mu.Lock(); l.records < FullBatch {
				l.mu.Unlock()
				runtime.Gosched() // let senders that are ready to run join the batch
				l.mu.Lock()
			}
			for l.publish() {
			}
			l.publishing = false
			l.mu.Unlock()
		case <-l.ctx.Done():
			return
		}
	}
}

// dials reports whether the link has a connection of its own, and not its lane's.
func (l *Link) dials() bool { return l.key.dialed && !l.endpoint.cfg.Broker.External() }

func (l *Link) useHome() {
	l.homing.Lock()
	defer l.homing.Unlock()
	if home := l.endpoint.home[l.key.lane].Load(); home != nil {
		l.connected(home.Conn())
	}
}

func (l *Link) connected(nc *nats.Conn) {
	limit := maxFrame
	if nc != nil {
		limit = min(limit, int(nc.MaxPayload()))
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err == nil {
		l.conn, l.frameLimit = nc, limit
		l.machine.Reconnected()
		l.kick()
	}
}

// receive handles a frame, and reports whether it was this link's.
func (l *Link) receive(h protocol.Header, payload []byte) bool {
	l.receiving.Lock()
	defer l.receiving.Unlock()
	l.mu.Lock()
	if owned := l.machine.Owns(h); l.err != nil || !owned {
		l.mu.Unlock()
		return owned
	}
	data, err := l.machine.Receive(h, payload)
	freed := l.machine.Freed()
	if l.machine.Unacked() == 0 {
		l.emptied()
	}
	if err == nil {
		l.kick()
		if l.key.lane == Steady && (l.doubt.Load() || h.Type == protocol.Welcome) {
			l.setDoubt(false)
		}
	}
	l.mu.Unlock()
	for _, release := range freed {
		release()
	}
	if len(data) > 0 {
		err = l.dispatch(data)
	}
	if err != nil {
		l.Fail(err)
	}
	return true
}

func (l *Link) dispatch(data []byte) (failed error) {
	var busy [kinds]bool
	records := 0
	err := l.splitter.Split(data, func(kind byte, payload []byte) {
		switch {
		case failed != nil:
		case Kind(kind) >= kinds || l.receivers[kind] == nil:
			failed = fmt.Errorf("%w: a record of kind %d", protocol.ErrDamaged, kind)
		default:
			busy[kind], records = true, records+1
			failed = l.receivers[kind].Receive(payload)
		}
	})
	for kind, r := range &l.receivers {
		if busy[kind] {
			r.Pause()
		}
	}
	if records >= awake.BatchFrom {
		awake.Batch()
	}
	return errors.Join(failed, err)
}

func (l *Link) tick() {
	l.mu.Lock()
	err := l.machine.Tick(l.holds.Load() > 0 || l.doubt.Load())
	if l.key.lane == Steady && l.err == nil && err != nil {
		if errors.Is(err, protocol.ErrSilent) {
			err = nil
			l.machine.Probe()
			l.raiseDoubt()
		} else if !l.key.dialed {
			err = nil // only the dialer knows when nothing is on its way
		}
	}
	if err == nil {
		l.kick()
	} else if l.conn == nil && l.dialErr != nil {
		l.failLocked(fmt.Errorf("%w: %s", err, l.dialErr.Error()), true)
	} else {
		l.failLocked(err, true)
	}
	l.mu.Unlock()
}

// drained returns a channel that closes when both ends know that the other has
// all that was sent.
func (l *Link) drained() <-chan struct{} {
	done := make(chan struct{})
	l.mu.Lock()
	defer l.mu.Unlock()
	l.whenEmpty = append(l.whenEmpty, done)
	if l.err == nil && l.machine.Used() && l.key.lane != Steady {
		// The acknowledgement of this record shows that the peer has ours.
		l.machine.Write(byte(kindRequest), requestHead(opCancel, 0), nil, nil)
	}
	if l.err != nil || l.machine.Unacked() == 0 {
		l.emptied()
	} else {
		l.machine.Probe()
		l.kick()
	}
	return done
}

func (l *Link) emptied() {
	for _, done := range l.whenEmpty {
		close(done)
	}
	l.whenEmpty = nil
}
