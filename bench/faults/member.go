//go:build unix

package main

// Each process has a goroutine that reads its output into the campaign's journal.
// A member's turn is held by the one fault that is acting on its process.

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// member is a place in the cluster, which one process after another fills.
type member struct {
	spec
	campaign *campaign
	turn     sync.Mutex
	process  atomic.Pointer[process] // nil while it is down
}

type process struct {
	number   int
	cmd      *exec.Cmd
	orders   io.Writer
	status   atomic.Pointer[status] // nil until it has started
	expected atomic.Bool            // its end is the campaign's doing
	ended    chan struct{}
	err      error
}

func (m *member) start() {
	c := m.campaign
	if err := m.launch(); err != nil {
		c.fail(fmt.Errorf("starting %s: %w", m.Name, err))
	}
}

func (m *member) launch() error {
	c, s := m.campaign, m.spec
	s.Process = int(c.processes.Add(1))
	text, err := json.Marshal(s)
	if err != nil {
		return err
	}
	log, err := os.OpenFile(filepath.Join(c.dir, m.Name+".log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	fmt.Fprintf(log, "---- process %d, %.3f s into the run\n", s.Process, c.elapsed().Seconds())
	p := &process{number: s.Process, cmd: exec.Command(c.program), ended: make(chan struct{})}
	p.cmd.Env = append(os.Environ(), specVariable+"="+string(text))
	p.cmd.Stderr = struct{ io.Writer }{log} // through a pipe, which a full disk does not affect
	var out io.Reader
	if p.orders, err = p.cmd.StdinPipe(); err == nil {
		if out, err = p.cmd.StdoutPipe(); err == nil {
			err = p.cmd.Start()
		}
	}
	if err != nil {
		log.Close()
		return err
	}
	m.process.Store(p)
	go func() {
		defer close(p.ended)
		defer log.Close()
		m.read(p, out)
	}()
	return nil
}

func (m *member) read(p *process, out io.Reader) {
	for in := json.NewDecoder(out); ; {
		var msg message
		if in.Decode(&msg) != nil {
			break
		} else if msg.Op != nil {
			m.campaign.journal.note(msg.Op)
		} else {
			p.status.Store(msg.Status)
		}
	}
	if p.err = p.cmd.Wait(); !p.expected.Load() {
		m.campaign.journal.violation(fmt.Sprintf("process %d (%s) ended by itself (%v): see %[2]s.log", p.number, m.Name, p.err))
	}
	m.process.CompareAndSwap(p, nil)
}

// status returns what the member's process last said, or nil if it is down or starting.
func (m *member) status() *status {
	if p := m.process.Load(); p != nil {
		return p.status.Load()
	}
	return nil
}

func (m *member) order(o order) {
	if p := m.process.Load(); p != nil {
		_ = json.NewEncoder(p.orders).Encode(o) // it may have just been killed
	}
}

func (m *member) signal(s syscall.Signal) {
	if p := m.process.Load(); p != nil {
		_ = p.cmd.Process.Signal(s) // likewise
	}
}

// end sends a signal that ends the process, and waits until it has. One that will
// not close is made to print its goroutines.
func (m *member) end(s syscall.Signal) {
	p := m.process.Load()
	if p == nil {
		return
	}
	ready := p.status.Load() != nil // else it may have no handler for the signal yet
	p.expected.Store(true)
	m.signal(s)
	select {
	case <-p.ended:
		if s == syscall.SIGTERM && p.err != nil && ready {
			m.campaign.journal.violation(fmt.Sprintf("process %d (%s) did not close cleanly (%v): see %[2]s.log", p.number, m.Name, p.err))
		}
	case <-time.After(patience):
		m.campaign.journal.violation(fmt.Sprintf("process %d (%s) had not ended %v after Close: see %[2]s.log", p.number, m.Name, patience))
		m.signal(syscall.SIGQUIT)
		<-p.ended
	}
}
