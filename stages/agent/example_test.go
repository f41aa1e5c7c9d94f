package agent_test

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/stages"
	"github.com/troupe-go/troupe/stages/agent"
)

func ExampleRun() {
	ctx := context.Background()
	node := must(troupe.Start(ctx, troupe.Config{Secret: troupe.NewSecret()}))
	defer node.Close()

	greet := func(_ context.Context, job agent.Job) error {
		_, err := fmt.Fprintln(job.Output, job.Role, "is up on", job.Host)
		return err
	}
	handlers := map[string]agent.Handler{"DB/start": greet, "API/start": greet}
	defer must(agent.Start(ctx, node, agent.Config{Host: "h1", Handlers: handlers})).Close()

	db := stages.Node{Role: "DB", Command: stages.Start, Hosts: []string{"h1"}}
	api := stages.Node{Role: "API", Command: stages.Start, Hosts: []string{"h1"}}
	plan := must(stages.NewPlan([]stages.Rule{{Blocked: api.Step(), Blocker: db.Step()}}, []stages.Node{api, db}))

	status, err := agent.Run(ctx, node, plan, agent.Options{Progress: func(e agent.Event) {
		if e.Kind == agent.Printed {
			fmt.Println(e)
		}
	}})
	fmt.Println(status.State, err)
	// Output:
	// [1/2] DB-START on h1 | DB is up on h1
	// [2/2] API-START on h1 | API is up on h1
	// succeeded <nil>
}

func ExampleRuns() {
	ctx := context.Background()
	node := must(troupe.Start(ctx, troupe.Config{Secret: troupe.NewSecret()}))
	defer node.Close()

	broken := func(context.Context, agent.Job) error { return errors.New("disk full") }
	defer must(agent.Start(ctx, node, agent.Config{Host: "h1", Handlers: map[string]agent.Handler{"DB/install": broken}})).Close()
	plan := must(stages.NewPlan(nil, []stages.Node{{Role: "DB", Command: stages.Install, Hosts: []string{"h1"}}}))
	_, err := agent.Run(ctx, node, plan, agent.Options{})
	fmt.Println(err)

	for _, run := range must(agent.Runs(ctx, node)) {
		fmt.Println(run.Command, run.State, run.Stages[0].Steps[0].Hosts)
	}
	// Output:
	// the run failed: DB-INSTALL succeeded on 0 of 1 hosts, and needs 1
	//   h1: failed: disk full
	// INSTALL failed [{h1 failed disk full}]
}

// A dry run checks the agents and lists the commands.
func ExamplePrint() {
	ctx := context.Background()
	node := must(troupe.Start(ctx, troupe.Config{Secret: troupe.NewSecret()}))
	defer node.Close()

	idle := func(context.Context, agent.Job) error { return nil }
	defer must(agent.Start(ctx, node, agent.Config{Host: "h1", Handlers: map[string]agent.Handler{"DB/start": idle}})).Close()
	plan := must(stages.NewPlan(nil, []stages.Node{{Role: "DB", Command: stages.Start, Hosts: []string{"h1"}}}))
	must(agent.Run(ctx, node, plan, agent.Options{DryRun: true, Progress: agent.Print(os.Stdout)}))
	// Output: [1/1] DB-START on h1: would run
}

func ExampleAbort() {
	ctx := context.Background()
	node := must(troupe.Start(ctx, troupe.Config{Secret: troupe.NewSecret()}))
	defer node.Close()

	runs := make(chan string, 1)
	hang := func(ctx context.Context, job agent.Job) error { runs <- job.Run; <-ctx.Done(); return ctx.Err() }
	defer must(agent.Start(ctx, node, agent.Config{Host: "h1", Handlers: map[string]agent.Handler{"DB/start": hang}})).Close()
	plan := must(stages.NewPlan(nil, []stages.Node{{Role: "DB", Command: stages.Start, Hosts: []string{"h1"}}}))

	go func() { _ = agent.Abort(ctx, node, <-runs) }() // from any node
	status, err := agent.Run(ctx, node, plan, agent.Options{})
	fmt.Println(errors.Is(err, agent.ErrAborted), status.Count())
	// Output: true map[aborted:1]
}

// A failed run is mended and resumed. What succeeded is not repeated.
func ExampleRun_resume() {
	ctx, dir := context.Background(), must(os.MkdirTemp("", "journal"))
	defer os.RemoveAll(dir)
	node := must(troupe.Start(ctx, troupe.Config{Secret: troupe.NewSecret(), DataDir: dir}))
	defer node.Close()

	faults := make(chan error, 2)
	faults <- errors.New("disk full")
	faults <- nil
	defer must(agent.Start(ctx, node, agent.Config{Host: "h1", Handlers: map[string]agent.Handler{
		"API/install": func(context.Context, agent.Job) error { fmt.Println("installing"); return nil },
		"DB/start":    func(context.Context, agent.Job) error { fmt.Println("starting"); return <-faults },
	}})).Close()
	plan := must(stages.NewPlan(nil, []stages.Node{
		{Role: "API", Command: stages.Install, Hosts: []string{"h1"}}, {Role: "DB", Command: stages.Start, Hosts: []string{"h1"}},
	}))

	for _, resume := range []bool{false, true} {
		status, _ := agent.Run(ctx, node, plan, agent.Options{Resume: resume})
		fmt.Println(status.State)
	}
	// Output:
	// installing
	// starting
	// failed
	// starting
	// succeeded
}

func ExampleAgent_Serve() {
	ctx, stop := context.WithCancel(context.Background()) // or signal.NotifyContext
	node := must(troupe.Start(ctx, troupe.Config{Secret: troupe.NewSecret()}))
	defer node.Close()

	a := must(agent.Start(ctx, node, agent.Config{Host: "h1", Scripts: "."}))
	stop()
	fmt.Println(a.Serve(ctx))
	// Output: <nil>
}

// must stands in for error handling.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
