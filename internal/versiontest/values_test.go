//go:build unix

package versiontest

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/objects"
)

// A change is a value, and what becomes of it in a release with another type for it.
type change struct {
	name string
	test func(*testing.T, *world)
}

// expect says what the receiver gets: want, unless the error is to mention text.
// A lenient receiver gets want, but for objects that no definition covers.
type expect[T any] struct {
	want    T
	text    string
	lenient bool
}

func becomes[T any](want T) expect[T]      { return expect[T]{want: want} }
func refused[T any](text string) expect[T] { return expect[T]{text: text} }

// changed defines both directions: this process sends under one name, and receives under the other.
func changed[From, To any](name string, sent From, e expect[To]) change {
	var none To
	if other {
		defineEnds(name+" out", none, e.lenient)
		defineEnds(name+" in", sent, e.lenient)
		return change{}
	}
	out, in, want := defineEnds(name+" out", sent, e.lenient), defineEnds(name+" in", none, e.lenient), show(e.want)
	return change{name, func(t *testing.T, w *world) {
		saw := func(way string, ofObject bool) func(string, error) {
			return func(got string, err error) {
				if e.text != "" && (ofObject || !e.lenient) {
					wantErr(t, way, err, troupe.ErrMismatch, e.text)
				} else if got != want || err != nil {
					t.Errorf("%s: got %s, %v; want %s", way, got, err, want)
				}
			}
		}
		ctx, release := objects.Scope(w.ctx)
		defer release()
		out.send(ctx, w.here, sent, saw)
		in.fetch(ctx, w.here, saw)
	}}
}

type (
	narrow struct {
		Name string
		Age  int8
	}
	wide struct {
		Age   int
		Name  string
		Email string
	}
	renamed       struct{ FullName string }
	retyped       struct{ Age string }
	padded[T any] struct {
		Pad string
		V   T
	}
)

// run is n numbers, which travel as raw memory, and then last.
func run[N int8 | int32 | int64 | uint8 | float32 | float64](n int, last N) []N {
	return append(slices.Repeat([]N{1, 2, 3, 100}, n/4), last)
}

const many = 20_000 // numbers that are too large to travel inline

var pad = strings.Repeat("x", 300<<10)

// changes has few types, since each takes half a second to compile. The tag exhaustive adds more.
var changes = []change{
	changed("field added", narrow{"Ann", 7}, becomes(wide{Name: "Ann", Age: 7})),
	changed("zero field removed", wide{Name: "Ann", Age: 127}, becomes(narrow{"Ann", 127})),
	changed("set field removed", wide{Email: "a@b"}, refused[narrow](`"Email"`)),
	changed("set field dropped", wide{7, "Ann", "a@b"}, expect[narrow]{narrow{"Ann", 7}, `"Email"`, true}),
	changed("field narrowed", wide{Age: 128}, refused[narrow](".Age")),
	changed("large, field added", padded[narrow]{pad, narrow{"Ann", 7}}, becomes(padded[wide]{pad, wide{Name: "Ann", Age: 7}})),
	changed("large, field removed", padded[wide]{pad, wide{Email: "a@b"}}, refused[padded[narrow]](`"Email"`)),
	changed("large, field dropped", padded[wide]{pad, wide{Email: "a@b"}}, expect[padded[narrow]]{padded[narrow]{Pad: pad}, `"Email"`, true}),
	changed("many numbers widened", run[float32](many, 0.5), becomes(run[float64](many, 0.5))),
	changed("many numbers narrowed", run[float64](many, 0.1), refused[[]float32](fmt.Sprintf("[%d]", many))),
}

func TestChangedValueArrivesRightOrNamesTheFieldOnEveryPath(t *testing.T) {
	w := start(t)
	p := w.theirs("theirs")
	for _, c := range changes {
		t.Run(c.name, func(t *testing.T) { c.test(t, w) })
	}
	w.quit(p)
}

// readSpilled has the other release read numbers of this one's, and then this one its.
var readSpilled = func() func(*testing.T, *world) {
	const count, size = 12, 1 << 16
	if other {
		defineEnds("spilled", run[float64](size, 0.5), false)
		defineEnds("spilled floats", run[float64](size, 0.1), false)
		return nil
	}
	exact, inexact := defineEnds[[]float32]("spilled", nil, false), defineEnds[[]float32]("spilled floats", nil, false)
	return func(t *testing.T, w *world) {
		ctx, release := objects.Scope(w.ctx)
		defer release()
		v, want := run[float32](size, 0.5), show(run[float32](size, 0.5))
		rounded := inexact.giveTask.Go(ctx, w.here, 0, taskThere)
		var refs []objects.Ref[[]float32]
		for range count {
			refs = append(refs, assert.Must(objects.Put(ctx, w.here, v)), assert.Must(exact.put.Go(ctx, w.here, false, taskThere).Get(ctx)))
		}
		if w.here.Stats().Objects.Store.Spilled == 0 {
			t.Fatal("nothing was spilled")
		}
		for i, ref := range refs {
			if i%2 == 0 {
				assert.Equal(t, "ours, there", assert.Must(exact.view.Go(ctx, w.here, ref, taskThere).Get(ctx)), want)
			} else {
				assert.Equal(t, "theirs, here", assert.Must(view(ctx, ref)), want)
			}
		}
		wantErr(t, "a number that would be rounded", assert.ErrOf(view(ctx, rounded)), troupe.ErrMismatch, "0.1")
	}
}()

func TestSpilledNumbersOfAnotherTypeAreConvertedOrRefused(t *testing.T) {
	w := start(t, func(cfg *troupe.Config) { cfg.ObjectMemory = 2 << 20 })
	p := w.theirs("theirs", "TROUPE_OBJECT_MEMORY=2097152")
	readSpilled(t, w)
	w.quit(p)
}
