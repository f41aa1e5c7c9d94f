package actors_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/troupetest"
)

type greeter interface {
	Greet(context.Context, string) (string, error)
}

type greeting string

func (g greeting) Greet(_ context.Context, name string) (string, error) { return string(g) + name, nil }

// Greeter has no code, except on the nodes that are given some.
var (
	Greeter = actors.Declare[greeter, string]("greeter")
	Greet   = actors.Method(Greeter, "greet", greeter.Greet)
)

func serveGreeter(word string) func(*troupe.Config) {
	return func(cfg *troupe.Config) {
		cfg.Serve = []troupe.Impl{Greeter.With(func(_ context.Context, gap string) (greeter, error) { return greeting(word + gap), nil })}
	}
}

func TestWorkGoesOnlyToANodeWithItsCode(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		greet := func(from *troupe.Node, opts ...actors.Option) (string, error) {
			h, err := Greeter.Spawn(w.ctx, from, " ", opts...)
			if err != nil {
				return "", err
			}
			return Greet.Call(w.ctx, keep(t, h), "Ann")
		}
		w.Add(serveGreeter("private"), func(cfg *troupe.Config) { cfg.Client = true })
		wantErr(t, assert.ErrOf(greet(w.here)), troupe.ErrNoNode)
		assert.Says(t, assert.ErrOf(greet(w.here)), "greeter")

		english := w.Add(serveGreeter("hello"))
		for range 4 {
			assert.Equal(t, "placed by the scheduler", must(greet(w.here)), "hello Ann")
		}
		french := w.Add(serveGreeter("salut"))
		assert.Equal(t, "on the spawner's own node", must(greet(french)), "salut Ann")
		assert.Equal(t, "placed by name", must(greet(french, actors.On(english.Name()))), "hello Ann")
		wantErr(t, assert.ErrOf(greet(english, w.onThere())), troupe.ErrNoNode)
		wantErr(t, assert.ErrOf(greet(w.there, w.onThere())), troupe.ErrNoNode)
	})
}

func TestWithOverridesDefineOnOneNode(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		fake := w.Add(func(cfg *troupe.Config) {
			cfg.Serve = []troupe.Impl{Puppet.With(func(context.Context, step) (*puppet, error) { return &puppet{sum: 100}, nil })}
		})
		w.wantSum(t, spawn(t, w.here, actors.On(fake.Name())), 1, 101)
		w.wantSum(t, spawn(t, fake, w.onThere()), 1, 1)
	})
}

func TestPlacementOnANamedNode(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		for _, from := range w.roles() {
			assert.Equal(t, "unplaced", must(Where.Call(w.ctx, spawn(t, from))), from.Name())
			for _, to := range w.roles() {
				assert.Equal(t, "placed", must(Where.Call(w.ctx, spawn(t, from, actors.On(to.Name())))), to.Name())
			}
		}
		err := assert.ErrOf(Puppet.Spawn(w.ctx, w.here, 0, actors.On("nowhere")))
		wantErr(t, err, troupe.ErrNoNode)
		assert.Says(t, err, "nowhere")
	})
}

func TestSpawnLocalOwnsWhatCannotBeSent(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		closed := make(chan struct{})
		build := func(context.Context) (*puppet, error) {
			return &puppet{sum: 7, onClose: func() error { close(closed); return nil }}, nil
		}
		must(Puppet.SpawnLocal(w.ctx, w.there, build, actors.Named("x")))
		h := w.lookup(t, w.here, "x")
		w.wantSum(t, h, 1, 8)
		assert.OK(t, h.Stop(w.ctx))
		assert.Receive(t, closed)
		assert.Says(t, assert.ErrOf(Puppet.SpawnLocal(w.ctx, w.there, build, actors.On("elsewhere"))), "use Spawn")
		assert.Says(t, assert.ErrOf(Greeter.SpawnLocal(w.ctx, w.there, func(context.Context) (greeter, error) { return nil, nil })), "neither")
	})
}

func TestBadOptionsAreRefused(t *testing.T) {
	t.Parallel()
	node := troupetest.Start(t, 1).Node(0)
	for name, opt := range map[string]actors.Option{
		"On": actors.On(""), "Mailbox": actors.Mailbox(0), "MailboxBytes": actors.MailboxBytes(-1), "Concurrent": actors.Concurrent(0),
	} {
		assert.Says(t, assert.ErrOf(Puppet.Spawn(t.Context(), node, 0, opt)), "actors."+name+" needs")
	}
}

func panicOf(fn func()) (err error) {
	defer func() {
		if v := recover(); v != nil {
			err = fmt.Errorf("%v", v)
		}
	}()
	fn()
	return nil
}

func TestBadDefinitionsPanicWithTheCause(t *testing.T) {
	nothing := func(*puppet, context.Context) error { return nil }
	for want, define := range map[string]func(){
		`"puppet" already exists`: func() { actors.Declare[*puppet, int]("puppet") },
		`"reset" already exists`:  func() { actors.Signal(Puppet, "reset", nothing) },
		"already has code":        func() { Puppet.Define(func(context.Context, step) (*puppet, error) { return nil, nil }) },
		"1 to 256 bytes, not 0":   func() { actors.Declare[*puppet, int]("") },
		"1 to 256 bytes, not 257": func() { actors.Signal(Puppet, strings.Repeat("m", 257), nothing) },
		"pointer or an interface": func() { actors.Declare[puppet, int]("by value") },
		"give it to Spawn":        func() { actors.Declare[*puppet, int]("named", actors.Named("x")) },
		"for a type or an actor":  func() { actors.Signal(Puppet, "placed", nothing, actors.On("n1")) },
		"Concurrent needs":        func() { actors.Signal(Puppet, "none at once", nothing, actors.Concurrent(0)) },
	} {
		assert.Says(t, panicOf(define), want)
	}
}

func TestTypeThatCannotBeSentIsRefusedAtDefinition(t *testing.T) {
	type hidden struct{ secret int }
	_ = hidden{}.secret
	for field, define := range map[string]func(){
		"secret":   func() { echo[[]hidden]("unexported") },
		"Updates":  func() { echo[struct{ Updates chan int }]("channel") },
		"Anything": func() { echo[map[string]struct{ Anything any }]("interface") },
		"Callback": func() { actors.Declare[*puppet, struct{ Callback func() }]("function") },
		"Failure": func() {
			actors.Query(Puppet, "result", func(*puppet, context.Context) (r struct{ Failure error }, _ error) { return r, nil })
		},
	} {
		assert.Says(t, panicOf(define), field)
	}
}
