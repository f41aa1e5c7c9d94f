package tasks_test

import (
	"context"
	"errors"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/objects"
	"github.com/troupe-go/troupe/tasks"
	"github.com/troupe-go/troupe/troupetest"
)

// soon returns a context that ends in a moment.
func (w *world) soon() context.Context {
	ctx, cancel := context.WithTimeout(w.ctx, 20*time.Millisecond)
	w.Cleanup(cancel)
	return ctx
}

func TestErrorsAreRetriedOnlyIfAskedAndWithBackoff(t *testing.T) {
	everywhere(t, func(w *world) {
		for runs, opt := range map[int]tasks.Option{1: tasks.RetryErrors(5, objects.ErrLost), 2: tasks.RetryErrors(1, errBoom), 4: tasks.RetryErrors(3)} {
			times := make(chan time.Time, 10)
			r := Do.Go(w.ctx, w.owner, w.do(func(ctx, job) (value, error) {
				times <- time.Now()
				return value{}, errBoom
			}), opt, tasks.Backoff(10*time.Millisecond))
			assert.Equal(w, "the attempt", w.wantFailure(r, "do", errBoom).Attempt, runs)
			assert.Equal(w, "runs", len(times), runs)
			for last, least := <-times, 10*time.Millisecond; len(times) > 0; least *= 2 {
				next := <-times
				assert.Equal(w, "a retry came early", next.Sub(last) < least, false)
				last = next
			}
		}
		var runs atomic.Int32
		parts := Emit.Split(w.ctx, w.owner, w.emit(func(_ ctx, yield yield) error {
			if runs.Add(1) == 1 {
				_ = yield(valueOf(9, large))
				panic("once")
			}
			return count(2, large, yield)
		}), 2, tasks.RetryErrors(1), tasks.Backoff(0))
		w.want(parts[0], 0)
		w.want(parts[1], 1)
	})
}

func TestTimeoutCoversWaitingRunningAndRetrying(t *testing.T) {
	everywhere(t, func(w *world) {
		g, brief := newGate(), tasks.Timeout(30*time.Millisecond)
		w.want(Do.Go(w.ctx, w.owner, w.do(func(ctx ctx, _ job) (value, error) {
			if deadline, ok := ctx.Deadline(); !ok || time.Until(deadline) > time.Hour {
				return value{}, errors.New("the task has the wrong deadline")
			}
			return value{}, nil
		}), tasks.Timeout(time.Hour)), 0)
		w.wantFailure(w.held(g, tiny, brief), "do", context.DeadlineExceeded)
		hog := w.held(g, tiny)
		w.wantFailure(w.make(1, tiny, brief), "next", context.DeadlineExceeded)
		w.wantFailure(Next.Then(w.ctx, w.owner, hog, brief), "next", context.DeadlineExceeded)
		g.open()
		w.want(hog, 1)
		failing := Do.Go(w.ctx, w.owner, w.do(func(ctx, job) (value, error) { return value{}, errBoom }),
			tasks.RetryErrors(1), tasks.Backoff(time.Hour), tasks.Timeout(3*time.Second))
		assert.Equal(w, "the node", w.wantFailure(failing, "do", context.DeadlineExceeded, errBoom).Node, w.Node(len(w.Nodes())-1).Name())
	})
}

func TestCancellingTheThirdOfFourSparesTheFirstTwo(t *testing.T) {
	everywhere(t, func(w *world) {
		for _, size := range sizes {
			g := newGate()
			refs := w.chain(w.seed(size, func(ctx ctx, _ int) error { return g.pass(ctx) }), 4)
			assert.Receive(w, g.entered)
			refs[2].Cancel()
			w.wantFailure(refs[2], "next", context.Canceled)
			w.wantFailure(refs[3], "next", context.Canceled, tasks.ErrInputFailed)
			other := Next.Then(w.ctx, w.owner, refs[1]) // in the cancelled one's place
			w.executing(3)
			g.open()
			w.want(refs[1], 2)
			w.want(other, 3)
			refs[1].Cancel() // too late
			w.want(refs[1], 2)
			assert.Equal(w, "runs after the first", len(g.entered), 2)
		}
	})
}

func TestCancelRacesWithStart(t *testing.T) {
	everywhere(t, func(w *world) {
		for i := range scaled(5000) {
			size := tiny
			if i%50 == 0 {
				size = large
			}
			ctx, cancel := context.WithCancel(w.ctx)
			r := Next.Go(ctx, w.owner, value{N: i, Size: size})
			for range i % 16 {
				runtime.Gosched()
			}
			if i%2 == 0 {
				r.Cancel()
			}
			cancel()
			if v, err := r.Get(w.ctx); err == nil {
				assert.Equal(w, "the value", v.N, i+1)
			} else {
				w.blames(err, "next", context.Canceled)
			}
			r.Release()
		}
		w.want(w.make(1, tiny), 1)
	})
}

func TestBorrowerCanCancel(t *testing.T) {
	w := start(t, 2)
	g := newGate()
	victim := w.held(g, tiny, tasks.On("n1"))
	assert.Receive(w, g.entered)
	j := w.do(func(ctx ctx, j job) (value, error) {
		j.Lazy[0].Ref.Cancel()
		return j.Lazy[0].Ref.Get(ctx)
	})
	j.Lazy = []objects.Lazy[value]{{Ref: victim}}
	w.wantFailure(Do.Go(w.ctx, w.owner, j, tasks.On("n2")), "do", context.Canceled)
	assert.Equal(w, "the node", w.wantFailure(victim, "do", context.Canceled).Node, "n1")
}

// family returns a task with a child and a grandchild, which waits at a gate and
// reports how that ended. With wait, each waits for the next.
func (w *world) family(g *gate, ended chan<- error, wait bool) job {
	j := w.do(func(ctx ctx, _ job) (value, error) {
		ended <- g.pass(ctx)
		return value{}, nil
	})
	for range 2 {
		child := j
		j = w.do(func(ctx ctx, _ job) (value, error) {
			r := Do.Go(ctx, troupe.From(ctx), child)
			defer r.Release()
			if !wait {
				return value{}, nil
			}
			return r.Get(ctx)
		})
	}
	return j
}

func TestCancellingReachesChildren(t *testing.T) {
	everywhere(t, func(w *world) {
		for _, byRef := range []bool{true, false} {
			g, ended := newGate(), make(chan error, 1)
			ctx, cancel := context.WithCancel(w.ctx)
			r := Do.Go(ctx, w.owner, w.family(g, ended, true))
			if assert.Receive(w, g.entered); byRef {
				r.Cancel()
			} else {
				cancel()
			}
			assert.Is(w, assert.Receive(w, ended), context.Canceled)
			w.wantFailure(r, "do", context.Canceled)
			cancel()
		}
	})
}

func TestReturningCancelsNothing(t *testing.T) {
	everywhere(t, func(w *world) {
		g, ended := newGate(), make(chan error, 1)
		ctx, cancel := context.WithCancel(w.ctx)
		r := Do.Go(ctx, w.owner, w.family(g, ended, false), tasks.Timeout(time.Hour))
		w.want(r, 0)
		cancel()
		assert.Receive(w, g.entered)
		w.executing(1)
		w.where(nil, tasks.Needs(tasks.CPU, 0)) // time for a cancellation to arrive
		g.open()
		assert.OK(w, assert.Receive(w, ended))
	})
}

func TestTasksOfADeadOwnerAreCancelled(t *testing.T) {
	w := start(t, 1, mortal)
	g, ended, owner := newGate(), make(chan error, 1), w.Add(client)
	r := Do.Go(w.ctx, owner, w.family(g, ended, true))
	assert.Receive(w, g.entered)
	w.Kill(owner)
	assert.Is(w, assert.ErrOf(r.Get(w.ctx)), troupe.ErrClosed)
	assert.Is(w, assert.Receive(w, ended), context.Canceled)
}

// closing starts to close a node, and returns once it refuses work.
func (w *world) closing(node *troupe.Node) <-chan error {
	w.Helper()
	closed := make(chan error, 1)
	go func() { closed <- node.Close() }()
	ended, cancel := context.WithCancel(w.ctx)
	cancel()
	troupetest.Eventually(w.T, "the node refuses work", func() bool {
		return errors.Is(assert.ErrOf(Next.Go(ended, node, value{}).Get(w.ctx)), troupe.ErrClosed)
	})
	return closed
}

func TestCloseWaitsForPendingTasksAndTheirChildren(t *testing.T) {
	everywhere(t, func(w *world) {
		g, ended, opened := newGate(), make(chan error, 1), newGate()
		opened.open()
		j := w.family(opened, ended, true)
		j.Refs = []ref{w.held(g, large)}
		Do.Go(w.ctx, w.owner, j).Release()
		assert.Receive(w, g.entered)
		closed := w.closing(w.owner)
		g.open()
		assert.OK(w, assert.Receive(w, closed))
		assert.Equal(w, "grandchildren that ran", len(ended), 1)
		w.wantFailure(w.make(1, tiny), "next", troupe.ErrClosed)
		for _, node := range w.Nodes() {
			node.Kill() // the store may have gone
		}
	})
}

func TestShutdownReportsAndFailsTasksThatDidNotFinish(t *testing.T) {
	w := start(t, 1)
	g, owner := newGate(), w.Add(client)
	r := Do.Go(w.ctx, owner, w.do(func(ctx ctx, _ job) (value, error) { return value{}, g.pass(ctx) }))
	assert.Receive(w, g.entered)
	assert.Says(w, owner.Shutdown(w.soon()), "1 tasks and calls had not finished")
	assert.Is(w, assert.ErrOf(r.Get(w.ctx)), troupe.ErrClosed)
}

func TestClosingWorkerFinishesWhatRunsAndGivesBackTheRest(t *testing.T) {
	w := start(t, 1)
	for range 50 { // quick tasks teach the owner to send many ahead
		w.where(nil)
	}
	g, once := newGate(), tasks.Retries(0)
	refs := []ref{w.held(g, large, once), w.held(g, large, once), w.held(g, large, once)}
	refs = append(refs, Next.Then(w.ctx, w.owner, refs[0]))
	assert.Receive(w, g.entered)
	closed := make(chan error, 1)
	go func() { closed <- w.Node(1).Close() }()
	w.executing(2) // the one that runs, and the one behind it
	w.Add()
	assert.Equal(w, "the node", assert.Receive(w, g.entered), "n2")
	g.open()
	assert.OK(w, assert.Receive(w, closed))
	w.want(Sum.Go(w.ctx, w.owner, job{Refs: refs}), 5)
	s := w.owner.Stats().Work
	assert.Equal(w, "reruns", s.Retried+s.Rebuilt, 0)
}
