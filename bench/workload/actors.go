// Package workload defines each row's work and checks once, so that Troupe and
// a Go peer differ only in the calls that they make.
package workload

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/troupe-go/troupe/bench/measure"
)

const (
	tells  = 500_000
	spawns = 100_000
)

// Counters is an actor framework that runs counters, with handles of type H.
// A counter starts at zero, and answers a call with its new total.
type Counters[H any] interface {
	// Remote starts n counters, named by CounterName, in another process.
	Remote(ctx context.Context, env *measure.Env, n int) ([]H, error)
	// Local readies this process for Spawn. A row calls either it or Remote, once.
	Local(ctx context.Context) error
	// Spawn starts an unnamed counter in this process.
	Spawn(ctx context.Context) (H, error)
	Add(ctx context.Context, h H, n int) (int, error)
	Tell(ctx context.Context, h H, n int) error
	// AddRecord adds the record's Weight, and AddBytes adds BytesWeight.
	AddRecord(ctx context.Context, h H, r Record) (int, error)
	AddBytes(ctx context.Context, h H, b []byte) (int, error)
	Close() error
}

// CounterName names a worker's i-th counter.
func CounterName(i int) string { return fmt.Sprint("counter-", i) }

// Record is the argument of the call-struct row.
type Record struct {
	ID, Shard               int32
	Urgent                  bool
	User, Path, Agent, Note string
}

// Weight depends on every field, so that a total shows whether they all arrived.
func (r Record) Weight() int {
	n := int(r.ID) + int(r.Shard) + len(r.User) + len(r.Path) + len(r.Agent) + len(r.Note)
	if r.Urgent {
		n++
	}
	return n
}

// BytesWeight depends on b's length and its ends, and takes no time to work out.
func BytesWeight(b []byte) int { return len(b) + int(b[0]) + int(b[len(b)-1]) }

// Framework is all that the rows ask for.
type Framework[H any] interface {
	Counters[H]
	Values[H]
	Shapes[H]
}

var (
	text   = strings.Repeat("0123456789abcdef", 4)
	record = Record{70_000, 300, true, text[:16], text, text[:47], text} // 200 bytes of data
)

// Actors returns the actor rows for one framework.
func Actors[H any](f Framework[H]) []measure.Row {
	a := actorRows[H]{f}
	one := a.one()
	structs := message[H]{record.Weight(), func(ctx context.Context, h H) (int, error) { return f.AddRecord(ctx, h, record) }}
	return slices.Concat([]measure.Row{
		a.row("call-sync", "ops/s", 1, a.calls(1, one)),
		a.row("call-64", "ops/s", 1, a.calls(64, one)),
		a.row("call-1024", "ops/s", 1, a.calls(1024, one)),
		a.row("call-struct", "ops/s", 1, a.calls(64, structs)),
		a.row("call-64k", "ops/s", 1, a.calls(16, a.bytes(64<<10))),
		a.row("call-1000-actors", "ops/s", 1000, a.calls(1000, one)),
		a.row("local-call-sync", "ops/s", 0, a.calls(1, one)),
	}, measure.Sized(
		a.row("tell", "ops/s", 1, a.tell),
		a.row("local-tell", "ops/s", 0, a.tell),
		a.row("spawn", "ops/s", 0, a.spawn),
	), []measure.Row{
		a.row("idle-actor", "bytes", 0, a.idle),
	}, a.valueRows(), a.shapeRows(), a.latencyRows())
}

type actorRows[H any] struct{ Framework[H] }

// message is a call that adds weight to a counter.
type message[H any] struct {
	weight int
	call   Call[H]
}

func (a actorRows[H]) one() message[H] {
	return message[H]{1, func(ctx context.Context, h H) (int, error) { return a.Add(ctx, h, 1) }}
}

type work[H any] func(ctx context.Context, env *measure.Env, counters []H) (measure.Result, error)

// row runs w on that many remote counters or, with none, on one local counter.
func (a actorRows[H]) row(name, unit string, remote int, w work[H]) measure.Row {
	return a.sizedRow(name, unit, func(*measure.Env) int { return remote }, w)
}

func (a actorRows[H]) sizedRow(name, unit string, remote func(*measure.Env) int, w work[H]) measure.Row {
	return measure.Row{Name: name, Unit: unit, Run: func(ctx context.Context, env *measure.Env) (r measure.Result, err error) {
		defer func() { err = errors.Join(err, a.Close()) }()
		var counters []H
		if n := remote(env); n > 0 {
			counters, err = a.Remote(ctx, env, n)
		} else if err = a.Local(ctx); err == nil {
			counters, err = a.spawnMany(ctx, 1)
		}
		if err != nil {
			return r, err
		}
		return w(ctx, env, counters)
	}}
}

func (a actorRows[H]) expect(ctx context.Context, h H, n, want int) error {
	return expect(ctx, a.Add, h, n, want)
}

func expect[H any](ctx context.Context, add func(context.Context, H, int) (int, error), h H, n, want int) error {
	got, err := add(ctx, h, n)
	if err == nil && got != want {
		err = fmt.Errorf("a counter is at %d, and should be at %d", got, want)
	}
	return err
}

func (a actorRows[H]) calls(callers int, m message[H]) work[H] {
	return func(ctx context.Context, env *measure.Env, counters []H) (measure.Result, error) {
		return a.callVia(ctx, env.Window, callers, counters, counters, m)
	}
}

// callVia deals the counters out to the callers, and likewise the actors that
// lead to them. Every answer must be ahead of the caller's last, and each
// counter must end at the sum of its calls.
func (a actorRows[H]) callVia(ctx context.Context, window time.Duration, callers int, via, counters []H, m message[H]) (measure.Result, error) {
	state := make([]struct {
		calls, last int
		_           [48]byte // a cache line each
	}, callers)
	r, err := measure.Calls(ctx, window, callers, func(ctx context.Context, i int) error {
		s := &state[i]
		total, err := m.call(ctx, via[i%len(via)])
		if err == nil && total < s.last+m.weight {
			err = fmt.Errorf("adding %d took a counter from %d to %d", m.weight, s.last, total)
		}
		s.calls, s.last = s.calls+1, total
		return err
	})
	totals := make([]int, len(counters))
	for i := range state {
		totals[i%len(counters)] += state[i].calls * m.weight
	}
	for i := 0; i < len(counters) && err == nil; i++ {
		err = a.expect(ctx, counters[i], 0, totals[i])
	}
	return r, err
}

func (a actorRows[H]) tell(ctx context.Context, env *measure.Env, counters []H) (measure.Result, error) {
	h, sent, tells := counters[0], 0, env.Size(tells)
	return measure.Rate(env.Window, tells, func() error {
		for range tells {
			if err := a.Tell(ctx, h, 1); err != nil {
				return err
			}
		}
		sent += tells
		return a.expect(ctx, h, 0, sent)
	})
}

func (a actorRows[H]) spawnMany(ctx context.Context, n int) (counters []H, err error) {
	counters = make([]H, n)
	for i := 0; i < n && err == nil; i++ {
		counters[i], err = a.Spawn(ctx)
	}
	return counters, err
}

// expectFresh checks that the counters are alive and are not the same actor.
func (a actorRows[H]) expectFresh(ctx context.Context, counters []H) (err error) {
	for i := 0; i < len(counters) && err == nil; i++ {
		err = a.expect(ctx, counters[i], 1, 1)
	}
	return err
}

func (a actorRows[H]) spawn(ctx context.Context, env *measure.Env, _ []H) (measure.Result, error) {
	start := time.Now()
	counters, err := a.spawnMany(ctx, env.Size(spawns))
	if err != nil {
		return measure.Result{}, err
	}
	return measure.Result{Value: float64(len(counters)) / time.Since(start).Seconds()}, a.expectFresh(ctx, counters)
}

// idle counts the live heap that an actor and one handle to it take.
func (a actorRows[H]) idle(ctx context.Context, _ *measure.Env, _ []H) (measure.Result, error) {
	const strays = 100 // goroutines that a framework may keep, however many actors it has
	before, goroutines := liveHeap(), runtime.NumGoroutine()
	counters, err := a.spawnMany(ctx, spawns)
	if err != nil {
		return measure.Result{}, err
	}
	for runtime.NumGoroutine() > goroutines+strays {
		if ctx.Err() != nil {
			return measure.Result{}, fmt.Errorf("idle actors keep %d goroutines", runtime.NumGoroutine()-goroutines)
		}
		runtime.Gosched()
	}
	return measure.Result{Value: (liveHeap() - before) / spawns}, a.expectFresh(ctx, counters)
}

func liveHeap() float64 {
	runtime.GC()
	runtime.GC() // empties sync.Pools
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc)
}
