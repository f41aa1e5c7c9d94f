package workload

// The rows that make calls at a fixed rate. Their figure is the 99th percentile.

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe/bench/measure"
)

// BesideBulk is the rate of the calls that are timed while bulk data moves.
const BesideBulk = 2000

func (a actorRows[H]) latencyRows() []measure.Row {
	return []measure.Row{
		a.row("latency-20k", "µs", 1, func(ctx context.Context, env *measure.Env, counters []H) (measure.Result, error) {
			return Latency(ctx, env.Window, 20_000, counters[0], a.Add)
		}),
		a.row("latency-half", "µs", 2, func(ctx context.Context, env *measure.Env, counters []H) (measure.Result, error) {
			full, err := a.calls(64, a.one())(ctx, env, counters[1:])
			if err != nil {
				return full, err
			}
			return Latency(ctx, env.Window, full.Value/2, counters[0], a.Add)
		}),
		a.row("latency-bulk", "µs", 2, func(ctx context.Context, env *measure.Env, counters []H) (measure.Result, error) {
			bulk, sent := a.bytes(1<<20), 0
			r, err := While(func() error {
				sent++
				_, err := bulk.call(ctx, counters[1])
				return err
			}, func() (measure.Result, error) { return Latency(ctx, env.Window, BesideBulk, counters[0], a.Add) })
			return r, errors.Join(err, a.expect(ctx, counters[1], 0, sent*bulk.weight))
		}),
	}
}

// Latency calls a new counter perSecond times a second, and checks its total.
func Latency[H any](ctx context.Context, window time.Duration, perSecond float64, h H, add func(context.Context, H, int) (int, error)) (measure.Result, error) {
	if err := expect(ctx, add, h, 0, 0); err != nil { // and connects
		return measure.Result{}, err
	}
	var calls atomic.Int64
	r, err := measure.Paced(ctx, window, perSecond, func(ctx context.Context) error {
		calls.Add(1)
		_, err := add(ctx, h, 1)
		return err
	})
	if err != nil {
		return r, err
	}
	return r, expect(ctx, add, h, 0, int(calls.Load()))
}

// While repeats background for as long as timed runs, after once to warm up.
func While(background func() error, timed func() (measure.Result, error)) (measure.Result, error) {
	err := background()
	if err != nil {
		return measure.Result{}, err
	}
	var done atomic.Bool
	ended := make(chan error)
	go func() {
		var err error
		for err == nil && !done.Load() {
			err = background()
		}
		ended <- err
	}()
	r, err := timed()
	done.Store(true)
	return r, errors.Join(err, <-ended)
}
