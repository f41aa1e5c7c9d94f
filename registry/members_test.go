package registry

import (
	"context"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/internal/natstest"
	"github.com/troupe-go/troupe/registry/internal/natscluster"
	"github.com/troupe-go/troupe/registry/kv"
	"github.com/troupe-go/troupe/transport/broker"
)

func TestJoinDrainLeave(t *testing.T) {
	arrangements(t, func(t *testing.T, c *cluster) {
		ctx := t.Context()
		b, a := c.add("b", steady), c.add("a", steady)
		c.seed = a.broker.Addr() // any running node will do
		n := c.open(broker.Config{})
		self := Member{
			ID: ids.NewNode(), Name: "c *.>", Addr: n.broker.Addr(), Actors: []string{"x"}, Tasks: []string{"y"},
			CPUs: 1.5, Resources: map[string]float64{"gpu": 2}, Labels: map[string]string{"zone": "é"},
		}
		n.Registry = assert.Must(Join(ctx, Config{Broker: n.broker, Self: self, Join: []string{c.seed}}))
		defer n.Close()
		if got := n.names(); !slices.Equal(got, []string{"a", "b", self.Name}) || !n.Held() || n.Generation() != b.Generation() {
			t.Fatalf("members %q, held %v", got, n.Held())
		}
		if got := assert.Must(b.Member(ctx, self.ID)); !reflect.DeepEqual(*got, self) {
			t.Fatalf("got %+v, want %+v", got, self)
		}
		_, err := b.Member(ctx, ids.NewNode())
		assert.Is(t, err, ErrDead)

		assert.OK(t, n.Drain(ctx))
		assert.OK(t, b.Refresh(ctx))
		if !assert.Must(b.Member(ctx, self.ID)).Leaving || !n.Self().Leaving {
			t.Fatal("not leaving")
		}
		assert.OK(t, n.Leave(ctx, a.id))
		if e := assert.Receive(t, b.deaths); e.Member.ID != self.ID || e.Heir != a.id || assert.Must(a.Heir(ctx, self.ID)) != a.id {
			t.Fatalf("event %+v", e)
		}
		_, err = b.Member(ctx, self.ID)
		assert.Is(t, err, ErrDead)
		assert.Is(t, n.AwaitLease(ctx), ErrEvicted)
		if n.Held() || n.wasEvicted() || len(b.Members()) != 2 {
			t.Fatal("Leave must end the lease, and is no eviction")
		}
	})
}

func TestNodeNames(t *testing.T) {
	arrangements(t, func(t *testing.T, c *cluster) {
		a, b := c.add("a", steady), c.add("b", brief)
		n := c.open(broker.Config{})
		assert.Is(t, c.join(n, "a", steady), ErrNodeNameTaken)
		b.crash()
		assert.OK(t, c.join(n, "b", steady))
		if e := assert.Receive(t, a.deaths); e.Member.ID != b.id || !slices.Equal(n.names(), []string{"a", "b"}) {
			t.Fatalf("event %+v, members %q", e, n.names())
		}
	})
}

func TestRunOfCrashedNodes(t *testing.T) {
	arrangements(t, func(t *testing.T, c *cluster) {
		a := c.add("a", steady)
		var doomed []*node
		for i := range 2 * neighbours {
			doomed = append(doomed, c.add(fmt.Sprint(i), 2*brief))
		}
		began := time.Now()
		for _, n := range doomed {
			n.Close()
		}
		for range doomed {
			assert.Receive(t, a.deaths)
		}
		t.Logf("with a lease of %v, all were dead after %v", 2*brief, time.Since(began))
		if !slices.Equal(a.names(), []string{"a"}) {
			t.Fatalf("members %q", a.names())
		}
	})
}

func TestCutOffNodeIsEvicted(t *testing.T) {
	arrangements(t, func(t *testing.T, c *cluster) {
		a, b := c.add("a", steady), c.add("b", brief)
		b.wire.set(true, false)
		a.Suspect(b.id)
		assert.Receive(t, a.deaths)
		if b.Held() {
			t.Fatal("a dead node holds its lease")
		}
		b.wire.set(false, false)
		assert.Receive(t, b.Evicted())
		assert.Is(t, b.AwaitLease(t.Context()), ErrEvicted)
		_, _, err := b.Claim(t.Context(), Entry{Name: "x"})
		assert.Is(t, err, ErrEvicted)
		b.Close()
		assert.OK(t, c.join(b, "b", steady))
	})
}

func TestDeathMissedWhileCutOff(t *testing.T) {
	t.Parallel()
	c := &cluster{t: t, sweepEvery: 200 * time.Millisecond}
	a, b, gone := c.add("a", brief*5), c.add("b", steady), c.add("gone", steady)
	assert.Must(b.Member(t.Context(), gone.id))
	b.wire.set(true, false)
	assert.OK(t, gone.Leave(t.Context(), a.id))
	eventually(t, "the record is swept", func() bool { return len(assert.Must(a.nodes.Keys(t.Context(), nodePrefix))) == 2 })
	b.wire.set(false, false)
	if e := assert.Receive(t, b.deaths); e.Member.ID != gone.id || e.Heir != a.id {
		t.Fatalf("event %+v", e)
	}
}

func TestStoreRestartsOnItsDataDir(t *testing.T) {
	t.Parallel()
	c, dir, ctx := &cluster{t: t}, t.TempDir(), t.Context()
	s := c.open(broker.Config{DataDir: dir})
	assert.OK(t, c.join(s, "store", time.Hour))
	a, b := c.add("a", 2*brief), c.add("b", 2*brief)
	held := a.claim(t, Entry{Name: "x"})
	s.crash()
	began := time.Now()
	eventually(t, "the leases are long over", func() bool { return !a.Held() && !b.Held() && time.Since(began) > 2*brief })

	s2 := c.open(broker.Config{Store: true, DataDir: dir, Listen: c.seed})
	assert.OK(t, c.join(s2, "store", time.Hour))
	assert.OK(t, a.AwaitLease(ctx))
	assert.OK(t, b.AwaitLease(ctx))
	if e := assert.Receive(t, a.deaths); e.Member.ID != s.id {
		t.Fatalf("%s died", e.Member.Name)
	}
	if got := assert.Must(b.Resolve(ctx, "x", false)); got.Epoch != held.Epoch || s2.Generation() != s.Generation() || !b.Store().Durable() {
		t.Fatalf("got %+v, want %+v", got, held)
	}
}

func TestNewGenerationEvicts(t *testing.T) {
	t.Parallel()
	c := &cluster{t: t}
	s, a := c.add("store", steady), c.add("a", steady)
	s.crash()
	s2 := c.open(broker.Config{Store: true, Listen: c.seed})
	assert.OK(t, c.join(s2, "store", steady))
	if _, err := a.Store().Swap(t.Context(), "k", nil, 0); err == nil {
		t.Fatal("wrote to another generation")
	}
	assert.Receive(t, a.Evicted())
	a.Close()
	assert.OK(t, c.join(a, "a", steady))
	if a.Generation() == s.Generation() || a.Generation() != s2.Generation() {
		t.Fatal("wrong generation")
	}
}

func TestStoreGone(t *testing.T) {
	t.Parallel()
	c := &cluster{t: t}
	s, a, b := c.add("store", steady), c.add("a", time.Hour), c.add("b", brief)
	s.crash()
	assert.OK(t, a.Drain(t.Context()))
	assert.OK(t, a.Leave(t.Context(), b.id))
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	assert.Is(t, b.Refresh(ctx), context.DeadlineExceeded)
	_, err := b.Resolve(t.Context(), "x", false)
	assert.Is(t, err, ErrStoreUnavailable)
}

func TestThreeServers(t *testing.T) {
	t.Parallel()
	c, ctx, servers := &cluster{t: t}, t.Context(), natscluster.Start(t)
	for _, s := range servers {
		c.nats = append(c.nats, s.ClientURL())
	}
	a, b := c.add("a", 0), c.add("b", 0)
	if a.data.Replicas() != 3 || a.nodes.Replicas() != 3 || a.leases.Replicas() != 3 {
		t.Fatal("not replicated")
	}
	e := a.claim(t, Entry{Name: "x"})
	servers[0].Shutdown()
	if got := assert.Must(b.Resolve(ctx, "x", false)); got.Epoch != e.Epoch {
		t.Fatalf("got %+v, want %+v", got, e)
	}
	assert.OK(t, a.Leave(ctx, b.id))
	b.claim(t, Entry{Name: "x"})
	if e := assert.Receive(t, b.deaths); e.Member.ID != a.id || e.Heir != b.id {
		t.Fatalf("event %+v", e)
	}
	assert.OK(t, b.AwaitLease(ctx))
}

func TestBadJoins(t *testing.T) {
	t.Parallel()
	c := &cluster{t: t}
	c.add("a", steady)
	assert.Is(t, c.join(c.open(broker.Config{Secret: secret + "x"}), "b", 0), broker.ErrWrongSecret)
	if err := c.join(c.open(broker.Config{Cluster: "other"}), "b", 0); err == nil || !strings.Contains(err.Error(), "Cluster") {
		t.Errorf("another cluster: %v", err)
	}
	n := c.open(broker.Config{})
	for want, cfg := range map[string]Config{
		"Lease":  {Lease: -1},
		"Name":   {Self: Member{Name: strings.Repeat("x", MaxName+1)}},
		"UTF-8":  {Self: Member{Labels: map[string]string{"a": "\xff"}}},
		"finite": {Self: Member{CPUs: math.NaN()}},
		"Join":   {},
		"large":  {Join: []string{c.seed}, Self: Member{Tasks: []string{strings.Repeat("x", 9<<20)}}},
	} {
		cfg.Broker, cfg.Self.ID = n.broker, ids.NewNode()
		if _, err := Join(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want an error about %s, got %v", want, err)
		}
	}
	closed := c.open(broker.Config{})
	closed.broker.Close()
	good := c.seed
	c.seed = closed.broker.Addr()
	assert.Is(t, c.join(n, "b", 0), broker.ErrRefused)
	assert.Must(Join(t.Context(), Config{Broker: n.broker, Self: Member{ID: ids.NewNode()}, Join: []string{c.seed, good}})).Close()

	plain := &cluster{t: t, nats: []string{natstest.Start(t, false)}}
	assert.Is(t, plain.join(plain.open(broker.Config{}), "a", 0), kv.ErrNoJetStream)
}

func BenchmarkJoinAlone(b *testing.B) {
	for range b.N {
		b.StopTimer()
		c := &cluster{t: b}
		n := c.open(broker.Config{})
		b.StartTimer()
		assert.OK(b, c.join(n, "a", 0))
		b.StopTimer()
		n.crash()
	}
}
