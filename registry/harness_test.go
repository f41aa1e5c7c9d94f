package registry

import (
	"context"
	"flag"
	"net"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/internal/natstest"
	"github.com/troupe-go/troupe/transport/broker"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "8") // the tests mostly wait for leases
	goleak.VerifyTestMain(m)
}

const (
	secret = "a-secret-that-only-these-tests-use-0123456789"
	// Nodes that must survive have a lease that no loaded machine outlasts.
	steady = 30 * time.Second
	brief  = time.Second
)

// eventually polls for a state that has no signal.
func eventually(t testing.TB, what string, ok func() bool) {
	t.Helper()
	tick := time.Tick(5 * time.Millisecond)
	for deadline := time.Now().Add(30 * time.Second); !ok(); <-tick {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

// A wire carries a node's outgoing sockets, and can be cut or made deaf.
type wire struct {
	mu    sync.Mutex
	cut   bool
	deaf  bool
	after int // bytes to write before it goes deaf, if positive
	conns []net.Conn
}

func (w *wire) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.cut {
		return nil, syscall.EHOSTUNREACH
	}
	c, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	w.conns = append(w.conns, c)
	return tap{c, w}, nil
}

// set closes the open sockets, unless the wire is going deaf.
func (w *wire) set(cut, deaf bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.cut, w.deaf = cut, deaf; !deaf {
		for _, c := range w.conns {
			c.Close()
		}
		w.conns = nil
	}
}

type tap struct {
	net.Conn
	w *wire
}

// deafAfter has the wire go deaf in the middle of a large write.
func (w *wire) deafAfter(bytes int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.after = bytes
}

func (c tap) Write(p []byte) (int, error) {
	c.w.mu.Lock()
	if c.w.after > 0 {
		c.w.after -= len(p)
		c.w.deaf = c.w.after <= 0
	}
	c.w.mu.Unlock()
	return c.Conn.Write(p)
}

func (c tap) Read(p []byte) (int, error) {
	for {
		n, err := c.Conn.Read(p)
		c.w.mu.Lock()
		deaf := c.w.deaf
		c.w.mu.Unlock()
		if !deaf || err != nil {
			return n, err
		}
	}
}

type cluster struct {
	t          testing.TB
	nats       []string
	seed       string
	sweepEvery time.Duration
}

type node struct {
	*Registry
	broker *broker.Broker
	wire   *wire
	deaths chan Event
}

func arrangements(t *testing.T, test func(*testing.T, *cluster)) {
	t.Parallel()
	t.Run("embedded", func(t *testing.T) {
		t.Parallel()
		test(t, &cluster{t: t})
	})
	t.Run("external", func(t *testing.T) {
		t.Parallel()
		test(t, &cluster{t: t, nats: []string{natstest.Start(t, true)}})
	})
}

func (c *cluster) open(cfg broker.Config) *node {
	c.t.Helper()
	n := &node{wire: &wire{}, deaths: make(chan Event, 100)}
	if cfg.Secret == "" {
		cfg.Secret = secret
	}
	cfg.NATS, cfg.Dial = c.nats, n.wire.dial
	cfg.Store = cfg.Store || c.nats == nil && c.seed == ""
	b, err := broker.Open(c.t.Context(), cfg)
	assert.OK(c.t, err)
	c.t.Cleanup(b.Close)
	if n.broker = b; cfg.Store {
		c.seed = b.Addr()
	}
	return n
}

func (c *cluster) join(n *node, name string, term time.Duration) error {
	r, err := Join(c.t.Context(), Config{
		Broker: n.broker, Self: Member{ID: ids.NewNode(), Name: name}, Join: []string{c.seed}, Lease: term, sweepEvery: c.sweepEvery,
		OwnersIn: func(e *Entry) ([]ids.Node, error) {
			id, err := ids.ParseNode(string(e.Spec))
			return []ids.Node{id}, err
		},
	})
	if err != nil {
		return err
	}
	c.t.Cleanup(r.Close)
	n.Registry = r
	r.Subscribe(func(e Event) {
		if e.Dead {
			if !r.Dead(e.Member.ID) {
				c.t.Error("an event came before Dead showed it")
			}
			n.deaths <- e
		}
	})
	return nil
}

func (c *cluster) add(name string, term time.Duration) *node {
	c.t.Helper()
	n := c.open(broker.Config{})
	assert.OK(c.t, c.join(n, name, term))
	return n
}

func (n *node) crash() {
	n.Close()
	n.broker.Close()
}

func (n *node) names() (names []string) {
	for _, m := range n.Members() {
		names = append(names, m.Name)
	}
	return names
}

func (n *node) claim(t testing.TB, e Entry) Entry {
	t.Helper()
	holder, won, err := n.Claim(t.Context(), e)
	if err != nil || !won {
		t.Fatalf("Claim(%q) = %+v, %v, %v", e.Name, holder, won, err)
	}
	return holder
}
