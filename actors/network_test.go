package actors_test

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/internal/nodetest"
	"github.com/troupe-go/troupe/troupetest"
)

func TestCallsRunOnceAndInOrderThroughBrokenSockets(t *testing.T) {
	apart(t, func(t *testing.T, w *world) {
		const senders, each, between = 8, 500, 400
		h := w.spawn(t)
		var sent, broken atomic.Int64
		assert.Together(t, senders, func(sender int) (err error) {
			for seq := 0; seq < each && err == nil; seq++ {
				n := int(sent.Add(1))
				if n%between == 0 {
					broken.Add(int64(w.Disconnect(w.roles()[n/between%2])))
				}
				if m := (numbered{sender, seq, load(n+2, between)}); seq%4 == 3 {
					err = record(w.ctx, h, m)
				} else {
					err = Record.Tell(w.ctx, h, m)
				}
			}
			return err
		})
		w.wantSum(t, h, 0, senders*each)
		if broken.Load() < 5 {
			t.Errorf("only %d sockets were broken", broken.Load())
		}
		w.deadLetters(t, 0)
	}, linkTimeout(2*brief))
}

func TestShortSilenceCostsOnlyTime(t *testing.T) {
	apart(t, func(t *testing.T, w *world) {
		h := w.spawn(t)
		w.wantSum(t, h, 0, 0)
		w.Cut(w.there)
		assert.OK(t, Record.Tell(w.ctx, h, numbered{0, 0, large}))
		result := async(func() error { return record(w.ctx, h, numbered{0, 1, nil}) })
		w.Await(w.here, "both are on their way", func(s troupe.Stats) bool { return s.Actors.Outstanding == 2 })
		w.Heal(w.there)
		assert.OK(t, assert.Receive(t, result))
	})
}

func TestEverythingSettlesUnderAPartition(t *testing.T) {
	apart(t, func(t *testing.T, w *world) {
		h, fresh := w.spawn(t), w.spawn(t)
		g, running := w.occupy(t, h)
		w.Cut(w.there)
		forever := context.WithoutCancel(w.ctx)
		assert.OK(t, Add.Tell(forever, h, 1))
		sent := async(func() error { return assert.ErrOf(Add.Call(forever, h, 10)) })
		unsent := async(func() error { return assert.ErrOf(Add.Call(forever, fresh, 1)) })
		spawning := async(func() error { return assert.ErrOf(Puppet.Spawn(forever, w.here, 0, w.onThere())) })

		wantErr(t, assert.Receive(t, running), troupe.ErrUnreachable, actors.ErrOutcomeUnknown)
		wantErr(t, assert.Receive(t, unsent), troupe.ErrUnreachable, actors.ErrNotDelivered)
		wantErr(t, assert.Receive(t, spawning), troupe.ErrUnreachable)
		err := assert.Receive(t, sent)
		wantErr(t, err, troupe.ErrUnreachable)
		wantFate(t, err)
		w.Await(w.here, "the Tell is a dead letter", func(s troupe.Stats) bool { return s.Actors.DeadLetters == 1 })

		w.Heal(w.there)
		g.open()
		var sum int
		troupetest.Eventually(t, "the same handle works again", func() bool {
			var err error
			sum, err = Add.Call(w.ctx, h, 0)
			return err == nil
		})
		if !slices.Contains([]int{0, 1, 11}, sum) || sum == 11 && errors.Is(err, actors.ErrNotDelivered) {
			t.Errorf("the total is %d, after %v", sum, err)
		}
		w.wantSum(t, fresh, 0, 0)
	}, linkTimeout(brief))
}

func TestLongMethodOutlastsTheLinkTimeout(t *testing.T) {
	apart(t, func(t *testing.T, w *world) {
		doomed := spawn(t, w.here, actors.On(w.other.Name()))
		g, held := w.occupy(t, w.spawn(t))
		w.Cut(w.other)
		for range 2 { // each takes a whole timeout
			wantErr(t, w.add(doomed), troupe.ErrUnreachable)
		}
		g.open()
		assert.OK(t, assert.Receive(t, held))
	}, linkTimeout(brief))
}

func TestDiallingADeadPeerDelaysNobodyElse(t *testing.T) {
	apart(t, func(t *testing.T, w *world) {
		spawn(t, w.other, actors.Named("lost"))
		spawn(t, w.there, actors.Named("alive"))
		lost := w.lookup(t, w.here, "lost")
		w.Cut(w.other)
		w.Kill(w.other)
		ctx, cancel := context.WithCancel(w.ctx)
		stuck := async(func() error { return Reset.Call(ctx, lost) })
		w.Await(w.here, "it is dialling", func(s troupe.Stats) bool { return s.Links > 0 && s.Actors.Outstanding == 1 })
		for seq := range 50 {
			assert.OK(t, record(w.ctx, w.lookup(t, w.here, "alive"), numbered{0, seq, load(seq, 50)}))
		}
		cancel()
		wantErr(t, assert.Receive(t, stuck), context.Canceled, actors.ErrNotDelivered)
		w.Kill(w.there)
		w.Kill(w.here) // Close would wait for the dial
	}, linkTimeout(steady))
}

// takeName spawns under a name as soon as its holder's lease has run out.
func takeName(t *testing.T, w *world, name string) (h handle) {
	t.Helper()
	troupetest.Eventually(t, "the name is free", func() bool {
		var err error
		if h, err = Puppet.Spawn(w.ctx, w.other, 0, actors.Named(name)); err != nil {
			wantErr(t, err, actors.ErrNameTaken)
		}
		return err == nil
	})
	return h
}

func TestNodeDeclaredDeadRejoins(t *testing.T) {
	apart(t, func(t *testing.T, w *world) {
		named, unnamed, outward := spawn(t, w.there, actors.Named("x")), spawn(t, w.there), spawn(t, w.there, actors.On(w.here.Name()))
		remote, closed, outwardClosed := w.spawn(t), w.closings(t, named), w.closings(t, outward)
		g, running := w.occupy(t, named)
		w.Cut(w.there)
		takeName(t, w, "x")
		g.open()
		w.Heal(w.there)
		wantErr(t, assert.Receive(t, running), actors.ErrOutcomeUnknown)
		assert.Receive(t, closed)

		troupetest.Eventually(t, "it takes work again", func() bool {
			h, err := Puppet.Spawn(w.ctx, w.here, 0, w.onThere())
			return err == nil && w.add(h) == nil
		})
		assert.Equal(t, "the name's node", must(Where.Call(w.ctx, w.lookup(t, w.there, "x"))), w.other.Name())
		assert.Receive(t, outwardClosed) // its only handle was the dead incarnation's
		wantErr(t, w.add(outward), actors.ErrDied, actors.ErrNotDelivered)
		for _, h := range []handle{named, remote, unnamed} {
			wantErr(t, w.add(h), actors.ErrDied, actors.ErrNotDelivered)
			assert.OK(t, h.Stop(w.ctx))
		}
	}, mortal)
}

// outlastOutage checks a node whose store has gone, until restore brings it back.
func outlastOutage(t *testing.T, w *world, node *troupe.Node, lose, restore func()) {
	named, unnamed := spawn(t, node, actors.Named("x")), spawn(t, node)
	w.wantSum(t, named, 5, 5)
	w.lookup(t, node, "x")
	lose()
	var err error
	troupetest.Eventually(t, "the named actor pauses", func() bool { _, err = Add.Call(w.ctx, named, 0); return err != nil })
	wantErr(t, err, troupe.ErrStoreUnavailable)
	wantFate(t, err)
	w.wantSum(t, unnamed, 1, 1)
	w.wantSum(t, spawn(t, node), 1, 1)
	ctx, cancel := context.WithTimeout(w.ctx, 50*time.Millisecond)
	defer cancel()
	wantErr(t, assert.ErrOf(Puppet.Spawn(ctx, node, 0, actors.Named("y"))), context.DeadlineExceeded)

	restore()
	troupetest.Eventually(t, "the named actor resumes", func() bool { _, err = Add.Call(w.ctx, named, 0); return err == nil })
	w.wantSum(t, named, 1, 6)
	w.wantSum(t, unnamed, 1, 2)
}

// restartStore starts the first node again, at its old address.
func (w *world) restartStore(dataDir string) *troupe.Node {
	troupetest.Eventually(w.t, "the port is free", func() bool {
		l, err := net.Listen("tcp", w.here.Addr())
		return err == nil && l.Close() == nil
	})
	return w.Add(func(cfg *troupe.Config) {
		cfg.Name, cfg.Listen, cfg.Join, cfg.DataDir = w.here.Name(), w.here.Addr(), nil, dataDir
	})
}

func TestStoreOutagePausesNamedActorsAndKillsNobody(t *testing.T) {
	t.Parallel()
	t.Run("embedded", func(t *testing.T) {
		t.Parallel()
		dir := t.TempDir()
		w := newWorld(t, nodetest.Alone, mortal, troupetest.Configure(func(i int, cfg *troupe.Config) {
			if i == 0 {
				cfg.DataDir = dir
			}
		}))
		node := w.Add()
		outlastOutage(t, w, node, func() { w.Kill(w.here) }, func() { w.restartStore(dir) })
		assert.OK(t, node.Close())
	})
	t.Run("external", func(t *testing.T) {
		t.Parallel()
		w := newWorld(t, nodetest.Alone, mortal, troupetest.External())
		node := w.Add()
		outlastOutage(t, w, node, func() { w.Cut(w.here); w.Cut(node) }, func() { w.Heal(node); w.Heal(w.here) })
	})
}

func TestNodesRejoinAStoreThatLostItsMemory(t *testing.T) {
	t.Parallel()
	w := newWorld(t, nodetest.Alone, mortal)
	node := w.Add()
	old := spawn(t, node, actors.Named("x"))
	closed := w.closings(t, old)
	w.Kill(w.here)
	store := w.restartStore("")
	assert.Receive(t, closed)
	troupetest.Eventually(t, "it has rejoined", func() bool {
		return assert.ErrOf(Puppet.Spawn(w.ctx, store, 0, actors.On(node.Name()), actors.Named("x"))) == nil
	})
	wantErr(t, w.add(old), actors.ErrDied, actors.ErrNotDelivered)
	w.wantSum(t, w.lookup(t, node, "x"), 1, 1)
	assert.OK(t, node.Close())
}
