//go:build unix

package durabletest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"testing"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/objects"
	"github.com/troupe-go/troupe/tasks"
	"github.com/troupe-go/troupe/troupetest"
)

// spawn starts the account "x" on a node.
func (w *world) spawn(node string) handle {
	w.t.Helper()
	h, err := Account.Spawn(w.ctx, w.here, 0, actors.Named("x"), actors.On(node))
	assert.OK(w.t, err)
	return h
}

// reload stops an account, and starts another from what it saved.
func (w *world) reload(h handle) handle {
	w.t.Helper()
	assert.OK(w.t, h.Stop(w.ctx))
	return w.spawn("n2")
}

func (w *world) total(h handle, add, want int) {
	w.t.Helper()
	got, err := named.Add.Call(w.ctx, h, add)
	assert.OK(w.t, err)
	assert.Equal(w.t, "the total", got, want)
}

func TestEveryKindOfMessageIsSaved(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		want := 0
		for _, node := range []string{"n0", "n1"} { // a local caller, and a remote one
			h := w.spawn(node)
			w.total(h, 1, want+1)
			for range 100 {
				assert.OK(t, named.Add.Tell(w.ctx, h, 1))
			}
			assert.Equal(t, "Go", assert.Must(named.Add.Go(w.ctx, h, 1).Get(w.ctx)), want+102)
			refused(t, AddAndFail.Call(w.ctx, h, 1), nil, "declined")
			assert.OK(t, named.Add.Tell(w.ctx, h, 1))
			assert.OK(t, h.Stop(w.ctx))
			want += 104
		}
		w.total(w.spawn("n2"), 0, want)
	})
}

func TestTimersChangeIsSaved(t *testing.T) {
	w := newWorld(t, troupetest.Durable())
	h := w.spawn("n1")
	assert.OK(t, AddSoon.Call(w.ctx, h, 5))
	troupetest.Eventually(t, "the timer has run", func() bool { return assert.Must(named.Add.Call(w.ctx, h, 0)) == 5 })
	w.Kill(w.Node(1))
	w.total(h, 0, 5)
}

func TestWhatTheConstructorPutInTheStateIsSaved(t *testing.T) {
	w := newWorld(t, troupetest.Durable())
	w.total(w.reload(assert.Must(Account.Spawn(w.ctx, w.here, 7, actors.Named("x")))), 0, 7)
}

func TestTurnThatChangesNothingWritesNothing(t *testing.T) {
	w := newWorld(t, troupetest.Durable())
	h, s, b := w.spawn("n1"), w.store(), books{Tags: map[string]int{}}
	for i := range 100 {
		b.Tags[fmt.Sprint(i)] = i
	}
	assert.OK(t, named.Write.Call(w.ctx, h, b))
	before := assert.Must(s.Revision(w.ctx))
	for range 20 {
		w.total(h, 0, 0)
		assert.OK(t, named.Write.Call(w.ctx, h, b))
	}
	assert.Equal(t, "the store's revision", assert.Must(s.Revision(w.ctx)), before)
	w.total(h, 1, 1)
	assert.Equal(t, "the store's revision after a change", assert.Must(s.Revision(w.ctx)), before+1)
}

func TestTurnThatPanicsCommitsNothing(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		for i, node := range []string{"n0", "n1"} {
			h := w.spawn(node)
			before := named.Add.Go(w.ctx, h, 1)
			crash := AddAndPanic.Go(w.ctx, h, 100)
			w.total(h, 1, 2*i+2)
			assert.Equal(t, "the call before the crash", assert.Must(before.Get(w.ctx)), 2*i+1)
			if err := assert.ErrOf(crash.Get(w.ctx)); !errors.As(err, new(*troupe.Panic)) {
				t.Fatalf("got %v, want the panic", err)
			}
			assert.OK(t, h.Stop(w.ctx))
		}
		w.total(w.spawn("n2"), 0, 4)
	})
}

func TestLargeStateLeavesNoPartsBehind(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		h, s := w.spawn("n1"), w.store()
		for i, c := range []struct{ size, parts int }{{5 << 19, 3}, {3 << 19, 2}, {10, 0}, {3 << 19, 2}} {
			blob := noise(c.size, byte(i))
			assert.OK(t, named.Write.Call(w.ctx, h, books{Blob: blob}))
			assert.Equal(t, "parts", s.count("part"), c.parts)
			// This is what a holder leaves that crashes while it writes.
			_, key, _ := strings.Cut(assert.Must(s.Keys(w.ctx, "state"))[0], ".")
			assert.Must(s.Swap(w.ctx, "part."+key+".UNFINISHED.0", []byte("half"), 0))
			h = w.reload(h)
			assert.Equal(t, "parts after a restart", s.count("part"), c.parts)
			assert.Equal(t, "the state is the same", bytes.Equal(assert.Must(named.Read.Call(w.ctx, h)).Blob, blob), true)
		}
		assert.OK(t, named.Delete.Call(w.ctx, h))
		assert.OK(t, h.Stop(w.ctx))
		assert.Equal(t, "keys after DeleteState", s.count("part")+s.count("state"), 0)
	})
}

func TestDeletedStateStartsAfresh(t *testing.T) {
	w := newWorld(t, troupetest.Durable())
	h := w.spawn("n1")
	w.total(h, 5, 5)
	assert.OK(t, named.Delete.Call(w.ctx, h))
	w.total(h, 0, 0)
	h = w.reload(h)
	w.total(h, 2, 2)
	assert.OK(t, named.Delete.Call(w.ctx, h))
	w.total(h, 3, 3)
	w.total(w.reload(h), 0, 3)
	refused(t, actors.DeleteState(w.ctx), nil, "in a turn")
}

func TestKeyedActorsComeBackWithTheirState(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		const keys = 12
		for round := 1; round <= 3; round++ {
			var wg sync.WaitGroup
			for i := range keys { // the first key is only ever read
				wg.Go(func() {
					h := actors.Keyed(Drowsy, w.Node((i+round)%3), fmt.Sprint("a.*> ", i))
					if got, err := drowsy.Add.Call(w.ctx, h, i); err != nil || got != round*i {
						t.Errorf("round %d, key %d: got %d, %v", round, i, got, err)
					}
				})
			}
			wg.Wait()
			for _, node := range w.Nodes() {
				w.Await(node, "all are put away", func(s troupe.Stats) bool { return s.Actors.Actors == 0 })
			}
		}
		assert.Equal(t, "stored states", w.store().count("state"), keys-1)
	})
}

func TestRefsInStateAreDurableOrRefused(t *testing.T) {
	w := newWorld(t, troupetest.Durable())
	h := w.spawn("n1")
	lasting := assert.Must(objects.Put(w.ctx, w.Node(1), []byte("kept"), objects.Durable()))
	assert.OK(t, named.Write.Call(w.ctx, h, books{Total: 1, Ref: lasting}))
	passing := assert.Must(objects.Put(w.ctx, w.here, []byte("not kept")))
	refused(t, named.Write.Call(w.ctx, h, books{Total: 2, Ref: passing}), objects.ErrNotDurableRef, "objects.Durable()")
	w.Kill(w.Node(1))
	b := assert.Must(named.Read.Call(w.ctx, h))
	assert.Equal(t, "the total", b.Total, 1)
	assert.Equal(t, "the ref's value", string(assert.Must(b.Ref.Get(w.ctx))), "kept")
	assert.OK(t, h.Stop(w.ctx))
}

// open starts and stops an actor that persists state, and changes it with edit.
func open[T any](w *world, edit func(*T), migrations ...actors.Migration[T]) (loaded T, err error) {
	h, err := Versioned.SpawnLocal(w.ctx, w.here, func(ctx context.Context) (*account, error) {
		state := new(T)
		err := actors.Persist(ctx, state, migrations...)
		if loaded = *state; err == nil && edit != nil {
			edit(state)
		}
		return new(account), err
	}, actors.Named("v"))
	if err == nil {
		err = h.Stop(w.ctx)
	}
	return loaded, err
}

func TestStateIsMigratedOrLeftAlone(t *testing.T) {
	type first struct{ Name, Town string }
	type wider struct{ Name, Town, Email string }
	type narrower struct{ Name string }
	type retyped struct{ Name, Town int }
	type second struct{ Label string }
	w := newWorld(t, troupetest.Durable())
	s := w.store()
	assert.Must(open(w, func(v *first) { *v = first{"Ann", "Oslo"} }))

	before := s.revisions("state")
	refused(t, assert.ErrOf(open[narrower](w, nil)), troupe.ErrMismatch, "Town", "actors.Migrate")
	refused(t, assert.ErrOf(open[retyped](w, nil)), troupe.ErrMismatch, "Name", "actors.Migrate")
	refused(t, assert.ErrOf(open(w, nil, actors.Migrate(1, func(narrower) (second, error) { return second{}, nil }))), troupe.ErrMismatch, "Town")
	refused(t, assert.ErrOf(open(w, nil, actors.Migrate(1, func(first) (second, error) { return second{}, errors.New("no") }))), nil, "from version 1: no")
	refused(t, assert.ErrOf(open(w, nil, actors.Migrate(2, func(first) (second, error) { return second{}, nil }))), troupe.ErrMismatch, "version 1", "actors.Migrate")
	assert.Equal(t, "the store is untouched", maps.Equal(s.revisions("state"), before), true)

	assert.Equal(t, "with a new field", assert.Must(open[wider](w, nil)), wider{"Ann", "Oslo", ""})
	runs := 0
	migration := actors.Migrate(1, func(old first) (second, error) {
		runs++
		return second{old.Name + " of " + old.Town}, nil
	})
	for range 2 {
		assert.Equal(t, "migrated", assert.Must(open(w, nil, migration)), second{"Ann of Oslo"})
	}
	assert.Equal(t, "migrations", runs, 1)

	before = s.revisions("state")
	refused(t, assert.ErrOf(open[first](w, nil)), troupe.ErrNewerFormat, "run the newer program")
	assert.Equal(t, "the store is untouched", maps.Equal(s.revisions("state"), before), true)
}

func TestDurableObjectOutlivesItsOwner(t *testing.T) {
	w := newWorld(t, troupetest.Durable())
	h, value := w.spawn("n2"), noise(64<<20, 1)
	owner := w.Add(func(cfg *troupe.Config) { cfg.Lease = steady })
	ref := assert.Must(objects.Put(w.ctx, owner, value, objects.Durable()))
	assert.OK(t, named.Write.Call(w.ctx, assert.Must(Account.Lookup(w.ctx, owner, "x")), books{Ref: ref}))
	w.Kill(owner)
	ref = assert.Must(named.Read.Call(w.ctx, h)).Ref
	assert.Equal(t, "the value is the same", bytes.Equal(assert.Must(ref.Get(w.ctx)), value), true)
	assert.OK(t, h.Stop(w.ctx))
}

var Double = tasks.Define("double", func(_ context.Context, n int) (int, error) { return 2 * n, nil })

func TestDurableObjectIsAnArgumentLikeAnyOther(t *testing.T) {
	w := newWorld(t, troupetest.Durable())
	put := func(n int) objects.Ref[int] { return assert.Must(objects.Put(w.ctx, w.here, n, objects.Durable())) }
	assert.Equal(t, "a task's result", assert.Must(Double.Then(w.ctx, w.here, put(4)).Get(w.ctx)), 8)
	assert.Equal(t, "a call's result", assert.Must(named.Add.Then(w.ctx, w.spawn("n1"), put(5)).Get(w.ctx)), 5)
	ready, _, err := objects.Wait(w.ctx, []objects.Ref[int]{put(1), put(2)}, 2)
	assert.OK(t, err)
	assert.Equal(t, "ready", len(ready), 2)
}

func TestDurableObjectLastsUntilItIsDeleted(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		inner := assert.Must(objects.Put(w.ctx, w.here, []byte("inner"), objects.Durable()))
		outer := assert.Must(objects.Put(w.ctx, w.here, books{Ref: inner}, objects.Durable()))
		inner.Release()
		inner = assert.Must(outer.Get(w.ctx)).Ref
		assert.Equal(t, "the inner value", string(assert.Must(inner.Get(w.ctx))), "inner")

		h := w.spawn("n1")
		assert.OK(t, named.Write.Call(w.ctx, h, books{Ref: inner}))
		assert.OK(t, inner.Delete(w.ctx))
		assert.OK(t, inner.Delete(w.ctx))
		refused(t, assert.ErrOf(inner.Get(w.ctx)), objects.ErrLost, "deleted")
		elsewhere := assert.Must(named.Read.Call(w.ctx, assert.Must(Account.Lookup(w.ctx, w.Node(2), "x")))).Ref
		refused(t, assert.ErrOf(elsewhere.Get(w.ctx)), objects.ErrLost, "deleted")
		assert.OK(t, h.Stop(w.ctx))

		passing := assert.Must(objects.Put(w.ctx, w.here, []byte("passing")))
		refused(t, passing.Delete(w.ctx), objects.ErrNotDurableRef, "Release")
		refused(t, assert.ErrOf(objects.Put(w.ctx, w.here, books{Ref: passing}, objects.Durable())), objects.ErrNotDurableRef)
	})
}
