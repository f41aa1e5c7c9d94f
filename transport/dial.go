package transport

import (
	"errors"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/troupe-go/troupe/transport/broker"
)

const (
	firstRedial = time.Millisecond
	lastRedial  = 100 * time.Millisecond
)

// dial keeps the link connected to its peer's embedded server until the link
// fails. A refusal means that the peer's process is gone and fails the link at
// once, or puts a steady one in doubt; other trouble is retried until the link's deadline.
func (l *Link) dial() {
	e := l.endpoint
	for pause := firstRedial; ; pause = min(2*pause, lastRedial) {
		addr, err := e.cfg.Resolve(l.ctx, l.key.peer)
		hopeless, held := err != nil, false
		if err == nil {
			held, err = l.stayConnected(addr)
			hopeless = errors.Is(err, broker.ErrRefused) || errors.Is(err, broker.ErrWrongSecret)
		}
		l.mu.Lock()
		l.dialErr = err
		l.mu.Unlock()
		switch {
		case held:
			pause = firstRedial
		case !hopeless:
		case l.key.lane != Steady || errors.Is(err, e.cfg.ErrDead):
			l.Fail(err)
			return
		default:
			l.mu.Lock()
			if l.err == nil {
				l.raiseDoubt()
			}
			l.mu.Unlock()
		}
		select {
		case <-time.After(pause):
		case <-l.ctx.Done():
			return
		}
	}
}

// checkAlive fails a link over an external cluster at once if its peer is dead.
func (l *Link) checkAlive() {
	e := l.endpoint
	if _, err := e.cfg.Resolve(l.ctx, l.key.peer); errors.Is(err, e.cfg.ErrDead) && err != nil {
		l.Fail(err)
	}
}

// stayConnected makes one connection and returns when it is lost.
func (l *Link) stayConnected(addr string) (held bool, err error) {
	e := l.endpoint
	lost := make(chan struct{})
	nc, err := e.cfg.Broker.Connect(l.ctx, addr, nats.NoReconnect(), nats.WriteBufferSize(1), e.tap(l.key.lane, true),
		nats.ClosedHandler(func(*nats.Conn) { close(lost) }))
	if err != nil {
		return false, err
	}
	defer e.cfg.Broker.Drop(nc)
	if _, err := e.subscription(e.cfg.Self.String(), l.key.lane, true).On(nc); err != nil {
		return false, err
	}
	l.connected(nc)
	select {
	case <-lost:
		l.connected(nil)
	case <-l.ctx.Done():
	}
	return true, nil
}
