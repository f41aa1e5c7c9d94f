package tasks_test

import (
	"context"
	"flag"
	"runtime"
	"testing"
	"time"

	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/objects"
	"github.com/troupe-go/troupe/tasks"
	"github.com/troupe-go/troupe/troupetest"
)

var scale = flag.Int("scale", 1, "multiplies the sizes; with 10, a million tasks are queued")

var (
	Inc   = tasks.Define("inc", func(_ ctx, n int) (int, error) { return n + 1, nil })
	Total = tasks.Define("total", func(ctx ctx, refs []objects.Ref[int]) (total int, err error) {
		values, err := objects.GetAll(ctx, refs)
		for _, n := range values {
			total += n
		}
		return total, err
	})
)

// sized runs a test of n things with one worker, and logs the cost of each.
func sized(t *testing.T, n int, test func(w *world, n int)) {
	w := start(t, 1)
	n, began := n**scale, time.Now()
	test(w, n)
	t.Logf("%d at %v each", n, time.Since(began)/time.Duration(n))
}

func TestManyQueuedTasks(t *testing.T) {
	sized(t, scaled(100_000), func(w *world, n int) {
		g, refs := newGate(), make([]objects.Ref[int], n)
		w.held(g, tiny).Release()
		assert.Receive(w, g.entered)
		for i := range refs {
			refs[i] = Inc.Go(w.ctx, w.owner, i)
		}
		assert.Equal(w, "pending", w.owner.Stats().Work.Pending, n+1)
		g.open()
		all, err := objects.GetAll(w.ctx, refs)
		assert.OK(w, err)
		for i, got := range all {
			if got != i+1 {
				w.Fatalf("task %d gave %d", i, got)
			}
		}
		release(refs...)
	})
}

func TestManyTasksThatWaitForOneRefAreCancelled(t *testing.T) {
	sized(t, scaled(50_000), func(w *world, n int) {
		g, refs := newGate(), make([]ref, n)
		input := w.held(g, tiny)
		ctx, cancel := context.WithCancel(w.ctx)
		for i := range refs {
			refs[i] = Next.Then(ctx, w.owner, input)
		}
		spared := Next.Then(w.ctx, w.owner, input)
		cancel()
		w.wantFailure(refs[n-1], "next", context.Canceled)
		g.open()
		w.want(spared, 2)
		release(refs...)
	})
}

func TestTaskWithManyRefArguments(t *testing.T) {
	sized(t, scaled(10_000), func(w *world, n int) {
		refs := make([]objects.Ref[int], n)
		for i := range refs {
			refs[i] = Inc.Go(w.ctx, w.owner, i)
		}
		total, err := Total.Go(w.ctx, w.owner, refs).Get(w.ctx)
		assert.OK(w, err)
		assert.Equal(w, "the total", total, n*(n+1)/2)
		release(refs...)
	})
}

func TestTaskWithManyResults(t *testing.T) {
	sized(t, 3000, func(w *world, n int) {
		refs := Count.Split(w.ctx, w.owner, value{N: n, Size: kib}, n)
		for i, r := range refs {
			w.want(r, i)
		}
		release(refs...)
	})
}

func TestFailureRunsDownALongChainWithoutGrowing(t *testing.T) {
	sized(t, scaled(20_000), func(w *world, n int) {
		g := newGate()
		refs := w.chain(w.seed(tiny, func(ctx ctx, _ int) error { _ = g.pass(ctx); return errBoom }), n)
		g.open()
		_, err := w.fails(refs[n-1], "next", tasks.ErrInputFailed, errBoom)
		assert.Equal(w, "the error is short", len(err.Error()) < 200, true)
		release(refs...)
	})
}

// It is not parallel, since it weighs the heap.
func TestLongLoopKeepsMemoryFlat(t *testing.T) {
	c, n := troupetest.Start(t, 1), scaled(200_000)**scale
	ctx, node := t.Context(), c.Node(0)
	var heap [2]runtime.MemStats
	r := Inc.Go(ctx, node, 0)
	for i := 2; i <= n; i++ {
		next := Inc.Then(ctx, node, r)
		r.Release()
		if r = next; i%1000 == 0 && must(r.Get(ctx)) != i {
			t.Fatalf("step %d has the wrong value", i)
		}
		if i%(n/2) == 0 {
			// The holds of the last few milliseconds are kept until they are known to be released.
			node.ObjectEngine().Nursery.Flush()
			runtime.GC()
			runtime.GC() // and pools until the second collection
			runtime.ReadMemStats(&heap[i/n])
		}
	}
	if grown := int64(heap[1].HeapAlloc - heap[0].HeapAlloc); grown > mib {
		t.Errorf("the heap grew by %d bytes in %d steps", grown, n/2)
	}
}

func TestLongLineageIsRebuiltAndFreed(t *testing.T) {
	w := start(t, 1, mortal)
	n, r := scaled(1000), w.make(1, 33*kib)
	for range n - 1 {
		next := Next.Then(w.ctx, w.owner, r)
		r.Release()
		r = next
	}
	w.settled(r)
	w.owns(1)
	w.replace()
	w.want(r, n)
	assert.Equal(w, "rebuilds", w.rebuilt(), uint64(n))
	r.Release()
	assert.Equal(w, "bytes of lineage", w.owner.Stats().Work.LineageBytes, 0)
}
