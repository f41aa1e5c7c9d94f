//go:build unix

package durabletest

import (
	"maps"
	"slices"
	"testing"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/troupetest"
)

func TestLinearizableAcrossSIGKILL(t *testing.T) {
	eachFleet(t, func(t *testing.T, f *fleet) {
		f.start("a", "b", "c")
		l := startLoad(t, f.ctx, f.client(), "b")
		for range rounds() {
			l.through(f.nodes["b"].Kill)
			f.start("b")
			l.through(func() { // the embedded store goes with it
				f.nodes["a"].Kill()
				f.start("a")
			})
		}
		l.verify()
	})
}

func TestLinearizableAcrossSIGSTOP(t *testing.T) {
	eachFleet(t, func(t *testing.T, f *fleet) {
		f.start("a", "b", "c")
		client := f.client()
		l := startLoad(t, f.ctx, client, "b")
		for range rounds() {
			for _, name := range []string{"b", "c"} {
				l.through(f.nodes[name].Freeze)
				l.through(f.nodes[name].Thaw)
			}
		}
		l.verify()
	})
}

func TestLinearizableAcrossCutSockets(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		client := w.Add(func(cfg *troupe.Config) { cfg.Lease, cfg.Client = steady, true })
		l := startLoad(t, w.ctx, client, "n1")
		l.stop()
		l.run(client, w.here)
		for range 2 * rounds() {
			for _, node := range w.Nodes() {
				l.through(func() { w.Disconnect(node) })
			}
		}
		l.through(func() { w.Cut(w.Node(1)) })
		l.through(func() { w.Heal(w.Node(1)) })
		l.verify()
	})
}

// restartEverything kills the nodes and the client with the rest, and starts them again.
func (f *fleet) restartEverything(l *load, client *troupe.Node, kill, start func()) *troupe.Node {
	f.t.Helper()
	l.strike(func() {
		kill()
		for _, p := range f.nodes {
			p.Kill()
		}
		client.Kill()
	})
	l.stop()
	l.failures = nil // they stay in the history
	start()
	f.start(slices.Sorted(maps.Keys(f.nodes))...)
	client = f.client()
	l.run(client)
	return client
}

func TestLinearizableAcrossARestartOfEveryProcess(t *testing.T) {
	f := embeddedFleet(t)
	f.start("a", "b", "c")
	client := f.client()
	l := startLoad(t, f.ctx, client, "b")
	for range rounds() {
		client = f.restartEverything(l, client, func() {}, func() {})
	}
	l.verify()
}

func TestRestartingNodesInTurnFailsNoCall(t *testing.T) {
	eachFleet(t, func(t *testing.T, f *fleet) {
		f.lease = steady // nothing here waits for one to run out
		f.start("a", "b", "c")
		client := f.client()
		l := startLoad(t, f.ctx, client, "a")
		for round := range 2 * rounds() {
			if round == 1 { // from now on, half of the callers may have an account beside them
				l.stop()
				l.run(client, f.client(func(cfg *troupe.Config) { cfg.Client = false }))
			}
			for _, name := range []string{"a", "b", "c"} {
				l.through(func() {
					f.nodes[name].Terminate()
					assert.OK(t, assert.ErrOf(f.nodes[name].Wait()))
					f.start(name)
				})
			}
		}
		l.verify()
	})
}

func TestFrozenHolderCommitsNothingAfterTheTakeover(t *testing.T) {
	eachFleet(t, func(t *testing.T, f *fleet) {
		f.start("a", "b")
		client := f.client()
		s := openStore(t, f.ctx, troupe.Config{NATS: f.urls, Secret: f.secret, Join: []string{f.addr}})
		h := assert.Must(Account.Spawn(f.ctx, client, 0, actors.Named("x"), actors.On("b")))
		assert.Equal(t, "the total", assert.Must(named.Add.Call(f.ctx, h, 1)), 1)
		old := assert.Must(named.Where.Call(f.ctx, h))
		f.nodes["b"].Freeze()
		// This waits in the frozen process's socket, and is then sent to the successor.
		assert.Equal(t, "the total", assert.Must(named.Add.Call(f.ctx, h, 10)), 11)
		assert.Equal(t, "the total", assert.Must(named.Add.Call(f.ctx, h, 100)), 111)
		now := assert.Must(named.Where.Call(f.ctx, h))
		if now.Node != "a" || now.Epoch <= old.Epoch {
			t.Fatalf("it went from %+v to %+v", old, now)
		}
		before := s.revisions("state")
		f.nodes["b"].Thaw()
		troupetest.Eventually(t, "the process has rejoined", func() bool { return slices.Contains(client.Members(), "b") })
		f.nodes["b"].Terminate()
		assert.OK(t, assert.ErrOf(f.nodes["b"].Wait()))
		assert.Equal(t, "the store is untouched", maps.Equal(s.revisions("state"), before), true)
		assert.Equal(t, "the holder", assert.Must(named.Where.Call(f.ctx, h)), now)
		assert.Equal(t, "the total", assert.Must(named.Add.Call(f.ctx, h, 0)), 111)
	})
}

func TestHolderCutOffInMidTurnCommitsNothing(t *testing.T) {
	w := newWorld(t, troupetest.Durable())
	h := w.spawn("n1")
	amount, release, result := w.hold(named, h)
	w.Cut(w.Node(1))
	assert.Equal(t, "the successor's result", result(), amount)
	w.total(h, 1, amount+1)
	release()
	w.Heal(w.Node(1))
	troupetest.Eventually(t, "the node has rejoined", func() bool { return len(w.here.Members()) == 3 })
	w.total(w.reload(h), 0, amount+1)
}
