package actors_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rs/zerolog"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
)

func ExampleRestarts() {
	ctx := context.Background()
	first, second, closeBoth := twoNodes(ctx)
	defer closeBoth()

	h := must(Counter.Spawn(ctx, first, 40, actors.On("second"), actors.Restarts(3)))
	fmt.Println(Increase.Call(ctx, h, 2))

	second.Close() // the actor is made again on the first node, from the same argument
	fmt.Println(Increase.Call(ctx, h, 1))
	// Output:
	// 42 <nil>
	// 41 <nil>
}

func ExampleHandle_Watch() {
	ctx := context.Background()
	first, _, closeBoth := twoNodes(ctx)
	defer closeBoth()

	h := must(Counter.Spawn(ctx, first, 0, actors.On("second")))
	for ev := range h.Watch(ctx) {
		fmt.Println(ev.Kind, ev.Node, errors.Is(ev.Cause, actors.ErrKilled))
		if err := h.Kill(ctx); err != nil {
			panic(err)
		}
	}
	// Output:
	// alive second false
	// dead second true
}

func ExampleEvery() {
	ctx := context.Background()
	first, _, closeBoth := twoNodes(ctx)
	defer closeBoth()

	h := must(Counter.SpawnLocal(ctx, first, func(ctx context.Context) (*counter, error) {
		c := &counter{n: 3}
		var stop func()
		stop = actors.Every(ctx, time.Millisecond, func(ctx context.Context) error {
			fmt.Println(c.n)
			if c.n--; c.n > 0 {
				return nil
			}
			stop()
			return actors.Self[*counter](ctx).Stop(ctx)
		})
		return c, nil
	}, actors.Named("countdown")))
	for range h.Watch(ctx) { // until it is dead
	}
	// Output:
	// 3
	// 2
	// 1
}

func ExampleChild() {
	ctx := context.Background()
	first, _, closeBoth := twoNodes(ctx)
	defer closeBoth()

	parent := must(Counter.SpawnLocal(ctx, first, func(ctx context.Context) (*counter, error) {
		_, err := Counter.Spawn(ctx, troupe.From(ctx), 0, actors.Child(), actors.Named("child"), actors.On("second"))
		return &counter{}, err
	}))
	child := must(Counter.Lookup(ctx, first, "child"))
	fmt.Println(parent.Stop(ctx))
	for ev := range child.Watch(ctx) {
		fmt.Println(ev.Kind)
	}
	// Output:
	// <nil>
	// dead
}

func ExampleType_SpawnPool() {
	ctx := context.Background()
	first, _, closeBoth := twoNodes(ctx)
	defer closeBoth()

	pool := must(Counter.SpawnPool(ctx, first, 3, 0))
	for range 6 {
		must(Increase.Call(ctx, pool, 1))
	}
	fmt.Println(Increase.Call(ctx, pool.For("ann"), 10))
	fmt.Println(Value.Call(ctx, pool.For("ann")))
	// Output:
	// 12 <nil>
	// 12 <nil>
}

var (
	Page = actors.Define("page", func(context.Context, string) (*counter, error) { return &counter{}, nil }, actors.IdleStop(time.Hour))
	View = actors.Method(Page, "view", (*counter).Increase)
)

func ExampleKeyed() {
	ctx := context.Background()
	first, second, closeBoth := twoNodes(ctx)
	defer closeBoth()

	fmt.Println(View.Call(ctx, actors.Keyed(Page, first, "/home"), 1))
	fmt.Println(View.Call(ctx, actors.Keyed(Page, second, "/home"), 1))
	fmt.Println(View.Call(ctx, actors.Keyed(Page, second, "/about"), 1))
	// Output:
	// 1 <nil>
	// 2 <nil>
	// 1 <nil>
}

// The timer's callback is a turn, so it may touch the state.
func ExampleAfter() {
	ctx := context.Background()
	first, _, closeBoth := twoNodes(ctx)
	defer closeBoth()

	rang := make(chan struct{})
	h := must(Counter.SpawnLocal(ctx, first, func(ctx context.Context) (*counter, error) {
		c := &counter{}
		actors.After(ctx, time.Millisecond, func(context.Context) error { c.n++; close(rang); return nil })
		return c, nil
	}))
	<-rang
	fmt.Println(Value.Call(ctx, h))
	// Output: 1 <nil>
}

func ExampleOnExit() {
	ctx := context.Background()
	first, _, closeBoth := twoNodes(ctx)
	defer closeBoth()

	worker := must(Counter.Spawn(ctx, first, 0, actors.On("second")))
	heard := make(chan actors.Event, 1)
	must(Counter.SpawnLocal(ctx, first, func(ctx context.Context) (*counter, error) {
		actors.OnExit(ctx, worker, func(_ context.Context, ev actors.Event) error { heard <- ev; return nil })
		return &counter{}, nil
	}, actors.Named("mourner")))

	fmt.Println(worker.Kill(ctx))
	fmt.Println((<-heard).Kind)
	// Output:
	// <nil>
	// dead
}

var Fence = actors.Query(Counter, "fence", func(_ *counter, ctx context.Context) (uint64, error) { return actors.Epoch(ctx), nil })

// An outside system can refuse the writes of a name's earlier holder.
func ExampleEpoch() {
	ctx := context.Background()
	first, second, closeBoth := twoNodes(ctx)
	defer closeBoth()

	h := must(Counter.Spawn(ctx, first, 0, actors.Named("leader"), actors.On("second"), actors.Restarts(1)))
	before := must(Fence.Call(ctx, h))
	second.Close()
	fmt.Println(must(Fence.Call(ctx, h)) > before)
	// Output: true
}

var Divide = actors.Method(Counter, "divide", func(c *counter, _ context.Context, by int) (int, error) { return c.n / by, nil })

// A panic fails its own call, and the next waits for the restart.
func ExampleRestartBackoff() {
	ctx := context.Background()
	quiet := zerolog.Nop()
	node := must(troupe.Start(ctx, troupe.Config{Secret: troupe.NewSecret(), Logger: &quiet}))
	defer node.Close()

	h := must(Counter.Spawn(ctx, node, 12,
		actors.Restarts(3), actors.RestartWindow(time.Minute), actors.RestartBackoff(time.Millisecond, time.Second)))
	_, err := Divide.Call(ctx, h, 0)
	_, panicked := errors.AsType[*troupe.Panic](err)
	fmt.Println(panicked)
	fmt.Println(Divide.Call(ctx, h, 4))
	// Output:
	// true
	// 3 <nil>
}

func ExampleIdleStop() {
	ctx := context.Background()
	first, _, closeBoth := twoNodes(ctx)
	defer closeBoth()

	h := must(Counter.Spawn(ctx, first, 0, actors.Named("session"), actors.IdleStop(10*time.Millisecond)))
	for ev := range h.Watch(ctx) {
		if ev.Kind == actors.Dead {
			fmt.Println("put away")
		}
	}
	// Output: put away
}

func ExamplePool() {
	ctx := context.Background()
	first, _, closeBoth := twoNodes(ctx)
	defer closeBoth()

	pool := actors.Pool(must(Counter.Spawn(ctx, first, 10)), must(Counter.Spawn(ctx, first, 20)))
	must(Increase.Call(ctx, pool, 1))
	must(Increase.Call(ctx, pool, 1))
	for _, member := range pool.Members() {
		fmt.Println(Value.Call(ctx, member))
	}
	// Output:
	// 11 <nil>
	// 21 <nil>
}
