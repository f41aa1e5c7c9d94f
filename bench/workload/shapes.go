package workload

// The rows whose subject is who sends to whom.

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe/bench/measure"
)

// Branches is how many children each inner actor of a tree has.
const Branches = 10

// Shapes is a framework whose actors start and call others.
type Shapes[H any] interface {
	// AddWithin is Add with a deadline of its own.
	AddWithin(ctx context.Context, h H, n int, timeout time.Duration) (int, error)
	// SpawnNamed is Spawn with a name that is free.
	SpawnNamed(ctx context.Context, name string) (H, error)
	// Relay starts an actor in this process that answers an Add by making the
	// same call to next, and takes no other message meanwhile.
	Relay(ctx context.Context, next H) (H, error)
	// Ring starts n actors in this process. Each sends the next, one way, a number
	// that is one less than it got. lap sends hops to actor 0, and returns the
	// index of the actor that got 0.
	Ring(ctx context.Context, n int) (lap func(hops int) (int, error), err error)
	// Tree starts an actor that starts Branches more, and so on down to the leaves.
	// Each leaf sends its parent its index, one way, and each parent the sum.
	Tree(ctx context.Context, leaves int) (sum int, err error)
}

func (a actorRows[H]) shapeRows() []measure.Row {
	within := message[H]{1, func(ctx context.Context, h H) (int, error) { return a.AddWithin(ctx, h, 1, time.Minute) }}
	return slices.Concat(
		[]measure.Row{
			a.row("call-deadline", "ops/s", 1, a.calls(64, within)),
			a.row("call-nested", "ops/s", 1, a.nested(64, func(*measure.Env) int { return 1 })),
		},
		measure.Sized(
			a.sizedRow("many-to-many", "ops/s", func(env *measure.Env) int { return env.Size(500) }, a.manyToMany),
			a.row("local-nested", "ops/s", 0, a.nested(1, func(env *measure.Env) int { return env.Size(10) })),
			a.row("local-ring", "ops/s", 0, a.ring),
			a.row("local-tree", "ops/s", 0, a.tree(100_000)),
			a.row("spawn-named", "ops/s", 0, a.spawnNamed),
		),
		measure.Slow(a.row("local-tree-1m", "ops/s", 0, a.tree(1_000_000))),
	)
}

// manyToMany has each caller go round all of the counters.
func (a actorRows[H]) manyToMany(ctx context.Context, env *measure.Env, counters []H) (measure.Result, error) {
	const callers, stride = 256, 7919 // a prime, so that callers are not in step
	if _, err := measure.Each(len(counters), callers, func(i int) error { return a.expect(ctx, counters[i], 0, 0) }); err != nil {
		return measure.Result{}, err
	}
	var turn atomic.Int64
	calls := make([]atomic.Int64, len(counters))
	r, err := measure.Calls(ctx, env.Window, callers, func(ctx context.Context, _ int) error {
		i := turn.Add(stride) % int64(len(counters))
		calls[i].Add(1)
		_, err := a.Add(ctx, counters[i], 1)
		return err
	})
	if err == nil {
		_, err = measure.Each(len(counters), callers, func(i int) error { return a.expect(ctx, counters[i], 0, int(calls[i].Load())) })
	}
	return r, err
}

// nested gives each caller a line of relays to the counter, and counts the calls that they make.
func (a actorRows[H]) nested(callers int, depth func(*measure.Env) int) work[H] {
	return func(ctx context.Context, env *measure.Env, counters []H) (r measure.Result, err error) {
		fronts := slices.Repeat(counters, callers)
		for i := 0; i < callers*depth(env) && err == nil; i++ {
			fronts[i%callers], err = a.Relay(ctx, fronts[i%callers])
		}
		if err != nil {
			return r, err
		}
		r, err = a.callVia(ctx, env.Window, callers, fronts, counters, a.one())
		r.Value *= float64(depth(env))
		return r, err
	}
}

func (a actorRows[H]) ring(ctx context.Context, env *measure.Env, _ []H) (measure.Result, error) {
	n := env.Size(1000)
	lap, err := a.Ring(ctx, n)
	if err != nil {
		return measure.Result{}, err
	}
	hops := 10*n + n/3
	return measure.Rate(env.Window, hops, func() error {
		last, err := lap(hops)
		if err == nil && last != hops%n {
			err = fmt.Errorf("the token stopped at %d, and should be at %d", last, hops%n)
		}
		return err
	})
}

// tree counts actors.
func (a actorRows[H]) tree(usual int) work[H] {
	return func(ctx context.Context, env *measure.Env, _ []H) (measure.Result, error) {
		leaves, actors := 1, 1
		for ; leaves < env.Size(usual); actors += leaves {
			leaves *= Branches
		}
		start := time.Now()
		sum, err := a.Tree(ctx, leaves)
		if want := leaves * (leaves - 1) / 2; err == nil && sum != want {
			err = fmt.Errorf("the tree's sum is %d, and should be %d", sum, want)
		}
		return measure.Result{Value: float64(actors) / time.Since(start).Seconds()}, err
	}
}

func (a actorRows[H]) spawnNamed(ctx context.Context, env *measure.Env, _ []H) (measure.Result, error) {
	counters := make([]H, env.Size(5000))
	r, err := measure.Each(len(counters), 64, func(i int) (err error) {
		counters[i], err = a.SpawnNamed(ctx, CounterName(i))
		return err
	})
	if err != nil {
		return r, err
	}
	return r, a.expectFresh(ctx, counters)
}
