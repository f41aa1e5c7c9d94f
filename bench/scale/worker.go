package main

// Each process answers the driver's calls on a Unix socket, and does nothing between them.

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/rpc"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/bench/measure"
	"github.com/troupe-go/troupe/registry"
)

var workers = measure.Suite{Peer: "scale", Workers: map[string]measure.Worker{"process": serveProcess}}

var idler = actors.Define("scale.idler", func(context.Context, int) (*struct{}, error) { return new(struct{}), nil })

// Process is what the driver calls.
type Process struct {
	ctx   context.Context
	node  *troupe.Node
	dials atomic.Int64
	news  sync.Map // News to a channel that gets the time at which it came
}

func serveProcess(ctx context.Context, socket string, serve func(string)) error {
	calls := rpc.NewServer()
	if err := calls.Register(&Process{ctx: ctx}); err != nil {
		return err
	}
	l, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	go func() {
		defer l.Close()
		if conn, err := l.Accept(); err == nil {
			go calls.ServeConn(conn)
		}
	}()
	serve(socket)
	return nil
}

// Started says where a node or a server listens, and how long it took to start.
type Started struct {
	Addr string
	Took time.Duration
}

// ServeNATS starts a NATS server with its default settings and JetStream in dir.
func (p *Process) ServeNATS(dir string, out *Started) error {
	opts := &server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, JetStream: true, StoreDir: dir}
	// The server reports the closed connections only of a named account.
	if err := opts.ProcessConfigString("accounts {A {jetstream: enabled, users: [{user: a}]}}\nno_auth_user: a"); err != nil {
		return err
	}
	s, err := server.NewServer(opts)
	if err != nil {
		return err
	}
	if s.Start(); s.Addr() == nil {
		return errors.New("the NATS server did not start")
	}
	out.Addr = s.ClientURL()
	return nil
}

// Spec is the part of a node's Config that is not the default.
type Spec struct {
	Name, Secret string
	Join, NATS   []string
	Lease        time.Duration
}

// Join starts the process's node.
func (p *Process) Join(s Spec, out *Started) (err error) {
	began := time.Now()
	p.node, err = troupe.Start(p.ctx, troupe.Config{
		Name: s.Name, Secret: s.Secret, Join: s.Join, NATS: s.NATS, Lease: s.Lease,
		Dial: func(ctx context.Context, network, addr string) (net.Conn, error) {
			p.dials.Add(1)
			return new(net.Dialer).DialContext(ctx, network, addr)
		},
	})
	if err != nil {
		return err
	}
	*out = Started{p.node.Addr(), time.Since(began)}
	p.node.StateService().Registry.Subscribe(func(e registry.Event) {
		select {
		case p.arrival(News{e.Member.Name, e.Dead}) <- time.Now():
		default:
		}
	})
	return nil
}

// Leave closes the node.
func (p *Process) Leave(bool, *bool) error { return p.node.Close() }

// Name spawns and stops n named actors.
func (p *Process) Name(n int, _ *bool) error {
	for i := range n {
		h, err := idler.Spawn(p.ctx, p.node, 0, actors.Named(fmt.Sprint("idler-", i)))
		if err == nil {
			err = h.Stop(p.ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// News is that a node has joined, or is dead.
type News struct {
	Node string
	Dead bool
}

func (p *Process) arrival(n News) chan time.Time {
	c, _ := p.news.LoadOrStore(n, make(chan time.Time, 1))
	return c.(chan time.Time)
}

// Heard waits for news, and says when it came.
func (p *Process) Heard(n News, at *time.Time) error {
	select {
	case *at = <-p.arrival(n):
		return nil
	case <-time.After(time.Minute):
		return fmt.Errorf("%s did not hear %+v in a minute", p.node.Name(), n)
	}
}

// Usage is what a process holds, and what it has used so far.
type Usage struct {
	At                time.Time
	CPU               time.Duration
	Resident, Private int // bytes; the rest is the program's text, which the processes share
	Sockets, Dials    int
}

// Usage leaves the driver's socket and the listening one out of Sockets.
func (p *Process) Usage(_ bool, u *Usage) error {
	*u = Usage{At: time.Now(), Sockets: -2, Dials: int(p.dials.Load())}
	if p.node != nil && p.node.Addr() == "" {
		u.Sockets++
	}
	threads, _ := filepath.Glob("/proc/self/task/*/schedstat") // only a bad pattern fails
	for _, thread := range threads {
		var ran time.Duration
		if err := scan(thread, &ran); err != nil {
			return err
		}
		u.CPU += ran
	}
	var size, resident, shared int
	if err := scan("/proc/self/statm", &size, &resident, &shared); err != nil {
		return err
	}
	u.Resident, u.Private = resident*os.Getpagesize(), (resident-shared)*os.Getpagesize()
	files, _ := filepath.Glob("/proc/self/fd/*")
	for _, file := range files {
		if target, _ := os.Readlink(file); strings.HasPrefix(target, "socket:") { // it may have closed
			u.Sockets++
		}
	}
	return nil
}

func scan(path string, numbers ...any) error {
	text, err := os.ReadFile(path)
	if err == nil {
		_, err = fmt.Sscan(string(text), numbers...)
	}
	return err
}
