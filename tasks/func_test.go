package tasks_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/internal/nodetest"
	"github.com/troupe-go/troupe/objects"
	"github.com/troupe-go/troupe/tasks"
)

func TestGoThenAndSplitCarryValuesOfEverySize(t *testing.T) {
	everywhere(t, func(w *world) {
		for _, size := range sizes {
			arg := valueOf(1, size)
			first := Next.Go(w.ctx, w.owner, arg)
			clear(arg.Data) // Go has captured it
			second := Next.Then(w.ctx, w.owner, first)
			parts := Count.Split(w.ctx, w.owner, value{N: 4, Size: size}, 4)
			w.want(Sum.Go(w.ctx, w.owner, job{Refs: append(parts, first, second, first, w.put(100, size))}), 6+2+3+2+100)
			w.want(first, 2)
			w.want(Next.Then(w.ctx, w.owner, parts[3]), 4)
		}
	})
}

var (
	Greet   = tasks.Declare[string, string]("greet")
	Letters = tasks.DeclareStream[string, string]("letters")
	Nowhere = tasks.Declare[value, value]("nowhere")
)

func TestDeclaredFunctionRunsOnlyWhereItIsServed(t *testing.T) {
	w := start(t, 3, nodetest.Only(2, func(cfg *troupe.Config) {
		cfg.Serve = []troupe.Impl{
			Greet.With(func(ctx ctx, s string) (string, error) { return s + troupe.From(ctx).Name(), nil }),
			Letters.With(func(_ ctx, s string, yield func(string) error) error { return yield(s[:1]) }),
		}
	}))
	for range 6 {
		assert.Equal(w, "the greeting", must(Greet.Go(w.ctx, w.owner, "from ").Get(w.ctx)), "from n2")
		assert.Equal(w, "the letter", must(Letters.Split(w.ctx, w.owner, "abc", 1)[0].Get(w.ctx)), "a")
	}
	err := assert.ErrOf(Greet.Go(w.ctx, w.owner, "", tasks.On("n1")).Get(w.ctx))
	assert.Equal(w, "the node", w.blames(err, "greet", troupe.ErrNoNode).Node, "n1")
	assert.Says(w, err, "Config.Serve")
}

func TestCurrentDescribesTheAttempt(t *testing.T) {
	everywhere(t, func(w *world) {
		runs := make(chan tasks.Run, 2)
		r := Do.Go(w.ctx, w.owner, w.do(func(ctx ctx, _ job) (value, error) {
			run, _ := tasks.Current(ctx)
			if runs <- run; run.Attempt == 1 {
				return value{}, errBoom
			}
			return value{}, nil
		}), tasks.RetryErrors(1), tasks.Backoff(0))
		w.want(r, 0)
		for attempt := 1; attempt <= 2; attempt++ {
			assert.Equal(w, "the run", <-runs, tasks.Run{ID: r.ID(), Name: "do", Attempt: attempt, Node: w.Node(len(w.Nodes()) - 1).Name()})
		}
		_, inside := tasks.Current(w.ctx)
		assert.Equal(w, "a test is a task", inside, false)
	})
}

func TestLazyRefIsNoDependency(t *testing.T) {
	everywhere(t, func(w *world) {
		g, started := newGate(), make(chan bool, 1)
		slow := w.held(g, large, tasks.Needs(tasks.CPU, 0))
		j := w.do(func(ctx ctx, j job) (value, error) {
			started <- true
			return j.Lazy[0].Ref.Get(ctx)
		})
		j.Lazy = []objects.Lazy[value]{{Ref: slow}, {Ref: w.make(1, tiny, tasks.Retries(-1))}}
		r := Do.Go(w.ctx, w.owner, j)
		assert.Receive(w, started)
		g.open()
		w.want(r, 1)
	})
}

func TestTaskKeepsItsArgumentsAliveUntilItEnds(t *testing.T) {
	everywhere(t, func(w *world) {
		for _, size := range sizes {
			for _, failure := range []error{nil, errBoom} {
				g, input, lent := newGate(), w.put(7, size), make(chan ref, 1)
				r := Do.Go(w.ctx, w.owner, w.do(func(ctx ctx, j job) (value, error) {
					lent <- j.Refs[0]
					_ = g.pass(ctx)
					v, err := j.Refs[0].Get(ctx)
					return valueOf(v.N, tiny), errors.Join(err, v.verify(), failure)
				}, input))
				input.Release()
				assert.Receive(w, g.entered)
				w.owns(2)
				if g.open(); failure == nil {
					w.want(r, 7)
				} else {
					w.wantFailure(r, "do", errBoom)
				}
				w.owns(1)
				assert.Is(w, assert.ErrOf((<-lent).Get(w.ctx)), objects.ErrReleased)
				r.Release()
			}
		}
	})
}

func TestRefPassedDownTasksThatDoNotWaitLivesUntilTheLastEnds(t *testing.T) {
	w := start(t, 3)
	for _, size := range sizes {
		g, got, input := newGate(), make(chan error, 1), w.put(7, size)
		j := w.do(func(ctx ctx, j job) (value, error) {
			_ = g.pass(ctx)
			v, err := j.Refs[0].Get(ctx)
			got <- errors.Join(err, v.verify())
			return value{}, nil
		})
		for i := range 4 {
			next := j.Script
			j = w.do(func(ctx ctx, j job) (value, error) {
				Do.Go(ctx, troupe.From(ctx), job{Script: next, Refs: j.Refs}, tasks.On(fmt.Sprint("n", 1+i%3))).Release()
				return value{}, nil
			})
		}
		j.Refs = []ref{input}
		release(Do.Go(w.ctx, w.owner, j), input)
		assert.Receive(w, g.entered)
		w.owns(1)
		g.open()
		assert.OK(w, assert.Receive(w, got))
		w.owns(0)
	}
}

// Wrap returns refs to a value that it put, and to the result of a child.
var Wrap = tasks.Define("wrap", func(ctx ctx, size int) ([]ref, error) {
	r, err := objects.Put(ctx, troupe.From(ctx), valueOf(5, size))
	return []ref{r, Next.Then(ctx, troupe.From(ctx), r)}, err
})

func TestRefThatATaskMadeOutlivesItsResult(t *testing.T) {
	everywhere(t, func(w *world) {
		for _, size := range sizes {
			outer := Wrap.Go(w.ctx, w.owner, size)
			inner := must(outer.Get(w.ctx))
			outer.Release()
			Wrap.Go(w.ctx, w.owner, size).Release() // unread, and must not leak
			w.owner.ObjectEngine().Nursery.Flush()
			runtime.GC()
			w.want(inner[0], 5)
			w.want(inner[1], 6)
		}
	})
}

func TestTasksWhoseArgumentsEachFillTheStoreAllFinish(t *testing.T) {
	everywhere(t, func(w *world) {
		var results []ref
		for i := range 10 {
			inputs := []ref{w.put(i, 450*kib), w.put(1, 450*kib)}
			results = append(results, Do.Go(w.ctx, w.owner, w.do(func(ctx ctx, j job) (sum value, err error) {
				err = j.Refs[0].View(ctx, func(a value) error {
					return j.Refs[1].View(ctx, func(b value) error {
						sum = valueOf(a.N+b.N, large)
						return errors.Join(a.verify(), b.verify())
					})
				})
				return sum, err
			}, inputs...)))
			release(inputs...)
		}
		for i, r := range results {
			w.want(r, i+1)
		}
	}, nodetest.Each(func(cfg *troupe.Config) { cfg.ObjectMemory, cfg.CPUs = mib, 10 }))
}

func TestFailureNamesItsTaskNodeAndCause(t *testing.T) {
	everywhere(t, func(w *world) {
		node := w.Node(len(w.Nodes()) - 1).Name()
		for cause, fn := range map[string]func() error{
			"boom":   func() error { return errBoom },
			"ouch":   func() error { panic("ouch") },
			"Goexit": func() error { runtime.Goexit(); return nil },
		} {
			r := Do.Go(w.ctx, w.owner, w.do(func(ctx, job) (value, error) { return value{}, fn() }))
			parts := Emit.Split(w.ctx, w.owner, w.emit(func(_ ctx, yield yield) error { return errors.Join(count(1, large, yield), fn()) }), 2)
			who, err := w.fails(r, "do")
			assert.Equal(w, "the task", who, tasks.Error{Task: "do", ID: r.ID(), Node: node, Attempt: 1})
			assert.Says(w, err, cause)
			var panicked *troupe.Panic
			assert.Equal(w, "it is a Panic", errors.As(err, &panicked), cause != "boom")
			for _, part := range parts {
				_, err = w.fails(part, "emit")
				assert.Says(w, err, cause, node)
			}
			_, err = w.fails(Next.Then(w.ctx, w.owner, Sum.Go(w.ctx, w.owner, job{Refs: []ref{w.put(1, tiny), r}})), "next", tasks.ErrInputFailed)
			assert.Says(w, err, cause, node, `"do"`)
		}
		w.want(w.make(1, tiny), 1) // the CPU came back
	})
}

func TestSplitOfTheWrongCountFailsEveryRef(t *testing.T) {
	everywhere(t, func(w *world) {
		for _, size := range sizes {
			for _, n := range []int{0, 2, 4} {
				careless := w.emit(func(_ ctx, yield yield) error { _ = count(n, size, yield); return nil })
				for _, r := range Emit.Split(w.ctx, w.owner, careless, 3) {
					if w.wantFailure(r, "emit", tasks.ErrWrongCount).Node == "" {
						w.Fatal("the error names no node")
					}
				}
			}
		}
		for _, n := range []int{-1, 0, tasks.MaxSplit + 1} {
			w.wantFailure(Count.Split(w.ctx, w.owner, value{}, n)[0], "count", tasks.ErrWrongCount)
		}
	})
}

func TestBadArgumentOrOptionFailsTheRef(t *testing.T) {
	w := start(t, 0)
	gone := w.put(1, tiny)
	gone.Release()
	w.wantFailure(Next.Then(w.ctx, w.owner, gone), "next", objects.ErrReleased)
	w.wantFailure(Sum.Go(w.ctx, w.owner, job{Refs: []ref{w.put(1, large), gone}}), "sum", objects.ErrReleased)
	w.wantFailure(Next.Then(w.ctx, w.owner, ref{}), "next", objects.ErrZeroRef)
	for text, opt := range map[string]tasks.Option{
		"tasks.On": tasks.On(""), "tasks.Retries": tasks.Retries(-1), "tasks.RetryErrors": tasks.RetryErrors(-1),
		"tasks.Backoff": tasks.Backoff(-1), "tasks.Timeout": tasks.Timeout(0), "tasks.Window": tasks.Window(1, 0),
		"NaN": tasks.Needs("gpu", math.NaN()),
	} {
		_, err := w.fails(w.make(1, tiny, opt), "next")
		assert.Says(w, err, text)
	}
	cancelled, cancel := context.WithCancel(w.ctx)
	cancel()
	w.wantFailure(Next.Go(cancelled, w.owner, valueOf(1, large)), "next", context.Canceled)
}

func TestBadDefinitionPanicsWithTheCause(t *testing.T) {
	for text, define := range map[string]func(){
		`"next"`:        func() { tasks.Declare[int, int]("next") },
		`"do"`:          func() { Do.Define(func(ctx, job) (value, error) { return value{}, nil }) },
		"Field":         func() { tasks.Declare[struct{ Field chan int }, int]("channel") },
		"tasks.Retries": func() { tasks.DeclareStream[int, int]("option", tasks.Retries(-1)) },
	} {
		func() {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, text) {
					t.Errorf("got panic %s, want one that says %s", got, text)
				}
			}()
			define()
		}()
	}
}

type lines chan string

func (l lines) Write(p []byte) (int, error) {
	if strings.Contains(string(p), "nobody read") {
		l <- string(p)
	}
	return len(p), nil
}

func TestFailureThatNobodyReadIsLogged(t *testing.T) {
	logged := make(lines, 10)
	log := zerolog.New(logged)
	w := start(t, 0, nodetest.Each(func(cfg *troupe.Config) { cfg.Logger = &log }))
	failing := w.do(func(ctx, job) (value, error) { return value{}, errBoom })
	read := Do.Go(w.ctx, w.owner, failing)
	w.wantFailure(read, "do", errBoom)
	read.Release()
	Do.Go(w.ctx, w.owner, failing).Release()
	assert.Says(w, errors.New(assert.Receive(w, logged)), "func_test.go", "boom")
	assert.Equal(w, "unread failures", w.owner.Stats().Work.Unread, 1)
}
