package objects_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime/debug"
	"testing"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/internal/nodetest"
	"github.com/troupe-go/troupe/objects"
	"github.com/troupe-go/troupe/troupetest"
)

func TestRefKeptTwiceLivesUntilBothAreReleased(t *testing.T) {
	everywhere(t, func(w *world) {
		h := w.worker(w.a, w.b.Name())
		for _, size := range sizes {
			r := w.put(w.a, size, 1)
			assert.OK(w, Keep.Tell(w.ctx, h, r))
			assert.OK(w, Keep.Tell(w.ctx, h, r))
			r.Release()
			assert.OK(w, Drop.Call(w.ctx, h))
			w.owns(w.a, 1)
			assert.OK(w, Check.Call(w.ctx, h, spec{size, 1}))
			assert.OK(w, Drop.Call(w.ctx, h))
			w.empty()
		}
	})
}

func TestEachLayerIsFreedInTurn(t *testing.T) {
	apart(t, func(w *world) {
		for range 3 {
			w.Add()
		}
		for _, size := range sizes {
			r := w.put(w.a, size, 0)
			for layer := 1; layer <= 5; layer++ {
				inner := r
				r = w.put(w.a, size, layer, inner)
				inner.Release()
			}
			for i := range 5 {
				outer := w.move(r, w.Node(i), w.Node(i+1))
				r = w.read(outer, size, 5-i)[0]
				outer.Release()
				w.owns(w.a, 5-i)
			}
			w.read(r, size, 0)
			r.Release()
			w.empty()
		}
	})
}

func TestInnerRefOutlivesTheResultThatBroughtIt(t *testing.T) {
	everywhere(t, func(w *world) {
		h := w.worker(w.a, w.b.Name())
		for _, size := range sizes {
			outer := OwnInside.Go(w.ctx, h, spec{size, 1})
			assert.OK(w, Drop.Call(w.ctx, h))
			inner := w.read(outer, size, 2)[0]
			outer.Release()
			w.owns(w.b, 1)
			w.read(inner, size, 1)
			inner.Release()
			w.empty()
		}
	})
}

func TestResultReleasedUnreadLeaksNothing(t *testing.T) {
	everywhere(t, func(w *world) {
		h := w.worker(w.a, w.b.Name())
		for _, size := range sizes {
			blocker, g := w.gated(w.ctx, h, spec{size, 0})
			OwnInside.Go(w.ctx, h, spec{size, 1}).Release()
			blocker.Release()
			g.open()
			late := OwnInside.Go(w.ctx, h, spec{size, 1})
			assert.OK(w, errors.Join(Drop.Call(w.ctx, h), Drop.Call(w.ctx, h))) // so releasing cancelled nothing
			w.settled(late)
			late.Release()
			w.empty()
		}
	})
}

func TestOnlyTheInnermostSurvivesAForwardedObject(t *testing.T) {
	apart(t, func(w *world) {
		for _, size := range sizes {
			ctx, end := objects.Scope(w.ctx)
			r := must(objects.Put(ctx, w.a, box{Data: pattern(size, 0)}))
			for range 2 {
				r = must(objects.Put(ctx, w.a, box{pattern(size, 1), []ref{r}}))
			}
			middle := w.pass(r, w.a, w.b)
			end()
			outer := w.move(middle, w.b, w.c)
			between := w.read(outer, size, 1)[0]
			innermost := w.read(between, size, 1)[0]
			release(outer, between)
			w.owns(w.a, 1)
			w.Await(w.b, "the forwarder has nothing", func(s troupe.Stats) bool { return s.Objects.Borrowed+s.Objects.Store.Blobs == 0 })
			w.read(innermost, size, 0)
			innermost.Release()
			w.empty()
		}
	})
}

func TestRefThatComesHomeIsCountedOnce(t *testing.T) {
	everywhere(t, func(w *world) {
		h := w.worker(w.a, w.b.Name())
		for _, size := range sizes {
			r := w.put(w.a, size, 1)
			result := Keep.Go(w.ctx, h, r)
			r.Release()
			assert.OK(w, Drop.Call(w.ctx, h))
			back := must(result.Get(w.ctx)).Inner[0]
			result.Release()
			w.owns(w.a, 1)
			assert.Equal(w, "borrowed by its owner", w.a.Stats().Objects.Borrowed, 0)
			w.read(back, size, 1)
			back.Release()
			w.empty()
		}
	})
}

func TestCountsSurviveBrokenSockets(t *testing.T) {
	apart(t, func(w *world) {
		random := rand.New(rand.NewPCG(1, 2))
		nodes := w.Nodes()
		var workers [3][3]handle
		for from := range 3 {
			for to := range 3 {
				workers[from][to] = w.worker(nodes[from], nodes[to].Name())
			}
		}
		for round := range 6 {
			done := make(chan struct{})
			victim := nodes[1+random.IntN(2)]
			assert.Together(w, 12, func(i int) error {
				at, size := i%3, sizes[i/4]
				r, err := objects.Put(w.ctx, nodes[at], box{Data: pattern(size, round)})
				for hop := 0; hop < 6 && err == nil; hop++ {
					if i == 0 && hop == round {
						go func() { w.Disconnect(victim); close(done) }()
					}
					sent, to := r, (at+1+i%2)%3
					err = Do.Call(w.ctx, workers[at][to], step(func(_ context.Context, o order) error { r = o.Ref; return nil }).with(sent))
					sent.Release()
					at = to
				}
				defer r.Release()
				if err != nil {
					return err
				}
				return r.View(w.ctx, func(v box) error { return spec{size, round}.verify(v.Data) })
			})
			assert.Receive(w, done)
		}
		w.empty()
	})
}

func TestReportsOfCopiesThatComeTooLatePinNothing(t *testing.T) {
	apart(t, func(w *world) {
		h := w.worker(w.a, w.b.Name())
		assert.Together(w, 8, func(i int) error {
			for j := range 8 {
				r := Make.Go(w.ctx, h, spec{100 * kib, i})
				if j%2 == 0 {
					far := w.pass(r, w.a, w.c)
					ctx, cancel := context.WithCancel(w.ctx)
					far.OnSettled(cancel) // gives up about when the fetch starts
					_, _ = far.Get(ctx)
					cancel()
					far.Release()
				}
				r.Release()
			}
			return nil
		})
		w.empty()
	}, memory(mib))
}

// Not parallel: it limits the stack of every goroutine.
func TestNestingOfAnyDepthIsFreedWithNoStack(t *testing.T) {
	const depth = 100_000
	defer debug.SetMaxStack(debug.SetMaxStack(mib))
	w := newWorld(t, nodetest.Embedded)
	r := w.put(w.a, tiny, 0)
	for range depth {
		inner := r
		r = must(objects.Put(w.ctx, w.a, box{Inner: []ref{inner}}))
		inner.Release()
	}
	r = w.move(r, w.a, w.b)
	w.owns(w.a, depth+1)
	w.read(r, 0, 0)[0].Release()
	r.Release()
	w.empty()
}

func TestIdleBorrowerCollectsWhenTheOwnerIsShort(t *testing.T) {
	playOn(t, nodetest.Alone, func(w *world) {
		p := w.child("idle", "GOGC=off")
		h := w.worker(w.a, "idle")
		for i := range 4 {
			r := w.put(w.a, large, i)
			assert.OK(w, Keep.Tell(w.ctx, h, r))
			r.Release()
		}
		assert.OK(w, Forget.Call(w.ctx, h))
		w.owns(w.a, 4)
		troupetest.Eventually(w.T, "the dropped refs are collected", func() bool {
			w.put(w.a, 3*mib, 0).Release()
			return w.a.Stats().Objects.Owned == 0
		})
		p.Kill()
	}, memory(4*mib))
}
