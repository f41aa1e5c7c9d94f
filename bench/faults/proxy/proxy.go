// Package proxy carries the sockets of a campaign's processes over loopback, and
// breaks them on request.
//
// A process dials the proxy and says who it is and which address it wants. Each
// direction of a socket then has two goroutines: one reads, and one writes when
// the rules let it. The proxy's lock guards the rules and the set of sockets.
package proxy

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"sync"
	"syscall"
	"time"
)

// backlog is how many reads may wait in one direction, as in a kernel's buffers.
const backlog = 64

// Rule impairs the traffic from one party to another. An empty name means anyone.
type Rule struct {
	From, To string
	// Delay is added to every byte's journey.
	Delay time.Duration
	// Stall holds the bytes back until the rule is lifted, as a cut cable does.
	// No socket can be opened in either direction meanwhile.
	Stall bool
	// NoDial ignores From's attempts to open a socket to To, as a firewall does.
	NoDial bool
}

func (r *Rule) covers(from, to string) bool {
	return (r.From == "" || r.From == from) && (r.To == "" || r.To == to) && from != to
}

// Proxy is the network of one campaign.
type Proxy struct {
	addr string

	mu      sync.Mutex
	names   map[string]string // by address
	doors   []net.Listener
	rules   map[*Rule]struct{}
	sockets map[*socket]struct{}
	lifted  chan struct{} // closed and replaced when a rule goes
}

type socket struct {
	from, to string
	ctx      context.Context
	cut      func()
}

// Start listens on a free loopback port.
func Start() (p *Proxy, err error) {
	p = &Proxy{names: map[string]string{}, rules: map[*Rule]struct{}{}, sockets: map[*socket]struct{}{}, lifted: make(chan struct{})}
	p.addr, err = p.listen(func(near net.Conn) {
		var from, addr string
		if _, err := fmt.Fscanln(bufio.NewReader(near), &from, &addr); err == nil { // nothing follows until it is answered
			p.serve(near, from, addr, near)
		}
	})
	return p, err
}

// Door returns an address that leads one party to another address, for a party that cannot use Dialer.
func (p *Proxy) Door(from, addr string) (string, error) {
	return p.listen(func(near net.Conn) { p.serve(near, from, addr, io.Discard) })
}

func (p *Proxy) listen(serve func(net.Conn)) (string, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.doors = append(p.doors, l)
	go func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				serve(conn)
			}()
		}
	}()
	return l.Addr().String(), nil
}

// Addr is what to give to Dialer.
func (p *Proxy) Addr() string { return p.addr }

// Name says who listens at an address. The proxy connects to no other.
func (p *Proxy) Name(addr, name string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.names[addr] = name
}

// Impose applies rules until lift is called.
func (p *Proxy) Impose(rules ...Rule) (lift func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i := range rules {
		p.rules[&rules[i]] = struct{}{}
	}
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		for i := range rules {
			delete(p.rules, &rules[i])
		}
		close(p.lifted)
		p.lifted = make(chan struct{})
	}
}

// Sever breaks the sockets to and from a party, or all for "", and loses what is in them.
func (p *Proxy) Sever(name string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for s := range p.sockets {
		if name == "" || s.from == name || s.to == name {
			s.cut()
		}
	}
}

// Close stops the proxy.
func (p *Proxy) Close() {
	p.mu.Lock()
	for _, l := range p.doors {
		l.Close()
	}
	p.mu.Unlock()
	p.Sever("")
}

// await waits until no rule blocks, and reports whether the socket outlasted that.
func (p *Proxy) await(s *socket, blocks func(*Rule) bool) bool {
	for {
		p.mu.Lock()
		blocked, lifted := false, p.lifted
		for r := range p.rules {
			blocked = blocked || blocks(r)
		}
		if p.mu.Unlock(); !blocked {
			return true
		}
		select {
		case <-lifted:
		case <-s.ctx.Done():
			return false
		}
	}
}

func (p *Proxy) delay(from, to string) (d time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for r := range p.rules {
		if r.covers(from, to) {
			d += r.Delay
		}
	}
	return d
}

func (p *Proxy) serve(near net.Conn, from, addr string, answer io.Writer) {
	s := &socket{from: from}
	s.ctx, s.cut = context.WithCancel(context.Background())
	p.mu.Lock()
	s.to, p.sockets[s] = p.names[addr], struct{}{}
	p.mu.Unlock()
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		s.cut()
		delete(p.sockets, s)
	}()
	if s.to == "" || !p.await(s, func(r *Rule) bool {
		return (r.Stall || r.NoDial) && r.covers(s.from, s.to) || r.Stall && r.covers(s.to, s.from)
	}) {
		return
	}
	far, err := net.Dial("tcp", addr)
	if err != nil {
		_, _ = answer.Write([]byte{refused}) // the dialer may have given up
		return
	}
	defer far.Close()
	_, _ = answer.Write([]byte{connected})
	go p.relay(s, near, far, s.from, s.to)
	go p.relay(s, far, near, s.to, s.from)
	<-s.ctx.Done()
}

// relay carries one direction, and ends the socket once the end of that has arrived.
func (p *Proxy) relay(s *socket, in, out net.Conn, from, to string) {
	type chunk struct {
		data []byte
		due  time.Time
	}
	chunks := make(chan chunk, backlog)
	go func() {
		defer close(chunks)
		for buf := make([]byte, 64<<10); ; {
			n, err := in.Read(buf)
			chunks <- chunk{bytes.Clone(buf[:n]), time.Now().Add(p.delay(from, to))}
			if err != nil {
				return
			}
		}
	}()
	defer s.cut()
	for c := range chunks {
		if s.ctx.Err() == nil {
			time.Sleep(time.Until(c.due))
		}
		if p.await(s, func(r *Rule) bool { return r.Stall && r.covers(from, to) }) {
			_, _ = out.Write(c.data) // the other direction reads the failure
		}
	}
}

// The proxy's answers to a dialer.
const (
	connected = 'c'
	refused   = 'r'
)

// Dialer returns a troupe.Config.Dial that goes through the proxy at an address.
func Dialer(proxy, self string) func(ctx context.Context, network, addr string) (net.Conn, error) {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, proxy)
		if err != nil {
			return nil, err
		}
		watching := context.AfterFunc(ctx, func() { conn.Close() })
		var answer [1]byte
		if _, err = fmt.Fprintln(conn, self, addr); err == nil {
			_, err = io.ReadFull(conn, answer[:])
		}
		switch {
		case !watching():
			err = ctx.Err()
		case answer[0] == refused:
			err = &net.OpError{Op: "dial", Net: network, Err: syscall.ECONNREFUSED}
		}
		if err != nil {
			conn.Close()
			return nil, err
		}
		return conn, nil
	}
}
