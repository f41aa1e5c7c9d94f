package tasks_test

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/internal/nodetest"
	"github.com/troupe-go/troupe/objects"
	"github.com/troupe-go/troupe/tasks"
)

func (w *world) rebuilt() uint64 { return w.owner.Stats().Work.Rebuilt }

// changing returns a task whose result is the number of its run.
func (w *world) changing() job {
	var runs atomic.Int32
	return w.do(func(ctx, job) (value, error) { return valueOf(int(runs.Add(1)), large), nil })
}

func TestTaskThatAlwaysLosesItsNodeRunsRetriesPlusOneTimes(t *testing.T) {
	w := start(t, 1, mortal)
	for _, retries := range []int{0, 2} {
		g, node := newGate(), ""
		r := w.held(g, tiny, tasks.Retries(retries))
		for range retries + 1 {
			node = assert.Receive(w, g.entered)
			w.replace()
		}
		who := w.wantFailure(r, "do", tasks.ErrNodeLost, troupe.ErrUnreachable)
		assert.Equal(w, "the task", who, tasks.Error{Task: "do", ID: r.ID(), Node: node, Attempt: retries + 1})
		w.where(nil)
		assert.Equal(w, "further runs", len(g.entered), 0)
	}
}

func TestTaskOnASilentNodeIsRetriedAndItsLateResultDropped(t *testing.T) {
	w := start(t, 1, nodetest.Each(func(cfg *troupe.Config) { cfg.LinkTimeout = steady / 15 }))
	g := newGate()
	r := Do.Go(w.ctx, w.owner, w.do(func(ctx ctx, _ job) (value, error) {
		run, _ := tasks.Current(ctx)
		return valueOf(run.Attempt, large), g.pass(ctx)
	}))
	assert.Receive(w, g.entered)
	w.Add()
	w.Cut(w.Node(1))
	g.open()
	w.want(r, 2)
	w.Heal(w.Node(1))
	w.want(Next.Then(w.ctx, w.owner, r), 3)
}

func TestSurvivingCopyMeansNoRerun(t *testing.T) {
	w := start(t, 2, mortal)
	r := Do.Go(w.ctx, w.owner, w.changing(), tasks.On("n2"))
	w.want(Next.Then(w.ctx, w.owner, r, tasks.On("n1")), 2)
	w.replace()
	w.want(r, 1)
	assert.Equal(w, "rebuilds", w.rebuilt(), 0)
}

func TestLostResultIsRebuiltThroughInputsWhoseRefsAreGone(t *testing.T) {
	w := start(t, 1, mortal)
	ctx, cancel := context.WithCancel(w.ctx)
	inputs := append(Count.Split(ctx, w.owner, value{N: 3, Size: large}, 3), w.put(10, large), Next.Go(ctx, w.owner, valueOf(99, large)))
	r := Sum.Go(ctx, w.owner, job{Refs: inputs})
	release(inputs...)
	for range 10 {
		next := Next.Then(ctx, w.owner, r)
		r.Release()
		r = next
	}
	w.settled(r)
	cancel()  // which never prevents rebuilding
	w.owns(3) // the result, the put, and the large argument
	for round := range uint64(2) {
		w.replace()
		w.where([]ref{Next.Then(w.ctx, w.owner, r)})
		assert.Equal(w, "rebuilds", w.rebuilt(), 13*(round+1))
	}
	w.want(r, 123)
}

func TestInputThatCannotBeRebuiltFailsEveryWaiterWithTheReason(t *testing.T) {
	w := start(t, 1, mortal)
	input := w.make(1, large, tasks.NoRebuild())
	middle := Sum.Go(w.ctx, w.owner, job{Refs: []ref{input}})
	last := Next.Then(w.ctx, w.owner, middle)
	w.settled(last)
	w.replace()
	waiters := append(Emit.Split(w.ctx, w.owner, job{Script: w.script(func(ctx ctx, _ yield) error { return assert.ErrOf(last.Get(ctx)) })}, 2),
		Next.Then(w.ctx, w.Add(client), last), Next.Then(w.ctx, w.owner, last), last, middle, input)
	for _, r := range waiters {
		err := assert.ErrOf(r.Get(w.ctx))
		assert.Is(w, err, objects.ErrLost)
		assert.Says(w, err, `task "next" on node "n1"`, "not to be rerun")
	}
}

func TestOldestLineageGoesWhenPinnedBytesPassTheBudget(t *testing.T) {
	w := start(t, 1, mortal, nodetest.Each(func(cfg *troupe.Config) { cfg.LineageMemory = 5 * large / 2 }))
	var results []ref
	for i := range 3 {
		input := w.put(i, large)
		results = append(results, Next.Then(w.ctx, w.owner, input))
		input.Release()
		w.settled(results...)
	}
	w.owns(5) // the oldest input is freed
	assert.Equal(w, "inputs' worth of lineage", w.owner.Stats().Work.LineageBytes/large, 2)
	w.replace()
	_, err := w.fails(results[0], "next", objects.ErrLost)
	assert.Says(w, err, "Config.LineageMemory")
	w.want(results[1], 2)
	w.want(results[2], 3)
}

func TestTaskWithItsOwnPutsAndChildrenIsRerun(t *testing.T) {
	w := start(t, 1, mortal)
	r := Do.Go(w.ctx, w.owner, w.do(func(ctx ctx, _ job) (value, error) {
		node := troupe.From(ctx)
		input := must(objects.Put(ctx, node, valueOf(3, large)))
		return Sum.Go(ctx, node, job{Refs: []ref{input, Next.Then(ctx, node, input)}}).Get(ctx)
	}))
	w.settled(r)
	w.replace()
	w.want(r, 7)
	assert.Equal(w, "rebuilds", w.rebuilt(), 1)
}

func TestBorrowedArgumentIsRebuiltByItsOwner(t *testing.T) {
	w := start(t, 2, mortal, nodetest.Only(1, client))
	other := w.Node(1)
	input := Next.Go(w.ctx, other, value{Size: large})
	r := Next.Then(w.ctx, w.owner, input)
	input.Release()
	w.settled(r)
	w.replace()
	w.want(r, 2)
	assert.Equal(w, "rebuilds by each owner", [2]uint64{w.rebuilt(), other.Stats().Work.Rebuilt}, [2]uint64{1, 1})
}

func TestRebuildMayUseTheResourceOfATaskThatWaitsForIt(t *testing.T) {
	w := start(t, 1, oneGPU)
	input := w.make(1, large, needsGPU)
	w.settled(input)
	w.replace() // the owner finds out only when the next task cannot fetch it
	w.want(Sum.Go(w.ctx, w.owner, job{Refs: []ref{input}}, needsGPU), 1)
}

func TestRebuildIsListedWithItsLabels(t *testing.T) {
	w := start(t, 1, mortal)
	g := newGate()
	r := Do.Go(w.ctx, w.owner, w.do(func(ctx ctx, _ job) (v value, err error) {
		if run, _ := tasks.Current(ctx); run.Attempt > 1 {
			err = g.pass(ctx)
		}
		return valueOf(1, large), err
	}), tasks.Label("stage", "map"), tasks.Label("part", "3"))
	w.settled(r)
	w.replace()
	next := Next.Then(w.ctx, w.owner, r)
	assert.Receive(w, g.entered)
	list := tasks.Rebuilds(w.owner)
	assert.Equal(w, "rebuilds", len(list), 1)
	i := list[0]
	assert.Equal(w, "the rebuild", fmt.Sprintln(i.ID, i.Name, i.Node, i.Attempt, i.Rebuild, i.Labels), fmt.Sprintln(r.ID(), "do n2 2 true map[part:3 stage:map]"))
	r.Cancel() // it has settled once
	g.open()
	w.want(next, 2)
	assert.Equal(w, "rebuilds", len(tasks.Rebuilds(w.owner)), 0)
}

func TestOneRefNeverShowsTwoValues(t *testing.T) {
	w := start(t, 1, mortal)
	read, unread := Do.Go(w.ctx, w.owner, w.changing()), Do.Go(w.ctx, w.owner, w.changing())
	lenient := Do.Go(w.ctx, w.owner, w.changing(), tasks.AnyRun())
	var runs atomic.Int32
	parts := Emit.Split(w.ctx, w.owner, w.emit(func(_ ctx, yield yield) error { return count(2, large+8*int(runs.Add(1)), yield) }), 2)
	w.settled(unread, parts[0])
	w.where([]ref{Sum.Go(w.ctx, w.owner, job{Refs: []ref{read, lenient}})}) // read where they are
	w.want(parts[0], 0)
	w.replace()

	w.wantFailure(Next.Then(w.ctx, w.owner, read), "next", tasks.ErrInputFailed, tasks.ErrDiverged)
	_, err := w.fails(read, "do", tasks.ErrDiverged, objects.ErrLost)
	assert.Says(w, err, "AnyRun", `"n2"`)
	w.want(lenient, 2)
	w.wantFailure(parts[1], "emit", tasks.ErrDiverged) // it would not match its sibling
	w.want(parts[0], 0)
	w.Await(w.owner, "the loss is known", func(troupe.Stats) bool { return len(w.owner.Members()) == 2 })
	w.want(Next.Then(w.ctx, w.owner, unread), 3)
}

// spillAll has a node keep every large value only on disk.
func spillAll(dir string) func(*troupe.Config) {
	return func(cfg *troupe.Config) { cfg.ObjectMemory, cfg.SpillDir = large/2, dir }
}

func (w *world) truncateFiles(dir string) {
	w.Helper()
	assert.OK(w, filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return err
		}
		return os.Truncate(path, 0)
	}))
}

func machineScript(_ *machine, ctx ctx, j job) (value, error) {
	return script[func(context.Context, job) (value, error)](j.Script)(ctx, j)
}

var (
	Once    = actors.Method(Machine, "once", machineScript)
	Again   = actors.Method(Machine, "again", machineScript, actors.Rebuildable(), actors.Label("role", "cache"))
	Anyhow  = actors.Method(Machine, "anyhow", machineScript, actors.Rebuildable(), actors.AnyRun())
	Recount = actors.StreamMethod(Machine, "recount", func(_ *machine, _ ctx, v value, yield yield) error {
		return count(v.N, v.Size, yield)
	}, actors.Rebuildable(), actors.Window(1, mib))
)

func TestActorsResultIsRebuiltOnlyIfItsMethodOptsIn(t *testing.T) {
	dir := t.TempDir()
	w := start(t, 1, nodetest.Only(1, spillAll(dir)))
	h, g, input := w.spawn(actors.On("n1")), newGate(), w.put(4, small)
	var runs atomic.Int32
	again := Again.Go(w.ctx, h, w.do(func(ctx ctx, j job) (value, error) {
		if runs.Add(1) > 1 {
			_ = g.pass(ctx)
		}
		v, err := j.Refs[0].Get(ctx)
		return valueOf(v.N, large), err
	}, input))
	input.Release()
	once, differs, anyhow := Once.Go(w.ctx, h, w.changing()), Again.Go(w.ctx, h, w.changing()), Anyhow.Go(w.ctx, h, w.changing())
	items := w.refs(Recount.Go(w.ctx, h, value{N: 4, Size: large}), 3)
	w.settled(Sum.Go(w.ctx, w.owner, job{Refs: []ref{again, once, differs, anyhow}}))
	w.executing(0)
	w.truncateFiles(dir)

	next := Next.Then(w.ctx, w.owner, again)
	assert.Receive(w, g.entered)
	list := tasks.Rebuilds(w.owner)
	assert.Equal(w, "the rebuild", fmt.Sprintln(len(list), list[0].Name, list[0].Labels), "1 machine.again map[role:cache]\n")
	g.open()
	w.want(next, 5)
	assert.Is(w, assert.ErrOf(once.Get(w.ctx)), objects.ErrLost)
	assert.Is(w, assert.ErrOf(differs.Get(w.ctx)), objects.ErrLost, tasks.ErrDiverged)
	w.want(anyhow, 2)
	w.want(items[2], 2)

	orphan := Again.Go(w.ctx, h, w.changing())
	w.settled(orphan)
	assert.OK(w, h.Stop(w.ctx))
	w.truncateFiles(dir)
	assert.Is(w, assert.ErrOf(orphan.Get(w.ctx)), objects.ErrLost, actors.ErrDied)
}
