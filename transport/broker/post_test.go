package broker

import (
	"context"
	"fmt"
	"net"
	"sync"
	"testing"
	"time"
)

func TestPostIsBoundedAndIsolated(t *testing.T) {
	t.Parallel()
	a := open(t, Config{})
	b := open(t, Config{Dial: func(ctx context.Context, network, addr string) (net.Conn, error) {
		if addr != a.Addr() {
			<-ctx.Done()
			return nil, ctx.Err()
		}
		return net.Dial(network, addr)
	}})
	sub := subscribe(t, connect(t, a, ""), "x")
	for range 2 * maxLaneCount {
		b.Post("small.test:1", "x", nil)
		b.Post("large.test:1", "x", make([]byte, 4096))
	}
	b.Post("not an address", "x", nil)
	b.posts.mu.Lock()
	for addr, l := range b.posts.lanes {
		if len(l.queue) > maxLaneCount || l.bytes > maxLaneBytes {
			t.Errorf("%d packets of %d bytes wait for %s", len(l.queue), l.bytes, addr)
		}
	}
	b.posts.mu.Unlock()
	b.Post(a.Addr(), "x", []byte("alive"))
	expect(t, sub, "alive")
	within(t, b.Close)
}

func TestPostClosesIdleConnections(t *testing.T) {
	t.Parallel()
	a, b := open(t, Config{}), open(t, Config{})
	b.posts.idle = time.Millisecond
	sub := subscribe(t, connect(t, a, ""), "x")
	for _, text := range []string{"first", "second"} {
		b.Post(a.Addr(), "x", []byte(text))
		expect(t, sub, text)
		within(t, b.posts.running.Wait)
		within(t, b.conns.Wait)
	}
}

func TestPostKeepsFewConnectionsToManyPeers(t *testing.T) {
	t.Parallel()
	a, ended := open(t, Config{}), make(chan struct{}, 100)
	b := open(t, Config{Dial: func(_ context.Context, network, _ string) (net.Conn, error) {
		conn, err := net.Dial(network, a.Addr())
		return watchedConn{conn, sync.OnceFunc(func() { ended <- struct{}{} })}, err
	}})
	b.posts.idle, b.posts.spareIdle = time.Hour, time.Millisecond
	sub := subscribe(t, connect(t, a, ""), "x")
	for i := range 2 * lastingLanes {
		b.Post(fmt.Sprintf("peer%d.test:1", i), "x", []byte("hello"))
		if expect(t, sub, "hello"); i >= lastingLanes {
			within(t, func() { <-ended })
		}
	}
	b.posts.mu.Lock()
	defer b.posts.mu.Unlock()
	if n := len(b.posts.lanes); n != lastingLanes {
		t.Errorf("%d lanes are open, want %d", n, lastingLanes)
	}
}

type watchedConn struct {
	net.Conn
	closed func()
}

func (c watchedConn) Close() error {
	c.closed()
	return c.Conn.Close()
}
