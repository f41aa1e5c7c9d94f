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
)

// tally counts the methods that have run.
type tally struct{ runs int }

func newTally(context.Context, int) (*tally, error) { return &tally{}, nil }

func defineTally(name string) (*actors.Type[*tally, int], *actors.QueryOp[*tally, int]) {
	t := actors.Define(name, newTally)
	return t, actors.Query(t, "runs", func(s *tally, _ context.Context) (int, error) { return s.runs, nil })
}

var Tally, Runs = defineTally("tally")

type use = func(context.Context, actors.Handle[*tally]) error

// shapes define a method, and return the ways to use it. Each argument and result
// is a struct, which would take an empty message for its zero value.
var shapes = map[string]func(name string) []use{
	"Method": func(name string) []use {
		op := actors.Method(Tally, name, func(s *tally, _ context.Context, _ narrow) (narrow, error) { s.runs++; return narrow{}, nil })
		return []use{
			func(ctx context.Context, h actors.Handle[*tally]) error {
				return assert.ErrOf(op.Call(ctx, h, narrow{}))
			},
			func(ctx context.Context, h actors.Handle[*tally]) error {
				return assert.ErrOf(op.Go(ctx, h, narrow{}).Get(ctx))
			},
		}
	},
	"Query": func(name string) []use {
		op := actors.Query(Tally, name, func(s *tally, _ context.Context) (narrow, error) { s.runs++; return narrow{}, nil })
		return []use{func(ctx context.Context, h actors.Handle[*tally]) error { return assert.ErrOf(op.Call(ctx, h)) }}
	},
	"Command": func(name string) []use {
		op := actors.Command(Tally, name, func(s *tally, _ context.Context, _ narrow) error { s.runs++; return nil })
		return []use{func(ctx context.Context, h actors.Handle[*tally]) error { return op.Call(ctx, h, narrow{}) }}
	},
	"Signal": func(name string) []use {
		op := actors.Signal(Tally, name, func(s *tally, _ context.Context) error { s.runs++; return nil })
		return []use{op.Call}
	},
	"StreamMethod": func(name string) []use {
		op := actors.StreamMethod(Tally, name, func(s *tally, _ context.Context, _ narrow, yield func(narrow) error) error {
			s.runs++
			return yield(narrow{})
		})
		return []use{func(ctx context.Context, h actors.Handle[*tally]) error {
			return assert.ErrOf(only(ctx, op.Go(ctx, h, narrow{})))
		}}
	},
}

// reshaped has a method for each shape that it may have here and each there.
var reshaped = func() map[[2]string][]use {
	all := map[[2]string][]use{}
	for ours := range shapes {
		for theirs := range shapes {
			if name := fmt.Sprintf("%x", ours+theirs); other {
				shapes[theirs](name)
			} else {
				all[[2]string{ours, theirs}] = shapes[ours](name)
			}
		}
	}
	return all
}()

func pick[T any](ours, theirs T) T {
	if other {
		return theirs
	}
	return ours
}

var renamedMethod = shapes["Signal"](pick("our name", "their name"))[0]

func TestMethodOfAnotherShapeOrNameIsRefusedBeforeItRuns(t *testing.T) {
	w := start(t)
	p := w.theirs("theirs")
	h, runs := assert.Must(Tally.Spawn(w.ctx, w.here, 0, actorThere)), 0
	for pair, uses := range reshaped {
		for _, use := range uses {
			ctx, cancel := context.WithTimeout(w.ctx, steady/10)
			err := use(ctx, h)
			if cancel(); pair[0] == pair[1] {
				assert.OK(t, err)
				runs++
				continue
			}
			wantErr(t, fmt.Sprint(pair), err, troupe.ErrMismatch, "a "+pair[0]+" ", "a "+pair[1]+" ", `"theirs"`)
			wantErr(t, fmt.Sprint(pair), err, actors.ErrNotDelivered)
		}
	}
	wantErr(t, "a renamed method", renamedMethod(w.ctx, h), actors.ErrUnknownMethod, "our name", "their name")
	assert.Equal(t, "the methods that ran", assert.Must(Runs.Call(w.ctx, h)), runs)
	assert.OK(t, h.Stop(w.ctx))
	w.quit(p)
}

func where(ctx context.Context, _ int) (string, error) { return troupe.From(ctx).Name(), nil }

var (
	plainHere  = tasks.Define(pick("plain here", "stream here"), where)
	streamHere = tasks.DefineStream(pick("stream here", "plain here"), func(_ context.Context, _ int, yield func(string) error) error {
		return yield("")
	})
	// Each release has code for one of these. It knows the other only as a caller.
	ourTask, theirTask    = tasks.Declare[int, string]("our task"), tasks.Declare[int, string]("their task")
	ourType, ourPlace     = declarePlaced("our type")
	theirType, theirPlace = declarePlaced("their type")
	// The other release does not know these at all.
	addedTask = tasks.Define(pick("added task", "removed task"), where)
	addedType = actors.Define(pick("added type", "removed type"), newShown)
)

func newShown(ctx context.Context, _ string) (*shown, error) {
	return &shown{troupe.From(ctx).Name()}, nil
}

func declarePlaced(name string) (*actors.Type[*shown, string], *actors.QueryOp[*shown, string]) {
	t := actors.Declare[*shown, string](name)
	return t, actors.Query(t, "where", func(s *shown, _ context.Context) (string, error) { return s.text, nil })
}

func init() {
	pick(ourTask, theirTask).Define(where)
	pick(ourType, theirType).Define(newShown)
}

func TestTaskOfAnotherShapeIsRefused(t *testing.T) {
	w := start(t)
	p := w.theirs("theirs")
	wantErr(t, "Go", assert.ErrOf(plainHere.Go(w.ctx, w.here, 0).Get(w.ctx)), troupe.ErrMismatch, "plain here", "yields items")
	wantErr(t, "a stream", assert.ErrOf(only(w.ctx, streamHere.Go(w.ctx, w.here, 0))), troupe.ErrMismatch, "stream here", "yields items")
	for _, part := range streamHere.Split(w.ctx, w.here, 0, 2) {
		wantErr(t, "Split", assert.ErrOf(part.Get(w.ctx)), troupe.ErrMismatch, "stream here", "yields items")
	}
	w.quit(p)
}

func TestWorkGoesOnlyToTheReleaseThatHasItsCode(t *testing.T) {
	w := start(t, func(cfg *troupe.Config) { cfg.PlacementTimeout = 100 * time.Millisecond })
	p := w.theirs("theirs")
	wantErr(t, "a task", assert.ErrOf(addedTask.Go(w.ctx, w.here, 0).Get(w.ctx)), troupe.ErrNoNode, "added task", `"theirs" has no code`)
	wantErr(t, "a placed task", assert.ErrOf(addedTask.Go(w.ctx, w.here, 0, taskThere).Get(w.ctx)), troupe.ErrNoNode, "added task", "no code")
	wantErr(t, "a placed actor", assert.ErrOf(addedType.Spawn(w.ctx, w.here, "", actorThere)), troupe.ErrNoNode, "added type", "no code")
	w.ours("ours", steady)
	for i := range 16 {
		key := fmt.Sprint(i)
		assert.Equal(t, "an added task", assert.Must(addedTask.Go(w.ctx, w.here, 0).Get(w.ctx)), "ours")
		assert.Equal(t, "our task", assert.Must(ourTask.Go(w.ctx, w.here, 0).Get(w.ctx)), "ours")
		assert.Equal(t, "their task", assert.Must(theirTask.Go(w.ctx, w.here, 0).Get(w.ctx)), "theirs")
		assert.Equal(t, "our key", assert.Must(ourPlace.Call(w.ctx, actors.Keyed(ourType, w.here, key))), "ours")
		assert.Equal(t, "their key", assert.Must(theirPlace.Call(w.ctx, actors.Keyed(theirType, w.here, key))), "theirs")
		assert.Equal(t, "their actor", assert.Must(theirPlace.Call(w.ctx, assert.Must(theirType.Spawn(w.ctx, w.here, "")))), "theirs")
	}
	w.quit(p)
}

// Twin has a method with the name and shape of Tally's.
var Twin, _ = defineTally("twin")

func spawnTally(ctx context.Context, _ int) (actors.Handle[*tally], error) {
	return pick(Tally, Twin).Spawn(ctx, troupe.From(ctx), 0)
}

func putNumber(ctx context.Context, _ int) (objects.Ref[int], error) {
	return objects.Put(ctx, troupe.From(ctx), 7)
}

var (
	handleOfTwin = tasks.Define("handle of twin", spawnTally)
	refForHandle = tasks.Define(pick("ref for handle", "handle for ref"), spawnTally)
	handleForRef = tasks.Define(pick("handle for ref", "ref for handle"), putNumber)
)

func TestRefOrHandleOfAnotherTypeIsRefused(t *testing.T) {
	w := start(t)
	p := w.theirs("theirs")
	ctx, release := objects.Scope(w.ctx)
	h := assert.Must(handleOfTwin.Go(ctx, w.here, 0).Get(ctx))
	wantErr(t, "Call", assert.ErrOf(Runs.Call(ctx, h)), actors.ErrWrongType, "twin", "tally")
	wantErr(t, "Go", assert.ErrOf(Runs.Go(ctx, h).Get(ctx)), actors.ErrWrongType, "twin", "tally")
	assert.OK(t, h.Stop(ctx))
	h.Release()
	wantErr(t, "a ref for a handle", assert.ErrOf(refForHandle.Go(ctx, w.here, 0).Get(ctx)), troupe.ErrMismatch, "want an actor's handle")
	wantErr(t, "a handle for a ref", assert.ErrOf(handleForRef.Go(ctx, w.here, 0).Get(ctx)), troupe.ErrMismatch, "want a ref")
	release()
	w.quit(p)
}

// fault is an error type whose fields are a T's.
type fault[T any] struct{ Fields T }

func (*fault[T]) Error() string { return "it failed" }

// failing defines an error whose fields are Ours here and Theirs there, and a task that fails with it.
func failing[Ours, Theirs any](name string, theirs Theirs) *tasks.Func[int, int] {
	pick(troupe.DefineErrorType[*fault[Ours]], troupe.DefineErrorType[*fault[Theirs]])(name)
	return tasks.Define(name, func(context.Context, int) (int, error) { return 0, &fault[Theirs]{theirs} })
}

var (
	errRenamed   = troupe.DefineError(pick("our sentinel", "their sentinel"), "renamed")
	errReworded  = troupe.DefineError("reworded", pick("our words", "their words"))
	failRenamed  = tasks.Define("fail renamed", func(context.Context, int) (int, error) { return 0, errors.Join(errRenamed, errReworded) })
	fieldAdded   = failing[wide]("field added", narrow{"Ann", 7})
	fieldUnset   = failing[narrow]("field unset", wide{Name: "Ann"})
	fieldRenamed = failing[renamed]("field renamed", struct{ Name string }{"Ann"})
	fieldRetyped = failing[retyped]("field retyped", struct{ Age int }{7})
)

func as[T any](err error) (fields T, ok bool) {
	f, ok := errors.AsType[*fault[T]](err)
	if ok {
		fields = f.Fields
	}
	return fields, ok
}

func TestErrorOfAnotherVersionKeepsItsFieldsOrSaysWhyNot(t *testing.T) {
	w := start(t)
	p := w.theirs("theirs")
	fail := func(f *tasks.Func[int, int]) error { return assert.ErrOf(f.Go(w.ctx, w.here, 0).Get(w.ctx)) }
	err := fail(failRenamed)
	wantErr(t, "sentinels", err, errReworded, "renamed", "their words")
	assert.Equal(t, "a sentinel of another name matches", errors.Is(err, errRenamed), false)

	added, _ := as[wide](fail(fieldAdded))
	assert.Equal(t, "with a field added", added, wide{Name: "Ann", Age: 7})
	unset, _ := as[narrow](fail(fieldUnset))
	assert.Equal(t, "with a zero field removed", unset, narrow{Name: "Ann"})

	err = fail(fieldRenamed)
	_, ok := as[renamed](err)
	assert.Equal(t, "an error with a renamed field matches", ok, false)
	wantErr(t, "a renamed field", err, troupe.ErrMismatch, "it failed", `"Name"`)
	err = fail(fieldRetyped)
	_, ok = as[retyped](err)
	assert.Equal(t, "an error with a retyped field matches", ok, false)
	wantErr(t, "a retyped field", err, troupe.ErrMismatch, "it failed", ".Age")
	w.quit(p)
}
