package kv

// The hooks of a Conn's line replace its session. Everyone else only reads it.

import (
	"context"
	"sync/atomic"

	"github.com/nats-io/nats.go"

	"github.com/troupe-go/troupe/transport/broker"
)

// Conn is a NATS connection that Stores share. It buffers nothing while it is
// down, so it never sends a write long after its caller gave up.
type Conn struct {
	line    *broker.Line
	session atomic.Pointer[session]
	closed  atomic.Bool
	payload atomic.Int64          // the server's max_payload
	refusal atomic.Pointer[error] // the server's latest, since it was last connected
}

// A session is one unbroken stretch of a connection. Its context ends with it.
type session struct {
	ctx context.Context
	end context.CancelFunc
}

func newSession() *session {
	ctx, end := context.WithCancel(context.Background())
	return &session{ctx, end}
}

// Dial makes a Conn. If gap is not nil, it is called whenever announcements may
// have been lost: after a reconnection, and when a subscription has overflowed.
func Dial(ctx context.Context, connect broker.Connector, gap func()) (c *Conn, err error) {
	if gap == nil {
		gap = func() {}
	}
	c = &Conn{}
	c.session.Store(newSession())
	unbuffered := func(ctx context.Context, opts ...nats.Option) (*nats.Conn, error) {
		return connect(ctx, append(opts, nats.ReconnectBufSize(-1))...)
	}
	c.line, err = broker.Hold(ctx, unbuffered, broker.Hooks{
		Down: func() { c.session.Load().end() },
		Up: func(nc *nats.Conn) {
			c.payload.Store(nc.MaxPayload())
			c.refusal.Store(nil)
			c.session.Swap(newSession()).end()
			gap()
		},
		Trouble: func(err error) {
			if broker.Refusal(err) {
				c.refusal.Store(&err)
			} else {
				gap()
			}
		},
	})
	if err != nil {
		return nil, err
	}
	c.payload.CompareAndSwap(0, c.NATS().MaxPayload())
	return c, nil
}

// NATS returns the present connection. Another may replace it.
func (c *Conn) NATS() *nats.Conn { return c.line.Conn() }

// Subscribe calls handle for a subject's messages, until stop or Close.
func (c *Conn) Subscribe(subject string, handle nats.MsgHandler) (stop func(), err error) {
	return c.line.Subscribe(broker.Subscription{Subject: subject, Handle: handle})
}

// Up reports whether the connection is established. It never blocks.
func (c *Conn) Up() bool { return c.session.Load().ctx.Err() == nil }

// Close ends the connection. Operations on its Stores fail at once.
func (c *Conn) Close() {
	c.closed.Store(true)
	c.line.Close()
	c.session.Load().end()
}
