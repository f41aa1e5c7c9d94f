//go:build linux

package overload_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/objects"
	"github.com/troupe-go/troupe/tasks"
	"github.com/troupe-go/troupe/troupetest"
)

// strain keeps a process's cores busy for a time, with Width pieces of work for
// each core, in turns of a length.
type strain struct {
	Way       string
	Width     int
	Turn, For time.Duration
}

// spin is a turn. None lasts past the end of the strain.
type spin struct {
	Turn time.Duration
	End  time.Time
}

func (s spin) run() {
	for began := time.Now(); time.Since(began) < s.Turn && time.Now().Before(s.End); {
	}
}

type doze struct {
	For  objects.Ref[int]
	Then spin
}

var (
	Spinner = actors.Define("spinner", func(ctx, struct{}) (*struct{}, error) { return new(struct{}), nil })
	Spin    = actors.Command(Spinner, "spin", func(_ *struct{}, _ ctx, s spin) error { s.run(); return nil })
	// Doze waits for a ref before it spins.
	Doze = actors.Command(Spinner, "doze", func(_ *struct{}, ctx ctx, d doze) error {
		err := assert.ErrOf(d.For.Get(ctx))
		d.Then.run()
		return err
	})
	Delay    = tasks.Define("delay", func(_ ctx, d time.Duration) (int, error) { time.Sleep(d); return 0, nil })
	SpinTask = tasks.Define("spin", func(_ ctx, s spin) (int, error) { s.run(); return 0, nil })
	// Wake blocks before it spins, so that the scheduler starts more than it has CPUs for.
	Wake = tasks.Define("wake", func(ctx ctx, s spin) (int, error) {
		node := troupe.From(ctx)
		_, err := SpinTask.Go(ctx, node, spin{}, tasks.On(node.Name())).Get(ctx)
		s.run()
		return 0, err
	})

	Strain = actors.Command(Agent, "strain", func(_ *agent, turn ctx, s strain) error {
		ctx, node := context.Background(), troupe.From(turn)
		one, failures := spin{s.Turn, time.Now().Add(s.For)}, make([]error, s.Width*runtime.GOMAXPROCS(0))
		alarm := Delay.Go(ctx, node, s.For/16, tasks.On(node.Name()))
		defer alarm.Release()
		var wg sync.WaitGroup
		for i := range failures {
			h := assert.Must(Spinner.Spawn(ctx, node, struct{}{}))
			wg.Go(func() {
				defer h.Release()
				for failures[i] == nil && time.Now().Before(one.End) {
					var r objects.Ref[int]
					switch s.Way {
					case "actors":
						failures[i] = Spin.Call(ctx, h, one)
						continue
					case "woken-actors":
						failures[i] = Doze.Call(ctx, h, doze{alarm, one})
						continue
					case "tasks":
						r = SpinTask.Go(ctx, node, one, tasks.On(node.Name()))
					case "woken-tasks":
						r = Wake.Go(ctx, node, one, tasks.On(node.Name()))
					}
					failures[i] = assert.ErrOf(r.Get(ctx))
					r.Release()
				}
			})
		}
		wg.Wait()
		return errors.Join(failures...)
	})
)

// The strained process is called throughout. A call fails if its link falls
// silent, and waits if the lease has lapsed.
func TestBusyProcessKeepsItsLinksAndItsLease(t *testing.T) {
	arrangements(t, func(t *testing.T, arrangement troupetest.Option, external bool) {
		for i, s := range []strain{
			{Way: "actors", Width: 400, Turn: 20 * time.Millisecond},
			{Way: "actors", Width: 2},
			{Way: "actors", Width: 400},
			{Way: "woken-actors", Width: 400, Turn: time.Minute},
			{Way: "actors", Width: 400, Turn: time.Minute},
			{Way: "tasks", Width: 400, Turn: 20 * time.Millisecond},
			{Way: "woken-tasks", Width: 400, Turn: time.Minute},
		} {
			if s.For = pick(2200*time.Millisecond, 15*time.Second); !*long && (i > 0 || external) {
				return
			}
			t.Run(fmt.Sprint(s.Way, "-", s.Width, "-", s.Turn), func(t *testing.T) {
				w := start(t, arrangement)
				done := make(chan error, 1)
				go func() { done <- Strain.Call(w.ctx, w.producer, s) }()
				var took []time.Duration
				for len(done) == 0 {
					began := time.Now()
					if err := Ping.Call(w.ctx, w.producer); err != nil {
						t.Fatalf("after %d calls: %v", len(took), err)
					}
					took = append(took, time.Since(began))
					time.Sleep(5 * time.Millisecond) // so that the calls add no strain of their own
				}
				if err := <-done; err != nil {
					t.Error(err)
				}
				w.expectNoDeath(t)
				slices.Sort(took)
				t.Logf("%d calls: median %v, slowest %v", len(took), took[len(took)/2], took[len(took)-1])
			})
		}
	})
}
