package objects_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/internal/nodetest"
	"github.com/troupe-go/troupe/objects"
	"github.com/troupe-go/troupe/troupetest"
)

func TestReadersOnANodeShareOneFetch(t *testing.T) {
	apart(t, func(w *world) {
		const size = 4 * mib
		var m meter
		reader := w.Add(m.attach)
		r := w.move(w.put(w.a, size, 1), w.a, reader)
		assert.Together(w, 16, func(i int) error {
			if i%4 == 0 { // these give up, and the rest must not notice
				ctx, cancel := context.WithCancel(w.ctx)
				defer cancel()
				troupetest.Eventually(w.T, "the fetch starts", func() bool { return m.total.Load() > mib/2 })
				go cancel()
				_, _ = r.Get(ctx)
				return nil
			}
			return r.View(w.ctx, func(v box) error { return spec{size, 1}.verify(v.Data) })
		})
		if got := m.total.Load(); got < size || got > size*3/2 {
			w.Errorf("the node read %d bytes for a value of %d", got, size)
		}
	})
}

func TestManyNodesReadOneValueAtOnce(t *testing.T) {
	playOn(t, nodetest.Embedded, func(w *world) {
		r := w.put(w.a, 5*mib, 1)
		refs := []ref{r}
		for range 5 {
			refs = append(refs, w.pass(r, w.a, w.Add()))
		}
		assert.Together(w, len(refs), func(i int) error {
			defer refs[i].Release()
			return refs[i].View(w.ctx, func(v box) error { return spec{5 * mib, 1}.verify(v.Data) })
		})
		w.empty()
	})
}

func TestValueIsServedFromACopyWhenItsMakerCrashes(t *testing.T) {
	apart(t, func(w *world) {
		p, late := w.child("maker", briefLease), w.Add()
		h := w.worker(w.a, "maker")
		copied, sole, inline := Make.Go(w.ctx, h, spec{large, 1}), Make.Go(w.ctx, h, spec{large, 2}), Make.Go(w.ctx, h, spec{small, 3})
		w.settled(copied, sole, inline)
		early := w.pass(copied, w.a, w.b)
		w.read(early, large, 1)
		w.move(early, w.b, w.a).Release() // so the owner has heard of the copy
		far := w.pass(copied, w.a, late)
		w.settled(far)
		p.Kill()
		w.read(far, large, 1)
		w.read(copied, large, 1)
		w.read(inline, small, 3)
		assert.Is(w, assert.ErrOf(sole.Get(w.ctx)), objects.ErrLost)
		release(copied, sole, inline, far)
		w.empty()
	})
}

func TestCrashedBorrowersHoldsAndCopiesAreDropped(t *testing.T) {
	apart(t, func(w *world) {
		p := w.child("borrower", briefLease)
		h := w.worker(w.a, "borrower")
		kept := w.put(w.a, large, 1)
		assert.OK(w, Keep.Tell(w.ctx, h, kept))
		assert.OK(w, Check.Call(w.ctx, h, spec{large, 1}))
		for _, size := range sizes {
			r := w.put(w.a, size, 1)
			assert.OK(w, Keep.Tell(w.ctx, h, r))
			r.Release()
		}
		w.owns(w.a, 4)
		p.Kill()
		w.owns(w.a, 1)
		far := w.move(kept, w.a, w.b)
		w.read(far, large, 1)
		far.Release()
		w.empty()
	})
}

func TestMiddleBorrowersDeathFreesNothingUnderTheNext(t *testing.T) {
	apart(t, func(w *world) {
		p := w.child("middle", briefLease)
		h := w.worker(w.a, "middle")
		for _, size := range append(sizes, tiny) {
			r := w.put(w.a, size, 1)
			assert.OK(w, Keep.Tell(w.ctx, h, r))
			r.Release()
		}
		var refs []ref
		take := step(func(ctx context.Context, o order) (err error) {
			refs, err = Kept.Call(ctx, o.Peer)
			return err
		})
		take.Peer = h
		assert.OK(w, Do.Call(w.ctx, w.worker(w.a, w.c.Name()), take))
		p.Kill()
		refs[3].Release()
		w.owns(w.a, 3) // the fourth goes when the owner hears of the death
		for i, size := range sizes {
			w.read(refs[i], size, 1)
		}
		release(refs...)
		w.empty()
	})
}

func TestOwnersCrashFailsOnlyReadersWithNoCopy(t *testing.T) {
	apart(t, func(w *world) {
		const size = 32 * mib
		reached, killed := make(chan struct{}), make(chan struct{})
		stall := sync.OnceFunc(func() { close(reached); <-killed })
		m := meter{onRead: func(total int64) {
			if total > 2*mib {
				stall()
			}
		}}
		reader := w.Add(m.attach)
		p := w.child("owner", briefLease)
		h := w.worker(reader, "owner")
		own := func(size int) ref { return must(Own.Call(w.ctx, h, spec{size, 1})) }
		copied, unread, huge := []ref{own(tiny), own(small), own(large)}, []ref{own(small), own(large)}, own(size)
		for i, r := range copied {
			w.read(r, sizes[i], 1)
		}
		result := make(chan error, 1)
		go func() { result <- assert.ErrOf(huge.Get(w.ctx)) }()
		assert.Receive(w, reached)
		p.Kill()
		close(killed)
		assert.Is(w, assert.Receive(w, result), objects.ErrOwnerDied)
		for _, r := range unread {
			assert.Is(w, assert.ErrOf(r.Get(w.ctx)), objects.ErrOwnerDied)
			far := w.move(r, reader, w.a)
			assert.Is(w, assert.ErrOf(far.Get(w.ctx)), objects.ErrOwnerDied)
			far.Release()
		}
		for i, r := range copied {
			w.read(r, sizes[i], 1)
		}
		release(append(copied, huge)...)
		w.empty()
	})
}

func TestOwnerThatIsCutOffFailsReadsOnlyUntilItIsBack(t *testing.T) {
	apart(t, func(w *world) {
		reader := w.Add(func(cfg *troupe.Config) { cfg.Lease, cfg.LinkTimeout = brief, time.Second })
		first, second := w.move(w.put(w.b, large, 1), w.b, reader), w.move(w.put(w.b, small, 2), w.b, reader)
		w.owns(w.b, 2)
		w.Cut(w.b)
		assert.Is(w, assert.ErrOf(second.Get(w.soon())), context.DeadlineExceeded)
		for _, r := range []ref{first, second} {
			assert.Is(w, assert.ErrOf(r.Get(w.ctx)), objects.ErrLost, troupe.ErrUnreachable)
		}
		w.Heal(w.b)
		troupetest.Eventually(w.T, "the owner is heard again", func() bool { return assert.ErrOf(first.Get(w.ctx)) == nil })
		w.read(first, large, 1)
		w.read(second, small, 2)
		release(first, second)
		w.empty()
	})
}

func TestRefsKeepWorkingAsOwnersCloseInTurn(t *testing.T) {
	apart(t, func(w *world) {
		last := w.Add()
		var middle, far []ref
		for i := range 30 { // several times the store, so that most are spilled
			inner := w.put(w.b, sizes[i%3], i)
			outer := w.put(w.b, sizes[i/3%3], -i, inner)
			middle, far = append(middle, w.pass(outer, w.b, w.c)), append(far, w.pass(outer, w.b, last))
			release(inner, outer)
		}
		extra := w.move(w.put(w.b, tiny, 0), w.b, w.c) // makes c the first heir
		private := w.put(w.b, large, 0)
		w.Await(w.b, "it has spilled", func(s troupe.Stats) bool { return s.Objects.Store.Spills > 0 })
		w.settled(append(middle, far[:15]...)...) // these know places that will be out of date
		assert.OK(w, w.b.Close())
		w.owns(w.c, 61)
		assert.Is(w, assert.ErrOf(private.Get(w.ctx)), troupe.ErrClosed)
		w.read(extra, tiny, 0)
		assert.OK(w, w.c.Close())
		w.owns(last, 60)
		for i, outer := range far {
			outer = w.move(outer, last, w.a)
			inner := w.read(outer, sizes[i/3%3], -i)[0]
			w.read(inner, sizes[i%3], i)
			release(inner, outer)
		}
		release(middle...)
		w.empty()
	}, memory(2*mib))
}

func TestClosingNodePassesOnTheResultsThatItKeeps(t *testing.T) {
	apart(t, func(w *world) {
		h := w.worker(w.a, w.b.Name())
		var refs []ref
		for i := range 10 {
			refs = append(refs, OwnInside.Go(w.ctx, h, spec{large, i}))
		}
		far := w.pass(refs[0], w.a, w.c)
		w.settled(append(refs, far)...)
		assert.OK(w, w.b.Close())
		for i, r := range append(refs, far) {
			inner := w.read(r, large, i%10+1)[0]
			w.read(inner, large, i%10)
			release(r, inner)
		}
		w.empty()
	}, memory(2*mib))
}

func TestOwnerAndKeeperMayCloseTogether(t *testing.T) {
	playOn(t, nodetest.Embedded, func(w *world) {
		for range 5 {
			nodes := []*troupe.Node{w.Add(), w.Add()}
			var refs []ref
			for i := range 8 {
				owner, keeper := nodes[i%2], nodes[1-i%2]
				refs = append(refs, w.move(Make.Go(w.ctx, w.worker(owner, keeper.Name()), spec{large, i}), owner, w.a))
			}
			w.settled(refs...)
			assert.Together(w, 2, func(i int) error { return nodes[i].Close() })
			for i, r := range refs {
				w.read(r, large, i)
				r.Release()
			}
		}
		w.empty()
	})
}

func TestReadsRunThroughAHandOver(t *testing.T) {
	apart(t, func(w *world) {
		var refs [40]ref
		for i := range refs {
			r := w.put(w.b, sizes[1+i%2], i)
			w.Cleanup(w.pass(r, w.b, w.a).Release)
			refs[i] = w.move(r, w.b, w.c)
		}
		assert.Together(w, len(refs)+1, func(i int) error {
			if i == len(refs) {
				return w.b.Close()
			}
			defer refs[i].Release()
			return refs[i].View(w.ctx, func(v box) error { return spec{sizes[1+i%2], i}.verify(v.Data) })
		})
	})
}
