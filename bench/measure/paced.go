package measure

import (
	"context"
	"sync"
	"time"
)

const (
	// tick is how often calls that have fallen due are handed out. A call's
	// latency includes that wait.
	tick = 50 * time.Microsecond
	// pacedCallers is how many paced calls may be outstanding. Past that they
	// wait, and the wait counts.
	pacedCallers = 1024
)

// Paced makes perSecond calls a second, whether or not earlier ones have
// returned, and measures each from when it was due. Its Value is the 99th
// percentile in microseconds. A fifth of a window warms up first.
func Paced(ctx context.Context, window time.Duration, perSecond float64, call func(context.Context) error) (Result, error) {
	ticks, err := newMetronome(tick)
	if err != nil {
		return Result{}, err
	}
	defer ticks.close()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	warm := int(perSecond * window.Seconds() / 5)
	latencies := make([]time.Duration, warm+max(int(perSecond*window.Seconds()), 1))
	due := func(i int) time.Duration { return time.Duration(float64(i) / perSecond * float64(time.Second)) }
	queue := make(chan int, len(latencies))
	var wg sync.WaitGroup
	var start time.Time
	for range pacedCallers {
		wg.Go(func() {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			for i := range queue {
				if err := call(ctx); err != nil {
					fail(err)
					return
				}
				latencies[i] = time.Since(start) - due(i)
			}
		})
	}
	start = time.Now()
	for i := 0; i < len(latencies) && ctx.Err() == nil; {
		if err := ticks.wait(); err != nil {
			fail(err)
		}
		for now := time.Since(start); i < len(latencies) && due(i) <= now; i++ {
			queue <- i
		}
	}
	close(queue)
	wg.Wait()
	var all histogram
	for _, d := range latencies[warm:] {
		all.add(d)
	}
	r := all.result(window)
	r.Value = r.P99
	return r, context.Cause(ctx)
}
