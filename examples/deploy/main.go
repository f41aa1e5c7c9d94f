// Deploy starts and stops a small stack over three agent processes. Each role is
// an actor that cannot start before the roles that it needs, or stop after them,
// so a wrong order fails the run.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/examples/internal/procs"
	"github.com/troupe-go/troupe/stages"
	"github.com/troupe-go/troupe/stages/agent"
	"github.com/troupe-go/troupe/tasks"
)

// stack has each role's hosts, and the roles that it needs.
var stack = map[string]struct{ hosts, needs []string }{
	"DB":    {hosts: []string{"data"}},
	"CACHE": {hosts: []string{"data"}},
	"API":   {hosts: []string{"front1", "front2"}, needs: []string{"DB", "CACHE"}},
	"WEB":   {hosts: []string{"front1", "front2"}, needs: []string{"API"}},
}

// A daemon stands for a role's process on a host.
type daemon struct{}

var (
	Daemon = actors.Define("daemon", func(context.Context, struct{}) (*daemon, error) { return new(daemon), nil })
	Ping   = actors.Signal(Daemon, "ping", func(*daemon, context.Context) error { return nil })

	// Enlist makes the node that runs it an agent. With scripts in place of
	// handlers, "troupe agent" does the same.
	Enlist = tasks.Define("enlist", func(ctx context.Context, host string) (struct{}, error) {
		h, handlers := handler{troupe.From(ctx)}, map[string]agent.Handler{}
		for role := range stack {
			handlers[role+"/start"], handlers[role+"/stop"] = h.start, h.stop
		}
		_, err := agent.Start(ctx, h.node, agent.Config{Host: host, Handlers: handlers})
		return struct{}{}, err
	})
)

type handler struct{ node *troupe.Node }

func (h handler) start(ctx context.Context, job agent.Job) error {
	if err := h.pingNeeds(ctx, job.Role); err != nil {
		return err
	}
	_, err := Daemon.Spawn(ctx, h.node, struct{}{}, actors.Named(job.Role+"@"+job.Host))
	fmt.Fprintln(job.Output, "serving in process", os.Getpid())
	return err
}

func (h handler) stop(ctx context.Context, job agent.Job) error {
	d, err := Daemon.Lookup(ctx, h.node, job.Role+"@"+job.Host)
	if err := errors.Join(err, h.pingNeeds(ctx, job.Role)); err != nil {
		return err
	}
	return d.Stop(ctx)
}

func (h handler) pingNeeds(ctx context.Context, role string) error {
	for _, need := range stack[role].needs {
		for _, host := range stack[need].hosts {
			d, err := Daemon.Lookup(ctx, h.node, need+"@"+host)
			if err == nil {
				err = Ping.Call(ctx, d)
			}
			if err != nil {
				return fmt.Errorf("%s is down on %s: %w", need, host, err)
			}
		}
	}
	return nil
}

// plan orders a command for the whole stack. Only the needs are written down:
// the rules for START and STOP are derived from them.
func plan(command stages.Command) (*stages.Plan, error) {
	var services []stages.Service
	var nodes []stages.Node
	for role, r := range stack {
		services = append(services, stages.Service{Name: role, Roles: []string{role}, Requires: r.needs})
		nodes = append(nodes, stages.Node{Role: role, Command: command, Hosts: r.hosts})
	}
	rules, err := stages.Derive(nil, services)
	if err != nil {
		return nil, err
	}
	return stages.NewPlan(rules, nodes)
}

func main() { procs.Main(deploy) }

func deploy(ctx context.Context) (err error) {
	workers := []procs.Worker{{Name: "data"}, {Name: "front1"}, {Name: "front2"}}
	cluster, err := procs.Start(ctx, troupe.Config{}, workers...)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Close()) }()
	for _, w := range workers {
		if _, err := Enlist.Go(ctx, cluster.Node, w.Name, tasks.On(w.Name)).Get(ctx); err != nil {
			return err
		}
	}
	for _, command := range []stages.Command{stages.Start, stages.Stop} {
		p, err := plan(command)
		if err != nil {
			return err
		}
		status, err := agent.Run(ctx, cluster.Node, p, agent.Options{Progress: agent.Print(os.Stdout)})
		if err != nil {
			return err
		}
		fmt.Printf("%s: %d commands succeeded\n\n", command, status.Count()[agent.Succeeded])
	}
	return nil
}
