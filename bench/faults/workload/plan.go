//go:build unix

package workload

import (
	"context"
	"fmt"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/bench/faults/history"
	"github.com/troupe-go/troupe/stages"
	"github.com/troupe-go/troupe/stages/agent"
)

func role(stage int) string { return fmt.Sprint("ROLE", stage) }

// StartAgent makes the node a host of plans, whose commands go in the history.
func (d *Driver) StartAgent(ctx context.Context, node *troupe.Node) (*agent.Agent, error) {
	handlers := map[string]agent.Handler{}
	for stage := range history.Stages {
		handlers[role(stage)+"/start"] = func(_ context.Context, job agent.Job) error {
			o := d.newOp(node.Name(), history.Command)
			o.Step = &history.Step{Run: job.Run, Stage: stage}
			d.begin(o)
			time.Sleep(time.Duration(o.ID%5) * 10 * time.Millisecond)
			d.end(o, history.OK)
			return nil
		}
	}
	return agent.Start(ctx, node, agent.Config{Host: node.Name(), Handlers: handlers})
}

// runPlan starts roles that each need the one before, on hosts that other runs want too.
func runPlan(r *round) error {
	members := r.node.Members()
	r.start("among %v", members)
	if len(members) < history.HostsPerStage {
		return troupe.ErrNoNode
	}
	first := r.IntN(len(members)) // the store keeps a journal for each plan, so there are few
	var services []stages.Service
	var nodes []stages.Node
	for stage := range history.Stages {
		service := stages.Service{Name: role(stage), Roles: []string{role(stage)}}
		if stage > 0 {
			service.Requires = []string{role(stage - 1)}
		}
		var hosts []string
		for i := range history.HostsPerStage {
			hosts = append(hosts, members[(first+stage+i)%len(members)])
		}
		services, nodes = append(services, service), append(nodes, stages.Node{Role: role(stage), Command: stages.Start, Hosts: hosts})
	}
	rules, err := stages.Derive(nil, services)
	if err != nil {
		return err
	}
	plan, err := stages.NewPlan(rules, nodes)
	if err != nil {
		return err
	}
	status, err := agent.Run(r.ctx, r.node, plan, agent.Options{Mode: []stages.Mode{stages.Staged, stages.Eager}[r.IntN(2)]})
	r.op.Step = &history.Step{Run: status.ID}
	return err
}
