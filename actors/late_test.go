package actors_test

import (
	"context"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/internal/nodetest"
)

// dam holds back what arrives on the sockets that a node has dialed so far.
type dam struct {
	mu    sync.Mutex
	gates []*sync.RWMutex
}

type dammed struct {
	net.Conn
	gate sync.RWMutex
}

func (c *dammed) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.gate.RLock()
	defer c.gate.RUnlock()
	return n, err
}

func (d *dam) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	c := &dammed{Conn: conn}
	d.gates = append(d.gates, &c.gate)
	return c, nil
}

func (d *dam) close() (open func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	gates := d.gates
	for _, g := range gates {
		g.Lock()
	}
	return sync.OnceFunc(func() {
		for _, g := range gates {
			g.Unlock()
		}
	})
}

// newDammedWorld has a host that gives up its link long before the caller does.
func newDammedWorld(t *testing.T) (*world, *dam) {
	d := new(dam)
	return newWorld(t, nodetest.Embedded,
		nodetest.Only(0, func(cfg *troupe.Config) { cfg.Dial, cfg.LinkTimeout = d.dial, 10*time.Minute }),
		nodetest.Only(1, func(cfg *troupe.Config) { cfg.LinkTimeout = brief })), d
}

var (
	// Breed returns a new actor, and leaves its own handle to that in bred.
	Breed = actors.Query(Puppet, "breed", func(_ *puppet, ctx context.Context) (handle, error) {
		h, err := Puppet.Spawn(ctx, troupe.From(ctx), 0)
		bred <- h
		return h, err
	})
	bred = make(chan handle, 1)
)

// The host gives up the link and recalls its loan, and only then does the reply arrive.
func TestReplyThatOutlivedItsRefsIsAFailure(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"Spawn", "Call"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, d := newDammedWorld(t)
			h := w.spawn(t, actors.Named("breeder"))
			w.wantSum(t, h, 0, 0)
			open := d.close()
			defer open()
			result := async(func() error {
				if name == "Spawn" {
					return assert.ErrOf(Puppet.Spawn(w.ctx, w.here, 0, w.onThere()))
				}
				return assert.ErrOf(Breed.Call(w.ctx, h))
			})
			w.Await(w.there, "the reply has left", func(s troupe.Stats) bool { return s.Objects.Loans == 1 })
			w.Await(w.there, "its loan is recalled", func(s troupe.Stats) bool { return s.Objects.Loans == 0 })
			if name == "Call" {
				assert.Receive(t, bred).Release()
			}
			w.Await(w.there, "nothing holds its actor", func(s troupe.Stats) bool { return s.Objects.Anchors == 0 })
			open()
			wantErr(t, assert.Receive(t, result), troupe.ErrUnreachable, actors.ErrOutcomeUnknown)
		})
	}
}

// Tail yields one item, and takes its cancellation for an ordinary end if n is 0.
var Tail = actors.StreamMethod(Puppet, "tail", func(_ *puppet, ctx context.Context, n int, yield func(int) error) error {
	if err := yield(n); err != nil {
		return err
	}
	if <-ctx.Done(); n == 0 {
		return nil
	}
	return ctx.Err()
})

// interrupted returns how a Tail ends if interrupt is called after its item.
func (w *world) interrupted(h handle, n int, interrupt func()) error {
	for _, err := range Tail.Go(w.ctx, h, n).Values(w.ctx) {
		if err != nil {
			return err
		}
		interrupt()
	}
	return nil
}

// A stream's end travels apart from the news of its link or of its actor, and may be first.
func TestInterruptedStreamEndsWithTheCause(t *testing.T) {
	t.Parallel()
	for n, name := range []string{"link, nil", "link, cancelled"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, d := newDammedWorld(t)
			h, other := w.spawn(t, actors.Named("tail")), w.spawn(t, actors.Named("other"))
			w.wantSum(t, other, 0, 0)
			open := func() {}
			err := w.interrupted(h, n, func() {
				open = d.close()
				go w.add(other) //nolint:errcheck // its reply goes unacknowledged, so the host gives up
			})
			open()
			wantErr(t, err, troupe.ErrUnreachable, actors.ErrOutcomeUnknown)
		})
	}
	t.Run("close", func(t *testing.T) {
		apart(t, func(t *testing.T, w *world) {
			err := w.interrupted(w.spawn(t), 0, func() { _ = w.there.Shutdown(nodetest.Within(t, brief/4)) })
			wantErr(t, err, actors.ErrDied, actors.ErrOutcomeUnknown)
		})
	})
	t.Run("kill", func(t *testing.T) {
		everywhere(t, func(t *testing.T, w *world) {
			for i := range 40 {
				h := w.spawn(t)
				wantErr(t, w.interrupted(h, i%2, func() { assert.OK(t, h.Kill(w.ctx)) }), actors.ErrDied, actors.ErrOutcomeUnknown)
			}
		})
	})
}
