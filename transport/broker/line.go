package broker

// One goroutine for each Line replaces its connection. The hooks run on that
// goroutine or on the NATS client's, one at a time.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
)

const replacePause = 100 * time.Millisecond

var errGaveUp = errors.New("the NATS client gave up the connection, so a new one is being made")

// Connector opens a connection, and applies the options that it is given last.
type Connector func(context.Context, ...nats.Option) (*nats.Conn, error)

// Connector returns Connect with its address and first options filled in.
func (b *Broker) Connector(addr string, first ...nats.Option) Connector {
	return func(ctx context.Context, last ...nats.Option) (*nats.Conn, error) {
		return b.Connect(ctx, addr, slices.Concat(first, last)...)
	}
}

// Hooks tell of a Line's state. Any may be nil.
type Hooks struct {
	// Down follows the loss of a socket, and Up its replacement, which may be
	// to a server with other limits.
	Down func()
	Up   func(*nats.Conn)
	// Trouble gets what the client reports: overflows, and the server's refusals.
	Trouble func(error)
}

// Line is a connection that lasts until Close. The NATS client reconnects by
// itself, but closes for good at an error from the server that it does not know,
// such as one about a lowered max_payload. A Line then connects and subscribes again.
type Line struct {
	connect Connector
	hooks   Hooks
	conn    atomic.Pointer[nats.Conn]
	cancel  context.CancelFunc
	done    chan struct{}

	mu   sync.Mutex // for subs, hooks, and the replacing of conn
	subs map[*Subscription]*nats.Subscription
}

// Subscription is what a Line subscribes to.
type Subscription struct {
	Subject string
	Handle  nats.MsgHandler
	// Unlimited turns off the client's dropping of messages for a slow handler.
	Unlimited bool
}

// Hold opens a Line. The context bounds only the opening.
func Hold(ctx context.Context, connect Connector, hooks Hooks) (*Line, error) {
	l := &Line{connect: connect, hooks: hooks, done: make(chan struct{}), subs: map[*Subscription]*nats.Subscription{}}
	if _, err := l.open(ctx); err != nil {
		return nil, err
	}
	ctx, l.cancel = context.WithCancel(context.Background())
	go l.keep(ctx)
	return l, nil
}

// Conn returns the present connection, which may be down or just closed.
func (l *Line) Conn() *nats.Conn { return l.conn.Load() }

// chain adds the hooks to the handlers that the options have already.
func (l *Line) chain(o *nats.Options) error {
	down, up, trouble := o.DisconnectedErrCB, o.ReconnectedCB, o.AsyncErrorCB
	o.DisconnectedErrCB = func(nc *nats.Conn, err error) {
		if l.down(nc); down != nil {
			down(nc, err)
		}
	}
	o.ReconnectedCB = func(nc *nats.Conn) {
		if l.up(nc); up != nil {
			up(nc)
		}
	}
	o.AsyncErrorCB = func(nc *nats.Conn, sub *nats.Subscription, err error) {
		if l.hooks.Trouble != nil {
			l.tell(nc, func() { l.hooks.Trouble(err) })
		}
		if trouble != nil {
			trouble(nc, sub, err)
		}
	}
	return nil
}

// tell calls a hook, unless the news is of a connection that has been replaced.
func (l *Line) tell(nc *nats.Conn, hook func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if nc == l.Conn() {
		hook()
	}
}

func (l *Line) down(nc *nats.Conn) {
	if l.hooks.Down != nil {
		l.tell(nc, l.hooks.Down)
	}
}

func (l *Line) up(nc *nats.Conn) {
	if l.hooks.Up != nil {
		l.tell(nc, func() { l.hooks.Up(nc) })
	}
}

func (l *Line) open(ctx context.Context) (*nats.Conn, error) {
	nc, err := l.connect(ctx, l.chain)
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.conn.Store(nc)
	for s := range l.subs {
		l.subs[s], _ = s.On(nc) // it worked once, so it fails only if nc has closed too
	}
	return nc, nil
}

func (l *Line) keep(ctx context.Context) {
	defer close(l.done)
	for nc := l.Conn(); endsByItself(ctx, nc); l.up(nc) {
		l.down(nc)
		if err := nc.LastError(); err != nil {
			nc.ErrorHandler()(nc, nil, fmt.Errorf("%w: %w", errGaveUp, err))
		}
		for nc = nil; nc == nil; {
			select {
			case <-ctx.Done():
				return
			case <-time.After(replacePause):
			}
			var err error
			if nc, err = l.open(ctx); errors.Is(err, ErrClosed) {
				return
			}
		}
	}
}

// endsByItself waits until nc is closed, and closes it if ctx ends first.
func endsByItself(ctx context.Context, nc *nats.Conn) bool {
	unwatch := context.AfterFunc(ctx, func() { drop(nc) })
	if closed := nc.StatusChanged(nats.CLOSED); !nc.IsClosed() {
		<-closed
	}
	return unwatch()
}

// On subscribes on one connection.
func (s Subscription) On(nc *nats.Conn) (*nats.Subscription, error) {
	sub, err := nc.Subscribe(s.Subject, s.Handle)
	if err == nil && s.Unlimited {
		err = sub.SetPendingLimits(-1, -1)
	}
	return sub, err
}

// Subscribe subscribes on this connection and all that replace it, until stop.
func (l *Line) Subscribe(s Subscription) (stop func(), err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	sub, err := s.On(l.Conn())
	if err != nil {
		return nil, err
	}
	l.subs[&s] = sub
	return func() {
		l.mu.Lock()
		sub := l.subs[&s]
		delete(l.subs, &s)
		l.mu.Unlock()
		_ = sub.Unsubscribe() // fails only if it has ended already
	}, nil
}

// Flush returns once the server has the subscriptions, or has refused one.
func (l *Line) Flush(ctx context.Context) error {
	nc := l.Conn()
	ctx, cancel := context.WithTimeout(ctx, 2*handshakeTimeout)
	defer cancel()
	err := nc.FlushWithContext(ctx)
	if last := nc.LastError(); Refusal(last) {
		err = fmt.Errorf("%w: relax the limits or permissions of this node's NATS user", last)
	}
	return err
}

// Close ends the Line at once, as Drop does.
func (l *Line) Close() {
	l.cancel()
	<-l.done
}
