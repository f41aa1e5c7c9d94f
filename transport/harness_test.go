package transport

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/internal/natstest"
	"github.com/troupe-go/troupe/transport/broker"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patience bounds waits that should end at once, and is the links' default deadline.
const patience = 20 * time.Second

var echo = NewProcedure[string, string]("echo")

func wantError(t *testing.T, err error, text string, targets ...error) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want an error with %q", err, text)
	}
	for _, target := range targets {
		if !errors.Is(err, target) {
			t.Fatalf("%q does not match %q", err, target)
		}
	}
}

// network is the nodes of one test.
type network struct {
	t     *testing.T
	nats  []string
	addrs sync.Map
}

func bothWays(t *testing.T, test func(*testing.T, *network)) {
	t.Parallel()
	t.Run("embedded", func(t *testing.T) { t.Parallel(); test(t, &network{t: t}) })
	t.Run("external", func(t *testing.T) {
		t.Parallel()
		test(t, &network{t: t, nats: []string{natstest.Start(t, false)}})
	})
}

type node struct {
	*Endpoint
	id       ids.Node
	records  chan []byte
	downs    chan int // how many records each failed link had lost
	suspects chan ids.Node
	doubts   chan struct{} // OnDoubt has been called
	serve    func(context.Context, string) (string, error)
	muted    atomic.Bool // its frames vanish
	deaf     sync.Mutex  // while it is held, the node reads nothing

	mu      sync.Mutex
	sockets []net.Conn
}

// start runs a node that echoes, after options have changed it.
func (w *network) start(options ...func(*node, *Config)) *node {
	n := &node{id: ids.NewNode(), records: make(chan []byte, 1<<14), downs: make(chan int, 64), suspects: make(chan ids.Node, 64)}
	n.serve = func(_ context.Context, s string) (string, error) { return s, nil }
	b, err := broker.Open(w.t.Context(), broker.Config{NATS: w.nats, Secret: "a secret only for these tests", Dial: n.dial})
	assert.OK(w.t, err)
	w.t.Cleanup(b.Close)
	w.addrs.Store(n.id, b.Addr())
	cfg := Config{
		Broker: b, Self: n.id, Generation: 1, Deadline: patience,
		Dead: func(ids.Node) bool { return false }, Suspect: func(id ids.Node) { n.suspects <- id },
		Resolve: func(_ context.Context, id ids.Node) (string, error) {
			addr, _ := w.addrs.Load(id)
			return addr.(string), nil
		},
	}
	for _, option := range options {
		option(n, &cfg)
	}
	n.Endpoint, n.doubts = New(cfg), make(chan struct{}, 1)
	n.OnDoubt(func(ids.Node) {
		select {
		case n.doubts <- struct{}{}:
		default:
		}
	})
	n.Receive(KindActor, func(*Link) Receiver { return collector{n} })
	echo.Serve(n.Endpoint, func(ctx context.Context, _ ids.Node, s string) (string, error) { return n.serve(ctx, s) })
	w.t.Cleanup(func() { n.Close(ErrClosed, true) })
	assert.OK(w.t, n.Listen(w.t.Context()))
	return n
}

func (n *node) call(t *testing.T, to *node, s string) error {
	got, err := echo.Call(t.Context(), n.Endpoint, to.id, s)
	if err == nil && got != s {
		t.Errorf("%d bytes came back changed", len(s))
	}
	return err
}

func (n *node) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.sockets = append(n.sockets, conn)
	return socket{conn, &n.muted, &n.deaf}, nil
}

// cut closes every socket that the node has dialed.
func (n *node) cut() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, conn := range n.sockets {
		conn.Close()
	}
	n.sockets = nil
}

type socket struct {
	net.Conn
	muted *atomic.Bool
	deaf  *sync.Mutex
}

func (s socket) Read(b []byte) (int, error) {
	s.deaf.Lock()
	s.deaf.Unlock() //nolint:staticcheck // it only waits
	return s.Conn.Read(b)
}

func (s socket) Write(b []byte) (int, error) {
	if s.muted.Load() {
		return len(b), nil
	}
	return s.Conn.Write(b)
}

type collector struct{ n *node }

func (c collector) Receive(payload []byte) error { c.n.records <- payload; return nil }
func (c collector) Pause()                       {}
func (c collector) Down(_ error, lost [][]byte)  { c.n.downs <- len(lost) }
