package compare

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/troupe-go/troupe/bench/measure"
)

// errAbsent says that a peer is not installed. Its rows run without it.
var errAbsent = errors.New("it is not installed, so its rows run alone")

// Runner measures one row once.
type Runner func(ctx context.Context, row string, opts measure.Options) (measure.Result, error)

// Peer is another framework to compare with.
type Peer struct {
	Name string
	// Together is for a peer that is slow to start: each run covers all of its
	// rows before the next run begins.
	Together bool
	// Prepare is called once, with the chosen rows that need the peer. The
	// scratch directory is removed when the benchmarks end.
	Prepare func(ctx context.Context, scratch string, rows []string) (Runner, error)
}

// OwnRow is another row of the suite itself, as a baseline.
func OwnRow(row string) *Peer {
	return &Peer{Name: row, Prepare: func(context.Context, string, []string) (Runner, error) {
		self, err := os.Executable()
		return func(ctx context.Context, asked string, opts measure.Options) (measure.Result, error) {
			r, err := goRunner(self)(ctx, row, opts)
			r.Peer, r.Row = row, asked
			return r, err
		}, err
	}}
}

// GoPeer is the Go module in bench/peers/NAME, whose main function calls Main.
func GoPeer(name string) *Peer {
	return &Peer{Name: name, Prepare: func(ctx context.Context, scratch string, _ []string) (Runner, error) {
		source, err := peerSource(ctx, name)
		if err != nil {
			return nil, err
		}
		// The peer's module requires Troupe's, so its go.mod falls behind whenever
		// a dependency of both is upgraded. The build may update a copy.
		copied := filepath.Join(scratch, name)
		if err := os.CopyFS(copied, os.DirFS(source)); err != nil {
			return nil, err
		}
		program := copied + ".exe" // Windows needs the suffix
		_, err = goCommand(ctx, "build", "-C", source, "-mod=mod", "-modfile", filepath.Join(copied, "go.mod"), "-buildvcs=false", "-o", program)
		return goRunner(program), err
	}}
}

func peerSource(ctx context.Context, name string) (dir string, err error) {
	root, err := goCommand(ctx, "list", "-m", "-f", "{{.Dir}}", "github.com/troupe-go/troupe")
	if err != nil {
		return "", fmt.Errorf("run the benchmarks from a checkout of Troupe: %w", err)
	}
	return filepath.Join(root, "bench", "peers", name), nil
}

// rowsOf returns the rows that are compared with peer.
func rowsOf(peer *Peer, rows []string, targets map[string]Target) []string {
	return slices.DeleteFunc(slices.Clone(rows), func(row string) bool { return targets[row].Peer != peer })
}

func goCommand(ctx context.Context, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	return strings.TrimSpace(string(out)), err
}

func goRunner(program string) Runner {
	return func(ctx context.Context, row string, opts measure.Options) (measure.Result, error) {
		return measure.Drive(ctx, program, row, opts)
	}
}

// scaled runs rows at n times their usual size.
func scaled(run Runner, n int) Runner {
	return func(ctx context.Context, row string, opts measure.Options) (measure.Result, error) {
		if opts.Scale = n; opts.CPUProfile != "" {
			opts.CPUProfile += ".scaled"
		}
		return run(ctx, row, opts)
	}
}

// preparePeers readies the peers of the chosen rows before anything is timed.
func preparePeers(ctx context.Context, s settings, targets map[string]Target) (_ map[*Peer]Runner, cleanup func(), err error) {
	if !s.peers {
		return nil, func() {}, nil
	}
	scratch, err := os.MkdirTemp("", "troupe-bench-")
	if err != nil {
		return nil, nil, err
	}
	cleanup = func() { os.RemoveAll(scratch) }
	runners := map[*Peer]Runner{}
	for _, row := range s.rows {
		peer := targets[row].Peer
		if _, tried := runners[peer]; peer == nil || tried {
			continue
		}
		if runners[peer], err = peer.Prepare(ctx, scratch, rowsOf(peer, s.rows, targets)); errors.Is(err, errAbsent) {
			fmt.Fprintf(os.Stderr, "bench: %s: %v\n", peer.Name, err)
		} else if err != nil {
			cleanup()
			return nil, nil, fmt.Errorf("prepare %s: %w", peer.Name, err)
		}
	}
	return runners, cleanup, nil
}
