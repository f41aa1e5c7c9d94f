package kv

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/internal/natstest"
	"github.com/troupe-go/troupe/internal/run"
	"github.com/troupe-go/troupe/registry/internal/natscluster"
	"github.com/troupe-go/troupe/transport/broker"
)

func connect(t *testing.T, url string, extra ...nats.Option) *Conn {
	extra = append(extra, nats.ReconnectWait(time.Millisecond), nats.ReconnectJitter(0, 0))
	b := assert.Must(broker.Open(t.Context(), broker.Config{NATS: []string{url}, Options: extra}))
	t.Cleanup(b.Close)
	c := assert.Must(Dial(t.Context(), b.Connector(""), nil))
	t.Cleanup(c.Close)
	return c
}

func open(t *testing.T, c *Conn) *Store {
	return assert.Must(Open(t.Context(), c, Config{Bucket: "b", Create: true, Timeout: time.Second, Patience: time.Minute}))
}

func TestSwapDeleteList(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), open(t, connect(t, natstest.Start(t, true)))
	first := assert.Must(s.Swap(ctx, "a.x", []byte("1"), 0))
	_, err := s.Swap(ctx, "a.x", nil, 0)
	assert.Is(t, err, ErrConflict)
	second := assert.Must(s.Swap(ctx, "a.x", make([]byte, s.MaxValue()), first))
	if value, revision, err := s.Get(ctx, "a.x"); err != nil || revision != second || len(value) != s.MaxValue() {
		t.Fatal(len(value), revision, err)
	}
	_, err = s.Swap(ctx, "a.x", make([]byte, s.MaxValue()+1), second)
	assert.Is(t, err, ErrTooLarge)
	assert.Is(t, s.Delete(ctx, "a.x", first), ErrConflict)
	assert.Is(t, s.Delete(ctx, "a.x", second), nil)
	_, _, err = s.Get(ctx, "a.x")
	assert.Is(t, err, ErrNotFound)
	_, err = s.Swap(ctx, "a.x", nil, second)
	assert.Is(t, err, ErrConflict)

	// Markers that a crash left behind count as absent.
	for _, key := range []string{"a.000", "a.marked"} {
		assert.Must(s.newWrite(kindMarker, key, nil, assert.Must(s.Swap(ctx, key, nil, 0))).Do(ctx))
	}
	var want, got []string
	for i := range 100 {
		want = append(want, fmt.Sprintf("a.%03d", i))
		assert.Must(s.Swap(ctx, want[i], []byte(want[i]), 0))
	}
	assert.Must(s.Swap(ctx, "ab.other", nil, 0))
	for it, err := range s.List(ctx, "a.") {
		assert.Is(t, err, nil)
		got = append(got, string(it.Value))
	}
	if keys := assert.Must(s.Keys(ctx, "a")); !slices.Equal(got, want) || !slices.Equal(keys, want) {
		t.Fatalf("listed %q, keys %q", got, keys)
	}
	for _, key := range []string{"", "a b", "a.*", ">", "a..b", ".a", "a.", barrierKey} {
		if _, err := s.Swap(ctx, key, nil, 0); err == nil {
			t.Errorf("accepted the key %q", key)
		}
	}
}

// lossy breaks the connection instead of delivering the next answer.
type lossy struct{ armed atomic.Bool }

type lossyConn struct {
	net.Conn
	*lossy
}

func (l *lossy) Dial(network, addr string) (net.Conn, error) {
	c, err := net.Dial(network, addr)
	return lossyConn{c, l}, err
}

func (c lossyConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.armed.Swap(false) {
		return 0, net.ErrClosed
	}
	return n, err
}

// A stalled socket or a frozen server may deliver a write long after its repeat has won.
func TestLateCopyOfAWriteBringsNoKeyBack(t *testing.T) {
	t.Parallel()
	ctx, c := t.Context(), connect(t, natstest.Start(t, true))
	s := assert.Must(Open(ctx, c, Config{Bucket: "b", Create: true, Reserve: true}))
	spy := assert.Must(c.NATS().SubscribeSync(s.subjects + "k"))
	made := assert.Must(s.Swap(ctx, "k", []byte("first"), 0))
	assert.OK(t, s.Delete(ctx, "k", assert.Must(s.Swap(ctx, "k", []byte("second"), made))))
	copies, _, _ := spy.Pending()
	for range copies {
		m := assert.Must(spy.NextMsgWithContext(ctx))
		assert.Must(c.NATS().RequestMsgWithContext(ctx, &nats.Msg{Subject: m.Subject, Header: m.Header, Data: m.Data}))
		if it := assert.Must(s.last(ctx, "k")); it.Revision != 0 && !it.Deleted {
			t.Fatalf("the key came back as %q", it.Value)
		}
	}
	if _, _, err := s.Get(ctx, "k"); !errors.Is(err, ErrNotFound) || copies < 3 {
		t.Fatalf("after %d late copies: %v", copies, err)
	}
}

func TestReadersRemoveOnlyOldReservations(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	s := assert.Must(Open(ctx, connect(t, natstest.Start(t, true)), Config{Bucket: "b", Create: true, Reserve: true}))
	w := s.NewWrite("k", nil, 0)
	assert.OK(t, w.reserve(ctx))
	_, _, err := s.Get(ctx, "k")
	assert.Is(t, err, ErrNotFound)
	assert.OK(t, w.publish(ctx), s.NewWrite("abandoned", nil, 0).reserve(ctx))
	s.cfg.Patience = 100 * time.Millisecond
	within, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	if !run.Until(within, func() bool {
		_, _, _ = s.Get(ctx, "abandoned")
		return len(assert.Must(s.Keys(ctx, ""))) == 1
	}) {
		t.Fatal("an old reservation is still there")
	}
}

func TestReservedKeyHasOneWinnerAmongReaders(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	s := assert.Must(Open(ctx, connect(t, natstest.Start(t, true)), Config{Bucket: "b", Create: true, Reserve: true}))
	for round := range 30 {
		var winners atomic.Int32
		key := strconv.Itoa(round)
		assert.Together(t, 8, func(i int) error {
			if i%2 == 0 {
				for {
					if _, _, err := s.Get(ctx, key); !errors.Is(err, ErrNotFound) {
						return err
					}
				}
			}
			_, err := s.Swap(ctx, key, nil, 0)
			if err == nil {
				winners.Add(1)
			} else if errors.Is(err, ErrConflict) {
				return nil
			}
			return err
		})
		assert.Equal(t, "winners", winners.Load(), 1)
	}
}

func TestLostAnswer(t *testing.T) {
	t.Parallel()
	l := &lossy{}
	ctx, s := t.Context(), open(t, connect(t, natstest.Start(t, true), nats.SetCustomDialer(l)))
	for want := uint64(1); want <= 3; want++ {
		l.armed.Store(true)
		if got := assert.Must(s.Swap(ctx, "k", []byte("same"), want-1)); got != want {
			t.Fatalf("revision %d, want %d", got, want)
		}
	}
	l.armed.Store(true)
	assert.Is(t, s.Delete(ctx, "k", 3), nil)
	if keys := assert.Must(s.Keys(ctx, "")); len(keys) != 0 {
		t.Fatalf("left behind: %q", keys)
	}
}

func TestNewerOrReplacedData(t *testing.T) {
	t.Parallel()
	ctx, c := t.Context(), connect(t, natstest.Start(t, true))
	s := open(t, c)
	for want, data := range map[error][]byte{ErrNewerFormat: {format + 1}, ErrDamaged: {format}} {
		ack := assert.Must(s.JetStream().Publish(ctx, s.subjects+"k", data))
		_, _, err := s.Get(ctx, "k")
		assert.Is(t, err, want)
		_, err = s.Swap(ctx, "k", nil, 0)
		assert.Is(t, err, want)
		if info := assert.Must(s.info(ctx)); info.State.LastSeq != ack.Sequence {
			t.Fatal("it was overwritten")
		}
	}
	cfg := assert.Must(s.info(ctx)).Config
	cfg.Metadata[formatKey] = strconv.Itoa(format + 1)
	assert.Must(s.JetStream().UpdateStream(ctx, cfg))
	_, err := Open(ctx, c, Config{Bucket: "b", Create: true})
	assert.Is(t, err, ErrNewerFormat)

	assert.Is(t, s.JetStream().DeleteStream(ctx, s.stream), nil)
	open(t, c)
	assert.Is(t, s.Verify(ctx), ErrReplaced)
	_, err = s.Swap(ctx, "k", nil, 0)
	assert.Is(t, err, ErrStoreUnavailable)
}

func TestKeysPastOnePage(t *testing.T) {
	t.Parallel()
	ctx, c := t.Context(), connect(t, natstest.Start(t, true))
	s := assert.Must(Open(ctx, c, Config{Bucket: "b", Create: true, Memory: true, Timeout: time.Minute}))
	const n = server.JSMaxSubjectDetails + 2*pageOverlap
	for i := range n {
		if key := "k." + strconv.Itoa(i); i%1000 == 999 {
			assert.Must(s.Swap(ctx, key, nil, 0)) // waits for those before it
		} else {
			assert.Is(t, c.NATS().Publish(s.subjects+key, seal(kindValue, token{}, nil)), nil)
		}
	}
	if keys := assert.Must(s.Keys(ctx, "k")); len(keys) != n || len(slices.Compact(keys)) != n || !slices.IsSorted(keys) {
		t.Fatalf("%d keys, want %d", len(keys), n)
	}
}

func increment(ctx context.Context, s *Store) error {
	value, revision, err := s.Get(ctx, "n")
	if err == nil || errors.Is(err, ErrNotFound) {
		_, err = s.Swap(ctx, "n", append(value, 0), revision)
	}
	return err
}

func TestThreeServers(t *testing.T) {
	t.Parallel()
	ctx, servers := t.Context(), natscluster.Start(t)
	stores := make([]*Store, len(servers))
	var wg sync.WaitGroup
	for i, srv := range servers {
		c := connect(t, srv.ClientURL())
		wg.Go(func() { stores[i] = open(t, c) })
	}
	wg.Wait()
	const rounds = 10
	for _, s := range stores {
		if s.Replicas() != 3 || s.Generation() != stores[0].Generation() {
			t.Fatalf("%d replicas, generations %x and %x", s.Replicas(), s.Generation(), stores[0].Generation())
		}
		wg.Go(func() {
			for done := 0; done < rounds; {
				if err := increment(ctx, s); err == nil {
					done++
				} else if !errors.Is(err, ErrConflict) {
					t.Error(err)
					return
				}
			}
		})
	}
	wg.Wait()
	for _, srv := range servers {
		if srv.JetStreamIsStreamLeader(server.DEFAULT_GLOBAL_ACCOUNT, stores[0].stream) {
			srv.Shutdown()
			break
		}
	}
	for _, s := range stores {
		assert.Is(t, increment(ctx, s), nil)
	}
	if value, _, err := stores[0].Get(ctx, "n"); err != nil || len(value) != len(stores)*(rounds+1) {
		t.Fatal(len(value), err)
	}
}

func FuzzUnseal(f *testing.F) {
	f.Add(seal(kindValue, token{1}, []byte("v")))
	f.Fuzz(func(t *testing.T, data []byte) {
		var it Item
		if it.unseal(data) == nil && !slices.Equal(seal(data[1], it.token, it.Value), data) {
			t.Fatalf("%x came back as %+v", data, it)
		}
	})
}

func TestFloodOfOperationsWaitsHereAndNotInTheServer(t *testing.T) {
	t.Parallel()
	s := open(t, connect(t, natstest.Start(t, true)))
	var attempts atomic.Int32
	full := make(chan struct{})
	fill := sync.OnceFunc(func() { close(full) })
	assert.Together(t, 4*maxInFlight, func(int) error {
		return s.do(t.Context(), func(context.Context) error {
			defer attempts.Add(-1)
			if n := attempts.Add(1); n > maxInFlight {
				t.Errorf("%d attempts at once", n)
			} else if n == maxInFlight {
				fill()
			}
			<-full
			return nil
		})
	})
}
