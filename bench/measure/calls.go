package measure

// Each caller is a goroutine that alone writes its own histogram. They are read
// after all callers have returned.

import (
	"cmp"
	"context"
	"math"
	"math/bits"
	"sync"
	"time"
)

// Calls runs callers goroutines, each making one call after another, and returns
// their rate and latency over the window. A fifth of a window warms up first.
// Each caller has its own context, with ctx's deadline.
func Calls(ctx context.Context, window time.Duration, callers int, call func(ctx context.Context, caller int) error) (Result, error) {
	if _, err := callFor(ctx, window/5, callers, call); err != nil {
		return Result{}, err
	}
	return callFor(ctx, window, callers, call)
}

func callFor(ctx context.Context, window time.Duration, callers int, call func(context.Context, int) error) (Result, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	latencies := make([]histogram, callers)
	var wg sync.WaitGroup
	start := time.Now()
	for i := range callers {
		wg.Go(func() {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			// Samples gather on the stack: with many callers, touching a
			// histogram for each call would measure cache misses.
			recent := make([]time.Duration, 0, 32)
			record := func() {
				for _, d := range recent {
					latencies[i].add(d)
				}
				recent = recent[:0]
			}
			defer record()
			for last := time.Since(start); ; {
				if err := call(ctx, i); err != nil {
					fail(err)
					return
				}
				now := time.Since(start)
				if recent = append(recent, now-last); len(recent) == cap(recent) {
					record()
				}
				if last = now; now >= window || ctx.Err() != nil {
					return
				}
			}
		})
	}
	wg.Wait()
	took := time.Since(start)
	all := &latencies[0]
	for i := 1; i < callers; i++ {
		all.merge(&latencies[i])
	}
	return all.result(took), context.Cause(ctx)
}

// Each does n pieces of work, dealt out to callers goroutines, and returns their rate.
func Each(n, callers int, do func(i int) error) (Result, error) {
	failures := make([]error, callers)
	var wg sync.WaitGroup
	start := time.Now()
	for c := range callers {
		wg.Go(func() {
			for i := c; i < n && failures[c] == nil; i += callers {
				failures[c] = do(i)
			}
		})
	}
	wg.Wait()
	return Result{Value: float64(n) / time.Since(start).Seconds()}, cmp.Or(failures...)
}

const (
	precision = 5  // bits kept below the leading one, for an error of under 2%
	longest   = 37 // bits of nanoseconds: over two minutes
)

// histogram counts durations in buckets that widen with the duration. Unlike a
// list of samples it gives the garbage collector no more work as a row speeds up.
type histogram struct {
	count   int
	buckets [(longest - precision + 1) << precision]uint32
}

func (h *histogram) add(d time.Duration) {
	ns := uint64(min(d, 1<<longest-1))
	shift := max(bits.Len64(ns)-precision-1, 0)
	h.buckets[shift<<precision+int(ns>>shift)]++
	h.count++
}

func (h *histogram) merge(other *histogram) {
	h.count += other.count
	for i, n := range &other.buckets {
		h.buckets[i] += n
	}
}

func (h *histogram) result(took time.Duration) Result {
	return Result{Value: float64(h.count) / took.Seconds(), P50: h.micros(0.5), P99: h.micros(0.99), P999: h.micros(0.999)}
}

// micros returns quantile q in microseconds.
func (h *histogram) micros(q float64) float64 {
	rank := int(math.Ceil(q * float64(h.count)))
	for i, n := range &h.buckets {
		if rank -= int(n); rank <= 0 {
			shift := max(i>>precision-1, 0)
			middle := int64(i-shift<<precision)<<shift + int64(1)<<shift/2
			return float64(middle) / 1000
		}
	}
	return 0
}
