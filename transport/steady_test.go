package transport

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/transport/protocol"
)

var errDead = errors.New("declared dead")

// within gives a node a short deadline, which a steady link may pass any number of times.
func within(deadline time.Duration) func(*node, *Config) {
	return func(_ *node, c *Config) { c.Deadline, c.Suspect = deadline, func(ids.Node) {} }
}

// mortal makes Resolve report every peer as dead once dead is set.
func mortal(dead *atomic.Bool) func(*node, *Config) {
	return func(_ *node, c *Config) {
		resolve := c.Resolve
		c.ErrDead, c.Resolve = errDead, func(ctx context.Context, id ids.Node) (string, error) {
			if dead.Load() {
				return "", errDead
			}
			return resolve(ctx, id)
		}
	}
}

// awaitDoubt returns once OnDoubt has been called and Doubted is as wanted.
func (n *node) awaitDoubt(t *testing.T, l *Link, want bool) {
	t.Helper()
	for assert.Receive(t, n.doubts); l.Doubted() != want; {
		assert.Receive(t, n.doubts)
	}
}

func sendNumbers(l *Link, from, to int) {
	for i := from; i < to; i++ {
		l.Send(KindActor, fmt.Append(nil, i), nil)
	}
}

func (n *node) wantNumbers(t *testing.T, from, to int) {
	t.Helper()
	for i := from; i < to; i++ {
		if got := string(assert.Receive(t, n.records)); got != fmt.Sprint(i) {
			t.Fatalf("record %s came in place of %d", got, i)
		}
	}
}

// closedPort returns an address that refuses connections. Its callers are not
// parallel, so that no other test takes the port.
func (w *network) closedPort() string {
	n := w.start()
	n.Close(ErrClosed, false)
	n.cfg.Broker.Close()
	addr, _ := w.addrs.Load(n.id)
	return addr.(string)
}

func TestSteadyLinkOutlastsSilence(t *testing.T) {
	bothWays(t, func(t *testing.T, w *network) {
		a, b := w.start(within(200*time.Millisecond)), w.start()
		link := a.Link(b.id, Steady)
		link.Hold()
		sendNumbers(link, 0, 100)
		b.wantNumbers(t, 0, 100)

		a.muted.Store(true)
		sendNumbers(link, 100, 200)
		a.awaitDoubt(t, link, true)
		wantError(t, a.call(t, b, "a whole deadline more"), "", ErrUnreachable)
		assert.OK(t, a.Flush(t.Context())) // it does not wait for a doubted link
		sendNumbers(link, 200, 300)

		a.muted.Store(false)
		a.cut()
		b.wantNumbers(t, 100, 300)
		a.awaitDoubt(t, link, false)
		sendNumbers(link, 300, 301)
		b.wantNumbers(t, 300, 301)
		assert.OK(t, link.Err())
	})
}

func TestSteadyLinkOutlastsARefusedPort(t *testing.T) {
	w := &network{t: t}
	a, b := w.start(within(patience/3)), w.start()
	link := a.Link(b.id, Steady)
	sendNumbers(link, 0, 100)
	b.wantNumbers(t, 0, 100)

	addr, _ := w.addrs.Swap(b.id, w.closedPort())
	a.cut()
	sendNumbers(link, 100, 200)
	a.awaitDoubt(t, link, true)
	sendNumbers(link, 200, 300)

	w.addrs.Store(b.id, addr)
	a.awaitDoubt(t, link, false)
	sendNumbers(link, 300, 301)
	b.wantNumbers(t, 100, 301)
	assert.OK(t, link.Err())
}

func TestSteadyLinkFailsWhenItsDoubtedPeerDies(t *testing.T) {
	var dead atomic.Bool
	w := &network{t: t}
	a, gone := w.start(mortal(&dead)), ids.NewNode()
	w.addrs.Store(gone, w.closedPort())
	link := a.Link(gone, Steady)
	ticket := link.Send(KindActor, []byte("lost"), nil)
	a.awaitDoubt(t, link, true)
	if assert.Receive(t, a.suspects) != gone {
		t.Error("the wrong peer was suspected")
	}
	dead.Store(true)
	if lost := assert.Receive(t, a.downs); lost != 1 {
		t.Errorf("%d records were reported lost", lost)
	}
	wantError(t, link.Outcome(ticket), "", errDead, ErrUnreachable, ErrNotDelivered)
}

func TestSteadyLinkToTheDeadFails(t *testing.T) {
	bothWays(t, func(t *testing.T, w *network) {
		var dead atomic.Bool
		dead.Store(true)
		link := w.start(mortal(&dead)).Link(ids.NewNode(), Steady)
		assert.Receive(t, link.Context().Done())
		wantError(t, link.Err(), "", errDead, ErrUnreachable)
	})
}

func TestIdleSteadyLinkLosesNothing(t *testing.T) {
	bothWays(t, func(t *testing.T, w *network) {
		// The acceptor's idle time passes first, and must not end the link.
		a, b := w.start(within(50*time.Millisecond)), w.start(within(10*time.Millisecond))
		for round := range 2 {
			link := a.Link(b.id, Steady)
			sendNumbers(link, 100*round, 100*round+100)
			if lost := assert.Receive(t, a.downs); lost != 0 {
				t.Fatalf("%d records were lost", lost)
			}
			wantError(t, link.Err(), "", protocol.ErrIdle)
			if link.Send(KindActor, []byte("late"), nil) != Refused {
				t.Fatal("a closed link took a record")
			}
		}
		b.wantNumbers(t, 0, 200)
	})
}
