package actors_test

import (
	"context"
	"net"
	"runtime"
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

// Breed returns the only strong handle to a new actor.
var Breed = actors.Query(Puppet, "breed", func(_ *puppet, ctx context.Context) (handle, error) {
	return Puppet.Spawn(ctx, troupe.From(ctx), 0)
})

// The host gives up the link and recalls its loan, and only then does the reply arrive.
func TestReplyThatOutlivedItsRefsIsAFailure(t *testing.T) {
	t.Parallel()
	for name, ask := range map[string]func(*world, handle) error{
		"Spawn": func(w *world, _ handle) error {
			return assert.ErrOf(Puppet.Spawn(w.ctx, w.here, 0, w.onThere()))
		},
		"Call": func(w *world, h handle) error { return assert.ErrOf(Breed.Call(w.ctx, h)) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var d dam
			w := newWorld(t, nodetest.Embedded,
				nodetest.Only(0, func(cfg *troupe.Config) { cfg.Dial, cfg.LinkTimeout = d.dial, 10*time.Minute }),
				nodetest.Only(1, func(cfg *troupe.Config) { cfg.LinkTimeout = brief }))
			h := w.spawn(t, actors.Named("breeder"))
			w.wantSum(t, h, 0, 0)
			open := d.close()
			defer open()
			result := async(func() error { return ask(w, h) })
			w.Await(w.there, "the reply has left", func(s troupe.Stats) bool { return s.Objects.Loans == 1 })
			w.Await(w.there, "its handle is given up", func(s troupe.Stats) bool {
				runtime.GC() // for the handle that Breed made
				return s.Objects.Loans+s.Objects.Anchors == 0
			})
			open()
			wantErr(t, assert.Receive(t, result), troupe.ErrUnreachable, actors.ErrOutcomeUnknown)
		})
	}
}
