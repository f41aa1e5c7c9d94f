// Package compare is the benchmarks' command line. It runs each row in a fresh
// process, alternating with the row's peer, and prints the medians.
package compare

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/troupe-go/troupe/bench/measure"
)

// Target is a row's peer, and how many times better than it the suite aims to
// be at first and in the end. Zero means that the row has no target.
type Target struct {
	Peer         *Peer
	First, Final float64
}

type settings struct {
	measure.Options
	json, peers bool
	runs, scale int
	sized       map[string]bool
	rows        []string
}

// Main is the main function of a suite's program. It does not return on failure.
func Main(suite measure.Suite, targets map[string]Target) {
	suite.ServeChild()
	// The nodes share a secret of their own, and leave the user's file alone.
	os.Setenv("TROUPE_SECRET", rand.Text())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, suite, targets, os.Args[1:], os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parse(suite measure.Suite, args []string) (s settings, err error) {
	var names []string
	s.sized = map[string]bool{}
	for _, r := range suite.Rows {
		names, s.sized[r.Name] = append(names, r.Name), r.Sized
	}
	known := strings.Join(names, " ")
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	flags.BoolVar(&s.json, "json", false, "print one JSON object a line instead of a table")
	flags.BoolVar(&s.peers, "peers", false, "also build and run each row's peer")
	all := flags.Bool("all", false, "with no row named, also run the slow ones")
	flags.IntVar(&s.scale, "scale", 1, "also run each row that has a size at `N` times that size, and print how many times longer it takes")
	flags.IntVar(&s.runs, "runs", 0, "take the median of this many runs (default 3 with -peers, else 1)")
	flags.DurationVar(&s.Window, "time", time.Second, "how long each run measures for")
	flags.StringVar(&s.CPUProfile, "cpuprofile", "", "write each process's last run to `PREFIX`.PEER.ROW.ROLE.pprof")
	flags.Usage = func() {
		fmt.Fprintf(flags.Output(), "usage: bench [flags] [ROW ...]\nrows: %s\n", known)
		flags.PrintDefaults()
	}
	for _ = flags.Parse(args); flags.NArg() > 0; _ = flags.Parse(flags.Args()[1:]) { // flags may follow rows
		if !slices.Contains(names, flags.Arg(0)) {
			return s, fmt.Errorf("no row is named %q; the rows are: %s", flags.Arg(0), known)
		}
		if !slices.Contains(s.rows, flags.Arg(0)) {
			s.rows = append(s.rows, flags.Arg(0))
		}
	}
	if s.runs < 0 || s.Window <= 0 || s.scale <= 0 {
		return s, errors.New("-runs, -scale and -time must be positive")
	}
	if s.runs == 0 {
		if s.runs = 1; s.peers {
			s.runs = 3
		}
	}
	if s.rows == nil {
		for _, r := range suite.Rows {
			if *all || !r.Slow {
				s.rows = append(s.rows, r.Name)
			}
		}
	}
	return s, nil
}

// run measures every row that it can, and returns the errors of the rest.
func run(ctx context.Context, suite measure.Suite, targets map[string]Target, args []string, out io.Writer) error {
	s, err := parse(suite, args)
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	peers, cleanup, err := preparePeers(ctx, s, targets)
	if err != nil {
		return err
	}
	defer cleanup()

	var failed error
	table := table{out: out, peers: s.peers, growth: s.scale > 1}
	for rows := s.rows; len(rows) > 0; {
		group, runners := rows[:1], []Runner{goRunner(self)}
		if peer := targets[rows[0]].Peer; peers[peer] != nil {
			if runners = append(runners, peers[peer]); peer.Together {
				group = rowsOf(peer, rows, targets)
			}
		}
		rows = slices.DeleteFunc(slices.Clone(rows), func(row string) bool { return slices.Contains(group, row) })
		trials := alternate(ctx, s, group, runners)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		for i, t := range trials {
			switch {
			case t.err != nil:
				failed = errors.Join(failed, fmt.Errorf("%s: %w", group[i], t.err))
			case s.json:
				for _, r := range t.medians() {
					failed = errors.Join(failed, json.NewEncoder(out).Encode(r))
				}
			default:
				table.add(t.medians(), targets[group[i]])
			}
		}
	}
	return failed
}

// trial is one row's runs, by runner, or the error that ended them.
type trial struct {
	runs [][]measure.Result
	err  error
}

// alternate gives the runners turns, so that a noisy moment falls on all of them.
// Under -scale, a row that has a size gets one more turn of the first, at that scale.
func alternate(ctx context.Context, s settings, rows []string, runners []Runner) []trial {
	trials := make([]trial, len(rows))
	for i, row := range rows {
		trials[i].runs = make([][]measure.Result, len(runners))
		if s.scale > 1 && s.sized[row] {
			trials[i].runs = append(trials[i].runs, nil)
		}
	}
	runners = append(runners, scaled(runners[0], s.scale))
	for range s.runs {
		for by, runner := range runners {
			for i, row := range rows {
				if t := &trials[i]; t.err == nil && by < len(t.runs) {
					var r measure.Result
					r, t.err = runner(ctx, row, s.Options)
					t.runs[by] = append(t.runs[by], r)
				}
			}
		}
	}
	return trials
}

func (t trial) medians() []measure.Result {
	results := make([]measure.Result, len(t.runs))
	for i, rs := range t.runs {
		results[i] = rs[0]
		results[i].Value = median(rs, func(r measure.Result) float64 { return r.Value })
		results[i].P50 = median(rs, func(r measure.Result) float64 { return r.P50 })
		results[i].P99 = median(rs, func(r measure.Result) float64 { return r.P99 })
		results[i].P999 = median(rs, func(r measure.Result) float64 { return r.P999 })
	}
	return results
}

// median is rounded to three decimal places, or to six below 1, where it may be a time in seconds.
func median(runs []measure.Result, figure func(measure.Result) float64) float64 {
	var v []float64
	for _, r := range runs {
		v = append(v, figure(r))
	}
	slices.Sort(v)
	middle, scale := (v[len(v)/2]+v[(len(v)-1)/2])/2, 1e3
	if middle < 1 {
		scale = 1e6
	}
	return math.Round(middle*scale) / scale
}
