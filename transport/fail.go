package transport

import (
	"errors"
	"fmt"
	"time"

	"github.com/troupe-go/troupe/transport/protocol"
)

// farewellWait bounds the attempt to tell a peer that a link has ended.
const farewellWait = 100 * time.Millisecond

// Fail ends the link. The caller may hold its own locks: receivers hear of it
// on another goroutine.
func (l *Link) Fail(why error) { l.end(why, true) }

func (l *Link) end(why error, farewell bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.failLocked(why, farewell)
}

// failLocked takes the endpoint's lock under the link's. Nothing takes them in
// the other order.
func (l *Link) failLocked(why error, farewell bool) {
	if l.err != nil {
		return
	}
	e := l.endpoint
	l.err = why
	if !errors.Is(why, ErrClosed) {
		l.err = fmt.Errorf("%w (%v): %w", ErrUnreachable, l.key.peer, why)
	}
	var lost [kinds][][]byte
	reset := l.machine.Abandon(why.Error(), func(kind byte, start []byte) { lost[kind] = append(lost[kind], start) })
	freed, conn, err := l.machine.Freed(), l.conn, l.err
	l.emptied()
	if l.key.dialed {
		e.forget(l)
	}

	// The link's goroutine is still counted, so the wait group is not at zero.
	e.wg.Go(func() {
		if conn != nil && farewell && !errors.Is(why, protocol.ErrReset) {
			said := make(chan struct{})
			e.wg.Go(func() {
				_ = conn.Publish(l.subject, reset) // else the peer times out
				close(said)
			})
			select {
			case <-said:
			case <-time.After(farewellWait):
			}
		}
		e.forget(l) // only now, or the dialer's next frame would be refused ahead of the reason
		l.cancel(err)
		if !errors.Is(why, protocol.ErrIdle) && !errors.Is(why, ErrClosed) {
			e.cfg.Log.Debug().Err(err).Bool("dialed", l.key.dialed).Msg("link failed")
			e.cfg.Suspect(l.key.peer)
		}
		for _, release := range freed {
			release()
		}
		l.receiving.Lock()
		defer l.receiving.Unlock()
		for kind, r := range &l.receivers {
			if r != nil {
				r.Down(err, lost[kind])
			}
		}
	})
}

// Doubted reports whether a steady link's peer is silent past the deadline, or
// refuses connections.
func (l *Link) Doubted() bool { return l.doubt.Load() }

// raiseDoubt and setDoubt run under mu, on a link that has not failed.
func (l *Link) raiseDoubt() {
	if !l.doubt.Load() {
		l.setDoubt(true)
		l.emptied()
	}
}

func (l *Link) setDoubt(doubt bool) {
	l.doubt.Store(doubt)
	l.endpoint.wg.Go(func() {
		if doubt {
			l.endpoint.cfg.Suspect(l.key.peer)
		}
		l.endpoint.doubted(l.key.peer)
	})
}

// Err returns why the link failed, or nil.
func (l *Link) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.err
}

// Outcome returns the error for a record that a failed link never answered.
func (l *Link) Outcome(t Ticket) error {
	if l.Left(t) {
		return fmt.Errorf("%w: %w", ErrOutcomeUnknown, l.Err())
	}
	return fmt.Errorf("%w: %w", ErrNotDelivered, l.Err())
}
