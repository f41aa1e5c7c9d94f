package actors_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/internal/assert"
)

func lookupFromTurn(ctx context.Context, name string) (handle, error) {
	return Puppet.Lookup(ctx, troupe.From(ctx), name)
}

func TestEveryNodeFindsANameOnceSpawnReturns(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		for i := range 20 {
			name := fmt.Sprint("actor ", i)
			wantErr(t, assert.ErrOf(Puppet.Lookup(w.ctx, w.other, name)), actors.ErrNotFound)
			spawned := w.spawn(t, actors.Named(name))
			for j, node := range w.roles() {
				h := w.lookup(t, node, name)
				w.wantSum(t, h, 1, j+1)
				assert.Equal(t, "ID", h.ID(), spawned.ID())
				assert.Equal(t, "name", h.Name(), name)
			}
		}
		w.wantSum(t, w.lookup(t, w.Add(), "actor 0"), 1, 4)
	})
}

func TestOfSeveralSpawnsOfANameOneWins(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		for round := range 10 {
			var built, won atomic.Int32
			count := do(func(context.Context, *puppet) error { built.Add(1); return nil })
			assert.Together(t, 6, func(i int) error {
				_, err := Puppet.Spawn(w.ctx, w.roles()[i%3], count, actors.Named(fmt.Sprint(round)))
				if err == nil {
					won.Add(1)
				} else if !errors.Is(err, actors.ErrNameTaken) {
					return err
				}
				return nil
			})
			assert.Equal(t, "winners", won.Load(), 1)
			assert.Equal(t, "constructors run", built.Load(), 1)
		}
		assert.Says(t, assert.ErrOf(Puppet.Spawn(w.ctx, w.here, 0, actors.Named("0"))), `"0"`, "GetOrSpawn")
	})
}

func TestGetOrSpawnGivesEveryoneTheWinner(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		for round := range 10 {
			var built atomic.Int32
			count := do(func(context.Context, *puppet) error { built.Add(1); return nil })
			var handles [6]handle
			assert.Together(t, len(handles), func(i int) (err error) {
				opts := [][]actors.Option{nil, {w.onThere()}}[i%2]
				if handles[i], err = Puppet.GetOrSpawn(w.ctx, w.roles()[i%3], "x", count, opts...); err != nil {
					return err
				}
				return w.add(handles[i])
			})
			for _, h := range handles {
				assert.Equal(t, "ID", h.ID(), handles[0].ID())
			}
			assert.Equal(t, "constructors run", built.Load(), 1)
			w.wantSum(t, handles[0], 0, len(handles))
			assert.OK(t, handles[round%len(handles)].Stop(w.ctx))
		}
	})
}

func TestHandleBindsAtFirstUseAndThenStays(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		for round := range 9 {
			from := w.roles()[round%3]
			first := w.spawn(t, actors.Named("x"))
			used, unused := w.lookup(t, from, "x"), w.lookup(t, from, "x")
			w.wantSum(t, used, 10, 10)
			assert.OK(t, first.Stop(w.ctx))
			second := spawn(t, w.roles()[round/3], actors.Named("x"))

			w.wantSum(t, w.lookup(t, from, "x"), 1, 1)
			w.wantSum(t, unused, 1, 2)
			assert.Equal(t, "ID after the redirect", unused.ID(), second.ID())
			for _, old := range []handle{first, used} {
				wantErr(t, w.add(old), actors.ErrDied, actors.ErrNotDelivered)
				assert.OK(t, errors.Join(old.Stop(w.ctx), old.Kill(w.ctx)))
			}
			w.wantSum(t, second, 0, 2)
			assert.OK(t, second.Stop(w.ctx))
		}
	})
}

func TestHandleToANameThatWasFreed(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		h := w.spawn(t, actors.Named("x"))
		unused := w.lookup(t, w.other, "x")
		assert.OK(t, h.Stop(w.ctx))
		wantErr(t, w.add(unused), actors.ErrNotFound, actors.ErrNotDelivered)
	})
}

func TestAnyBytesMakeAName(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		names := []string{
			" ", ".", "*", ">", "a.b", "a.*", "a b", "A B", "../../x", "$JS.API", "_barrier", "%s%d", "\x00", "\xff\xfe", "\xff\xfd",
			"x\r\nPING\r\n", "\u00e9", "e\u0301", "🎭", strings.Repeat("n", 1023), strings.Repeat("n", 1024), string(large[:1024]),
		}
		for i, name := range names {
			w.wantSum(t, w.spawn(t, actors.Named(name)), i, i)
		}
		for i, name := range names {
			h := w.lookup(t, w.other, name)
			w.wantSum(t, h, 0, i)
			assert.Equal(t, "name", h.Name(), name)
		}
		for _, name := range []string{"", strings.Repeat("n", 1025)} {
			assert.Says(t, assert.ErrOf(Puppet.Spawn(w.ctx, w.here, 0, actors.Named(name))), "1 to 1024 bytes")
			assert.Says(t, assert.ErrOf(Puppet.GetOrSpawn(w.ctx, w.here, name, 0)), "1 to 1024 bytes")
			assert.Says(t, assert.ErrOf(Puppet.Lookup(w.ctx, w.here, name)), "1 to 1024 bytes")
		}
	})
}

func TestNameOfAnotherType(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		w.spawn(t, actors.Named("x"))
		for _, err := range []error{assert.ErrOf(Counter.Lookup(w.ctx, w.other, "x")), assert.ErrOf(Counter.GetOrSpawn(w.ctx, w.other, "x", 0))} {
			wantErr(t, err, actors.ErrWrongType)
			assert.Says(t, err, "puppet", "counter")
		}
		wantErr(t, assert.ErrOf(Counter.Spawn(w.ctx, w.other, 0, actors.Named("x"))), actors.ErrNameTaken)
	})
}
