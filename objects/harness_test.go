package objects_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/internal/nodetest"
	"github.com/troupe-go/troupe/internal/testproc"
	"github.com/troupe-go/troupe/objects"
	"github.com/troupe-go/troupe/troupetest"
)

func TestMain(m *testing.M) { nodetest.Main(m, 12) }

const (
	kib, mib = 1 << 10, 1 << 20
	// A tiny value travels with its ref, a small one in a message, and a large one in chunks.
	tiny, small, large = 16, 4 * kib, 600 * kib

	steady, brief = nodetest.Steady, nodetest.Brief
)

var sizes = []int{tiny, small, large}

// world is a cluster with three roles, which one node may play together.
type world struct {
	*troupetest.Cluster
	*testing.T
	ctx     context.Context
	a, b, c *troupe.Node
}

func newWorld(t *testing.T, a nodetest.Arrangement, opts ...troupetest.Option) *world {
	t.Helper()
	c := a.Start(t, opts...)
	return &world{c, t, nodetest.Guard(t), c.Node(0), c.Node(1 % a.Nodes), c.Node(2 % a.Nodes)}
}

func play(t *testing.T, where []nodetest.Arrangement, test func(*world), opts []troupetest.Option) {
	t.Parallel()
	nodetest.Run(t, where, func(t *testing.T, a nodetest.Arrangement) { test(newWorld(t, a, opts...)) })
}

// everywhere runs a test on one node, on embedded nodes and on an external server.
func everywhere(t *testing.T, test func(*world), opts ...troupetest.Option) {
	play(t, nodetest.Everywhere, test, opts)
}

// apart is like everywhere, for a test that needs more than one node.
func apart(t *testing.T, test func(*world), opts ...troupetest.Option) {
	play(t, nodetest.Apart, test, opts)
}

// playOn runs a test on one arrangement.
func playOn(t *testing.T, a nodetest.Arrangement, test func(*world), opts ...troupetest.Option) {
	t.Parallel()
	test(newWorld(t, a, opts...))
}

func memory(bytes int64) troupetest.Option {
	return nodetest.Each(func(cfg *troupe.Config) { cfg.ObjectMemory = bytes })
}

// mortal gives node b a lease that a test can wait out.
var mortal = nodetest.Mortal

// child starts a node in a process of its own.
func (w *world) child(name string, env ...string) *testproc.Process {
	w.Helper()
	p := testproc.Start(w.T, append(append(w.Env(), "TROUPE_NAME="+name), env...)...)
	for _, node := range w.Nodes() {
		troupetest.Eventually(w.T, "the child is known", func() bool { return strings.Contains(strings.Join(node.Members(), " "), name) })
	}
	return p
}

var briefLease = "TROUPE_LEASE=" + brief.String()

func (w *world) put(node *troupe.Node, size, seed int, inner ...ref) ref {
	w.Helper()
	r, err := objects.Put(w.ctx, node, box{Data: pattern(size, seed), Inner: inner})
	assert.OK(w, err)
	return r
}

// read checks a ref's value and returns the refs in it.
func (w *world) read(r ref, size, seed int) []ref {
	w.Helper()
	v, err := r.Get(w.ctx)
	assert.OK(w, err)
	assert.OK(w, spec{size, seed}.verify(v.Data))
	return v.Inner
}

func (w *world) worker(from *troupe.Node, on string) handle {
	w.Helper()
	h, err := Worker.Spawn(w.ctx, from, 0, actors.On(on))
	assert.OK(w, err)
	return h
}

// pass sends a ref in a message and returns the receiver's hold on it.
func (w *world) pass(r ref, from, to *troupe.Node) ref {
	w.Helper()
	h := w.worker(from, to.Name())
	defer h.Release()
	var got ref
	assert.OK(w, Do.Call(w.ctx, h, step(func(_ context.Context, o order) error { got = o.Ref; return nil }).with(r)))
	return got
}

// move is like pass, and releases the sender's hold.
func (w *world) move(r ref, from, to *troupe.Node) ref {
	w.Helper()
	defer r.Release()
	return w.pass(r, from, to)
}

// owns waits until a node owns n objects and has no message with refs unconfirmed.
func (w *world) owns(node *troupe.Node, n int) {
	w.Helper()
	w.Await(node, "it owns the right number of objects", func(s troupe.Stats) bool { return s.Objects.Owned == n && s.Objects.Loans == 0 })
}

// empty waits until no running node has an object. It does not prompt Go's collector.
func (w *world) empty() {
	w.Helper()
	for _, node := range w.Nodes() {
		if node.ObjectEngine().Context().Err() == nil {
			w.Await(node, "every object is freed", func(s troupe.Stats) bool {
				o := s.Objects
				return o.Owned+o.Borrowed+o.Loans+o.Store.Blobs+o.Store.Files == 0
			})
		}
	}
}

func (w *world) settled(refs ...ref) {
	w.Helper()
	_, _, err := objects.Wait(w.ctx, refs, len(refs))
	assert.OK(w, err)
}

// soon returns a context that ends in a moment.
func (w *world) soon() context.Context {
	ctx, cancel := context.WithTimeout(w.ctx, 20*time.Millisecond)
	w.Cleanup(cancel)
	return ctx
}

func release[T any](refs ...objects.Ref[T]) {
	for _, r := range refs {
		r.Release()
	}
}
