//go:build unix

// Faults runs a mixed workload on real node processes, breaks them from a seeded
// schedule, and checks the history against Troupe's guarantees. See docs/campaign.md.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"time"
)

// The arrangements.
const (
	embedded = "embedded"
	external = "external"
)

// options describe one run.
type options struct {
	seed        uint64
	arrangement string
	duration    time.Duration
	lease       time.Duration // 0 is the default
	only        []string      // kinds of fault; nil is all
	without     string        // the mechanism that is switched off
	soak        bool
	verbose     bool
	program     string // what nodes are started from
}

func main() {
	serveIfChild()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := command(ctx, os.Args[1:], os.Stdout)
	if stop(); err != nil {
		if !errors.Is(err, errViolated) { // the count is the last line
			fmt.Fprintln(os.Stderr, "faults:", err)
		}
		os.Exit(1)
	}
}

var errViolated = errors.New("a guarantee was broken")

func command(ctx context.Context, args []string, out io.Writer) (err error) {
	var o options
	flags := flag.NewFlagSet("faults", flag.ExitOnError)
	flags.Uint64Var(&o.seed, "seed", 1, "the first seed")
	seeds := flags.Int("seeds", 1, "how many seeds to run, counting up")
	parallel := flags.Int("parallel", 1, "how many of them run at once")
	flags.DurationVar(&o.duration, "duration", time.Minute, "how long each seed's faults go on")
	flags.StringVar(&o.arrangement, "arrangement", "", "embedded or external; by default odd seeds are embedded and even ones external")
	flags.DurationVar(&o.lease, "lease", 0, "the nodes' lease, in place of the default")
	only := flags.String("faults", "", "inject only these, separated by commas: "+strings.Join(faultNames(), ", "))
	flags.BoolVar(&o.soak, "soak", false, "spare two nodes, and check that their heap, goroutines and files and the store stay flat")
	flags.StringVar(&o.without, "without", "", "switch this off, to see the checker notice: "+strings.Join(sabotageNames(), ", "))
	flags.BoolVar(&o.verbose, "v", false, "count each workload's errors, and keep the history and logs of runs that pass")
	_ = flags.Parse(args) // it exits
	if *only != "" {
		o.only = strings.Split(strings.ToLower(strings.ReplaceAll(*only, " ", "")), ",")
	}
	switch {
	case flags.NArg() > 0:
		return fmt.Errorf("%q is not a flag", flags.Arg(0))
	case *seeds < 1 || *parallel < 1 || o.duration <= 0 || o.lease < 0:
		return errors.New("-seeds, -parallel, -duration and -lease must be more than zero")
	case o.arrangement != "" && o.arrangement != embedded && o.arrangement != external:
		return fmt.Errorf("-arrangement is %s or %s, not %q", embedded, external, o.arrangement)
	case o.soak && o.duration < minSoak:
		return fmt.Errorf("a soak needs a -duration of at least %v to see a trend", minSoak)
	}
	if err := checkFaultNames(o.only); err != nil {
		return err
	}
	if o.program, err = os.Executable(); err != nil {
		return err
	}
	if o.without != "" {
		var remove func()
		if o.program, remove, err = sabotage(ctx, o.without); err != nil {
			return err
		}
		defer remove()
	}
	return runSeeds(ctx, o, *seeds, *parallel, out)
}

// runSeeds prints each run's report as it ends, and then the totals.
func runSeeds(ctx context.Context, first options, seeds, parallel int, out io.Writer) error {
	var (
		wg       sync.WaitGroup
		mu       sync.Mutex
		total    tally
		failures []error
	)
	slots := make(chan struct{}, parallel)
	for i := 0; i < seeds && ctx.Err() == nil; i++ {
		o := first
		o.seed += uint64(i)
		o.arrangement = cmp.Or(o.arrangement, []string{external, embedded}[o.seed%2])
		slots <- struct{}{}
		wg.Go(func() {
			defer func() { <-slots }()
			r, err := runCampaign(ctx, o)
			mu.Lock()
			defer mu.Unlock()
			if err == nil {
				err = r.print(out)
				total.add(r.tally())
			}
			if err != nil {
				failures = append(failures, fmt.Errorf("seed %d: %w", o.seed, err))
			}
		})
	}
	wg.Wait()
	if fmt.Fprintln(out, total); len(failures) == 0 && total.violations > 0 {
		return errViolated
	}
	return errors.Join(failures...)
}
