package actors_test

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/internal/nodetest"
	"github.com/troupe-go/troupe/troupetest"
)

func TestMain(m *testing.M) { nodetest.Main(m, 12) }

const steady, brief = nodetest.Steady, nodetest.Brief

// world is a cluster with three roles, which one node may play together.
type world struct {
	*troupetest.Cluster
	t     *testing.T
	ctx   context.Context
	here  *troupe.Node // calls, and has the embedded store
	there *troupe.Node // hosts
	other *troupe.Node // calls too

	mu      sync.Mutex
	letters []troupe.DeadLetter
}

func newWorld(t *testing.T, a nodetest.Arrangement, opts ...troupetest.Option) *world {
	t.Helper()
	w := &world{t: t}
	listen := nodetest.Each(func(cfg *troupe.Config) {
		cfg.OnDeadLetter = func(d troupe.DeadLetter) {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.letters = append(w.letters, d)
		}
	})
	w.Cluster = a.Start(t, append([]troupetest.Option{listen}, opts...)...)
	w.here, w.there, w.other = w.Node(0), w.Node(1%a.Nodes), w.Node(2%a.Nodes)
	w.ctx = nodetest.Guard(t)
	return w
}

type scene = func(*testing.T, *world)

func play(t *testing.T, where []nodetest.Arrangement, test scene, opts []troupetest.Option) {
	nodetest.Run(t, where, func(t *testing.T, a nodetest.Arrangement) { test(t, newWorld(t, a, opts...)) })
}

// everywhere runs a test on one node, on embedded nodes and on an external server.
func everywhere(t *testing.T, test scene, opts ...troupetest.Option) {
	t.Parallel()
	heavy(t, test, opts...)
}

// heavy is like everywhere, for a test that would starve those beside it.
func heavy(t *testing.T, test scene, opts ...troupetest.Option) {
	play(t, nodetest.Everywhere, test, opts)
}

// apart is like everywhere, for a test that needs more than one node.
func apart(t *testing.T, test scene, opts ...troupetest.Option) {
	t.Parallel()
	play(t, nodetest.Apart, test, opts)
}

func linkTimeout(d time.Duration) troupetest.Option {
	return nodetest.Each(func(cfg *troupe.Config) { cfg.LinkTimeout = d })
}

// mortal gives the hosting node a lease that a test can wait out.
var mortal = nodetest.Mortal

func (w *world) roles() []*troupe.Node { return []*troupe.Node{w.here, w.there, w.other} }

func (w *world) onThere() actors.Option { return actors.On(w.there.Name()) }

// spawn starts a puppet there, from here.
func (w *world) spawn(t *testing.T, opts ...actors.Option) handle {
	t.Helper()
	return spawn(t, w.here, append([]actors.Option{w.onThere()}, opts...)...)
}

// spawn starts a puppet, and holds its handle until the test ends.
func spawn(t *testing.T, from *troupe.Node, opts ...actors.Option) handle {
	t.Helper()
	h, err := Puppet.Spawn(t.Context(), from, 0, opts...)
	assert.OK(t, err)
	return keep(t, h)
}

func keep[S any](t *testing.T, h actors.Handle[S]) actors.Handle[S] {
	t.Cleanup(func() { runtime.KeepAlive(h) })
	return h
}

func (w *world) lookup(t *testing.T, from *troupe.Node, name string) handle {
	t.Helper()
	h, err := Puppet.Lookup(w.ctx, from, name)
	assert.OK(t, err)
	return h
}

// wantSum adds n, and checks the actor's total.
func (w *world) wantSum(t *testing.T, h handle, n, want int) {
	t.Helper()
	if got, err := Add.Call(w.ctx, h, n); got != want || err != nil {
		t.Fatalf("adding %d to %v gave %d, %v; want %d", n, h, got, err, want)
	}
}

func (w *world) add(h handle) error { return assert.ErrOf(Add.Call(w.ctx, h, 1)) }

// occupy starts a call that holds the actor until the gate opens.
func (w *world) occupy(t *testing.T, h handle) (*gate, <-chan error) {
	t.Helper()
	g := newGate(t)
	result := async(func() error { return Do.Call(w.ctx, h, g.step(nil)) })
	assert.Receive(t, g.reached)
	return g, result
}

func (w *world) awaitQueued(n int) {
	w.Await(w.there, "the messages are queued", func(s troupe.Stats) bool { return s.Actors.Queued >= n })
}

// deadLetters waits for n dead letters, closes the nodes so that no more can
// come, and checks that there were no others.
func (w *world) deadLetters(t *testing.T, n int) []troupe.DeadLetter {
	t.Helper()
	troupetest.Eventually(t, "the dead letters are in", func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		return len(w.letters) >= n
	})
	var counted uint64
	for i := len(w.Nodes()) - 1; i >= 0; i-- {
		assert.OK(t, w.Node(i).Close())
		counted += w.Node(i).Stats().Actors.DeadLetters
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.letters) != n || counted != uint64(n) {
		t.Fatalf("want %d dead letters; counted %d, and was told of %v", n, counted, w.letters)
	}
	return w.letters
}

// wantErr checks that err matches every one of want, and claims one fate at most.
func wantErr(t *testing.T, err error, want ...error) {
	t.Helper()
	assert.Is(t, err, want...)
	if errors.Is(err, actors.ErrNotDelivered) && errors.Is(err, actors.ErrOutcomeUnknown) {
		t.Fatalf("the error claims both fates: %v", err)
	}
}

// wantFate checks that a failure says whether the message may have run.
func wantFate(t *testing.T, err error) {
	t.Helper()
	if errors.Is(err, actors.ErrNotDelivered) == errors.Is(err, actors.ErrOutcomeUnknown) {
		t.Fatalf("got error %v, want either not delivered or outcome unknown", err)
	}
}

func async(fn func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- fn() }()
	return result
}
