package objects_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"testing"
	"unsafe"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/internal/nodetest"
	"github.com/troupe-go/troupe/objects"
)

func TestValuesAreImmutableAndReadAnywhere(t *testing.T) {
	everywhere(t, func(w *world) {
		for _, size := range []int{0, 240, 250, 260, 32*kib - 20, 32 * kib, 256 * kib, 3 * mib} {
			data := pattern(size, 1)
			r := must(objects.Put(w.ctx, w.a, box{Data: data}))
			clear(data)
			far := w.pass(r, w.a, w.b)
			assert.Equal(w, "the ID", far.ID(), r.ID())
			for _, r := range []ref{r, far} {
				clear(must(r.Get(w.ctx)).Data)
				w.read(r, size, 1)
				r.Release()
			}
		}
		nothing := must(objects.Put(w.ctx, w.a, struct{}{}))
		assert.OK(w, assert.ErrOf(nothing.Get(w.ctx)))
		nothing.Release()
		w.empty()
	})
}

func TestViewCopiesNothingAndOutlastsRelease(t *testing.T) {
	playOn(t, nodetest.Alone, func(w *world) {
		floats := make([]float64, 100_000)
		floats[99_999] = 1.5
		r := must(objects.Put(w.ctx, w.a, floats))
		assert.Is(w, r.View(w.ctx, func(outer []float64) error {
			assert.OK(w, r.View(w.ctx, func(inner []float64) error {
				assert.Equal(w, "the address", unsafe.SliceData(inner), unsafe.SliceData(outer))
				return nil
			}))
			r.Release()
			for i := range 20 {
				w.put(w.a, 800_000, i).Release()
			}
			assert.Equal(w, "the view is intact", slices.Equal(outer, floats), true)
			return errBroken
		}), errBroken)
		w.empty()
	}, memory(2*mib))
}

func TestCopiesShareAHoldAndClonesDoNot(t *testing.T) {
	playOn(t, nodetest.Alone, func(w *world) {
		r := w.put(w.a, small, 1)
		same, clone := r, r.Clone()
		release(r, r, same)
		assert.Is(w, assert.ErrOf(same.Get(w.ctx)), objects.ErrReleased)
		w.read(clone, small, 1)
		clone.Release()
		w.empty()
	})
}

func TestScopeReleasesWhatWasMadeOrDecodedUnderIt(t *testing.T) {
	everywhere(t, func(w *world) {
		h := w.worker(w.a, w.b.Name())
		ctx, end := objects.Scope(w.ctx)
		nested, _ := objects.Scope(ctx)
		put := must(objects.Put(ctx, w.a, box{Data: pattern(large, 1)}))
		outer := must(objects.Put(nested, w.a, box{Inner: []ref{put}}))
		scoped := []ref{put, outer, must(outer.Get(ctx)).Inner[0], Make.Go(ctx, h, spec{large, 2}), must(Own.Call(ctx, h, spec{small, 3}))}
		clone := put.Clone()
		end()
		end()
		for _, r := range append(scoped, must(objects.Put(ctx, w.a, box{}))) {
			assert.Is(w, assert.ErrOf(r.Get(w.ctx)), objects.ErrReleased)
		}
		w.read(clone, large, 1)
		clone.Release()
		assert.OK(w, Drop.Call(w.ctx, h))
		w.empty()
	})
}

func TestCollectorIsTheBackstop(t *testing.T) {
	playOn(t, nodetest.Embedded, func(w *world) {
		kept := w.put(w.a, large, 0)
		for _, size := range sizes {
			w.read(w.pass(w.put(w.a, size, 1), w.a, w.b), size, 1)
		}
		w.Await(w.a, "only the ref in use is left", func(s troupe.Stats) bool {
			runtime.GC()
			return s.Objects.Owned == 1
		})
		w.read(kept, large, 0)
	})
}

func TestZeroAndReleasedRefsAreTypedErrors(t *testing.T) {
	everywhere(t, func(w *world) {
		h, good, released := w.worker(w.a, w.b.Name()), w.put(w.a, small, 1), w.put(w.a, small, 2)
		released.Release()
		for want, bad := range map[error]ref{objects.ErrZeroRef: {}, objects.ErrReleased: released} {
			bad.Cancel()
			bad.Release()
			assert.Is(w, assert.ErrOf(bad.Get(w.ctx)), want)
			assert.Is(w, assert.ErrOf(bad.Clone().Get(w.ctx)), want)
			assert.Is(w, bad.View(w.ctx, func(box) error { return nil }), want)
			assert.Is(w, assert.ErrOf(objects.GetAll(w.ctx, []ref{good, bad})), want)
			_, _, err := objects.Wait(w.ctx, []ref{good, bad}, 1)
			assert.Is(w, err, want)
			assert.Equal(w, "completed", len(slices.Collect(objects.AsCompleted(w.ctx, []ref{good, bad}))), 2)
			told := make(chan struct{})
			bad.OnSettled(func() { close(told) })
			assert.Receive(w, told)
			result := Grow.Then(w.ctx, h, bad)
			assert.Is(w, assert.ErrOf(result.Get(w.ctx)), want)
			result.Release()
		}
		assert.Is(w, assert.ErrOf(objects.Put(w.ctx, w.a, box{Inner: []ref{good, released}})), objects.ErrReleased)
		assert.Is(w, assert.ErrOf(Note.Call(w.ctx, h, box{Inner: []ref{good, released}})), objects.ErrReleased)
		assert.Is(w, assert.ErrOf(w.pass(ref{}, w.a, w.b).Get(w.ctx)), objects.ErrZeroRef)
		w.read(good, small, 1)
		good.Release()
		w.empty()
	})
}

func TestRefFromAnotherClusterIsRefused(t *testing.T) {
	playOn(t, nodetest.Embedded, func(w *world) {
		other := newWorld(w.T, nodetest.Alone)
		h, foreign, own := w.worker(w.a, w.b.Name()), other.put(other.a, small, 1), w.put(w.a, small, 2)
		assert.Is(w, assert.ErrOf(objects.Put(w.ctx, w.a, []ref{own, foreign})), objects.ErrOtherCluster)
		assert.Is(w, assert.ErrOf(Keep.Call(w.ctx, h, foreign)), objects.ErrOtherCluster)
		result := Grow.Then(w.ctx, h, foreign)
		assert.Is(w, assert.ErrOf(result.Get(w.ctx)), objects.ErrOtherCluster)
		w.read(foreign, small, 1)
		release(foreign, own, result)
		w.empty()
		other.empty()
	})
}

func TestRefMayLeaveThroughAnyNodeOfItsProcess(t *testing.T) {
	playOn(t, nodetest.Embedded, func(w *world) {
		far := w.move(w.put(w.a, large, 1), w.b, w.c)
		w.read(far, large, 1)
		far.Release()
		w.empty()
	})
}

// touchy is a value whose marshalers fail on request.
type touchy byte

func (v touchy) MarshalBinary() ([]byte, error) {
	if v == 'm' {
		panic(errBroken)
	}
	return []byte{byte(v)}, nil
}

func (v *touchy) UnmarshalBinary([]byte) error { panic(errBroken) }

func TestPanickingMarshalerLeaksNothing(t *testing.T) {
	type value struct {
		Ref    objects.Ref[box]
		Data   []byte
		Touchy touchy
	}
	playOn(t, nodetest.Alone, func(w *world) {
		fails := func(fn func() error) {
			defer func() { _ = recover() }()
			if fn() == nil {
				w.Error("got no panic and no error")
			}
		}
		for _, size := range sizes {
			inner := w.put(w.a, size, 1)
			fails(func() error { return assert.ErrOf(objects.Put(w.ctx, w.a, value{inner, make([]byte, size), 'm'})) })
			r := must(objects.Put(w.ctx, w.a, value{inner, make([]byte, size), 'u'}))
			fails(func() error { return assert.ErrOf(r.Get(w.ctx)) })
			r.Release()
			inner.Release()
		}
		w.empty()
		assert.Equal(w, "bytes in the store", w.a.Stats().Objects.Store.Memory, 0)
	})
}

func TestPutRefusesWhatItCannotKeep(t *testing.T) {
	playOn(t, nodetest.Alone, func(w *world) {
		assert.Equal(w, "a channel is refused", assert.ErrOf(objects.Put(w.ctx, w.a, make(chan int))) != nil, true)
		ended, cancel := context.WithCancel(w.ctx)
		cancel()
		assert.Is(w, assert.ErrOf(objects.Put(ended, w.a, 1)), context.Canceled)
		r := w.put(w.a, large, 1)
		assert.OK(w, w.a.Close())
		assert.Is(w, assert.ErrOf(r.Get(w.ctx)), troupe.ErrClosed)
		for _, size := range sizes {
			assert.Is(w, assert.ErrOf(objects.Put(w.ctx, w.a, make([]byte, size))), troupe.ErrClosed)
		}
	})
}

func TestWaitReturnsTheFirstToSettle(t *testing.T) {
	everywhere(t, func(w *world) {
		h := w.worker(w.a, w.b.Name())
		failed := Fail.Go(w.ctx, h)
		slow, first := w.gated(w.ctx, h, spec{large, 1})
		slower, _ := w.gated(w.ctx, h, spec{tiny, 2})
		refs := []ref{slower, slow, failed}
		expect := func(ctx context.Context, n int, want error, wantReady, wantRest []ref) {
			w.Helper()
			ready, rest, err := objects.Wait(ctx, refs, n)
			if !errors.Is(err, want) || !slices.Equal(ready, wantReady) || !slices.Equal(rest, wantRest) {
				w.Fatalf("waiting for %d of %v gave %v, %v, %v", n, refs, ready, rest, err)
			}
		}
		expect(w.ctx, 0, nil, nil, refs)
		expect(w.ctx, 4, objects.ErrWaitCount, nil, refs)
		expect(w.ctx, -1, objects.ErrWaitCount, nil, refs)
		expect(w.ctx, 1, nil, refs[2:], refs[:2])
		expect(w.soon(), 2, context.DeadlineExceeded, refs[2:], refs[:2])
		assert.Is(w, assert.ErrOf(slow.Get(w.soon())), context.DeadlineExceeded)
		first.open()
		expect(w.ctx, 2, nil, refs[1:], refs[:1])
		if w.a != w.b {
			assert.Equal(w, "blobs that Wait fetched", w.a.Stats().Objects.Store.Blobs, 0)
		}
		w.read(slow, large, 1) // the deadlines cancelled nothing
		assert.Is(w, assert.ErrOf(objects.GetAll(w.ctx, refs)), errBroken)
	})
}

func TestGetAllKeepsTheOrderOfItsRefs(t *testing.T) {
	everywhere(t, func(w *world) {
		h := w.worker(w.a, w.b.Name())
		var refs []ref
		for i := range 30 {
			refs = append(refs, Make.Go(w.ctx, h, spec{sizes[i%3], i}))
		}
		for i, v := range must(objects.GetAll(w.ctx, append(refs, refs...))) {
			assert.OK(w, spec{sizes[i%3], i % 30}.verify(v.Data))
		}
		assert.Equal(w, "values of no refs", len(must(objects.GetAll[int](w.ctx, nil))), 0)
		slow, g := w.gated(w.ctx, h, spec{})
		assert.Is(w, assert.ErrOf(objects.GetAll(w.soon(), append(refs, slow))), context.DeadlineExceeded)
		g.open()
		release(append(refs, slow)...)
		w.empty()
	})
}

func TestAsCompletedFollowsTheOrderOfSettling(t *testing.T) {
	everywhere(t, func(w *world) {
		h := w.worker(w.a, w.b.Name())
		refs, gates := make([]ref, 4), make([]gate, 4)
		for i := range refs {
			var r ref
			r, gates[i] = w.gated(w.ctx, h, spec{small, i})
			refs[i] = w.move(r, w.a, w.c)
		}
		assert.Equal(w, "yielded after a deadline", len(slices.Collect(objects.AsCompleted(w.soon(), refs))), 4)
		next := []int{2, 0, 3, 1}
		gates[next[0]].open()
		for i := range objects.AsCompleted(w.ctx, refs) {
			assert.Equal(w, "the next to settle", i, next[0])
			next = next[1:]
			if gates[next[0]].open(); len(next) == 1 {
				break
			}
		}
		release(refs...)
		w.empty()
	})
}

func TestOnSettledCallsOnceUnlessStopped(t *testing.T) {
	everywhere(t, func(w *world) {
		r, g := w.gated(w.ctx, w.worker(w.a, w.b.Name()), spec{large, 1})
		far, told := w.pass(r, w.a, w.c), make(chan error, 8)
		for _, r := range []ref{r, far} {
			r.OnSettled(func() { told <- assert.ErrOf(r.Get(w.ctx)) })
			stop := r.OnSettled(func() { told <- errBroken })
			assert.Equal(w, "stopped, and then again", [2]bool{stop(), stop()}, [2]bool{true, false})
		}
		assert.Equal(w, "early calls", len(told), 0)
		g.open()
		stop := r.OnSettled(func() { told <- nil })
		for range 3 {
			assert.OK(w, assert.Receive(w, told))
		}
		assert.Equal(w, "stopped after the call", stop(), false)
		release(r, far)
		w.empty()
		assert.Equal(w, "further calls", len(told), 0)
	})
}
