package objects_test

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/rs/zerolog"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/internal/nodetest"
	"github.com/troupe-go/troupe/objects"
	"github.com/troupe-go/troupe/troupetest"
)

func TestGoAndThenKeepTheirPlaceAmongOtherCalls(t *testing.T) {
	everywhere(t, func(w *world) {
		h, maker := w.worker(w.a, w.b.Name()), w.worker(w.a, w.c.Name())
		of := func(n int) box { return box{Data: make([]byte, n)} }
		var want []int
		for _, size := range sizes {
			ctx, end := objects.Scope(w.ctx)
			slow, g := w.gated(ctx, maker, spec{size, 1})
			assert.OK(w, Note.Tell(ctx, h, of(1)))
			first := Note.Go(ctx, h, of(2))
			then := Note.Then(ctx, h, slow)
			slow.Release()
			assert.OK(w, Note.Tell(ctx, h, of(3)))
			Note.Go(ctx, h, of(4))
			assert.OK(w, assert.ErrOf(first.Get(ctx)))
			assert.Is(w, assert.ErrOf(then.Get(w.soon())), context.DeadlineExceeded)
			g.open()
			want = append(want, 1, 2, size, 3, 4, 5)
			assert.Equal(w, "the order", fmt.Sprint(must(Note.Call(ctx, h, of(5)))), fmt.Sprint(want))
			end()
		}
		w.empty()
	})
}

func TestChainOfThenBringsNothingToTheCaller(t *testing.T) {
	apart(t, func(w *world) {
		workers := []handle{w.worker(w.a, w.b.Name()), w.worker(w.a, w.c.Name())}
		r := Make.Go(w.ctx, workers[0], spec{100 * kib, 1})
		for i := range 30 {
			earlier := r
			r = Grow.Then(w.ctx, workers[i/2%2], earlier)
			earlier.Release()
		}
		w.settled(r)
		assert.Equal(w, "the caller's blobs", w.a.Stats().Objects.Store.Blobs, 0)
		assert.Equal(w, "the length", len(must(r.Get(w.ctx)).Data), 100*kib+30)
		r.Release()
		w.empty()
	})
}

func TestFailureReachesEveryReaderAndWhatFollows(t *testing.T) {
	everywhere(t, func(w *world) {
		h := w.worker(w.a, w.b.Name())
		failed := Fail.Go(w.ctx, h)
		refs := []ref{failed, w.pass(failed, w.a, w.c), Grow.Then(w.ctx, h, failed)}
		refs = append(refs, Grow.Then(w.ctx, w.worker(w.a, w.c.Name()), refs[2]))
		for _, r := range refs {
			assert.Is(w, assert.ErrOf(r.Get(w.ctx)), errBroken)
		}
		assert.OK(w, assert.ErrOf(Note.Call(w.ctx, h, box{})))

		arg := w.put(w.a, large, 1)
		crashed := Do.Go(w.ctx, h, step(func(context.Context, order) error { panic("on purpose") }))
		behind := Grow.Then(w.ctx, h, arg)
		assert.Equal(w, "the panic shows", strings.Contains(fmt.Sprint(assert.ErrOf(crashed.Get(w.ctx))), "on purpose"), true)
		assert.Is(w, assert.ErrOf(behind.Get(w.ctx)), actors.ErrDied, actors.ErrNotDelivered)
		assert.Equal(w, "a zero handle fails", assert.ErrOf(Fail.Go(w.ctx, handle{}).Get(w.ctx)) != nil, true)
		crashed.Release()
		release(append(refs, arg, behind)...)
		w.empty()
	})
}

func TestCancellingReachesTheMethod(t *testing.T) {
	everywhere(t, func(w *world) {
		h := w.worker(w.a, w.b.Name())
		for _, how := range []func(ref, context.CancelFunc){
			func(_ ref, cancel context.CancelFunc) { cancel() },
			func(r ref, _ context.CancelFunc) { r.Cancel() },
			func(r ref, _ context.CancelFunc) {
				far := w.pass(r, w.a, w.c)
				far.Cancel()
				far.Release()
			},
		} {
			ctx, cancel := context.WithCancel(w.ctx)
			done := Make.Go(ctx, h, spec{large, 1})
			w.settled(done)
			r, g := w.gated(ctx, h, spec{})
			assert.Receive(w, g.reached)
			how(r, cancel)
			assert.Receive(w, g.cancelled)
			assert.Is(w, assert.ErrOf(r.Get(w.ctx)), context.Canceled)
			cancel()
			done.Cancel()
			w.read(done, large, 1)
			release(r, done)
		}
		w.empty()
	})
}

func TestCancelledThenLetsTheActorGoOn(t *testing.T) {
	everywhere(t, func(w *world) {
		h := w.worker(w.a, w.b.Name())
		slow, g := w.gated(w.ctx, w.worker(w.a, w.c.Name()), spec{small, 1})
		then := Note.Then(w.ctx, h, slow)
		assert.Is(w, assert.ErrOf(then.Get(w.soon())), context.DeadlineExceeded)
		then.Cancel()
		assert.Is(w, assert.ErrOf(then.Get(w.ctx)), context.Canceled)
		assert.Equal(w, "calls that ran", len(must(Note.Call(w.ctx, h, box{}))), 1)
		g.open()
		w.read(slow, small, 1)
	})
}

func TestGoFailsWhenTheActorsNodeCrashes(t *testing.T) {
	apart(t, func(w *world) {
		r, g := w.gated(w.ctx, w.worker(w.a, w.b.Name()), spec{})
		far := w.pass(r, w.a, w.c)
		assert.Receive(w, g.reached)
		w.Kill(w.b)
		assert.Is(w, assert.ErrOf(far.Get(w.ctx)), actors.ErrOutcomeUnknown)
		assert.Is(w, assert.ErrOf(r.Get(w.ctx)), actors.ErrOutcomeUnknown)
	}, mortal)
}

func TestStreamYieldsItemsAndThenItsError(t *testing.T) {
	everywhere(t, func(w *world) {
		h := w.worker(w.a, w.b.Name())
		for _, size := range sizes {
			n := 0
			for v, err := range Count.Go(w.ctx, h, spec{size, 10}).Values(w.ctx) {
				if n++; n <= 10 {
					assert.OK(w, err)
					assert.OK(w, spec{size, n - 1}.verify(v.Data))
				} else {
					assert.Is(w, err, errBroken)
				}
			}
			assert.Equal(w, "things yielded", n, 11)
			var first ref
			for r, err := range Count.Go(w.ctx, h, spec{size, 1 << 30}).Refs(w.ctx) {
				assert.OK(w, err)
				first = r
				break
			}
			assert.OK(w, assert.ErrOf(Note.Call(w.ctx, h, box{}))) // so the producer has stopped
			w.read(first, size, 0)
			first.Release()
		}
		w.empty()
	})
}

type logBook struct {
	sync.Mutex
	lines []string
}

func (l *logBook) Write(line []byte) (int, error) {
	l.Lock()
	defer l.Unlock()
	l.lines = append(l.lines, string(line))
	return len(line), nil
}

func (l *logBook) count(text string) int {
	l.Lock()
	defer l.Unlock()
	return strings.Count(strings.Join(l.lines, ""), text)
}

func TestFailureThatNobodyReadIsLoggedOnceWithItsSite(t *testing.T) {
	playOn(t, nodetest.Embedded, func(w *world) {
		var book logBook
		log := zerolog.New(&book)
		node := w.Add(func(cfg *troupe.Config) { cfg.Logger = &log })
		h := w.worker(node, w.b.Name())
		site := func(r ref) (ref, string) {
			_, _, line, _ := runtime.Caller(1)
			return r, fmt.Sprint("calls_test.go:", line)
		}
		early, earlySite := site(Fail.Go(w.ctx, h))
		early.Release()
		late, lateSite := site(Fail.Go(w.ctx, h))
		held, heldSite := site(Fail.Go(w.ctx, h))
		read, readAfar := Fail.Go(w.ctx, h), w.move(Fail.Go(w.ctx, h), node, w.c)
		assert.Is(w, assert.ErrOf(read.Get(w.ctx)), errBroken)
		assert.Is(w, assert.ErrOf(readAfar.Get(w.ctx)), errBroken)
		cancelled, _ := w.gated(w.ctx, h, spec{})
		cancelled.Cancel()
		release(late, read, readAfar, cancelled)
		troupetest.Eventually(w.T, "two are logged", func() bool { return book.count("nobody read") >= 2 })
		assert.OK(w, node.Close())
		held.Release()
		for text, want := range map[string]int{"nobody read": 3, errBroken.Error(): 3, earlySite: 1, lateSite: 1, heldSite: 1} {
			assert.Equal(w, "lines with "+text, book.count(text), want)
		}
	})
}

func (w *world) passHandle(h handle, from, to *troupe.Node) (got handle) {
	w.Helper()
	courier := w.worker(from, to.Name())
	defer courier.Release()
	o := step(func(_ context.Context, o order) error { got = o.Peer; return nil })
	o.Peer = h
	assert.OK(w, Do.Call(w.ctx, courier, o))
	return got
}

func (w *world) noHandlesLeft() {
	w.Helper()
	for _, node := range w.Nodes() {
		w.Await(node, "no actor or handle is left", func(s troupe.Stats) bool { return s.Objects.Anchors+s.Actors.Actors == 0 })
	}
}

func TestUnnamedActorStopsWithItsLastHandleAnywhere(t *testing.T) {
	everywhere(t, func(w *world) {
		for _, host := range []*troupe.Node{w.a, w.b} {
			h := w.worker(w.a, host.Name())
			closed, weak := w.closing(h), w.passHandle(h.Weak(), w.a, w.c)
			alive := func() {
				w.Helper()
				for _, node := range w.Nodes() {
					w.Await(node, "the loans are repaid", func(s troupe.Stats) bool { return s.Objects.Loans == 0 })
				}
				assert.OK(w, assert.ErrOf(Note.Call(w.ctx, weak, box{})))
			}
			far := w.passHandle(h, w.a, w.c)
			h.Release()
			h.Release()
			alive()
			inside := must(objects.Put(w.ctx, w.c, far))
			far.Release()
			alive()
			last := must(inside.Get(w.ctx))
			inside.Release()
			alive()
			last.Release()
			assert.Receive(w, closed)
			assert.Is(w, assert.ErrOf(Note.Call(w.ctx, weak, box{})), actors.ErrDied)
		}
		w.noHandlesLeft()
	})
}

func TestMessagesSentBeforeReleaseStillRun(t *testing.T) {
	everywhere(t, func(w *world) {
		for i := range 100 {
			h := w.worker(w.a, w.Node(i%len(w.Nodes())).Name())
			if i%4 > 1 { // the way to the actor has yet to be opened
				spawned := h
				h = w.passHandle(spawned, w.a, w.c)
				spawned.Release()
			}
			ran := make(chan struct{})
			assert.OK(w, Do.Tell(w.ctx, h, step(func(context.Context, order) error { close(ran); return nil })))
			if i%5 == 0 {
				r := Make.Go(w.ctx, h, spec{small, i})
				h.Release()
				w.read(r, small, i)
				r.Release()
			}
			h.Release()
			assert.Receive(w, ran)
		}
		w.noHandlesLeft()
	})
}

func TestDroppedHandleStopsOnlyAnUnnamedActor(t *testing.T) {
	everywhere(t, func(w *world) {
		must(Worker.Spawn(w.ctx, w.a, 0, actors.Named("x"), actors.On(w.b.Name()))).Release()
		closed := w.closing(w.worker(w.a, w.b.Name()))
		w.Await(w.b, "the unnamed actor is collected", func(s troupe.Stats) bool {
			runtime.GC()
			return s.Actors.Actors == 1
		})
		assert.Receive(w, closed)
		assert.OK(w, assert.ErrOf(Note.Call(w.ctx, must(Worker.Lookup(w.ctx, w.c, "x")), box{})))
	})
}
