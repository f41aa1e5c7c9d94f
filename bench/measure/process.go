package measure

// The harness starts a driver process for each run of a row, and the driver
// starts the row's workers. All are told their job in an environment variable,
// and end when their standard input closes, so none outlives its parent.

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime/pprof"
	"slices"
	"time"
)

const (
	jobEnv = "TROUPE_BENCH_JOB"
	// slack is how much longer than five windows a row may take.
	slack = 5 * time.Minute
	// exitTimeout is how long a process may take to end once it is told to.
	exitTimeout = 30 * time.Second
)

type job struct {
	Options
	Row         string
	Worker, Arg string // empty for the driver
	Index       int    // counts a driver's workers from 1
}

// Suite is one peer's benchmarks.
type Suite struct {
	Peer    string
	Rows    []Row
	Workers map[string]Worker
}

// Worker is the far side of a row. It sets up, calls serve with its address,
// and cleans up when serve returns, which is when the driver has finished.
type Worker func(ctx context.Context, arg string, serve func(addr string)) error

// Env is a running row's way to its options and its workers.
type Env struct {
	Options
	row     string
	workers []*process
}

// StartWorker starts a process that runs the suite's worker of that name until
// the row ends, and returns its address.
func (e *Env) StartWorker(ctx context.Context, name, arg string) (addr string, err error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	p, err := start(ctx, self, job{e.Options, e.row, name, arg, len(e.workers) + 1}, &addr)
	if err != nil {
		return "", fmt.Errorf("worker %s: %w", name, err)
	}
	e.workers = append(e.workers, p)
	return addr, nil
}

// RunWorker is like StartWorker, for a worker that answers and ends: it returns
// once the process has gone.
func (e *Env) RunWorker(ctx context.Context, name, arg string) (answer string, err error) {
	if answer, err = e.StartWorker(ctx, name, arg); err != nil {
		return "", err
	}
	last := len(e.workers) - 1
	p := e.workers[last]
	e.workers = e.workers[:last]
	return answer, p.stop()
}

// KillWorker sends SIGKILL to one of the running workers, counting from 0.
func (e *Env) KillWorker(i int) error {
	p := e.workers[i]
	e.workers = slices.Delete(e.workers, i, i+1)
	err := p.cmd.Process.Kill()
	_ = p.stop() // it reports the signal
	return err
}

// Drive runs one row in a new process of program, which must call Suite.ServeChild.
func Drive(ctx context.Context, program, row string, opts Options) (r Result, err error) {
	p, err := start(ctx, program, job{Options: opts, Row: row}, &r)
	if err != nil {
		return r, err
	}
	return r, p.stop()
}

type process struct {
	cmd   *exec.Cmd
	stdin io.Closer
}

// start runs a job and decodes the first line that it prints into reply.
func start(ctx context.Context, program string, j job, reply any) (*process, error) {
	spec, err := json.Marshal(j)
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, program)
	cmd.Env = append(os.Environ(), jobEnv+"="+string(spec))
	cmd.Stderr = os.Stderr
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err = errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	if err = cmd.Start(); err != nil {
		return nil, err
	}
	p := &process{cmd, stdin}
	line, err := bufio.NewReader(stdout).ReadBytes('\n')
	if err == nil {
		err = json.Unmarshal(line, reply)
	}
	if err != nil {
		if exit := p.stop(); exit != nil {
			err = exit
		}
		return nil, fmt.Errorf("the process gave no answer: %w", err)
	}
	return p, nil
}

func (p *process) stop() error {
	p.stdin.Close()
	defer time.AfterFunc(exitTimeout, func() { _ = p.cmd.Process.Kill() }).Stop()
	return p.cmd.Wait()
}

// ServeChild does this process's job and exits, if it was started as a driver
// or a worker. Otherwise it returns. Call it first in main.
func (s Suite) ServeChild() {
	spec, ok := os.LookupEnv(jobEnv)
	if !ok {
		return
	}
	var j job
	err := json.Unmarshal([]byte(spec), &j)
	if err == nil {
		err = s.do(j)
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s %s: %v\n", s.Peer, j.Row, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func (s Suite) do(j job) error {
	parent, orphaned := context.WithCancel(context.Background())
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		orphaned()
		time.AfterFunc(exitTimeout, func() { os.Exit(1) })
	}()
	if j.CPUProfile != "" {
		role := "driver"
		if j.Worker != "" {
			role = fmt.Sprint("worker", j.Index)
		}
		f, err := os.Create(fmt.Sprintf("%s.%s.%s.%s.pprof", j.CPUProfile, s.Peer, j.Row, role))
		if err != nil {
			return err
		}
		defer f.Close()
		if err := pprof.StartCPUProfile(f); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	out := json.NewEncoder(os.Stdout)
	if j.Worker == "" {
		// A peer's calls may ignore their context, so an orphan does not wait for them.
		finished := context.AfterFunc(parent, func() { os.Exit(1) })
		r, err := s.drive(parent, j)
		finished()
		if err != nil {
			return err
		}
		return out.Encode(r)
	}
	worker, ok := s.Workers[j.Worker]
	if !ok {
		return fmt.Errorf("no worker is named %q", j.Worker)
	}
	return worker(parent, j.Arg, func(addr string) {
		if out.Encode(addr) == nil {
			<-parent.Done()
		}
	})
}

func (s Suite) drive(ctx context.Context, j job) (Result, error) {
	i := slices.IndexFunc(s.Rows, func(r Row) bool { return r.Name == j.Row })
	if i < 0 {
		return Result{}, errors.New("no such row")
	}
	ctx, cancel := context.WithTimeout(ctx, 5*j.Window+slack)
	defer cancel()
	env := &Env{Options: j.Options, row: j.Row}
	r, err := s.Rows[i].Run(ctx, env)
	for _, w := range slices.Backward(env.workers) {
		if exit := w.stop(); exit != nil {
			err = errors.Join(err, fmt.Errorf("worker: %w", exit))
		}
	}
	r.Peer, r.Row, r.Unit = s.Peer, j.Row, s.Rows[i].Unit
	if j.Scale > 1 {
		r.Scale = j.Scale
	}
	return r, err
}
