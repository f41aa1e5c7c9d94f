// Package measure is the part of the benchmarks that Troupe and its Go peers
// share: processes, timing and the output format. It imports neither.
package measure

import (
	"context"
	"slices"
	"strings"
	"time"
)

// Result is one row's figure for one peer, and one line of JSON output.
type Result struct {
	Peer  string  `json:"peer"`
	Row   string  `json:"row"`
	Value float64 `json:"value"`
	Unit  string  `json:"unit"`
	Scale int     `json:"scale,omitempty"` // set if the row was not at its usual size
	// Percentiles of a call's latency, in microseconds.
	P50  float64 `json:"p50_us,omitempty"`
	P99  float64 `json:"p99_us,omitempty"`
	P999 float64 `json:"p999_us,omitempty"`
}

// Rate reports whether more is better. What is not a rate is a cost.
func (r Result) Rate() bool { return strings.HasSuffix(r.Unit, "/s") }

// Advantage is how many times better r is than other.
func (r Result) Advantage(other Result) float64 {
	if r.Rate() {
		return r.Value / other.Value
	}
	return other.Value / r.Value
}

// Row is one benchmark. Run is called in a process of its own, with a context
// that has a deadline. It checks its answers, and fills in the figures only.
type Row struct {
	Name, Unit string
	Slow       bool // it runs only when it is named, or with -all
	// Sized says that it honours Options.Scale. Its rate then counts a unit of
	// work that stays the same, so the rate is level if the cost is linear.
	Sized bool
	Run   func(context.Context, *Env) (Result, error)
}

// Options are the settings that pass from the harness to every process it starts.
type Options struct {
	Window     time.Duration // how long a row measures for
	CPUProfile string        // the prefix of profiles' file names, or ""
	Scale      int           // how many times its usual size a Sized row is; 0 means 1
}

// Size scales a row's usual size.
func (o Options) Size(usual int) int { return usual * max(o.Scale, 1) }

// Sized marks rows that honour Options.Scale.
func Sized(rows ...Row) []Row {
	for i := range rows {
		rows[i].Sized = true
	}
	return rows
}

// Slow marks rows that run only when asked for.
func Slow(rows ...Row) []Row {
	for i := range rows {
		rows[i].Slow = true
	}
	return rows
}

// Steady measures as the Ray script does: it is the median Rate of three
// windows, after one to warm up.
func Steady(window time.Duration, ops int, round func() error) (Result, error) {
	var rates [4]float64
	for i := range rates {
		r, err := Rate(window, ops, round)
		if err != nil {
			return r, err
		}
		rates[i] = r.Value
	}
	slices.Sort(rates[1:])
	return Result{Value: rates[2]}, nil
}

// Rate repeats round for the window, after once to warm up, and returns
// operations a second. Each round does ops of them.
func Rate(window time.Duration, ops int, round func() error) (Result, error) {
	if err := round(); err != nil {
		return Result{}, err
	}
	start := time.Now()
	for rounds := 1; ; rounds++ {
		if err := round(); err != nil {
			return Result{}, err
		}
		if took := time.Since(start); took >= window {
			return Result{Value: float64(rounds*ops) / took.Seconds()}, nil
		}
	}
}
