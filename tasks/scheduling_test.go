package tasks_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/internal/nodetest"
	"github.com/troupe-go/troupe/objects"
	"github.com/troupe-go/troupe/tasks"
	"github.com/troupe-go/troupe/troupetest"
)

func TestNodeRunsAsManyTasksAsItsResourcesAllow(t *testing.T) {
	everywhere(t, func(w *world) {
		for fit, opt := range map[int32]tasks.Option{1: tasks.Needs(tasks.CPU, 3), 2: tasks.Needs("gpu", 0.5), 4: tasks.Retries(3), 10: tasks.Needs(tasks.CPU, 0.4)} {
			var now atomic.Int32
			g := newGate()
			j := w.do(func(ctx ctx, _ job) (value, error) {
				defer now.Add(-1)
				if n := now.Add(1); n > fit {
					return value{}, fmt.Errorf("%d tasks ran at once, where %d fit", n, fit)
				}
				return value{}, g.pass(ctx)
			})
			var refs []ref
			for i := range 30 { // two owners, so that only the worker knows the total
				refs = append(refs, Do.Go(w.ctx, w.Node(i%len(w.Nodes())), j, opt))
			}
			for range fit {
				assert.Receive(w, g.entered)
			}
			g.open()
			assert.OK(w, assert.ErrOf(objects.GetAll(w.ctx, refs)))
		}
	}, oneGPU, nodetest.Each(func(cfg *troupe.Config) { cfg.CPUs = 4 }))
}

type machine struct{ node string }

var (
	Machine = actors.Define("machine", func(ctx ctx, _ int) (*machine, error) { return &machine{troupe.From(ctx).Name()}, nil })
	NodeOf  = actors.Query(Machine, "node", func(m *machine, _ ctx) (string, error) { return m.node, nil })
)

func (w *world) spawn(opts ...actors.Option) actors.Handle[*machine] {
	w.Helper()
	h, err := Machine.Spawn(w.ctx, w.owner, 0, opts...)
	assert.OK(w, err)
	return h
}

func TestTasksAndActorsGoWhereTheirNeedsAndLabelsAre(t *testing.T) {
	w := start(t, 3,
		nodetest.Only(2, func(cfg *troupe.Config) { cfg.Resources = map[string]float64{"gpu": 1} }),
		nodetest.Only(3, func(cfg *troupe.Config) { cfg.Labels = map[string]string{"zone": "a b.*"} }))
	for range 4 {
		assert.Equal(w, "by resource", w.where(nil, needsGPU), "n2")
		assert.Equal(w, "by label", w.where(nil, tasks.OnLabel("zone", "a b.*")), "n3")
		assert.Equal(w, "by name", w.where(nil, tasks.On("n0")), "n0")
		assert.Equal(w, "a Client takes placed work", w.where(nil) == "n0", false)
		assert.Equal(w, "an actor by label", must(NodeOf.Call(w.ctx, w.spawn(actors.OnLabel("zone", "a b.*")))), "n3")
	}
	holder := w.spawn(actors.Needs("gpu", 1))
	assert.Equal(w, "an actor by resource", must(NodeOf.Call(w.ctx, holder)), "n2")
	err := assert.ErrOf(Machine.Spawn(w.ctx, w.owner, 0, actors.Needs("gpu", 1)))
	assert.Is(w, err, troupe.ErrNoNode)
	assert.Says(w, err, "gpu")

	waiting := w.make(1, tiny, needsGPU)
	w.Await(w.Node(2), "the task has arrived", func(s troupe.Stats) bool { return s.Work.Executing == 1 })
	assert.Equal(w, "beside a task that cannot start", w.where(nil, tasks.On("n2")), "n2")
	w.reaches(waiting, tasks.Resources)
	assert.OK(w, holder.Stop(w.ctx))
	w.want(waiting, 1)
	assert.Equal(w, "the next holder", must(NodeOf.Call(w.ctx, w.spawn(actors.Needs("gpu", 1)))), "n2")
}

func TestTaskThatAnActorLeavesNoRoomForHoldsUpNoOther(t *testing.T) {
	everywhere(t, func(w *world) {
		holder := w.spawn(actors.Needs(tasks.CPU, 1))
		wide := []ref{w.make(1, tiny, tasks.Needs(tasks.CPU, 2)), w.make(1, tiny, tasks.Needs(tasks.CPU, 2))}
		w.want(w.chain(value{}, 3)[2], 3)
		assert.Equal(w, "pending", w.owner.Stats().Work.Pending, 2)
		assert.OK(w, holder.Stop(w.ctx))
		w.want(Sum.Go(w.ctx, w.owner, job{Refs: wide}), 2)
	}, nodetest.Each(func(cfg *troupe.Config) { cfg.CPUs = 2 }))
}

func TestChildStartsThoughItsOwnerHasATaskWaitingForTheParentsResource(t *testing.T) {
	w := start(t, 1, oneGPU)
	g := newGate()
	parent := Do.Go(w.ctx, w.owner, w.do(func(ctx ctx, _ job) (value, error) {
		_ = g.pass(ctx)
		return Next.Go(ctx, troupe.From(ctx), value{}).Get(ctx)
	}), needsGPU)
	assert.Receive(w, g.entered)
	rival := Next.Go(w.ctx, w.Node(1), value{}, needsGPU)
	g.open()
	w.want(parent, 1)
	w.want(rival, 1)
}

func TestRequestThatNoNodeFitsFailsWithTheShortfall(t *testing.T) {
	everywhere(t, func(w *world) {
		for text, r := range map[string]ref{
			`1 of the 2 "gpu"`: w.make(1, tiny, tasks.Needs("gpu", 2)),
			"1 of the 1.5 CPU": w.make(1, tiny, tasks.Needs(tasks.CPU, 1.5)),
			`"zone"="mars"`:    w.make(1, tiny, tasks.OnLabel("zone", "mars")),
			`node "ghost"`:     Next.Then(w.ctx, w.owner, w.make(1, large), tasks.On("ghost")),
		} {
			_, err := w.fails(r, "next", troupe.ErrNoNode)
			assert.Says(w, err, text)
			w.wantFailure(Next.Then(w.ctx, w.owner, r), "next", tasks.ErrInputFailed, troupe.ErrNoNode)
		}
		_, err := w.fails(Nowhere.Go(w.ctx, w.owner, value{}), "nowhere", troupe.ErrNoNode)
		assert.Says(w, err, "no code")
	}, impatient, oneGPU)
}

func TestRequestWaitsForANodeThatFits(t *testing.T) {
	w := start(t, 0)
	r := w.make(1, tiny, needsGPU)
	w.reaches(r, tasks.Resources)
	w.Add(func(cfg *troupe.Config) { cfg.Resources = map[string]float64{"gpu": 1} })
	w.want(r, 1)
}

func TestTaskRunsNearItsLargestArgument(t *testing.T) {
	w := start(t, 3)
	for i := range 6 {
		near, far := fmt.Sprint("n", 1+i%3), fmt.Sprint("n", 1+(i+1)%3)
		refs := []ref{w.make(1, large, tasks.On(far)), w.make(1, 2*large, tasks.On(near)), w.put(1, small)}
		assert.Equal(w, "the node", w.where(refs), near)
	}
}

func TestQueuedWorkSpreadsAndMovesToANodeThatJoins(t *testing.T) {
	w := start(t, 2)
	for range 50 { // quick tasks teach the owner to send many ahead
		w.where(nil)
	}
	g := newGate()
	var refs []ref
	for range 8 {
		refs = append(refs, w.held(g, tiny))
	}
	first := assert.Receive(w, g.entered)
	assert.Equal(w, "both ran on one node", assert.Receive(w, g.entered) == first, false)
	w.Add()
	assert.Equal(w, "the node", assert.Receive(w, g.entered), "n3")
	g.open()
	w.want(Sum.Go(w.ctx, w.owner, job{Refs: refs}), 8)
	assert.Equal(w, "runs after those", len(g.entered), 5)
}

func TestWorkMovesFromANodeThatAnotherOwnerKeepsBusy(t *testing.T) {
	w := start(t, 2)
	input, g := w.make(1, large, tasks.On("n1")), newGate()
	w.settled(input)
	hog := Do.Go(w.ctx, w.Node(2), w.do(func(ctx ctx, _ job) (value, error) { return value{}, g.pass(ctx) }), tasks.On("n1"))
	assert.Receive(w, g.entered)
	assert.Equal(w, "the node", w.where([]ref{input}), "n2")
	g.open()
	w.want(hog, 0)
}

var Fib = tasks.Declare[int, int]("fib")

func init() {
	Fib.Define(func(ctx ctx, n int) (int, error) {
		if n < 2 {
			return n, nil
		}
		node := troupe.From(ctx)
		both, err := objects.GetAll(ctx, []objects.Ref[int]{Fib.Go(ctx, node, n-1), Fib.Go(ctx, node, n-2)})
		if err != nil {
			return 0, err
		}
		return both[0] + both[1], nil
	})
}

func TestRecursionWorksOnOneCPU(t *testing.T) {
	everywhere(t, func(w *world) {
		n, err := Fib.Go(w.ctx, w.owner, 14).Get(w.ctx)
		assert.OK(w, err)
		assert.Equal(w, "fib(14)", n, 377)
	})
}

func TestRecursionWorksPastMaxPending(t *testing.T) {
	everywhere(t, func(w *world) {
		n, err := Fib.Go(w.ctx, w.owner, 10).Get(w.ctx)
		assert.OK(w, err)
		assert.Equal(w, "fib(10)", n, 55)
	}, nodetest.Each(func(cfg *troupe.Config) { cfg.MaxPending = 2 }))
}

func TestGoWaitsAtMaxPending(t *testing.T) {
	w := start(t, 0, nodetest.Each(func(cfg *troupe.Config) { cfg.MaxPending = 2 }))
	g := newGate()
	refs := []ref{w.held(g, tiny), w.held(g, tiny)}
	w.wantFailure(Next.Go(w.soon(), w.owner, value{}), "next", context.DeadlineExceeded)
	g.open()
	w.want(Sum.Go(w.ctx, w.owner, job{Refs: refs}), 2)
}

var Relay = actors.Method(Machine, "relay", func(_ *machine, ctx ctx, v value) (value, error) {
	return Next.Go(ctx, troupe.From(ctx), v).Get(ctx)
})

func TestTaskGivesItsCPUBackInEveryKindOfWait(t *testing.T) {
	everywhere(t, func(w *world) {
		h := w.spawn()
		w.want(Do.Go(w.ctx, w.owner, w.do(func(ctx ctx, _ job) (value, error) {
			node := troupe.From(ctx)
			_, _, err := objects.Wait(ctx, []ref{Next.Go(ctx, node, value{})}, 1)
			for range objects.AsCompleted(ctx, []ref{Next.Go(ctx, node, value{})}) {
			}
			for _, failed := range Count.Go(ctx, node, value{N: 5}, tasks.Window(1, mib)).Values(ctx) {
				err = errors.Join(err, failed, assert.ErrOf(Next.Go(ctx, node, value{}).Get(ctx)))
			}
			v, failed := Relay.Call(ctx, h, value{N: 4})
			return v, errors.Join(err, failed)
		})), 5)
	})
}

func TestStatesSayWhyATaskWaits(t *testing.T) {
	everywhere(t, func(w *world) {
		g := newGate()
		failing := Do.Go(w.ctx, w.owner, w.do(func(ctx, job) (value, error) { return value{}, errBoom }), tasks.RetryErrors(1), tasks.Backoff(time.Hour))
		w.reaches(failing, tasks.Retrying)
		blocked := Do.Go(w.ctx, w.owner, w.do(func(ctx ctx, _ job) (value, error) { return failing.Get(ctx) }))
		w.reaches(blocked, tasks.Blocked)
		running := w.held(g, tiny, tasks.Label("job", "x"))
		w.reaches(running, tasks.Running)
		queued, dependent := w.make(1, tiny), Sum.Go(w.ctx, w.owner, job{Refs: []ref{running}})
		w.reaches(queued, tasks.Resources)
		w.reaches(dependent, tasks.Arguments)

		list := tasks.List(w.owner)
		assert.Equal(w, "unfinished", len(list), 5)
		assert.Equal(w, "the failing task's attempt", list[0].Attempt, 2)
		assert.Equal(w, "the running task", fmt.Sprint(list[2].Name, list[2].Labels, list[2].Node), "domap[job:x]"+assert.Receive(w, g.entered))
		assert.Says(w, errors.New(list[0].Site), "scheduling_test.go")
		assert.Equal(w, "rebuilds", len(tasks.Rebuilds(w.owner)), 0)
		failing.Cancel()
		g.open()
		w.settled(blocked, queued, dependent)

		states := map[tasks.ID][]tasks.State{}
		events := tasks.Events(w.owner)
		for _, e := range events {
			states[e.ID] = append(states[e.ID], e.State)
		}
		assert.Equal(w, "events are in order", slices.IsSortedFunc(events, func(a, b tasks.Info) int { return a.Time.Compare(b.Time) }), true)
		assert.Equal(w, "the running task", fmt.Sprintf("%v", states[running.ID()]), "[resources running finished]")
		assert.Equal(w, "the dependent task", fmt.Sprintf("%v", states[dependent.ID()][:2]), "[arguments resources]")
		assert.Equal(w, "the failing task", slices.Max(states[failing.ID()]), tasks.Failed)
		w.wantFailure(blocked, "do")
	})
}

func TestEventsKeepOnlyTheLatest(t *testing.T) {
	w := start(t, 0)
	refs := w.chain(value{}, 9000)
	w.want(refs[8999], 9000)
	events := tasks.Events(w.owner)
	assert.Equal(w, "events", len(events), 16384)
	assert.Equal(w, "the last", events[16383].ID, refs[8999].ID())
}

func TestChainIsSentBehindItsProducer(t *testing.T) {
	w := start(t, 1)
	for _, size := range sizes {
		g := newGate()
		refs := w.chain(w.seed(size, func(ctx ctx, _ int) error { return g.pass(ctx) }), 20)
		w.executing(20)
		w.Cut(w.owner) // the worker needs no word from the owner
		g.open()
		for range refs {
			assert.Receive(w, g.entered)
		}
		w.Heal(w.owner)
		for i, r := range refs {
			w.want(r, i+1)
		}
	}
}

func TestFailureInAChainReachesOnlyWhatFollows(t *testing.T) {
	everywhere(t, func(w *world) {
		for _, size := range sizes {
			for _, retries := range []int{0, 1} {
				g := newGate()
				var runs [7]atomic.Int32
				refs := w.chain(w.seed(size, func(ctx ctx, n int) error {
					if runs[n].Add(1) == 1 && n == 3 {
						return errBoom
					}
					return g.pass(ctx)
				}), 6, tasks.RetryErrors(retries), tasks.Backoff(time.Millisecond))
				w.executing(6)
				g.open()
				if w.want(refs[1], 2); retries == 0 {
					assert.Equal(w, "the task at fault", w.wantFailure(refs[2], "next", errBoom).ID, refs[2].ID())
					w.wantFailure(refs[5], "next", tasks.ErrInputFailed, errBoom)
				} else {
					w.want(refs[5], 6)
				}
				assert.Equal(w, "runs of the fourth", int(runs[4].Load()), retries)
			}
		}
	})
}

func TestChainOutlivesItsNode(t *testing.T) {
	w := start(t, 1, mortal)
	for _, size := range sizes {
		g := newGate()
		refs := w.chain(w.seed(size, func(ctx ctx, n int) error {
			if n == 3 {
				return g.pass(ctx)
			}
			return nil
		}), 6)
		assert.Receive(w, g.entered)
		w.replace()
		g.open()
		w.want(refs[5], 6)
	}
}

func TestTaskThatAllowsNoRetryIsNotSentAhead(t *testing.T) {
	w := start(t, 1, mortal)
	g := newGate()
	once := Next.Then(w.ctx, w.owner, w.held(g, tiny), tasks.Retries(0))
	assert.Receive(w, g.entered)
	troupetest.Eventually(t, "the producer is running", func() bool { return tasks.List(w.owner)[0].State == tasks.Running })
	assert.Equal(w, "its node", tasks.List(w.owner)[1].Node, "")
	w.replace()
	g.open()
	w.want(once, 2)
}
