//go:build linux

package overload_test

import (
	"fmt"
	"sync"
	"time"

	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/objects"
	"github.com/troupe-go/troupe/tasks"
)

// item is the N-th of a flood.
type item struct {
	N    int
	Load []byte
}

// tally is how the process takes items: slowly until it is hurried, and once each.
var tally struct {
	sync.Mutex
	flood
	seen    []bool
	taken   int
	due     time.Time // of the next item
	hurried bool
}

// take handles an item at the flood's rate.
func take(it item) error {
	tally.Lock()
	if tally.seen[it.N] || len(it.Load) != tally.Size {
		tally.Unlock()
		return fmt.Errorf("item %d came twice, or with %d bytes", it.N, len(it.Load))
	}
	tally.seen[it.N] = true
	tally.taken++
	var wait time.Duration
	if !tally.hurried {
		if time.Since(tally.due) > 10*time.Millisecond {
			tally.due = time.Now()
		}
		tally.due = tally.due.Add(time.Second / time.Duration(tally.Rate))
		wait = time.Until(tally.due)
	}
	tally.Unlock()
	if wait > time.Millisecond {
		time.Sleep(wait) // this is the slowness
	}
	return nil
}

// progress is what a process has taken, and its peak in MiB.
type progress struct{ Taken, Peak int }

var (
	Prepare = actors.Command(Agent, "prepare", func(_ *agent, _ ctx, f flood) error {
		tally.Lock()
		tally.flood, tally.seen, tally.taken, tally.hurried = f, make([]bool, f.Count), 0, false
		tally.Unlock()
		return resetPeak()
	})
	// Progress ends the slowness if its argument is true.
	Progress = actors.Method(Agent, "progress", func(_ *agent, _ ctx, hurry bool) (progress, error) {
		tally.Lock()
		defer tally.Unlock()
		tally.hurried = tally.hurried || hurry
		return progress{tally.taken, peak()}, nil
	})
)

// sink is the slow actor. It counts in state that may be durable.
type sink struct{ count int }

func (s *sink) take(_ ctx, it item) (int, error) {
	s.count++
	return it.N, take(it)
}

func (s *sink) fetch(ctx ctx, r objects.Ref[item]) error {
	defer r.Release()
	it, err := r.Get(ctx)
	if err != nil {
		return err
	}
	return assert.ErrOf(s.take(ctx, it))
}

func generate(_ ctx, f flood, yield func(item) error) error {
	load := make([]byte, f.Size)
	for n := range f.Count {
		if err := yield(item{n, load}); err != nil {
			return err
		}
		if err := take(item{n, load}); err != nil { // at no rate: it shows how far the generator is
			return err
		}
	}
	return nil
}

var (
	Sink = actors.Define("sink", func(ctx ctx, durable bool) (*sink, error) {
		s := new(sink)
		if durable {
			return s, actors.Persist(ctx, &s.count)
		}
		return s, nil
	})
	Take  = actors.Method(Sink, "take", (*sink).take)
	Fetch = actors.Command(Sink, "fetch", (*sink).fetch)
	Count = actors.Query(Sink, "count", func(s *sink, _ ctx) (int, error) { return s.count, nil })
	Pour  = actors.StreamMethod(Sink, "pour", func(_ *sink, ctx ctx, f flood, yield func(item) error) error { return generate(ctx, f, yield) })

	there    = tasks.On("consumer")
	Consume  = tasks.Define("consume", func(_ ctx, it item) (int, error) { return it.N, take(it) }, there)
	Echo     = tasks.Define("echo", func(_ ctx, it item) (item, error) { return it, take(it) }, there)
	Generate = tasks.DefineStream("generate", generate, there)
)
