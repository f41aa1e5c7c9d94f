package tasks_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync/atomic"
	"testing"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/objects"
	"github.com/troupe-go/troupe/tasks"
	"github.com/troupe-go/troupe/troupetest"
)

type stream = objects.Stream[value]

var Pour = actors.StreamMethod(Machine, "pour", func(_ *machine, ctx ctx, j job, yield yield) error {
	return script[func(context.Context, func(value) error) error](j.Script)(ctx, yield)
}, actors.Window(4, 2*large+kib))

// producers runs a test with streams from a task and from an actor, which have
// a window of four items, or two that are large.
func producers(t *testing.T, test func(w *world, open func(func(ctx, yield) error) stream)) {
	everywhere(t, func(w *world) {
		test(w, func(fn func(ctx, yield) error) stream {
			return Emit.Go(w.ctx, w.owner, w.emit(fn), tasks.Window(4, 2*large+kib))
		})
		h := w.spawn(actors.On(w.Node(len(w.Nodes()) - 1).Name()))
		test(w, func(fn func(ctx, yield) error) stream { return Pour.Go(w.ctx, h, w.emit(fn)) })
	})
}

// reader takes a stream's items a few at a time.
type reader struct {
	*world
	next  func() (value, error, bool)
	leave func()
	count int
}

func (w *world) read(s stream) *reader {
	r := &reader{world: w}
	r.next, r.leave = iter.Pull2(s.Values(w.ctx))
	w.Cleanup(r.leave)
	return r
}

// take checks that the next n items come in order.
func (r *reader) take(n int) *reader {
	r.Helper()
	for range n {
		v, err, more := r.next()
		assert.OK(r, errors.Join(err, v.verify()))
		assert.Equal(r.world, "there is an item", more, true)
		assert.Equal(r.world, "the item", v.N, r.count)
		r.count++
	}
	return r
}

// end checks that no item is left, and returns the stream's error.
func (r *reader) end() error {
	r.Helper()
	_, err, more := r.next()
	if err != nil {
		_, _, more = r.next()
	}
	assert.Equal(r.world, "there is more", more, false)
	return err
}

// refs takes a stream's first n refs, and leaves it.
func (w *world) refs(s stream, n int) (refs []ref) {
	w.Helper()
	for r, err := range s.Refs(w.ctx) {
		assert.OK(w, err)
		if refs = append(refs, r); len(refs) == n {
			break
		}
	}
	assert.Equal(w, "items", len(refs), n)
	return refs
}

func TestStreamYieldsEachItemByValueOrByRef(t *testing.T) {
	producers(t, func(w *world, open func(func(ctx, yield) error) stream) {
		for _, size := range sizes {
			for _, n := range []int{0, 10} {
				s := open(func(_ ctx, yield yield) error { return count(n, size, yield) })
				assert.OK(w, w.read(s).take(n).end())
				assert.Says(w, w.read(s).end(), "read once")
			}
			refs := w.refs(open(func(_ ctx, yield yield) error { return count(10, size, yield) }), 5)
			w.want(Sum.Go(w.ctx, w.owner, job{Refs: refs}), 10)
		}
	})
}

func TestStreamGivesItsItemsThenItsErrorThenEnds(t *testing.T) {
	producers(t, func(w *world, open func(func(ctx, yield) error) stream) {
		for _, size := range sizes {
			assert.Is(w, w.read(open(func(_ ctx, yield yield) error { return errors.Join(count(2, size, yield), errBoom) })).take(2).end(), errBoom)
		}
	})
}

func TestStreamEndsWithAPanicOrAFailedInput(t *testing.T) {
	everywhere(t, func(w *world) {
		j := w.emit(func(_ ctx, yield yield) error { panic(fmt.Sprint("ouch ", count(2, tiny, yield))) })
		err := w.read(Emit.Go(w.ctx, w.owner, j)).take(2).end()
		w.blames(err, "emit")
		assert.Says(w, err, "ouch")
		assert.OK(w, w.read(Count.Then(w.ctx, w.owner, w.make(3, large))).take(3).end())
		failed := Do.Go(w.ctx, w.owner, w.do(func(ctx, job) (value, error) { return value{}, errBoom }))
		w.blames(w.read(Count.Then(w.ctx, w.owner, failed)).end(), "count", tasks.ErrInputFailed, errBoom)
	})
}

// endless returns a producer that counts what it has yielded and reports its end.
func endless(size int, yielded *atomic.Int32, ended chan<- error) func(ctx, yield) error {
	return func(_ ctx, yield yield) error {
		err := count(1<<30, size, func(v value) error {
			defer yielded.Add(1)
			return yield(v)
		})
		ended <- err
		return err
	}
}

func TestProducerStaysOneWindowAheadAndEndsWhenItsReaderLeaves(t *testing.T) {
	producers(t, func(w *world, open func(func(ctx, yield) error) stream) {
		for size, window := range map[int]int32{tiny: 4, large: 2} {
			var yielded atomic.Int32
			ended := make(chan error, 1)
			r := w.read(open(endless(size, &yielded, ended)))
			for taken := int32(0); taken <= 8; taken += 4 {
				troupetest.Eventually(w.T, "the window is full", func() bool { return yielded.Load() >= taken+window })
				w.where(nil) // which also needs the producer's CPU
				assert.Equal(w, "items yielded", yielded.Load(), taken+window)
				r.take(4)
			}
			r.leave()
			assert.Is(w, assert.Receive(w, ended), context.Canceled)
		}
	})
}

func TestStreamThatIsClosedUnderItsReaderDoesNotSeemComplete(t *testing.T) {
	w := start(t, 0)
	s := Count.Go(w.ctx, w.owner, value{N: 3})
	r := w.read(s).take(1)
	w.Await(w.owner, "the producer has finished", func(s troupe.Stats) bool { return s.Work.Pending == 0 })
	s.Close()
	assert.Is(w, r.end(), context.Canceled)
}

func TestCancellingAnItemLeavesItsStreamAlone(t *testing.T) {
	w := start(t, 1)
	n := 0
	for r, err := range Count.Go(w.ctx, w.owner, value{N: 5}, tasks.Window(1, mib)).Refs(w.ctx) {
		assert.OK(w, err)
		r.Cancel()
		n++
	}
	assert.Equal(w, "items", n, 5)
}

func TestProducerEndsWhenItsReaderDies(t *testing.T) {
	w := start(t, 1, mortal)
	owner, ended := w.Add(client), make(chan error, 2)
	j := w.emit(endless(large, new(atomic.Int32), ended))
	h := must(Machine.Spawn(w.ctx, owner, 0, actors.On("n1")))
	readers := []*reader{w.read(Emit.Go(w.ctx, owner, j, tasks.Window(2, mib))).take(1), w.read(Pour.Go(w.ctx, h, j)).take(1)}
	w.Kill(owner)
	for range readers {
		assert.Equal(w, "the producer was refused", assert.Receive(w, ended) != nil, true)
	}
}

func TestReaderSeesEachItemOnceThoughItsProducersNodeDies(t *testing.T) {
	w := start(t, 1, mortal)
	for _, size := range sizes {
		r := w.read(Count.Go(w.ctx, w.owner, value{N: 20, Size: size}, tasks.Window(4, 4*mib))).take(5)
		w.replace()
		r.take(7)
		w.replace()
		assert.OK(w, r.take(8).end())
	}
}

func TestReplayThatIsShorterOrDifferentIsAnError(t *testing.T) {
	w := start(t, 1, mortal)
	for _, replay := range []value{{N: 2, Size: small}, {N: 9, Size: tiny}} {
		r := w.read(Emit.Go(w.ctx, w.owner, w.emit(func(ctx ctx, yield yield) error {
			if run, _ := tasks.Current(ctx); run.Attempt > 1 {
				return count(replay.N, replay.Size, yield)
			}
			return errors.Join(count(3, small, yield), newGate().pass(ctx))
		}))).take(3)
		w.replace()
		assert.Equal(w, "the attempt", w.blames(r.end(), "emit", tasks.ErrDiverged).Attempt, 2)
	}
}

func TestActorsStreamFailsWithItsNode(t *testing.T) {
	w := start(t, 1, mortal)
	r := w.read(Pour.Go(w.ctx, w.spawn(actors.On("n1")), w.emit(func(ctx ctx, yield yield) error {
		return errors.Join(count(2, small, yield), newGate().pass(ctx))
	}))).take(2)
	w.Kill(w.Node(1))
	assert.Is(w, r.end(), actors.ErrOutcomeUnknown)
}

func TestItemsOfADroppedStreamAreRebuiltWhateverTheWindow(t *testing.T) {
	w := start(t, 1, mortal)
	items := w.refs(Count.Go(w.ctx, w.owner, value{N: 1 << 30, Size: large}, tasks.Window(1, 1)), 8)
	derived := Next.Then(w.ctx, w.owner, items[6])
	var runs atomic.Int32
	changed := w.refs(Emit.Go(w.ctx, w.owner, w.emit(func(_ ctx, yield yield) error { return count(1, large+8*int(runs.Add(1)), yield) })), 1)[0]
	w.settled(derived, Next.Then(w.ctx, w.owner, changed))
	release(items[0], items[6])
	w.replace()
	w.want(items[7], 7)
	w.want(items[1], 1)
	w.want(derived, 7)
	w.wantFailure(changed, "emit", tasks.ErrDiverged, objects.ErrLost)
}
