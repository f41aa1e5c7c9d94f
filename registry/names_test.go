package registry

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/registry/kv"
	"github.com/troupe-go/troupe/transport"
)

func (n *node) entries(t testing.TB) (names []string) {
	t.Helper()
	for e, err := range n.Entries(t.Context()) {
		assert.OK(t, err)
		names = append(names, e.Name)
	}
	slices.Sort(names)
	return names
}

func (n *node) cached(name string) bool {
	_, ok := n.Cached(name)
	return ok
}

func TestClaimResolveRelease(t *testing.T) {
	arrangements(t, func(t *testing.T, c *cluster) {
		ctx, a, b := t.Context(), c.add("a", steady), c.add("b", steady)
		for _, name := range []string{"plain", "*", "a.b >\r\n", "\xff\x00", strings.Repeat("n", MaxName)} {
			e := a.claim(t, Entry{Name: name, Type: "t\xfe", Actor: ids.ID{Node: a.id, Seq: 7}, Spec: []byte("\n\x00")})
			if got := assert.Must(b.Resolve(ctx, name, false)); !reflect.DeepEqual(got, e) || e.Node != a.id || e.Born != e.Epoch || !b.cached(name) {
				t.Fatalf("got %+v, want %+v, cached %v", got, e, b.cached(name))
			}
			_, err := b.Resolve(ctx, name, true)
			assert.Is(t, err, ErrNotFound)
			assert.OK(t, a.Release(ctx, e))
			eventually(t, "the cache drops it", func() bool { return !b.cached(name) })
			_, err = b.Resolve(ctx, name, false)
			assert.Is(t, err, ErrNotFound)

			next := b.claim(t, Entry{Name: name})
			assert.OK(t, a.Release(ctx, e))
			if got := assert.Must(a.Resolve(ctx, name, false)); got.Epoch != next.Epoch || next.Born <= e.Epoch {
				t.Fatalf("an old release changed %+v to %+v", next, got)
			}
			assert.OK(t, b.Release(ctx, next))
		}
		if keys := assert.Must(a.Store().Keys(ctx, "")); len(keys) != 0 {
			t.Fatalf("left behind: %q", keys)
		}
		for _, name := range []string{"", strings.Repeat("n", MaxName+1)} {
			if _, _, err := a.Claim(ctx, Entry{Name: name}); err == nil {
				t.Errorf("claimed a name of %d bytes", len(name))
			}
		}
		_, _, err := a.Claim(ctx, Entry{Name: "big", Spec: make([]byte, a.Store().MaxValue())})
		assert.Is(t, err, kv.ErrTooLarge)
	})
}

func TestClaimByANodeThatIsNoMemberMatchesErrClosed(t *testing.T) {
	arrangements(t, func(t *testing.T, c *cluster) {
		c.add("a", steady)
		b := c.add("b", steady)
		assert.OK(t, b.Leave(t.Context(), 0))
		_, _, err := b.Claim(t.Context(), Entry{Name: "x"})
		assert.Is(t, err, transport.ErrClosed)
		assert.Is(t, b.AwaitLease(t.Context()), transport.ErrClosed)
	})
}

func TestOneClaimWins(t *testing.T) {
	arrangements(t, func(t *testing.T, c *cluster) {
		nodes := []*node{c.add("a", steady), c.add("b", steady), c.add("c", steady)}
		for round := range 30 {
			var wg sync.WaitGroup
			holders, wins := make([]Entry, 6), make(chan *node, 6)
			for i := range holders {
				wg.Go(func() {
					n := nodes[i%3]
					holder, won, err := n.Claim(t.Context(), Entry{Name: "x", Quiet: round%2 == 0, Actor: ids.ID{Seq: uint64(i)}})
					if holders[i] = holder; err != nil {
						t.Error(err)
					} else if won {
						wins <- n
					}
				})
			}
			wg.Wait()
			if len(wins) != 1 || slices.ContainsFunc(holders, func(e Entry) bool { return !reflect.DeepEqual(e, holders[0]) }) {
				t.Fatalf("%d winners, holders %+v", len(wins), holders)
			}
			assert.OK(t, (<-wins).Release(t.Context(), holders[0]))
		}
	})
}

func TestNamesOfADeadNode(t *testing.T) {
	arrangements(t, func(t *testing.T, c *cluster) {
		ctx, a, b, gone := t.Context(), c.add("a", steady), c.add("b", steady), c.add("gone", steady)
		gone.claim(t, Entry{Name: "mortal"})
		gone.claim(t, Entry{Name: "quiet", Quiet: true})
		old := gone.claim(t, Entry{Name: "lasting", Actor: ids.ID{Seq: 9}, Spec: []byte("one")})
		assert.Must(a.Resolve(ctx, "lasting", false))
		if got := a.entries(t); !slices.Equal(got, []string{"lasting", "mortal"}) {
			t.Fatalf("entries %q", got)
		}
		assert.OK(t, gone.Leave(ctx, 0))

		_, err := a.Resolve(ctx, "mortal", false)
		assert.Is(t, err, ErrNotFound)
		if got := a.entries(t); !slices.Equal(got, []string{"lasting"}) || a.cached("lasting") {
			t.Fatalf("entries %q, cached %v", got, a.cached("lasting"))
		}
		b.claim(t, Entry{Name: "mortal"})
		b.claim(t, Entry{Name: "quiet", Quiet: true})
		if holder, won, err := b.Claim(ctx, Entry{Name: "lasting"}); err != nil || won || !reflect.DeepEqual(holder, old) {
			t.Fatal(holder, won, err)
		}
		moved, won, err := a.TakeOver(ctx, old, []byte("two"))
		if err != nil || !won || moved.Node != a.id || moved.Born != old.Born || moved.Actor != old.Actor || moved.Epoch <= old.Epoch {
			t.Fatal(moved, won, err)
		}
		if holder, won, err := b.TakeOver(ctx, old, nil); err != nil || won || !reflect.DeepEqual(holder, moved) || b.cached("quiet") {
			t.Fatal(holder, won, err)
		}
	})
}

func TestAbandonedChangesAreUndone(t *testing.T) {
	arrangements(t, func(t *testing.T, c *cluster) {
		a, b := c.add("a", steady), c.add("b", steady)
		old := a.claim(t, Entry{Name: "moved", Spec: []byte("one")})
		held := b.claim(t, Entry{Name: "released"})
		holderOf := func(name string) ids.Node {
			e, err := a.Resolve(t.Context(), name, false)
			if !errors.Is(err, ErrNotFound) {
				assert.OK(t, err)
			}
			return e.Node
		}

		b.wire.deafAfter(32 << 10) // its values arrive, and their answers do not
		ctx, cancel := context.WithCancel(t.Context())
		results := make(chan error, 2)
		go func() { _, _, err := b.Claim(ctx, Entry{Name: "new", Spec: make([]byte, 64<<10)}); results <- err }()
		eventually(t, "the claim is written", func() bool { return holderOf("new") == b.id })
		go func() { _, _, err := b.TakeOver(ctx, old, []byte("two")); results <- err }()
		eventually(t, "the takeover is written", func() bool { return holderOf("moved") == b.id })
		cancel()
		assert.Is(t, <-results, context.Canceled)
		assert.Is(t, <-results, context.Canceled)
		assert.Is(t, b.Release(ctx, held), context.Canceled)

		b.wire.set(false, false)
		eventually(t, "all are settled", func() bool {
			return holderOf("new") == 0 && holderOf("released") == 0 && holderOf("moved") == a.id
		})
		if e := assert.Must(a.Resolve(t.Context(), "moved", false)); string(e.Spec) != "one" || e.Born != old.Born {
			t.Fatalf("restored as %+v", e)
		}
	})
}

func TestSweep(t *testing.T) {
	arrangements(t, func(t *testing.T, c *cluster) {
		c.sweepEvery = 100 * time.Millisecond
		ctx, a := t.Context(), c.add("a", 5*brief)
		first, second, third := c.add("first", steady), c.add("second", steady), c.add("third", steady)
		first.claim(t, Entry{Name: "mortal"})
		first.claim(t, Entry{Name: "quiet", Quiet: true})
		first.claim(t, Entry{Name: "lasting", Spec: []byte{1}})
		assert.OK(t, first.Leave(ctx, second.id))
		assert.OK(t, second.Leave(ctx, third.id))
		left := func(data, nodes, leases int) func() bool {
			return func() bool {
				a.hold.bell.ring() // the sweep tells the time by this node's renewals
				return len(assert.Must(a.data.Keys(ctx, ""))) == data && len(assert.Must(a.nodes.Keys(ctx, ""))) == nodes &&
					len(assert.Must(a.leases.Keys(ctx, ""))) == leases
			}
		}
		eventually(t, "only the heirs are left", left(1, 2, 6))
		assert.OK(t, a.sweep(ctx))
		late := c.add("late", steady)
		if assert.Must(late.Heir(ctx, first.id)) != third.id || assert.Must(late.Heir(ctx, second.id)) != third.id {
			t.Fatal("an heir was forgotten")
		}
		assert.OK(t, third.Leave(ctx, 0))
		assert.OK(t, late.Leave(ctx, 0))
		// A node that crashed while it was joining.
		assert.Must(a.leases.Swap(ctx, leaseKey(ids.NewNode()), encode(leaseRecord{Term: minLease}), 0))
		eventually(t, "nothing is left", left(1, 1, 2))
	})
}

func fillWith(r *Registry, e Entry, meanwhile func(key string)) {
	key := nameKey(e.Name, false)
	assert.Must(r.fillCache(key, false, func() (Entry, error) { meanwhile(key); return e, nil }))
}

func TestCache(t *testing.T) {
	r := (&cluster{t: t}).add("a", steady)
	fillWith(r.Registry, Entry{Name: "x", Epoch: 1}, func(key string) { r.cache.changed(kv.Item{Key: key, Revision: 2}) })
	fillWith(r.Registry, Entry{Name: "y", Epoch: 1}, func(string) {})
	if r.cached("x") || !r.cached("y") {
		t.Fatal("an answer that was overtaken must not be cached, and others must")
	}
	name := strings.Repeat("y", 1)
	if n := testing.AllocsPerRun(100, func() { r.Cached(name) }); n != 0 {
		t.Errorf("Cached allocates %v times", n)
	}
	spec := make([]byte, 1<<20)
	for i := range 200 {
		fillWith(r.Registry, Entry{Name: fmt.Sprint(i), Epoch: 1, Spec: spec}, func(string) {})
	}
	if n := len(r.cache.byKey); n > maxCachedBytes>>20 || !r.cached("199") || len(r.cache.fills) != 0 {
		t.Fatalf("%d entries", n)
	}
}

func FuzzEntry(f *testing.F) {
	f.Add("name", encodeEntry(Entry{Name: "a", Spec: []byte("b")}))
	f.Fuzz(func(t *testing.T, name string, data []byte) {
		_, _ = decodeEntry(kv.Item{Value: data})
		e := assert.Must(decodeEntry(kv.Item{Value: encodeEntry(Entry{Name: name, Spec: data}), Revision: 3}))
		if e.Name != name || string(e.Spec) != string(data) || e.Born != 3 {
			t.Fatalf("got %+v", e)
		}
	})
}

func BenchmarkNames(b *testing.B) {
	c := &cluster{t: b}
	a, other := c.add("a", 0), c.add("b", 0)
	a.claim(b, Entry{Name: "hits"})
	for name, op := range map[string]func(){
		"Held":         func() { a.Held() },
		"Cached":       func() { a.Cached("hits") },
		"Resolve":      func() { assert.Must(other.Resolve(b.Context(), "hits", false)) },
		"ClaimRelease": func() { assert.OK(b, other.Release(b.Context(), other.claim(b, Entry{Name: "x"}))) },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				op()
			}
		})
	}
}
