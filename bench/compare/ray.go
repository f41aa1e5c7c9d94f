package compare

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/troupe-go/troupe/bench/measure"
)

const (
	// plaintext ends the name of a row that is compared with the same row of the
	// peer, which never encrypts.
	plaintext  = "-plaintext"
	rayTimeout = 10 * time.Minute
	raySetup   = `RAY_ENV must name a conda environment with Ray. Make one with

	export RAY_ENV="$HOME/.cache/troupe-ray"
	micromamba create -y -p "$RAY_ENV" -c conda-forge python=3.12 ray-core=2.54.0 numpy
`
)

// Ray is Ray Core, run by the script in bench/peers/ray inside a network
// namespace that has only loopback. The script has its own windows, whatever -time says.
func Ray() *Peer {
	return &Peer{Name: "ray", Together: true, Prepare: func(ctx context.Context, _ string, rows []string) (Runner, error) {
		env := os.Getenv("RAY_ENV")
		python := filepath.Join(env, "bin", "python")
		if _, err := os.Stat(python); env == "" || err != nil {
			return nil, fmt.Errorf("%w: %s", errAbsent, raySetup)
		}
		source, err := peerSource(ctx, "ray")
		if err != nil {
			return nil, err
		}
		isolate := filepath.Join(source, "loopback-only")
		if out, err := exec.CommandContext(ctx, isolate, "true").CombinedOutput(); err != nil {
			return nil, fmt.Errorf("a network namespace needs Linux, root and iproute2: %w: %s", err, bytes.TrimSpace(out))
		}
		args := []string{python, filepath.Join(source, "ray_rows.py")}
		for _, row := range rows {
			args = append(args, strings.TrimSuffix(row, plaintext))
		}
		// Until the actor has been called, Ray's lookups run some thirty times slower.
		if slices.Contains(rows, "lookup") && !slices.Contains(rows, "call-pipelined") {
			args = append(args, "call-pipelined")
		}
		return together(rows, func(ctx context.Context) ([]byte, error) {
			ctx, cancel := context.WithTimeout(ctx, rayTimeout)
			defer cancel()
			cmd := exec.CommandContext(ctx, isolate, args...)
			cmd.Stderr = os.Stderr
			// An interrupt lets Ray stop the processes that it started.
			cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
			cmd.WaitDelay = 15 * time.Second
			return cmd.Output()
		}), nil
	}}
}

// together makes a Runner of a program that measures all the rows at once and
// prints them as JSON. The program runs again when a row is asked for again.
func together(rows []string, program func(context.Context) ([]byte, error)) Runner {
	var (
		unread  = map[string]measure.Result{} // zero for a row that the program did not print
		failure error
	)
	return func(ctx context.Context, row string, _ measure.Options) (measure.Result, error) {
		if _, ok := unread[row]; !ok {
			for _, name := range rows {
				unread[name] = measure.Result{}
			}
			var out []byte
			out, failure = program(ctx)
			for line := range bytes.Lines(out) {
				var r measure.Result
				if json.Unmarshal(line, &r) == nil {
					unread[r.Row], unread[r.Row+plaintext] = r, r
				}
			}
		}
		r := unread[row]
		delete(unread, row)
		if r.Row == "" {
			return r, fmt.Errorf("the peer gave no figure: %w", cmp.Or(failure, errors.New("it has no such row")))
		}
		r.Row = row
		return r, nil
	}
}
