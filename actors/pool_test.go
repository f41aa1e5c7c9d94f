package actors_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/internal/assert"
)

var memberFor = actors.Method(Puppet, "member for", func(_ *puppet, _ context.Context, pool handle) (string, error) {
	defer pool.Release()
	return pool.For("key").ID().String(), nil
})

func TestPoolTakesTurnsAndKeepsKeysTogether(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		pool := keep(t, must(Puppet.SpawnPool(w.ctx, w.here, 6, 0)))
		for range 30 {
			assert.OK(t, Add.Tell(w.ctx, pool, 1))
			assert.OK(t, w.add(pool))
		}
		perNode, used := map[string]int{}, map[actors.ID]bool{}
		for _, member := range pool.Members() {
			w.wantSum(t, member, 0, 10)
			perNode[must(Where.Call(w.ctx, member))]++
		}
		for _, node := range w.Nodes() {
			assert.Equal(t, "members on "+node.Name(), perNode[node.Name()], 6/len(w.Nodes()))
		}
		for i := range 600 {
			member := pool.For(fmt.Sprint(i % 200))
			used[member.ID()] = true
			assert.OK(t, record(w.ctx, member, numbered{Sender: i % 200, Seq: i / 200}))
		}
		assert.Equal(t, "members with keys", len(used), 6)
		assert.Equal(t, "the key's member elsewhere", must(memberFor.Call(w.ctx, w.spawn(t), pool)), pool.For("key").ID().String())

		c := w.watch(t, pool)
		assert.OK(t, pool.Members()[0].Kill(w.ctx))
		assert.OK(t, pool.Stop(w.ctx))
		wantErr(t, c.want(t, actors.Dead).Cause, actors.ErrDied)
		wantErr(t, w.add(pool), actors.ErrDied)
	})
}

func TestPoolInAMessageKeepsItsMembersAlive(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		pool := actors.Pool(w.spawn(t), actors.Pool(spawn(t, w.here), w.spawn(t, actors.Restarts(1))), handle{})
		copied := must(echoHandle.Call(w.ctx, w.spawn(t), pool))
		pool.Release()
		for i := range 6 {
			w.wantSum(t, copied, 1, 1+i/3)
		}
		assert.OK(t, copied.Kill(w.ctx))
		assert.Says(t, w.add(actors.Pool[*puppet]()), "zero")
	})
}

func TestPoolThatCannotStartLeavesNoActor(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		var l lives
		wantErr(t, assert.ErrOf(Puppet.SpawnPool(w.ctx, w.here, 5, l.step(func(_ context.Context, life int32) error {
			return map[int32]error{4: errSoldOut}[life]
		}))), errSoldOut)
		l.await(t, 4, 3)
		assert.Says(t, assert.ErrOf(Puppet.SpawnPool(w.ctx, w.here, 0, 0)), "from 1 to")
		assert.Says(t, assert.ErrOf(Puppet.SpawnPool(w.ctx, w.here, 2, 0, actors.Named("x"))), "use Pool")
	})
}
