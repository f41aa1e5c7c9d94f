package broker

// Callers of Post append to a lane under poster.mu. Each lane has one goroutine,
// which owns the lane's connection and does all of its dialling and writing.

import (
	"bytes"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	maxLanes     = 4096
	maxLaneCount = 4096    // packets waiting for one address
	maxLaneBytes = 4 << 20 // and their size
	postIdle     = 30 * time.Second
	redialPause  = 50 * time.Millisecond
	// Gossip picks its peers at random, so in a large cluster a lane is seldom
	// used twice. Those beyond the first few close soon.
	lastingLanes = 16
	spareIdle    = 2 * time.Second
	// At the usual ping a second, these connections would be most of an idle node's work.
	postPing = 15 * time.Second
)

type packet struct {
	subject string
	data    []byte
}

// lane holds what waits to go to one address.
type lane struct {
	queue []packet
	bytes int
	wake  chan struct{} // closed when the poster closes
	spare bool
}

type poster struct {
	broker          *Broker
	idle, spareIdle time.Duration
	shared          *nats.Conn // when external; it belongs to the only lane

	mu      sync.Mutex
	lanes   map[string]*lane
	lasting int // lanes that are not spare
	closed  bool
	running sync.WaitGroup
}

// Post sends a copy of data on the unreliable lane, to the server that Connect
// would reach at addr. It never blocks: what does not fit in the address's queue,
// or cannot be sent, is dropped. One dead address delays no other.
func (b *Broker) Post(addr, subject string, data []byte) {
	if b.External() || addr == b.Addr() {
		addr = ""
	}
	p := &b.posts
	p.mu.Lock()
	defer p.mu.Unlock()
	l := p.lanes[addr]
	if p.closed || l == nil && len(p.lanes) >= maxLanes {
		return
	}
	if l == nil {
		l = &lane{wake: make(chan struct{}, 1), spare: p.lasting == lastingLanes}
		if !l.spare {
			p.lasting++
		}
		p.lanes[addr] = l
		p.running.Go(func() { p.run(addr, l) })
	}
	size := len(subject) + len(data)
	if len(l.queue) >= maxLaneCount || l.bytes+size > maxLaneBytes {
		return
	}
	l.queue = append(l.queue, packet{subject, bytes.Clone(data)})
	l.bytes += size
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

func (p *poster) run(addr string, l *lane) {
	b := p.broker
	nc := p.shared
	linger := p.idle
	if l.spare {
		linger = p.spareIdle
	}
	idle := time.NewTimer(linger)
	defer idle.Stop()
	expired, opts := idle.C, []nats.Option{nats.NoReconnect(), nats.PingInterval(postPing), nats.MaxPingsOutstanding(1)}
	if b.External() {
		expired, opts = nil, nil // the shared connection stays open
	}
	for p.await(addr, l, expired) {
		var err error
		if nc == nil || nc.IsClosed() {
			nc, err = b.Connect(b.sockets, addr, opts...)
		}
		batch := p.take(l)
		if err != nil {
			b.cfg.Log.Debug().Err(err).Int("packets", len(batch)).Msg("dropped gossip")
			batch = nil
			time.Sleep(redialPause)
		}
		for _, m := range batch {
			_ = nc.Publish(m.subject, m.data) // the lane is allowed to lose it
		}
		idle.Reset(linger)
	}
	if nc != nil {
		nc.Close()
	}
}

// await reports true when the lane has packets, and false when it has ended.
func (p *poster) await(addr string, l *lane, idle <-chan time.Time) bool {
	for {
		alive := false
		select {
		case _, alive = <-l.wake:
		case <-idle:
		}
		p.mu.Lock()
		waiting := len(l.queue) > 0
		if !waiting && !alive {
			delete(p.lanes, addr)
			if !l.spare {
				p.lasting--
			}
		}
		p.mu.Unlock()
		if waiting || !alive {
			return waiting
		}
	}
}

func (p *poster) take(l *lane) []packet {
	p.mu.Lock()
	defer p.mu.Unlock()
	batch := l.queue
	l.queue, l.bytes = nil, 0
	return batch
}

// close lets each lane send what it holds, such as a node's goodbye.
func (p *poster) close() {
	p.mu.Lock()
	p.closed = true
	for _, l := range p.lanes {
		close(l.wake)
	}
	p.mu.Unlock()
	p.running.Wait()
}
