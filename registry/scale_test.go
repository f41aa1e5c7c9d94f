package registry

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/internal/natstest"
	"github.com/troupe-go/troupe/transport/broker"
)

func TestOnlyHeirsThatSpecsNeedAreKept(t *testing.T) {
	arrangements(t, func(t *testing.T, c *cluster) {
		ctx, a := t.Context(), c.add("a", time.Hour)
		var line []ids.Node // each is the heir of the one before
		last := c.add("0", steady)
		for i := range 5 {
			next := c.add(fmt.Sprint(i+1), steady)
			assert.OK(t, last.Leave(ctx, next.id))
			line, last = append(line, last.id), next
		}
		kept := func(after time.Duration) (dead []ids.Node) {
			t.Helper()
			for range 2 { // the first may take only the records
				assert.OK(t, a.sweepAt(ctx, time.Now().Add(after)))
			}
			return slices.DeleteFunc(slices.Clone(line), func(id ids.Node) bool {
				_, revision, err := a.readLease(ctx, id)
				assert.OK(t, err)
				return revision == 0
			})
		}
		if got := kept(heirsLast + time.Hour/2); len(got) != len(line) {
			t.Fatalf("only %v are kept, while a live node may not have heard of the rest", got)
		}

		const later = heirsLast + 2*time.Hour
		unreadable := a.claim(t, Entry{Name: "newer", Spec: []byte("?")})
		if err := a.sweepAt(ctx, time.Now().Add(later)); err == nil || len(kept(0)) != len(line) {
			t.Fatalf("a spec that cannot be read may name any node: error %v", err)
		}
		assert.OK(t, a.Release(ctx, unreadable))

		needy := a.claim(t, Entry{Name: "x", Spec: []byte(line[1].String())})
		if got := kept(later); !slices.Equal(got, line[1:2]) {
			t.Fatalf("kept %v of %v", got, line)
		}
		if heir := assert.Must(c.add("late", steady).Heir(ctx, line[1])); heir != last.id {
			t.Fatalf("the heir is %v, want %v", heir, last.id)
		}
		assert.OK(t, a.Release(ctx, needy))
		if got := kept(later); len(got) != 0 {
			t.Fatalf("kept %v", got)
		}
	})
}

func TestNodeHearsOnlyOfNamesThatItUses(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t, true)
	c, ctx := &cluster{t: t, nats: []string{server}}, t.Context()
	a, b := c.add("a", time.Hour), c.add("b", time.Hour)
	const many = 3 * maxWatched
	claimAll := func() (all []Entry) {
		for i := range many {
			all = append(all, a.claim(t, Entry{Name: fmt.Sprint(i)}))
		}
		return all
	}
	resolve := func(e Entry) {
		t.Helper()
		if assert.Must(b.Resolve(ctx, e.Name, false)); !b.cached(e.Name) {
			t.Fatalf("%q is not cached", e.Name)
		}
	}
	release := func(e Entry) {
		t.Helper()
		assert.OK(t, a.Release(ctx, e))
		eventually(t, "the cache drops it", func() bool { return !b.cached(e.Name) })
	}
	claimUnheard := func() []Entry {
		t.Helper()
		nc := b.conn.NATS()
		assert.OK(t, nc.Flush())
		before := nc.Stats().InMsgs
		all := claimAll()
		assert.OK(t, nc.Flush())
		if heard := nc.Stats().InMsgs - before; heard >= many { // a claim is two writes
			t.Fatalf("got %d messages for %d claims that it has no use for", heard, many)
		}
		return all
	}

	for _, e := range claimUnheard() { // a few at a time
		resolve(e)
		release(e)
	}
	all := claimUnheard()
	for _, e := range all { // too many at once
		resolve(e)
	}
	b.narrowInterest()
	for _, e := range all[1:] {
		release(e)
	}
	b.narrowInterest()
	release(all[0])
	e := claimUnheard()[0]
	resolve(e)
	release(e)
}

func TestOnlyAFewNodesActOnARumor(t *testing.T) {
	const size = 100
	for _, suspect := range []ids.Node{2, 50, size} {
		var rumored, firstHand int
		for self := ids.Node(1); self <= size; self++ {
			r := &Registry{id: self, born: time.Now()}
			r.watch.init()
			r.view.init(steady)
			for id := ids.Node(1); id <= size; id++ {
				r.view.set(id, nodeState{live: &Member{ID: id}, term: steady})
			}
			if r.suspectMember(suspect, true) != (self != suspect) || r.suspectMember(suspect, true) {
				t.Fatal("each of the others must pass a rumor on, once")
			}
			if r.chooseTargets()[suspect] {
				rumored++
			}
			r.suspectMember(suspect, false)
			if r.suspectMember(suspect, true); r.chooseTargets()[suspect] {
				firstHand++
			}
		}
		if rumored != witnesses || firstHand != size-1 {
			t.Errorf("%d nodes observe %v on a rumor, and %d when their own link breaks", rumored, suspect, firstHand)
		}
	}
}

// BenchmarkThousand has one node do to the store what a cluster of 1,000 would.
func BenchmarkThousand(b *testing.B) {
	const size = 1000
	for _, store := range []string{"memory", "DataDir", "external"} {
		c, cfg := &cluster{t: b, sweepEvery: time.Hour}, broker.Config{}
		switch store {
		case "DataDir":
			cfg.DataDir = b.TempDir()
		case "external":
			c.nats = []string{natstest.Start(b, true)}
		}
		first := c.open(cfg)
		assert.OK(b, c.join(first, "first", time.Hour))
		n, ctx := c.add("n", time.Hour), b.Context()
		revisions := make([]uint64, size)
		everyone := func(b *testing.B, do func(context.Context, int) error) {
			for b.Loop() {
				var wg sync.WaitGroup
				for i := range size {
					wg.Go(func() {
						if err := do(ctx, i); err != nil {
							b.Error(err)
						}
					})
				}
				wg.Wait()
			}
		}
		b.Run(store+"/renew", func(b *testing.B) {
			everyone(b, func(ctx context.Context, i int) (err error) {
				revisions[i], err = n.leases.Swap(ctx, fmt.Sprint("other.", i), encode(leaseRecord{Term: steady}), revisions[i])
				return err
			})
		})
		b.Run(store+"/revision", func(b *testing.B) {
			everyone(b, func(ctx context.Context, _ int) error { _, err := n.leases.Revision(ctx); return err })
		})
		for i := range size {
			assert.Must(n.nodes.Swap(ctx, fmt.Sprint("other.", i), encode(nodeRecord{Member: *n.Self()}), 0))
		}
		b.Run(store+"/records", func(b *testing.B) {
			for b.Loop() {
				for _, err := range n.nodes.Since(ctx, "other", 0) {
					assert.OK(b, err)
				}
			}
		})
	}
}
