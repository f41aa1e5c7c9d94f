package intercept_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/internal/intercept"
	"github.com/troupe-go/troupe/objects"
	"github.com/troupe-go/troupe/tasks"
	"github.com/troupe-go/troupe/troupetest"
)

type step = func(context.Context) error

// around is an interceptor that sends nothing.
type around func(context.Context, step) error

func (around) Send(context.Context, troupe.Operation, map[string]string) {}
func (f around) Run(ctx context.Context, _ troupe.Operation, _ map[string]string, next step) error {
	return f(ctx, next)
}

type logger struct {
	name string
	log  *[]string
}

func (l logger) Send(_ context.Context, _ troupe.Operation, baggage map[string]string) {
	baggage["by"] += l.name
}

func (l logger) Run(ctx context.Context, op troupe.Operation, baggage map[string]string, next step) error {
	*l.log = append(*l.log, fmt.Sprint(l.name, op, baggage))
	defer func() { *l.log = append(*l.log, "/"+l.name) }()
	return next(ctx)
}

func TestOrder(t *testing.T) {
	var log []string
	c := intercept.Chain{Node: "n", All: []troupe.Interceptor{logger{"a", &log}, logger{"b", &log}}}
	err := c.Run(t.Context(), "task", "f", assert.Must(c.Send(t.Context(), "task", "f")), func(context.Context) error {
		log = append(log, "body")
		return nil
	})
	if want := []string{"a{task f n} map[by:ab]", "b{task f n} map[by:ab]", "body", "/b", "/a"}; err != nil || !slices.Equal(log, want) {
		t.Errorf("got %q, %v", log, err)
	}
}

func TestMistakes(t *testing.T) {
	for _, test := range []struct {
		want, baggage string
		runs          int
		hook          around
	}{
		{"without calling next", "", 0, func(context.Context, step) error { return nil }},
		{"the body failed", "", 1, func(ctx context.Context, next step) error { _ = next(ctx); return nil }},
		{"twice", "", 1, func(ctx context.Context, next step) error { _ = next(ctx); return next(ctx) }},
		{"baggage", "\xc1", 0, func(ctx context.Context, next step) error { return next(ctx) }},
	} {
		c, runs := intercept.Chain{All: []troupe.Interceptor{test.hook}}, 0
		err := c.Run(t.Context(), "task", "f", test.baggage, func(context.Context) error { runs++; return errors.New("the body failed") })
		if !strings.Contains(fmt.Sprint(err), test.want) || runs != test.runs {
			t.Errorf("want %q: got %v after %d runs", test.want, err, runs)
		}
	}
}

type userKey struct{}

func as(ctx context.Context, user string) context.Context {
	return context.WithValue(ctx, userKey{}, user)
}

func user(ctx context.Context) string {
	name, _ := ctx.Value(userKey{}).(string)
	return name
}

// guard carries a user with the work, and refuses the banned one's.
type guard struct{}

func (guard) Send(ctx context.Context, _ troupe.Operation, baggage map[string]string) {
	if name := user(ctx); name != "" {
		baggage["user"] = name
	}
}

func (guard) Run(ctx context.Context, _ troupe.Operation, baggage map[string]string, next step) error {
	switch baggage["user"] {
	case "banned":
		return errors.ErrUnsupported
	case "clumsy":
		panic("dropped")
	}
	return next(as(ctx, baggage["user"]))
}

type clerk struct{ Served int }

var (
	Clerk = actors.Define("clerk", func(ctx context.Context, durable bool) (*clerk, error) {
		if c := new(clerk); durable {
			return c, actors.Persist(ctx, c)
		}
		return new(clerk), nil
	})
	Serve = actors.Method(Clerk, "serve", func(c *clerk, ctx context.Context, data []byte) (string, error) {
		c.Served++
		return fmt.Sprint(user(ctx), " ", len(data), " #", c.Served), nil
	})
	Open = actors.Method(Clerk, "open", func(_ *clerk, ctx context.Context, ref objects.Ref[[]byte]) (string, error) {
		data, err := ref.Get(ctx)
		return fmt.Sprint(user(ctx), " ", len(data)), err
	})
	Loop = actors.Query(Clerk, "loop", func(_ *clerk, ctx context.Context) (string, error) {
		return Serve.Call(ctx, actors.Self[*clerk](ctx), nil)
	})
	Who = tasks.Define("who", func(ctx context.Context, data []byte) (string, error) {
		return fmt.Sprint(user(ctx), " ", len(data)), nil
	})
	Relay = tasks.Define("relay", func(ctx context.Context, to string) (string, error) {
		return Who.Go(ctx, troupe.From(ctx), nil, tasks.On(to)).Get(ctx)
	})
	Flaky = tasks.Define("flaky", func(ctx context.Context, _ int) (string, error) {
		if run, _ := tasks.Current(ctx); run.Attempt < 3 {
			return "", errors.New("not yet")
		}
		return user(ctx), nil
	}, tasks.RetryErrors(2), tasks.Backoff(1))
)

// start returns three nodes with one CPU each, of which n1 has no interceptor.
func start(t *testing.T) *troupe.Node {
	t.Parallel()
	return troupetest.Start(t, 3, troupetest.Durable(), troupetest.Configure(func(i int, cfg *troupe.Config) {
		if cfg.CPUs = 1; i != 1 {
			cfg.Interceptors = []troupe.Interceptor{guard{}}
		}
	})).Node(0)
}

func expect(t *testing.T, want string) func(string, error) {
	return func(got string, err error) {
		t.Helper()
		if got != want || err != nil {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
}

func TestBaggageGoesWithEveryArgument(t *testing.T) {
	node, ctx := start(t), as(t.Context(), "ann")
	for _, on := range []string{"n0", "n2"} {
		for _, size := range []int{1, 1 << 20} {
			data, want := make([]byte, size), fmt.Sprint("ann ", size)
			ref := assert.Must(objects.Put(ctx, node, data))
			for _, durable := range []bool{false, true} {
				h := assert.Must(Clerk.Spawn(ctx, node, durable, actors.On(on), actors.Named(fmt.Sprint(on, size, durable))))
				expect(t, want+" #1")(Serve.Call(ctx, h, data))
				expect(t, want+" #2")(Serve.Go(ctx, h, data).Get(ctx))
				expect(t, want+" #3")(Serve.Then(ctx, h, ref).Get(ctx))
				expect(t, want)(Open.Call(ctx, h, ref))
				expect(t, " 0 #4")(Serve.Call(t.Context(), h, nil))
			}
			expect(t, want)(Who.Go(ctx, node, data, tasks.On(on)).Get(ctx))
			expect(t, want)(Who.Then(ctx, node, ref, tasks.On(on)).Get(ctx))
		}
		expect(t, "ann")(Flaky.Go(ctx, node, 0, tasks.On(on)).Get(ctx))
	}
}

func TestWrappedContextKeepsItsPowers(t *testing.T) {
	node, ctx := start(t), as(t.Context(), "ann")
	expect(t, "ann 0")(Relay.Go(ctx, node, "n2", tasks.On("n2")).Get(ctx)) // the parent must give back the only CPU
	if _, err := Loop.Call(ctx, assert.Must(Clerk.Spawn(ctx, node, false))); !errors.Is(err, actors.ErrCycle) {
		t.Errorf("a call to itself: %v", err)
	}
}

func TestNodeWithoutInterceptors(t *testing.T) {
	node, ctx := start(t), as(t.Context(), "banned")
	expect(t, " 0 #1")(Serve.Call(ctx, assert.Must(Clerk.Spawn(ctx, node, false, actors.On("n1"))), nil))
	expect(t, " 0")(Relay.Go(ctx, node, "n2", tasks.On("n1")).Get(ctx))
}

func TestRefusalAndLimit(t *testing.T) {
	node, ctx := start(t), t.Context()
	h, ref := assert.Must(Clerk.Spawn(ctx, node, false, actors.On("n2"))), assert.Must(objects.Put(ctx, node, []byte{1}))
	for name, want := range map[string]error{"banned": errors.ErrUnsupported, strings.Repeat("x", intercept.MaxBaggage): troupe.ErrTooLarge} {
		ctx := as(ctx, name)
		_, call := Open.Call(ctx, h, ref)
		_, future := Serve.Go(ctx, h, nil).Get(ctx)
		_, then := Serve.Then(ctx, h, ref).Get(ctx)
		_, task := Who.Go(ctx, node, nil).Get(ctx)
		_, taskThen := Who.Then(ctx, node, ref).Get(ctx)
		for i, err := range []error{call, future, then, task, taskThen} {
			if err == nil || !strings.Contains(err.Error(), want.Error()) {
				t.Errorf("way %d: got %v, want %v", i, err, want)
			}
		}
	}
	long := strings.Repeat("x", intercept.MaxBaggage-32)
	expect(t, long+" 0 #1")(Serve.Call(as(ctx, long), h, nil))
	if _, err := Who.Go(as(ctx, "clumsy"), node, nil).Get(ctx); !strings.Contains(fmt.Sprint(err), "panic: dropped") {
		t.Errorf("a panic in an interceptor: %v", err)
	}
}
