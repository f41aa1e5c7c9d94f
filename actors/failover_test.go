//go:build unix

package actors_test

import (
	"fmt"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/internal/nodetest"
	"github.com/troupe-go/troupe/troupetest"
)

func TestActorsOfAKilledProcessComeBackUncalled(t *testing.T) {
	apart(t, func(t *testing.T, w *world) {
		p := w.child(t, brief)
		var idle, stopped lives // they count only in this process
		start := func(s step, opts ...actors.Option) handle {
			return w.start(t, s, append(opts, onChild, actors.Restarts(1))...)
		}
		named, unnamed, gone := start(idle.step(nil), actors.Named("x")), start(idle.step(nil)), start(stopped.step(nil), actors.Named("y"))
		called, spent, plain := start(0), start(0), spawn(t, w.here, onChild)
		epoch, stale := must(EpochOf.Call(w.ctx, named)), w.lookup(t, w.other, "y")
		assert.OK(t, gone.Stop(w.ctx))
		w.crash(t, spent)
		w.wantSum(t, spent, 1, 1)
		returns, noRestartLeft, noRestarts := w.watch(t, called), w.watch(t, spent), w.watch(t, plain)
		p.Kill()

		for seq := range 50 {
			assert.OK(t, Record.Tell(w.ctx, called, numbered{Seq: seq}))
		}
		w.wantSum(t, called, 0, 50)
		returns.want(t, actors.Restarting)
		assert.Equal(t, "its node", returns.want(t, actors.Alive).Node, must(Where.Call(w.ctx, called)))
		assert.Says(t, noRestartLeft.death(t), "node")
		assert.Says(t, noRestarts.death(t), "node that is gone")

		idle.await(t, 2, 0)
		assert.Equal(t, "the epoch grew", must(EpochOf.Call(w.ctx, named)) > epoch, true)
		wantErr(t, Do.Call(w.ctx, unnamed, boom), actors.ErrDied) // the node's death was its one restart
		wantErr(t, w.add(stale), actors.ErrNotDelivered)
		stopped.await(t, 0, 0)
	})
}

func racing() bool {
	info, _ := debug.ReadBuildInfo()
	return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

func TestKeyedActorsOfAKilledProcessSpreadOverTheRest(t *testing.T) {
	t.Parallel()
	for a, keys := range map[*nodetest.Arrangement]int{&nodetest.Embedded: 10_000, &nodetest.External: 600} {
		if racing() {
			keys = 600
		}
		t.Run(a.Name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, nodetest.Arrangement{Nodes: 1, Options: a.Options}, onlyCalls)
			visitAll := func() map[string]int {
				const callers = 50
				visits := make([]visit, keys)
				assert.Together(t, callers, func(i int) (err error) {
					for ; i < keys && err == nil; i += callers {
						visits[i], err = Visit.Call(w.ctx, actors.Keyed(Cell, w.here, fmt.Sprint(i)))
					}
					return err
				})
				perNode := map[string]int{}
				for i, v := range visits {
					assert.Equal(t, "the visit", v, visit{fmt.Sprint(i), v.Node, 1})
					perNode[v.Node]++
				}
				return perNode
			}
			p := w.child(t, troupetest.Lease)
			assert.Equal(t, "actors in the process", visitAll()["child"], keys)
			rest := []*troupe.Node{w.Add(), w.Add()}
			p.Kill()
			troupetest.Eventually(t, "it is declared dead", func() bool {
				return !slices.Contains(w.here.Members(), "child")
			})
			perNode := visitAll()
			for _, node := range rest {
				if n := perNode[node.Name()]; n < keys/3 || n != node.Stats().Actors.Actors {
					t.Fatalf("%d keys went to %v, and %s has %d actors", keys, perNode, node.Name(), node.Stats().Actors.Actors)
				}
			}
			for _, node := range rest {
				assert.OK(t, node.Close())
			}
		})
	}
}
