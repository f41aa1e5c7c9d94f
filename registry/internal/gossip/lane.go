package gossip

// The subscription's goroutine hands packets to memberlist and queues the
// frames of streams. Each stream has one goroutine for each direction.

import (
	"context"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
	"github.com/nats-io/nats.go"

	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/transport/broker"
)

const (
	frameHeader = 20
	maxChunk    = broker.MinPayload - frameHeader
	maxStreams  = 64
	streamQueue = 128 // frames
)

// A frame is a packet if stream is 0, and otherwise a numbered piece of a stream.
type frame struct {
	from   ids.Node
	stream uint64
	seq    uint32
	data   []byte
}

func (f frame) encode() []byte {
	b := binary.BigEndian.AppendUint64(make([]byte, 0, frameHeader+len(f.data)), uint64(f.from))
	b = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(b, f.stream), f.seq)
	return append(b, f.data...)
}

func parseFrame(b []byte) (frame, bool) {
	if len(b) <= frameHeader {
		return frame{}, false
	}
	be := binary.BigEndian
	return frame{ids.Node(be.Uint64(b)), be.Uint64(b[8:]), be.Uint32(b[16:]), b[frameHeader:]}, true
}

// lane is memberlist's Transport. A stream that loses a frame breaks, and memberlist tries again later.
type lane struct {
	cfg      Config
	ctx      context.Context
	stop     func() // the subscription
	packets  chan *memberlist.Packet
	accepted chan net.Conn

	mu      sync.Mutex
	streams map[uint64]chan frame
	probes  []uint32 // the numbers of the latest pings
	closing bool
}

func newLane(ctx context.Context, cfg Config) (l *lane, err error) {
	l = &lane{cfg: cfg, ctx: ctx, packets: make(chan *memberlist.Packet), accepted: make(chan net.Conn), streams: map[uint64]chan frame{}}
	l.stop, err = cfg.Line.Subscribe(broker.Subscription{Subject: cfg.Subject + "." + cfg.Self.String(), Handle: l.receive})
	return l, err
}

func (l *lane) post(to ids.Node, f frame) {
	if addr, ok := l.cfg.Addr(to); ok {
		f.from = l.cfg.Self
		l.cfg.Post(addr, l.cfg.Subject+"."+to.String(), f.encode())
	}
}

func (l *lane) receive(m *nats.Msg) {
	f, ok := parseFrame(m.Data)
	if !ok {
		return
	}
	l.cfg.Heard(f.from)
	if f.stream == 0 {
		l.hand(f.from, f.data)
		return
	}
	l.mu.Lock()
	inbox := l.streams[f.stream]
	l.mu.Unlock()
	if inbox == nil && f.seq == 0 && f.stream&1 == 1 {
		var conn net.Conn
		if conn, inbox = l.open(f.from, f.stream, f.stream-1); conn != nil {
			select {
			case l.accepted <- conn:
			case <-l.ctx.Done():
			}
		}
	}
	select {
	case inbox <- f:
	default:
	}
}

func (l *lane) hand(from ids.Node, packet []byte) {
	select {
	case l.packets <- &memberlist.Packet{Buf: packet, From: addrOf(from), Timestamp: time.Now()}:
	case <-l.ctx.Done():
	}
}

// open starts a stream that receives under one number and sends under another:
// odd from the end that dialled, and the even number below it back.
func (l *lane) open(peer ids.Node, in, out uint64) (net.Conn, chan frame) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.streams) >= maxStreams || l.closing {
		return nil, nil
	}
	inbox := make(chan frame, streamQueue)
	l.streams[in] = inbox
	theirs, ours := net.Pipe()
	ctx, cancel := context.WithCancel(l.ctx)
	context.AfterFunc(ctx, func() {
		_ = ours.Close()
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.streams, in)
	})
	go func() {
		defer cancel()
		buf := make([]byte, maxChunk)
		for seq := uint32(0); ; seq++ {
			n, err := ours.Read(buf)
			if err != nil {
				return
			}
			l.post(peer, frame{stream: out, seq: seq, data: buf[:n]})
		}
	}()
	go func() {
		defer cancel()
		for seq := uint32(0); ; seq++ {
			select {
			case f := <-inbox:
				if f.seq != seq {
					return
				}
				if _, err := ours.Write(f.data); err != nil {
					return
				}
			case <-ctx.Done():
				return
			}
		}
	}()
	return theirs, inbox
}

func nodeOfAddr(addr string) ids.Node {
	host, _, _ := net.SplitHostPort(addr)
	return nodeAt(net.ParseIP(host))
}

func (l *lane) DialTimeout(addr string, _ time.Duration) (net.Conn, error) {
	stream := rand.Uint64() | 3
	if conn, _ := l.open(nodeOfAddr(addr), stream-1, stream); conn != nil {
		return conn, nil
	}
	return nil, errors.New("closed, or too many streams")
}

// WriteTo fails only when closing, because an error turns failure detection off.
func (l *lane) WriteTo(packet []byte, addr string) (time.Time, error) {
	if !l.noteProbe(packet) {
		return time.Time{}, net.ErrClosed
	}
	l.post(nodeOfAddr(addr), frame{data: packet})
	return time.Now(), nil
}

func (l *lane) WriteToAddress(packet []byte, a memberlist.Address) (time.Time, error) {
	return l.WriteTo(packet, a.Addr)
}

func (l *lane) DialAddressTimeout(a memberlist.Address, timeout time.Duration) (net.Conn, error) {
	return l.DialTimeout(a.Addr, timeout)
}

func (l *lane) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	a := addrOf(l.cfg.Self)
	return a.IP, a.Port, nil
}

func (l *lane) PacketCh() <-chan *memberlist.Packet { return l.packets }
func (l *lane) StreamCh() <-chan net.Conn           { return l.accepted }

func (l *lane) Shutdown() error {
	l.stop()
	return nil
}
