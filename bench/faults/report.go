//go:build unix

package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/troupe-go/troupe/bench/faults/history"
)

const (
	shownViolations = 10
	// aftermath is how long before a violation a fault may have ended and still be shown with it.
	aftermath = 15 * time.Second
)

// report is what came of one seed.
type report struct {
	options
	dir        string // has the logs
	began      time.Duration
	ops        []*history.Op
	faults     int
	violations []history.Violation
	trends     []*trend
}

type tally struct{ operations, succeeded, faults, violations int }

func (t *tally) add(o tally) {
	*t = tally{t.operations + o.operations, t.succeeded + o.succeeded, t.faults + o.faults, t.violations + o.violations}
}

func (t tally) String() string {
	return fmt.Sprintf("%d operations (%d succeeded), %d faults, %d violations", t.operations, t.succeeded, t.faults, t.violations)
}

func (r *report) tally() tally {
	t := tally{faults: r.faults, violations: len(r.violations)}
	for _, o := range r.ops {
		if o.Work != history.Fault {
			if t.operations++; o.Outcome == history.OK || o.Outcome == history.Sent {
				t.succeeded++
			}
		}
	}
	return t
}

// print also saves the history beside the logs, or removes them if nobody needs them.
func (r *report) print(out io.Writer) error {
	fmt.Fprintf(out, "seed %d, %s: %v\n", r.seed, r.arrangement, r.tally())
	for _, t := range r.trends {
		fmt.Fprintf(out, "  %-24s by quarters %v\n", t.name, t.quarters())
	}
	if r.verbose {
		r.printOutcomes(out)
	} else if len(r.violations) == 0 {
		return os.RemoveAll(r.dir)
	}
	for _, v := range r.violations[:min(len(r.violations), shownViolations)] {
		r.printViolation(out, v)
	}
	fmt.Fprintf(out, "  the whole history and the logs are in %s\n", r.dir)
	if len(r.violations) > 0 {
		fmt.Fprintf(out, "  the same faults again: go run ./bench/faults -seed %d -arrangement %s -duration %v%s\n", r.seed, r.arrangement, r.duration, r.otherFlags())
	}
	return errors.Join(r.save(), os.RemoveAll(filepath.Join(r.dir, "data")))
}

func (r *report) otherFlags() (flags string) {
	for i, name := range r.only {
		flags += map[bool]string{true: " -faults ", false: ","}[i == 0] + name
	}
	if r.lease > 0 {
		flags += fmt.Sprint(" -lease ", r.lease)
	}
	if r.without != "" {
		flags += " -without " + r.without
	}
	if r.soak {
		flags += " -soak"
	}
	return flags
}

// printViolation shows its operations among the faults of that time.
func (r *report) printViolation(out io.Writer, v history.Violation) {
	fmt.Fprintf(out, "  VIOLATION: %s\n", v.What)
	from, to := history.Now(), time.Duration(0)
	for _, o := range v.Ops {
		from, to = min(from, o.Began), max(to, o.Began, o.Ended)
	}
	for _, o := range r.ops {
		if slices.Contains(v.Ops, o) || o.Work == history.Fault && o.Began < to && o.Ended > from-aftermath {
			fmt.Fprintln(out, "  ", o.Line(r.began))
		}
	}
}

func (r *report) printOutcomes(out io.Writer) {
	counts := map[string]int{}
	for _, o := range r.ops {
		counts[fmt.Sprintf("%-8s %-8s %s", o.Work, o.Outcome, o.Cause)]++
	}
	for _, what := range slices.Sorted(maps.Keys(counts)) {
		fmt.Fprintf(out, "  %7d %s\n", counts[what], what)
	}
}

func (r *report) save() error {
	f, err := os.Create(filepath.Join(r.dir, "history.txt"))
	if err != nil {
		return err
	}
	w := bufio.NewWriter(f)
	fmt.Fprintf(w, "   began    ended  (seconds from %s)\n", time.Now().Add(r.began-history.Now()).Format("15:04:05.000"))
	for _, o := range r.ops {
		fmt.Fprintln(w, o.Line(r.began))
	}
	return errors.Join(w.Flush(), f.Close())
}
