//go:build unix

package versiontest

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/objects"
	"github.com/troupe-go/troupe/tasks"
	"github.com/troupe-go/troupe/troupetest"
)

// resident is a type whose constructor takes a T, and which says where it is and what that was.
type resident[T any] struct {
	*actors.Type[*shown, T]
	about *actors.QueryOp[*shown, string]
}

func defineResident[T any](name string) resident[T] {
	t := actors.Define(name, func(ctx context.Context, v T) (*shown, error) {
		return &shown{troupe.From(ctx).Name() + " " + show(v)}, nil
	}, actors.Restarts(1))
	return resident[T]{t, actors.Query(t, "about", func(s *shown, _ context.Context) (string, error) { return s.text, nil })}
}

var (
	narrowHere = defineResident[narrow](pick("narrow here", "wide here"))
	wideHere   = defineResident[wide](pick("wide here", "narrow here"))
)

// goes runs a test for each way in which a node of this release may go.
func goes(t *testing.T, test func(t *testing.T, w *world, end func())) {
	t.Parallel()
	t.Run("closed", func(t *testing.T) {
		w := start(t)
		node := w.ours("first", steady)
		test(t, w, func() { assert.OK(t, node.Close()) })
	})
	t.Run("crashed", func(t *testing.T) {
		w := start(t)
		node := w.ours("first", brief)
		test(t, w, func() { w.Kill(node) })
	})
}

// answered repeats a call that may have left for a node as it crashed.
func answered[T any](call func() (T, error)) (T, error) {
	v, err := call()
	if errors.Is(err, actors.ErrOutcomeUnknown) {
		return call()
	}
	return v, err
}

func (r resident[T]) ask(ctx context.Context, h actors.Handle[*shown]) (string, error) {
	return answered(func() (string, error) { return r.about.Call(ctx, h) })
}

func TestActorRestartsOnlyWhereItsArgumentFits(t *testing.T) {
	goes(t, func(t *testing.T, w *world, end func()) {
		first := actors.On("first")
		old := assert.Must(narrowHere.Spawn(w.ctx, w.here, narrow{"Ann", 7}, first, actors.Named("old")))
		unset := assert.Must(wideHere.Spawn(w.ctx, w.here, wide{Name: "Ann"}, first, actors.Named("unset")))
		var set []actors.Handle[*shown]
		for i := range 8 {
			set = append(set, assert.Must(wideHere.Spawn(w.ctx, w.here, wide{Email: "a@b"}, first, actors.Named(fmt.Sprint("set", i)))))
		}
		p := w.theirs("theirs")
		end()
		assert.Equal(t, "old to new", assert.Must(narrowHere.ask(w.ctx, old)), "theirs "+show(wide{Name: "Ann", Age: 7}))
		assert.Equal(t, "new to old", assert.Must(wideHere.ask(w.ctx, unset)), "theirs "+show(narrow{Name: "Ann"}))

		for ev := range set[0].Watch(w.ctx) {
			wantErr(t, "why it waits", ev.Cause, troupe.ErrMismatch, `"Email"`, `"theirs"`)
			break
		}
		w.ours("second", steady)
		for _, h := range set {
			assert.Equal(t, "once a node can read it", assert.Must(wideHere.ask(w.ctx, h)), "second "+show(wide{Email: "a@b"}))
			assert.OK(t, h.Stop(w.ctx))
		}
		w.quit(p)
	})
}

func TestActorThatNoReleaseCanRestartSaysWhyAndCanBeStopped(t *testing.T) {
	w := start(t)
	first, p := w.ours("first", steady), w.theirs("theirs")
	caller := w.Add(func(cfg *troupe.Config) { cfg.Client, cfg.Lease = true, time.Second }) // it waits for three of those
	unfit := assert.Must(wideHere.Spawn(w.ctx, caller, wide{Email: "a@b"}, actors.On("first"), actors.Named("unfit")))
	stopped := assert.Must(wideHere.Spawn(w.ctx, caller, wide{Email: "a@b"}, actors.On("first"), actors.Named("stopped")))
	removed := assert.Must(addedType.Spawn(w.ctx, caller, "", actors.On("first"), actors.Named("removed"), actors.Restarts(1)))
	assert.OK(t, first.Close())
	ended := make(chan error)
	go func() { ended <- stopped.Stop(w.ctx) }()
	go func() { ended <- removed.Kill(w.ctx) }()
	err := assert.ErrOf(wideHere.ask(w.ctx, unfit))
	wantErr(t, "a call", err, troupe.ErrMismatch, `"Email"`)
	wantErr(t, "a call", err, troupe.ErrNoNode)
	assert.OK(t, errors.Join(<-ended, <-ended))
	for _, name := range []string{"stopped", "removed"} {
		assert.OK(t, assert.ErrOf(wideHere.Spawn(w.ctx, w.here, wide{}, actorThere, actors.Named(name))))
	}
	w.quit(p)
}

// ledger is a durable type. Its add returns the node and the state.
type ledger struct {
	*actors.Type[*book, string]
	add *actors.Op[*book, int, string]
}

type book struct{ add func(int) any }

func defineLedger[T any](name string, add func(*T, int), migrations ...actors.Migration[T]) ledger {
	t := actors.Define(name, func(ctx context.Context, _ string) (*book, error) {
		state := new(T)
		return &book{func(n int) any { add(state, n); return state }}, actors.Persist(ctx, state, migrations...)
	})
	return ledger{t, actors.Method(t, "add", func(b *book, ctx context.Context, n int) (string, error) {
		return troupe.From(ctx).Name() + " " + show(b.add(n)), nil
	})}
}

type (
	balance struct{ Sum int }
	counted struct{ Sum, Debits int }
	cents   struct{ Cents int64 }
)

func addToBalance(b *balance, n int) { b.Sum += n }

func addCounted(c *counted, n int) {
	if c.Sum += n; n < 0 {
		c.Debits++
	}
}

var (
	beforeField     = defineLedger(pick("before field", "after field"), addToBalance)
	afterField      = defineLedger(pick("after field", "before field"), addCounted)
	beforeMigration = defineLedger(pick("before migration", "after migration"), addToBalance)
	afterMigration  = defineLedger(pick("after migration", "before migration"), func(c *cents, n int) { c.Cents += 100 * int64(n) },
		actors.Migrate(1, func(b balance) (cents, error) { return cents{100 * int64(b.Sum)}, nil }))
)

func TestDurableStateFailsOverToAnotherReleaseOrIsLeftAlone(t *testing.T) {
	cases := []struct {
		ledger
		first        int
		theirs, ours any // the state after one more, where it can be read
		kind         error
		text         string
	}{
		{ledger: beforeField, first: 5, theirs: counted{Sum: 6}},
		{ledger: afterField, first: 5, theirs: balance{6}},
		{ledger: beforeMigration, first: 5, theirs: cents{600}},
		{afterField, -5, nil, counted{-4, 1}, troupe.ErrMismatch, `"Debits"`},
		{afterMigration, 5, nil, cents{600}, troupe.ErrNewerFormat, "version 2"},
	}
	goes(t, func(t *testing.T, w *world, end func()) {
		const keys = 6 // so that some rank each node first
		handles := make([][]actors.Handle[*book], len(cases))
		for i, c := range cases {
			handles[i] = append(handles[i], assert.Must(c.Spawn(w.ctx, w.here, "", actors.On("first"), actors.Named(fmt.Sprint(i)))))
			for key := range keys {
				handles[i] = append(handles[i], actors.Keyed(c.Type, w.here, fmt.Sprint(i, key)))
			}
			for _, h := range handles[i] {
				assert.Must(c.add.Call(w.ctx, h, c.first))
			}
		}
		p := w.theirs("theirs")
		end()
		for i, c := range cases {
			if c.kind != nil { // a caller that comes late is told too
				troupetest.Eventually(t, "the name is free", func() bool { return assert.ErrOf(c.Lookup(w.ctx, w.here, fmt.Sprint(i))) != nil })
			}
			for _, h := range handles[i] {
				if got, err := c.add.Call(w.ctx, h, 1); c.kind != nil {
					wantErr(t, h.String(), err, c.kind, c.text)
				} else if want := "theirs " + show(c.theirs); got != want || err != nil {
					t.Errorf("%v: got %s, %v; want %s", h, got, err, want)
				}
			}
		}
		w.ours("second", steady)
		for i, c := range cases {
			if c.kind == nil {
				continue
			}
			handles[i][0] = assert.Must(c.GetOrSpawn(w.ctx, w.here, fmt.Sprint(i), "", actors.On("second")))
			for _, h := range handles[i] {
				if got, err := c.add.Call(w.ctx, h, 1); got != "second "+show(c.ours) || err != nil {
					t.Errorf("%v, once a node can read it: got %s, %v; want %v", h, got, err, c.ours)
				}
			}
		}
		w.quit(p)
	})
}

// remade is a task whose large result is a T.
func remade[A, T any](name string, result T, opts ...tasks.Option) *tasks.Func[A, padded[T]] {
	return tasks.Define(name, func(context.Context, A) (padded[T], error) { return padded[T]{pad, result}, nil }, opts...)
}

var (
	unchanged  = remade[int]("unchanged", 1)
	oldResult  = remade[int](pick("old result", "new result"), narrow{Name: "Ann"})
	newResult  = remade[int](pick("new result", "old result"), wide{Name: "Ann"})
	newValue   = remade[int]("new value", pick(1, 2))
	anyValue   = remade[int]("any value", pick(1, 2), tasks.AnyRun())
	oldArg     = remade[narrow](pick("old argument", "new argument"), 1)
	newArg     = remade[wide](pick("new argument", "old argument"), 1)
	removedFun = remade[int](pick("removed function", "added function"), 1)
)

// lose runs a task, and returns how to read its result once that is lost. With
// read, a node that is lost with it has seen it.
func lose[A, T any](w *world, f *tasks.Func[A, padded[T]], arg A, read *tasks.Func[padded[T], string]) func() (T, error) {
	ref := f.Go(w.ctx, w.here, arg)
	if read != nil {
		assert.Must(read.Then(w.ctx, w.here, ref).Get(w.ctx))
	}
	_, _, err := objects.Wait(w.ctx, []objects.Ref[padded[T]]{ref}, 1)
	assert.OK(w.t, err)
	return func() (T, error) {
		defer ref.Release()
		v, err := ref.Get(w.ctx)
		return v.V, err
	}
}

var readNumber = tasks.Define("read number", func(_ context.Context, v padded[int]) (string, error) { return show(v.V), nil })

func TestResultIsRebuiltByAnotherReleaseOrSaysWhyNot(t *testing.T) {
	w := start(t, func(cfg *troupe.Config) { cfg.PlacementTimeout = 100 * time.Millisecond })
	first := w.ours("first", brief)
	same, older, newer := lose(w, unchanged, 0, readNumber), lose(w, oldResult, 0, nil), lose(w, newResult, 0, nil)
	unread, seen, either := lose(w, newValue, 0, nil), lose(w, newValue, 0, readNumber), lose(w, anyValue, 0, readNumber)
	fits, unfit, removed := lose(w, oldArg, narrow{Name: "Ann"}, nil), lose(w, newArg, wide{Email: "a@b"}, nil), lose(w, removedFun, 0, nil)
	p := w.theirs("theirs")
	w.Kill(first)

	assert.Equal(t, "the same result", assert.Must(same()), 1)
	assert.Equal(t, "a result of a newer type", assert.Must(older()), narrow{Name: "Ann"})
	assert.Equal(t, "a result of an older type", assert.Must(newer()), wide{Name: "Ann"})
	assert.Equal(t, "another value, where none was read", assert.Must(unread()), 2)
	wantErr(t, "another value, where one was read", assert.ErrOf(seen()), tasks.ErrDiverged, "new value", `"theirs"`)
	assert.Equal(t, "another value, with AnyRun", assert.Must(either()), 2)
	assert.Equal(t, "from an older argument", assert.Must(fits()), 1)
	wantErr(t, "from a newer argument", assert.ErrOf(unfit()), troupe.ErrMismatch, "new argument", `"Email"`)
	wantErr(t, "with its function removed", assert.ErrOf(removed()), troupe.ErrNoNode, "removed function")
	w.quit(p)
}
