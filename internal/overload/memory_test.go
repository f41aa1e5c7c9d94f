//go:build linux

package overload_test

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"testing"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/internal/nodetest"
	"github.com/troupe-go/troupe/objects"
	"github.com/troupe-go/troupe/troupetest"
)

var (
	// Scatter reads back every result of a Split.
	Scatter = actors.Command(Agent, "scatter", func(_ *agent, ctx ctx, f flood) error {
		for n, r := range Generate.Split(ctx, troupe.From(ctx), f, f.Count) {
			if it, err := r.Get(ctx); err != nil {
				return err
			} else if it.N != n || len(it.Load) != f.Size {
				return fmt.Errorf("result %d is item %d, of %d bytes", n, it.N, len(it.Load))
			}
			r.Release()
		}
		return nil
	})
	// Litter has many goroutines put values and drop the refs. It returns the most objects seen.
	Litter = actors.Method(Agent, "litter", func(_ *agent, turn ctx, count int) (most int, _ error) {
		node, width := troupe.From(turn), 8*runtime.GOMAXPROCS(0)
		for range 4 {
			var wg sync.WaitGroup
			for range width {
				wg.Go(func() {
					for n := range count / 4 / width {
						assert.Must(objects.Put(context.Background(), node, n))
					}
				})
			}
			wg.Wait()
			most = max(most, node.Stats().Objects.Owned)
		}
		return most, nil
	})
)

// expectPeaks fails the test if a child has had more resident memory than a limit in MiB.
func (w *world) expectPeaks(t *testing.T, limit int) {
	t.Helper()
	for _, h := range []actors.Handle[*agent]{w.producer, w.consumer} {
		peak := assert.Must(Progress.Call(w.ctx, h, true)).Peak
		if t.Logf("%v: %d MiB", h, peak); peak > limit && !nodetest.Race() {
			t.Errorf("want at most %d", limit)
		}
	}
}

func TestSplitsSmallResultsStayWithinObjectMemory(t *testing.T) {
	w, f := start(t, troupetest.Durable(), lowLimits...), flood{Count: pick(6000, 60_000), Size: 30 * kib}
	assert.Must(0, Prepare.Call(w.ctx, w.consumer, f))
	assert.Must(Progress.Call(w.ctx, w.consumer, true))
	if err := Scatter.Call(w.ctx, w.producer, f); err != nil {
		t.Fatal(err)
	}
	w.expectPeaks(t, 2*32+100+f.Count/kib)
}

func TestDroppedRefsAreFreedAsFastAsTheyAreMade(t *testing.T) {
	if !*long {
		t.Skip("it takes millions of refs to tell: use -long")
	}
	const count = 20_000_000
	w := start(t, troupetest.Durable())
	most := assert.Must(Litter.Call(w.ctx, w.producer, count))
	if t.Logf("%d objects at most", most); most > count/10 {
		t.Errorf("want a small part of the %d that were put", count)
	}
	w.expectPeaks(t, 1024)
	w.expectNoDeath(t)
}

func TestValuesMakeWayForTheRecordsOfOthers(t *testing.T) {
	const limit = 16 * mib
	node := troupetest.Start(t, 1, troupetest.Configure(func(_ int, cfg *troupe.Config) { cfg.ObjectMemory = limit })).Node(0)
	ctx, release := objects.Scope(t.Context())
	defer release()
	for n := range limit / 2 / 250 {
		assert.Must(objects.Put(ctx, node, n))
	}
	for range 12 {
		assert.Must(objects.Put(ctx, node, make([]byte, mib)))
	}
	if s := node.Stats().Objects.Store; s.Memory > limit/2 {
		t.Errorf("values have %d bytes, though records take half of the %d", s.Memory, limit)
	}
}
