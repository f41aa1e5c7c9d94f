package actors_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/internal/nodetest"
	"github.com/troupe-go/troupe/objects"
	"github.com/troupe-go/troupe/troupetest"
)

var HolderWhere = actors.Query(Holder, "where", func(_ *puppet, ctx context.Context) (string, error) { return troupe.From(ctx).Name(), nil })

// allMortal gives every node but the first a lease that a test can wait out.
var allMortal = troupetest.Configure(func(i int, cfg *troupe.Config) {
	if i > 0 {
		cfg.Lease = brief
	}
})

// hostOf returns the node of a holder, once it answers.
func (w *world) hostOf(h handle) *troupe.Node {
	var name string
	troupetest.Eventually(w.t, "the actor answers", func() bool {
		var err error
		name, err = HolderWhere.Call(w.ctx, h)
		return err == nil
	})
	nodes := w.Nodes()
	return nodes[slices.IndexFunc(nodes, func(n *troupe.Node) bool { return n.Name() == name })]
}

// crashHost kills a holder's node, and checks that it is made again from its ref.
func (w *world) crashHost(t *testing.T, h handle) {
	t.Helper()
	events := w.watch(t, h)
	w.Kill(w.hostOf(h))
	events.want(t, actors.Restarting)
	assert.Equal(t, "after its node's death", must(HolderSum.Call(w.ctx, h)), len(large))
}

// holderFrom has a node put a value and spawn a holder of it, which alone keeps it.
func (w *world) holderFrom(t *testing.T, owner *troupe.Node, name string, opts ...actors.Option) handle {
	t.Helper()
	ref := must(objects.Put(w.ctx, owner, large))
	must(Holder.Spawn(w.ctx, owner, ref, append(opts, actors.Restarts(1), actors.Named(name))...))
	ref.Release()
	return must(Holder.Lookup(w.ctx, w.here, name))
}

// hostsOnly keeps actors off the first node, which the test cannot lose.
var hostsOnly = troupetest.Configure(func(i int, cfg *troupe.Config) { cfg.Client = i == 0 })

// awaitKept waits until a node that is not the host has inherited a holder's argument, and keeps it.
func (w *world) awaitKept(t *testing.T, host *troupe.Node) (heir *troupe.Node) {
	t.Helper()
	troupetest.Eventually(t, "an heir keeps the argument", func() bool {
		for _, n := range w.Nodes() {
			if n != host && slices.Contains(w.here.Members(), n.Name()) && len(n.ActorEngine().Hosts()) > 0 {
				heir = n
			}
		}
		return heir != nil
	})
	return heir
}

func TestRefsInARestartsArgumentOutliveTheirOwnerAndThenTheHost(t *testing.T) {
	t.Parallel()
	for name, onOwner := range map[string]bool{"the owner is another node": false, "the owner is the host": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, nodetest.Embedded, allMortal, hostsOnly)
			owner, first := w.Add(), w.there
			if onOwner {
				first = owner
			}
			h := w.holderFrom(t, owner, "x", actors.On(first.Name()))
			assert.OK(t, owner.Close())
			troupetest.Eventually(t, "the owner has left", func() bool { return !slices.Contains(w.here.Members(), owner.Name()) })
			heir := w.awaitKept(t, w.hostOf(h))
			w.crashHost(t, h)
			assert.OK(t, h.Stop(w.ctx))
			w.Await(heir, "the argument is freed", func(s troupe.Stats) bool { return s.Objects.Owned == 0 })
		})
	}
}

func TestActorMovesAwayFromTheOwnerOfItsArgument(t *testing.T) {
	t.Parallel()
	w := newWorld(t, nodetest.Embedded, hostsOnly)
	first, owner := w.Add(), w.there
	var all []handle
	for i := range 8 { // some would rank the owner first
		all = append(all, w.holderFrom(t, owner, fmt.Sprint("x", i), actors.On(first.Name())))
	}
	assert.OK(t, first.Close())
	for _, h := range all {
		assert.Equal(t, "its node", w.hostOf(h), w.other)
		assert.OK(t, h.Stop(w.ctx))
	}
}

func TestArgumentOfAnActorWithNoHostOutlivesEachOwnerThatCloses(t *testing.T) {
	t.Parallel()
	w := newWorld(t, nodetest.Embedded, troupetest.Configure(func(i int, cfg *troupe.Config) { cfg.Client = i < 3 }))
	only := w.Add()
	h := w.holderFrom(t, only, "x")
	for _, node := range []*troupe.Node{only, w.there, w.other} {
		assert.OK(t, node.Close())
	}
	w.Add()
	assert.Equal(t, "on the next node to join", must(HolderSum.Call(w.ctx, h)), len(large))
	assert.OK(t, h.Stop(w.ctx))
}
