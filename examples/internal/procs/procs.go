// Package procs gives an example a private cluster of real processes. Each
// worker is a copy of the running program, so it has the same definitions.
//
// A worker reads its settings from standard input, which keeps the secret out
// of its environment, and ends when that pipe closes, however its parent died.
// One goroutine waits for each process. Any goroutine may use a Cluster.
package procs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"time"

	"github.com/troupe-go/troupe"
)

// exitWait is how long a worker may take to close before it is killed.
const exitWait = 5 * time.Second

// Worker describes a node to start in a process of its own.
type Worker struct {
	Name      string
	CPUs      float64
	Resources map[string]float64
	Labels    map[string]string

	ObjectMemory int64
	SpillDir     string
	Lease        time.Duration
}

// Cluster is a node in this process, and the workers that have joined it.
type Cluster struct {
	Node *troupe.Node

	secret  string
	mu      sync.Mutex
	started []*Process
}

// Start starts this process's node from cfg, under a new random secret, and
// then the workers. The program must call Main, or ServeIfWorker first.
func Start(ctx context.Context, cfg troupe.Config, workers ...Worker) (*Cluster, error) {
	cfg.Secret = troupe.NewSecret()
	node, err := troupe.Start(ctx, cfg)
	if err != nil {
		return nil, err
	}
	c := &Cluster{Node: node, secret: cfg.Secret}
	failures := make([]error, len(workers))
	var wg sync.WaitGroup
	for i, w := range workers {
		wg.Go(func() { _, failures[i] = c.Add(ctx, w) })
	}
	wg.Wait()
	if err := errors.Join(failures...); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// Add starts one more worker, and returns when it has joined.
func (c *Cluster) Add(ctx context.Context, w Worker) (*Process, error) {
	p, err := launch(ctx, orders{Worker: w, Join: c.Node.Addr(), Secret: c.secret})
	if err != nil {
		return nil, fmt.Errorf("starting worker %q: %w", w.Name, err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.started = append(c.started, p)
	return p, nil
}

// Process returns the latest worker started under a name, or nil.
func (c *Cluster) Process(name string) (latest *Process) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.started {
		if p.name == name {
			latest = p
		}
	}
	return latest
}

// Close stops the workers that still run, and then this process's node.
func (c *Cluster) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	failures := make([]error, len(c.started))
	var wg sync.WaitGroup
	for i, p := range c.started {
		wg.Go(func() { failures[i] = p.Stop() })
	}
	wg.Wait()
	return errors.Join(errors.Join(failures...), c.Node.Close())
}

// Process is a running worker.
type Process struct {
	name   string
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	exited chan struct{}
	err    error // set before exited closes
}

func launch(ctx context.Context, o orders) (*Process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self)
	cmd.Env, cmd.Stderr = append(os.Environ(), workerEnv+"=1"), os.Stderr
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{name: o.Name, cmd: cmd, stdin: stdin, exited: make(chan struct{})}
	spared := context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })
	var failure string
	if err = json.NewEncoder(stdin).Encode(o); err == nil {
		err = json.NewDecoder(stdout).Decode(&failure)
	}
	go func() {
		_, _ = io.Copy(os.Stdout, stdout) // what the worker's own code prints
		p.err = cmd.Wait()
		close(p.exited)
	}()
	switch {
	case !spared():
		err = ctx.Err()
	case err != nil:
		err = fmt.Errorf("no answer (main must call procs.ServeIfWorker first): %w", err)
	case failure != "":
		err = errors.New(failure)
	default:
		return p, nil
	}
	p.Kill()
	return nil, err
}

// PID returns the operating system's number for the process.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Exited is closed when the process has ended, for whatever reason.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Kill crashes the worker with SIGKILL, and returns when it is gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // it may have ended already
	<-p.exited
}

// Stop closes the worker's node and waits for the process. It does nothing to
// a worker that has ended.
func (p *Process) Stop() error {
	select {
	case <-p.exited:
		return nil
	default:
	}
	_ = json.NewEncoder(p.stdin).Encode(true) // if it has just died, Wait says so
	defer time.AfterFunc(exitWait, p.Kill).Stop()
	if <-p.exited; p.err != nil {
		return fmt.Errorf("worker %q: %w", p.name, p.err)
	}
	return nil
}
