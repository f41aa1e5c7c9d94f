package tasks_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/internal/nodetest"
	"github.com/troupe-go/troupe/objects"
	"github.com/troupe-go/troupe/tasks"
	"github.com/troupe-go/troupe/troupetest"
)

func TestMain(m *testing.M) { nodetest.Main(m, 12) }

const (
	kib, mib = 1 << 10, 1 << 20
	// A tiny value travels with its ref, a small one in a message, and a large one stays where it was made.
	tiny, small, large = 16, 4 * kib, 300 * kib

	steady = nodetest.Steady
)

var (
	sizes   = []int{tiny, small, large}
	errBoom = troupe.DefineError("test.Boom", "boom")
)

// scaled returns n, or a tenth of it where tests are slow or must be short.
func scaled(n int) int {
	if testing.Short() || nodetest.Race() {
		return n / 10
	}
	return n
}

// world is a cluster whose first node submits the work. Unless it is alone, that
// node is a Client. Every node has one CPU.
type world struct {
	*troupetest.Cluster
	*testing.T
	ctx   context.Context
	owner *troupe.Node
}

func start(t *testing.T, workers int, opts ...troupetest.Option) *world {
	t.Helper()
	t.Parallel()
	base := troupetest.Configure(func(i int, cfg *troupe.Config) { cfg.CPUs, cfg.Client = 1, i == 0 && workers > 0 })
	c := nodetest.Arrangement{Nodes: 1 + workers}.Start(t, append([]troupetest.Option{base}, opts...)...)
	return &world{c, t, nodetest.Guard(t), c.Node(0)}
}

// everywhere runs a test on one node, and with one worker that is embedded or on
// an external server.
func everywhere(t *testing.T, test func(*world), opts ...troupetest.Option) {
	t.Parallel()
	t.Run("one node", func(t *testing.T) { test(start(t, 0, opts...)) })
	t.Run("embedded", func(t *testing.T) { test(start(t, 1, opts...)) })
	t.Run("external", func(t *testing.T) { test(start(t, 1, append(opts, troupetest.External())...)) })
}

var (
	// mortal gives workers a lease that a test can wait out.
	mortal = troupetest.Configure(func(i int, cfg *troupe.Config) {
		if i > 0 {
			cfg.Lease = troupetest.Lease
		}
	})
	impatient = nodetest.Each(func(cfg *troupe.Config) { cfg.PlacementTimeout = 200 * time.Millisecond })
	oneGPU    = nodetest.Each(func(cfg *troupe.Config) { cfg.Resources = map[string]float64{"gpu": 1} })
	needsGPU  = tasks.Needs("gpu", 1)
)

func client(cfg *troupe.Config) { cfg.Client = true }

// replace kills the newest node and starts another.
func (w *world) replace() {
	w.Helper()
	w.Kill(w.Node(len(w.Nodes()) - 1))
	w.Add()
}

func (w *world) do(fn func(ctx, job) (value, error), refs ...ref) job {
	return job{Script: w.script(fn), Refs: refs}
}

func (w *world) emit(fn func(ctx, yield) error) job { return job{Script: w.script(fn)} }

// seed returns an argument for Next that has each link of a chain call fn with its number, from 1.
func (w *world) seed(size int, fn func(ctx, int) error) value {
	return value{Script: w.script(fn), Size: size}
}

// make submits a task whose result is value n.
func (w *world) make(n, size int, opts ...tasks.Option) ref {
	return Next.Go(w.ctx, w.owner, value{N: n - 1, Size: size}, opts...)
}

// chain submits n tasks, each on the one before.
func (w *world) chain(first value, n int, opts ...tasks.Option) []ref {
	refs := []ref{Next.Go(w.ctx, w.owner, first, opts...)}
	for len(refs) < n {
		refs = append(refs, Next.Then(w.ctx, w.owner, refs[len(refs)-1], opts...))
	}
	return refs
}

// gate holds tasks, with their CPUs, until it is opened.
type gate struct {
	entered chan string // the node
	opened  chan struct{}
}

func newGate() *gate { return &gate{make(chan string, 1000), make(chan struct{})} }

func (g *gate) open() { close(g.opened) }

func (g *gate) pass(ctx ctx) error {
	g.entered <- troupe.From(ctx).Name()
	select {
	case <-g.opened:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// held submits a task that waits at a gate, and whose result is value 1.
func (w *world) held(g *gate, size int, opts ...tasks.Option) ref {
	return Do.Go(w.ctx, w.owner, w.do(func(ctx ctx, _ job) (value, error) { return valueOf(1, size), g.pass(ctx) }), opts...)
}

// where runs a task and returns its node.
func (w *world) where(refs []ref, opts ...tasks.Option) string {
	w.Helper()
	g := newGate()
	g.open()
	w.want(Do.Go(w.ctx, w.owner, w.do(func(ctx ctx, _ job) (value, error) { return value{}, g.pass(ctx) }, refs...), opts...), 0)
	return <-g.entered
}

func (w *world) put(n, size int) ref { return must(objects.Put(w.ctx, w.owner, valueOf(n, size))) }

func (w *world) want(r ref, n int) {
	w.Helper()
	v, err := r.Get(w.ctx)
	assert.OK(w, err)
	assert.OK(w, v.verify())
	assert.Equal(w, "the value", v.N, n)
}

// fails checks that a ref has an error that names a task and matches want.
func (w *world) fails(r ref, task string, want ...error) (tasks.Error, error) {
	w.Helper()
	_, err := r.Get(w.ctx)
	return w.blames(err, task, want...), err
}

func (w *world) wantFailure(r ref, task string, want ...error) tasks.Error {
	w.Helper()
	who, _ := w.fails(r, task, want...)
	return who
}

func (w *world) blames(err error, task string, want ...error) tasks.Error {
	w.Helper()
	var who *tasks.Error
	if assert.Is(w, err, want...); !errors.As(err, &who) || who.Task != task {
		w.Fatalf("got error %v, want one that names task %q", err, task)
	}
	return *who
}

func (w *world) settled(refs ...ref) {
	w.Helper()
	_, _, err := objects.Wait(w.ctx, refs, len(refs))
	assert.OK(w, err)
}

// reaches waits until a task is in a state.
func (w *world) reaches(r ref, state tasks.State) {
	w.Helper()
	troupetest.Eventually(w.T, "the task's state is "+state.String(), func() bool {
		return slices.ContainsFunc(tasks.List(w.owner), func(i tasks.Info) bool { return i.ID == r.ID() && i.State == state })
	})
}

// executing waits until the newest node has n attempts, running or not.
func (w *world) executing(n int) {
	w.Helper()
	w.Await(w.Node(len(w.Nodes())-1), fmt.Sprint("it has ", n, " attempts"), func(s troupe.Stats) bool { return s.Work.Executing == n })
}

// owns waits until the owner has n objects. It does not prompt Go's collector.
func (w *world) owns(n int) {
	w.Helper()
	w.Await(w.owner, fmt.Sprint("it owns ", n, " objects"), func(s troupe.Stats) bool { return s.Objects.Owned == n })
}

func release[T any](refs ...objects.Ref[T]) {
	for _, r := range refs {
		r.Release()
	}
}
