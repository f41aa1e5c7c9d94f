package broker

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/internal/natstest"
)

func next[T any](t *testing.T, c <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-c:
	case <-time.After(patience):
		t.Fatal("nothing came")
	}
	return v
}

// watched is a Line whose hooks, and one subscription, feed channels.
type watched struct {
	*Line
	ups     chan *nats.Conn
	downs   chan struct{}
	trouble chan error
	heard   chan string
}

func hold(t *testing.T, cfg Config, srv *natstest.Server, opts ...nats.Option) watched {
	t.Helper()
	cfg.NATS = []string{srv.ClientURL()}
	w := watched{ups: make(chan *nats.Conn, 100), downs: make(chan struct{}, 100), trouble: make(chan error, 100), heard: make(chan string, 100)}
	var err error
	w.Line, err = Hold(t.Context(), open(t, cfg).Connector("", opts...), Hooks{
		Up: func(nc *nats.Conn) { w.ups <- nc }, Down: func() { w.downs <- struct{}{} },
		Trouble: func(err error) { w.trouble <- err },
	})
	assert.OK(t, err)
	t.Cleanup(w.Close)
	_, err = w.Subscribe(Subscription{Subject: "x", Handle: func(m *nats.Msg) { w.heard <- string(m.Data) }})
	assert.OK(t, err)
	assert.OK(t, w.Flush(t.Context()))
	return w
}

func (w watched) echoes(t *testing.T) {
	t.Helper()
	assert.OK(t, w.Conn().Publish("x", []byte("again")))
	if got := next(t, w.heard); got != "again" {
		t.Fatalf("heard %q", got)
	}
}

func TestLineReplacesAClientThatClosedForGood(t *testing.T) {
	t.Parallel()
	srv := natstest.Run(t, func(o *server.Options) { o.MaxControlLine = 1024 })
	users := make(chan error, 100)
	w := hold(t, Config{Options: []nats.Option{nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { users <- err })}}, srv)
	srv.Reload(func(o *server.Options) { o.MaxPayload = MinPayload })
	first := w.Conn()
	assert.OK(t, first.Publish("x", make([]byte, MinPayload+1)))
	if nc := next(t, w.ups); nc == first || !first.IsClosed() || nc.MaxPayload() != MinPayload {
		t.Fatalf("the first connection is %v, and the limit is %d", first.Status(), nc.MaxPayload())
	}
	wantError(t, next(t, users), errGaveUp, "Maximum Payload Violation")
	w.echoes(t)
}

func TestReconnectsForEverAndBuffersNothing(t *testing.T) {
	t.Parallel()
	var unplugged atomic.Bool
	var refusals atomic.Int32
	var socket atomic.Pointer[net.Conn]
	w := hold(t, Config{Dial: func(ctx context.Context, network, addr string) (net.Conn, error) {
		if unplugged.Load() {
			refusals.Add(1)
			return nil, errors.New("unplugged")
		}
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		socket.Store(&conn)
		return conn, err
	}}, natstest.Run(t, func(*server.Options) {}), nats.ReconnectWait(time.Millisecond), nats.ReconnectJitter(0, 0))
	first := w.Conn()
	unplugged.Store(true)
	(*socket.Load()).Close()
	next(t, w.downs)
	for tick := time.Tick(time.Millisecond); refusals.Load() < 2*nats.DefaultMaxReconnect; <-tick {
		wantError(t, first.Publish("x", []byte("stale")), nats.ErrReconnectBufExceeded)
	}
	unplugged.Store(false)
	if next(t, w.ups) != first {
		t.Fatal("the client gave up")
	}
	w.echoes(t)
}

func TestReconnectsThroughRefusedCredentials(t *testing.T) {
	t.Parallel()
	password := func(p string) func(*server.Options) {
		return func(o *server.Options) { o.Username, o.Password = "user", p }
	}
	srv := natstest.Run(t, password("right"))
	w := hold(t, Config{Options: []nats.Option{nats.UserInfo("user", "right")}}, srv)
	first := w.Conn()
	srv.Reload(password("changed"))
	for range 3 { // by default the client stops at the second
		wantError(t, next(t, w.trouble), nats.ErrAuthorization)
	}
	srv.Reload(password("right"))
	if next(t, w.ups) != first {
		t.Fatal("the client gave up")
	}
	w.echoes(t)
}

// The server objects only after Subscribe has returned.
func TestRefusedSubscriptionIsAnError(t *testing.T) {
	t.Parallel()
	w := hold(t, Config{}, natstest.Run(t, func(o *server.Options) { o.MaxSubs = 1 }))
	_, err := w.Subscribe(Subscription{Subject: "y", Handle: func(*nats.Msg) {}})
	assert.OK(t, err)
	wantError(t, w.Flush(t.Context()), nats.ErrMaxSubscriptionsExceeded, "limits or permissions")
}

func TestOnlyALimitedSubscriptionDrops(t *testing.T) {
	t.Parallel()
	w := hold(t, Config{}, natstest.Run(t, func(*server.Options) {}))
	const size, count = 1 << 20, nats.DefaultSubPendingBytesLimit>>20 + 2
	blocked, got := make(chan struct{}), make(chan struct{}, count)
	for _, s := range []Subscription{
		{Subject: "big", Handle: func(*nats.Msg) { <-blocked }},
		{Subject: "big", Handle: func(*nats.Msg) { <-blocked; got <- struct{}{} }, Unlimited: true},
	} {
		_, err := w.Subscribe(s)
		assert.OK(t, err)
	}
	for range count {
		assert.OK(t, w.Conn().Publish("big", make([]byte, size)))
		assert.OK(t, w.Conn().Flush())
	}
	close(blocked)
	wantError(t, next(t, w.trouble), nats.ErrSlowConsumer)
	for range count {
		next(t, got)
	}
}

func TestTinyMaxPayloadIsRefused(t *testing.T) {
	t.Parallel()
	srv := natstest.Run(t, func(o *server.Options) { o.MaxPayload = MinPayload - 1 })
	_, err := Open(t.Context(), Config{NATS: []string{srv.ClientURL()}})
	wantError(t, err, nil, "max_payload", "16384")
}
