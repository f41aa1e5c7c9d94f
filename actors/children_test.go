package actors_test

import (
	"context"
	"testing"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/troupetest"
)

// parentOf is a constructor that spawns a child for each list of options.
func parentOf(l *lives, children ...[]actors.Option) step {
	return do(func(ctx context.Context, p *puppet) error {
		var mine []handle
		p.onClose = func() error { clear(mine); return nil }
		for _, opts := range children {
			h, err := Puppet.Spawn(ctx, troupe.From(ctx), l.step(nil), append([]actors.Option{actors.Child()}, opts...)...)
			if err != nil {
				return err
			}
			mine = append(mine, h)
		}
		return nil
	})
}

// family starts a parent there, with a child beside it and two on the other node.
func (w *world) family(t *testing.T, l *lives, opts ...actors.Option) handle {
	t.Helper()
	away := actors.On(w.other.Name())
	return w.start(t, parentOf(l, nil, []actors.Option{away, actors.Named("kid")}, []actors.Option{away, actors.Restarts(3)}), opts...)
}

func (l *lives) await(t *testing.T, made, closed int32) {
	t.Helper()
	troupetest.Eventually(t, "the actors are made and closed", func() bool { return l.made.Load() >= made && l.closed.Load() >= closed })
	assert.Equal(t, "made and closed", [2]int32{l.made.Load(), l.closed.Load()}, [2]int32{made, closed})
}

func TestChildrenEndWithTheirParent(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		for _, end := range []func(handle){
			func(h handle) { assert.OK(t, h.Stop(w.ctx)) },
			func(h handle) { assert.OK(t, h.Kill(w.ctx)) },
			func(h handle) { w.crash(t, h); w.crash(t, h) },
			handle.Release,
		} {
			var l lives
			parent := w.family(t, &l, actors.Restarts(2))
			w.crash(t, parent)
			w.wantSum(t, parent, 1, 1)
			l.await(t, 6, 3)
			end(parent)
			wantErr(t, watchFrom(w.ctx, parent).death(t), actors.ErrDied)
			w.Await(w.other, "the children are gone", func(s troupe.Stats) bool { return s.Actors.Actors == 0 })
			l.await(t, l.made.Load(), l.made.Load())
		}
		assert.Says(t, assert.ErrOf(Puppet.Spawn(w.ctx, w.here, 0, actors.Child())), "parent's constructor")
	})
}

func TestChildrenEndWhenTheirParentMoves(t *testing.T) {
	apart(t, func(t *testing.T, w *world) {
		var l lives
		parent := w.family(t, &l, actors.Restarts(1), actors.Named("x"))
		assert.OK(t, w.there.Close())
		w.wantSum(t, parent, 1, 1)
		l.await(t, 6, 3)
	})
}

func TestChildrenEndWithTheirParentsNode(t *testing.T) {
	apart(t, func(t *testing.T, w *world) {
		var l lives
		w.family(t, &l)
		kid := w.watch(t, w.lookup(t, w.here, "kid"))
		w.Kill(w.there)
		wantErr(t, kid.death(t), actors.ErrStopped)
		l.await(t, 3, 3)
	}, mortal)
}

func TestChildBetweenHostsEndsWithItsParent(t *testing.T) {
	apart(t, func(t *testing.T, w *world) {
		var l lives
		roomy := func(cfg *troupe.Config) { cfg.Labels = map[string]string{"room": "yes"} }
		host := w.Add(roomy)
		parent := w.start(t, parentOf(&l, []actors.Option{actors.OnLabel("room", "yes"), actors.Restarts(1), actors.Named("kid")}))
		assert.OK(t, host.Close())
		kid := watchFrom(w.ctx, w.lookup(t, w.here, "kid"))
		kid.want(t, actors.Restarting)
		assert.OK(t, parent.Stop(w.ctx))
		w.Add(roomy)
		wantErr(t, kid.death(t), actors.ErrDied)
		l.await(t, 1, 1)
	})
}

func TestParentTellsOnlyItsChildrensNodes(t *testing.T) {
	apart(t, func(t *testing.T, w *world) {
		var l lives
		roomy := func(cfg *troupe.Config) { cfg.Labels = map[string]string{"room": "yes"} }
		first := w.Add(roomy)
		parent := w.start(t, parentOf(&l, []actors.Option{actors.OnLabel("room", "yes"), actors.Restarts(1), actors.Named("kid")}))
		w.Add(roomy)
		assert.OK(t, first.Close())
		l.await(t, 2, 1)
		bystander := w.Add()
		assert.OK(t, w.there.StateService().Registry.Refresh(w.ctx), parent.Stop(w.ctx))
		l.await(t, 2, 2)
		assert.Equal(t, "links of a node with no child", bystander.Stats().Links, 0)
	})
}
