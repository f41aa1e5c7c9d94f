package broker

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
)

// maxGreeting is several times the length of a node's INFO line.
const maxGreeting = 4096

// dialer opens the successive sockets of one connection. The NATS client takes
// no context, so it is interrupted by closing the socket under it.
type dialer struct {
	broker    *Broker
	ctx       context.Context
	cut       context.CancelFunc // closes the socket and refuses to open another
	dial      func(ctx context.Context, network, addr string) (net.Conn, error)
	inProcess nats.InProcessConnProvider
	timeout   time.Duration
	skipTLS   bool
	last      atomic.Pointer[error]

	tapping tapping
	tap     atomic.Pointer[tap] // on the latest socket
}

// newDialer puts a dialer in front of whatever o would have used.
func (b *Broker) newDialer(o *nats.Options) *dialer {
	d := &dialer{broker: b, dial: b.cfg.Dial, inProcess: o.InProcessServer, timeout: greetTimeout}
	if b.External() {
		d.timeout = cmp.Or(o.Timeout, nats.DefaultTimeout)
	}
	d.ctx, d.cut = context.WithCancel(b.sockets)
	if handle, ok := o.CustomDialer.(tapping); ok {
		if o.CustomDialer = nil; !b.External() {
			d.tapping, d.skipTLS = handle, true
		}
	}
	if d.dial == nil && o.CustomDialer != nil {
		d.dial = withContext(o.CustomDialer)
		s, ok := o.CustomDialer.(interface{ SkipTLSHandshake() bool })
		d.skipTLS = ok && s.SkipTLSHandshake()
	} else if d.dial == nil {
		d.dial = cmp.Or(o.Dialer, new(net.Dialer)).DialContext
	}
	o.CustomDialer = d
	if d.inProcess != nil {
		o.InProcessServer = d
	}
	return d
}

// withContext lets a context abandon a call to a dialer that takes none.
func withContext(custom nats.CustomDialer) func(context.Context, string, string) (net.Conn, error) {
	type result struct {
		conn net.Conn
		err  error
	}
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		done := make(chan result)
		go func() {
			conn, err := custom.Dial(network, addr)
			select {
			case done <- result{conn, err}:
			case <-ctx.Done():
				if err == nil {
					conn.Close()
				}
			}
		}()
		select {
		case r := <-done:
			return r.conn, r.err
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (d *dialer) SkipTLSHandshake() bool { return d.skipTLS }

func (d *dialer) InProcessConn() (net.Conn, error) {
	if d.ctx.Err() != nil {
		return nil, ErrClosed
	}
	conn, err := d.inProcess.InProcessConn()
	if err != nil {
		return nil, err
	}
	return d.tapped(d.own(conn), nil), nil
}

func (d *dialer) tapped(s *socket, secure *tls.Config) net.Conn {
	if d.tapping == nil {
		return s
	}
	t := newTap(s, secure, d.tapping)
	d.tap.Store(t)
	return t
}

func (d *dialer) Dial(network, addr string) (net.Conn, error) {
	conn, err := d.open(network, addr)
	d.last.Store(&err)
	return conn, err
}

func (d *dialer) lastError() error {
	if err := d.last.Load(); err != nil {
		return *err
	}
	return nil
}

func (d *dialer) open(network, addr string) (net.Conn, error) {
	if d.ctx.Err() != nil {
		return nil, ErrClosed
	}
	ctx, cancel := context.WithTimeout(d.ctx, d.timeout)
	defer cancel()
	conn, err := d.dial(ctx, network, addr)
	if err != nil && (ctx.Err() != nil || errors.Is(err, context.DeadlineExceeded)) {
		// Not wrapped, or callers would take it for the end of their own context.
		return nil, fmt.Errorf("no answer in %v: check the address, the network and any firewall", d.timeout)
	} else if err != nil {
		return nil, dialError(err)
	}
	s := d.own(conn)
	if d.broker.External() {
		return s, nil
	}
	unwatch := context.AfterFunc(ctx, func() { conn.Close() })
	err = s.readGreeting()
	if !unwatch() {
		err = fmt.Errorf("it said nothing for %v, so it is not a Troupe node, or is one that is stalled or cut off: check the address", d.timeout)
	} else if err == nil {
		err = d.broker.checkGreeting(s.unread)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	if d.broker.cfg.Plaintext {
		return d.tapped(s, nil), nil
	}
	return d.tapped(s, d.broker.keys.tls), nil
}

func (d *dialer) own(conn net.Conn) *socket {
	return &socket{Conn: conn, unwatch: context.AfterFunc(d.ctx, func() { conn.Close() })}
}

// socket is closed along with its dialer, and can be read ahead of the NATS client.
type socket struct {
	net.Conn
	unwatch func() bool
	unread  []byte
}

func (s *socket) Read(p []byte) (int, error) {
	if len(s.unread) == 0 {
		return s.Conn.Read(p)
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

func (s *socket) Close() error {
	s.unwatch()
	return s.Conn.Close()
}

// readGreeting reads the peer's first line ahead, or enough to tell that it is not NATS.
func (s *socket) readGreeting() error {
	var seen bytes.Buffer
	r := bufio.NewReaderSize(io.TeeReader(s.Conn, &seen), maxGreeting)
	first, err := r.Peek(1)
	if err == nil && first[0] == 'I' {
		_, err = r.ReadSlice('\n')
	}
	s.unread = seen.Bytes()
	if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
		return fmt.Errorf("it hung up without a greeting (%w), so it is not a Troupe node, or is one that is closing: check the address", err)
	}
	return nil
}

// checkGreeting explains a peer that the handshake would fail on obscurely. The
// greeting is not authenticated, so it is only ever a reason to refuse.
func (b *Broker) checkGreeting(greeting []byte) error {
	var info struct {
		Name string `json:"server_name"`
		TLS  bool   `json:"tls_required"`
	}
	line, _, _ := bytes.Cut(greeting, []byte("\n"))
	body, ok := bytes.CutPrefix(line, []byte("INFO "))
	var why string
	switch {
	case !ok || json.Unmarshal(body, &info) != nil:
		why = "that is not a Troupe node; use the address that a node's Addr returns"
	case !strings.HasPrefix(info.Name, serverPrefix):
		why = "that is a NATS server, not a Troupe node; put its URL in Config.NATS"
	case info.Name != serverPrefix+b.namespace:
		why = fmt.Sprintf("its cluster name is not %q; give every node the same Config.Cluster", b.cfg.Cluster)
	case info.TLS && b.cfg.Plaintext:
		why = "it uses TLS and this node has Plaintext set; set Config.Plaintext on every node or on none"
	case !info.TLS && !b.cfg.Plaintext:
		why = "it has Plaintext set and this node uses TLS; set Config.Plaintext on every node or on none"
	default:
		return nil
	}
	return fmt.Errorf("%w: %s", ErrMismatch, why)
}
