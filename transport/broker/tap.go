package broker

// The NATS client's reading goroutine reads through a tap, and so runs its handler.
// Any goroutine may write, under the tap's lock.

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nats.go"

	"github.com/troupe-go/troupe/internal/buffer"
)

const (
	readAhead = 32 << 10
	// gatherBelow is the size under which a message is copied to be written in one piece.
	gatherBelow = 16 << 10
	// maxMessage is the max_payload of a node's server.
	maxMessage = 1 << 20
)

// Tap is for a connection to a node's server that has one subscription. It has handle
// take that subscription's messages as they are read, and lets Publish write at once.
// That saves the client's hand-off in each direction, and two copies. The client still
// connects, subscribes and pings. handle must not block. On an external cluster, whose
// TLS is the client's to do, Tap does nothing.
func Tap(handle func(data []byte)) nats.Option {
	return func(o *nats.Options) error {
		if o.CustomDialer == nil {
			o.CustomDialer = tapping(handle)
		}
		return nil
	}
}

// tapping carries a handler from an option to the dialer that takes its place.
type tapping func([]byte)

func (tapping) Dial(string, string) (net.Conn, error) { return nil, ErrClosed }

// Publish is nc.Publish, past the client if the connection has a Tap.
func Publish(nc *nats.Conn, subject string, data []byte) error {
	if d, ok := nc.Opts.CustomDialer.(*dialer); ok {
		if t := d.tap.Load(); t != nil && t.admitted.Load() {
			return t.publish(subject, data)
		}
	}
	return nc.Publish(subject, data)
}

// tap is a socket as the NATS client sees it: in the clear, and with no messages.
type tap struct {
	net.Conn
	handle   func([]byte)
	in       *bufio.Reader
	line     []byte      // what the client has yet to read of the last
	admitted atomic.Bool // the server has answered the client's first ping

	mu      sync.Mutex
	out     io.Writer
	cork    *cork // under TLS
	scratch []byte
}

// newTap takes over a socket, and starts TLS on it after the greeting if secure is set.
func newTap(s *socket, secure *tls.Config, handle func([]byte)) *tap {
	t := &tap{Conn: s, handle: handle, line: s.unread, out: s.Conn}
	s.unread = nil
	if secure == nil {
		t.in = bufio.NewReaderSize(s, readAhead)
		return t
	}
	t.cork = &cork{Conn: s}
	conn := tls.Client(t.cork, secure)
	t.in, t.out = bufio.NewReaderSize(conn, readAhead), conn
	return t
}

var (
	msgOp  = []byte("MSG ")
	pongOp = []byte("PONG")
	crlf   = []byte("\r\n")
)

func (t *tap) Read(p []byte) (int, error) {
	for len(t.line) == 0 {
		line, err := t.in.ReadSlice('\n')
		switch {
		case err != nil:
			return 0, err
		case bytes.HasPrefix(line, msgOp), bytes.HasPrefix(line[1:], msgOp): // or HMSG, which is no node's
			if err := t.message(line); err != nil {
				return 0, err
			}
		default:
			if t.line = line; bytes.HasPrefix(line, pongOp) {
				t.admitted.Store(true)
			}
		}
	}
	n := copy(p, t.line)
	t.line = t.line[n:]
	return n, nil
}

// message reads the bytes that follow a line, which ends with their number.
func (t *tap) message(line []byte) error {
	size, err := strconv.Atoi(string(bytes.TrimSpace(line[bytes.LastIndexByte(line, ' '):])))
	if err != nil || size < 0 || size > maxMessage {
		return fmt.Errorf("the server announced a message as %.100q", line)
	}
	data := buffer.Make(size)[:size]
	if _, err = io.ReadFull(t.in, data); err == nil {
		_, err = t.in.Discard(len(crlf))
	}
	if err == nil {
		t.handle(data)
	}
	return err
}

// Write is the client's, which writes only whole operations.
func (t *tap) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.out.Write(p)
}

func (t *tap) publish(subject string, data []byte) (err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	line := append(append(append(t.scratch[:0], "PUB "...), subject...), ' ')
	t.scratch = append(strconv.AppendInt(line, int64(len(data)), 10), crlf...)
	if len(data) < gatherBelow {
		t.scratch = append(append(t.scratch, data...), crlf...)
		_, err = t.out.Write(t.scratch)
	} else {
		err = t.cork.around(func() error {
			_, err := (&net.Buffers{t.scratch, data, crlf}).WriteTo(t.out)
			return err
		})
	}
	if err != nil {
		t.Close() // half a message may have left
	}
	return err
}

// cork gathers the records of a large message, which TLS would write one by one.
type cork struct {
	net.Conn
	mu       sync.Mutex // TLS may also write as it reads
	gathered *[]byte
}

var corkBuffers = sync.Pool{New: func() any { return new([]byte) }}

func (c *cork) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.gathered == nil {
		return c.Conn.Write(p)
	}
	*c.gathered = append(*c.gathered, p...)
	return len(p), nil
}

// around makes one write of all that write does. A nil cork only calls it.
func (c *cork) around(write func() error) error {
	if c == nil {
		return write()
	}
	buf := corkBuffers.Get().(*[]byte)
	defer corkBuffers.Put(buf)
	c.mu.Lock()
	*buf, c.gathered = (*buf)[:0], buf
	c.mu.Unlock()
	err := write()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.gathered = nil; err == nil {
		_, err = c.Conn.Write(*buf)
	}
	return err
}
