package agent_test

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/nodetest"
	"github.com/troupe-go/troupe/internal/testproc"
	"github.com/troupe-go/troupe/stages"
	"github.com/troupe-go/troupe/stages/agent"
	"github.com/troupe-go/troupe/troupetest"
)

// A child process is the agent of SCRIPTS if that is set, and otherwise runs the shop plan.
func TestMain(m *testing.M) {
	testproc.Main(func(ctx context.Context) (*troupe.Node, error) {
		node, err := nodetest.FromEnv(ctx)
		if err != nil {
			return nil, err
		}
		if dir := os.Getenv("SCRIPTS"); dir != "" {
			_, err = agent.Start(ctx, node, agent.Config{Host: "a", Scripts: dir})
			return node, err
		}
		go func() { _, _ = agent.Run(context.Background(), node, shop(), agent.Options{}) }()
		return node, nil
	})
	os.Exit(m.Run())
}

func start(role string, hosts ...string) stages.Node {
	return stages.Node{Role: role, Command: stages.Start, Hosts: hosts}
}

// chain plans nodes that each wait for the one before.
func chain(nodes ...stages.Node) *stages.Plan {
	var rules []stages.Rule
	for i := 1; i < len(nodes); i++ {
		rules = append(rules, stages.Rule{Blocked: nodes[i].Step(), Blocker: nodes[i-1].Step()})
	}
	return must(stages.NewPlan(rules, nodes))
}

func shop() *stages.Plan {
	return chain(start("DB", "a"), start("API", "a", "b", "c"), start("WEB", "c"))
}

// A world is a cluster whose agents are all on n0, and whose runs start from n1.
type world struct {
	*troupetest.Cluster
	t      *testing.T
	agents map[string]*agent.Agent
	events chan agent.Event

	mu  sync.Mutex
	ran []string // ROLE@host, as they start
}

func newWorld(t *testing.T, opts ...troupetest.Option) *world {
	t.Parallel()
	return &world{Cluster: troupetest.Start(t, 2, opts...), t: t, agents: map[string]*agent.Agent{}, events: make(chan agent.Event, 1000)}
}

func (w *world) agent(node *troupe.Node, cfg agent.Config) {
	a := must(agent.Start(w.t.Context(), node, cfg))
	w.agents[cfg.Host] = a
	w.t.Cleanup(func() { _ = a.Close() })
}

// handlers gives DB/start, API/start and WEB/start to a handler.
func (w *world) handlers(h agent.Handler) map[string]agent.Handler {
	logged := func(ctx context.Context, job agent.Job) error {
		w.mu.Lock()
		w.ran = append(w.ran, at(job))
		w.mu.Unlock()
		return h(ctx, job)
	}
	return map[string]agent.Handler{"DB/start": logged, "API/start": logged, "WEB/start": logged}
}

// serve starts the agents a, b and c.
func (w *world) serve(h agent.Handler) {
	for _, host := range []string{"a", "b", "c"} {
		w.agent(w.Node(0), agent.Config{Host: host, Handlers: w.handlers(h)})
	}
}

func at(job agent.Job) string { return job.Role + "@" + job.Host }

func succeed(context.Context, agent.Job) error { return nil }

func failAt(places ...string) agent.Handler {
	return func(_ context.Context, job agent.Job) error {
		if slices.Contains(places, at(job)) {
			return errors.New("disk full")
		}
		return nil
	}
}

// hold says "holding" and waits for a gate, or for the command to be ended.
func hold(ctx context.Context, job agent.Job, gate <-chan struct{}) error {
	_, _ = job.Output.Write([]byte("holding\n"))
	select {
	case <-gate:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (w *world) run(plan *stages.Plan, o agent.Options) (agent.RunStatus, error) {
	return w.background(w.t.Context(), plan, o)()
}

func (w *world) background(ctx context.Context, plan *stages.Plan, o agent.Options) func() (agent.RunStatus, error) {
	if o.Progress == nil {
		o.Progress = func(e agent.Event) { w.events <- e }
	}
	wait := sync.OnceValues(func() (agent.RunStatus, error) { return agent.Run(ctx, w.Node(1), plan, o) })
	go func() { _, _ = wait() }()
	return wait
}

// await returns the next event of a kind.
func (w *world) await(kind agent.EventKind) agent.Event {
	for {
		if e := <-w.events; e.Kind == kind {
			return e
		}
	}
}

// expectRan checks what has been started since it was last called, in any order.
func (w *world) expectRan(want string) {
	w.t.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	if slices.Sort(w.ran); strings.Join(w.ran, " ") != want {
		w.t.Errorf("ran %v, want %s", w.ran, want)
	}
	w.ran = nil
}

// states lists a run's state and those of its commands.
func states(s agent.RunStatus) string {
	text := string(s.State) + ":"
	for _, stage := range s.Stages {
		for _, step := range stage.Steps {
			for _, h := range step.Hosts {
				text += " " + step.Role + "@" + h.Host + "=" + string(h.State)
			}
		}
	}
	return text
}

const allWell = "succeeded: DB@a=succeeded API@a=succeeded API@b=succeeded API@c=succeeded WEB@c=succeeded"

// expect returns a check of a run's results.
func (w *world) expect(want string, is error, texts ...string) func(agent.RunStatus, error) {
	return func(status agent.RunStatus, err error) {
		w.t.Helper()
		if got := states(status); got != want || !errors.Is(err, is) {
			w.t.Fatalf("got  %s, %v\nwant %s, %v", got, err, want, is)
		}
		for _, text := range texts {
			if !strings.Contains(err.Error(), text) {
				w.t.Errorf("the error lacks %q:\n%v", text, err)
			}
		}
	}
}

// listed waits until the newest run looks like this, and returns it.
func (w *world) listed(want string) (status agent.RunStatus) {
	w.t.Helper()
	troupetest.Eventually(w.t, want, func() bool {
		if runs, _ := agent.Runs(w.t.Context(), w.Node(1)); len(runs) > 0 {
			status = runs[0]
		}
		return states(status) == want
	})
	return status
}
