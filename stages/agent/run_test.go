package agent_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/stages"
	"github.com/troupe-go/troupe/stages/agent"
	"github.com/troupe-go/troupe/troupetest"
)

func TestNoCommandStartsBeforeItsBlockersHaveSucceeded(t *testing.T) {
	for name, opts := range map[string][]troupetest.Option{"embedded": nil, "external": {troupetest.External()}} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, opts...)
			var finished atomic.Int32
			w.serve(func(_ context.Context, job agent.Job) error {
				if n := finished.Add(1) - 1; n < map[string]int32{"API": 1, "WEB": 4}[job.Role] {
					return fmt.Errorf("started after %d others", n)
				}
				return nil
			})
			for _, mode := range []stages.Mode{stages.Staged, stages.Eager} {
				finished.Store(0)
				w.expect(allWell, nil)(w.run(shop(), agent.Options{Mode: mode}))
				w.expectRan("API@a API@b API@c DB@a WEB@c")
			}
		})
	}
}

func TestEagerRunDoesNotWaitForUnrelatedCommands(t *testing.T) {
	w := newWorld(t)
	gate := make(chan struct{})
	w.serve(func(ctx context.Context, job agent.Job) error {
		switch job.Role {
		case "WEB":
			return hold(ctx, job, gate)
		case "API":
			close(gate)
		}
		return nil
	})
	db, api := start("DB", "a"), start("API", "b")
	plan := must(stages.NewPlan([]stages.Rule{{Blocked: api.Step(), Blocker: db.Step()}}, []stages.Node{db, api, start("WEB", "c")}))
	w.expect("succeeded: DB@a=succeeded WEB@c=succeeded API@b=succeeded", nil)(w.run(plan, agent.Options{Mode: stages.Eager}))
}

func TestFailedStepEndsTheRun(t *testing.T) {
	w := newWorld(t)
	w.serve(failAt("API@b"))
	w.expect("failed: DB@a=succeeded API@a=succeeded API@b=failed API@c=succeeded WEB@c=aborted", agent.ErrFailed,
		"API-START succeeded on 2 of 3 hosts, and needs 3", "b: failed: disk full")(w.run(shop(), agent.Options{}))
	w.expectRan("API@a API@b API@c DB@a")
}

func TestFailedStepEndsItsStagesOtherCommands(t *testing.T) {
	w := newWorld(t)
	w.serve(func(ctx context.Context, job agent.Job) error {
		if job.Host == "a" {
			panic("out of ideas")
		}
		return hold(ctx, job, nil)
	})
	plan := must(stages.NewPlan(nil, []stages.Node{start("API", "b"), start("DB", "a"), start("WEB", "b")}))
	w.expect("failed: API@b=aborted DB@a=failed WEB@b=aborted", agent.ErrFailed, "panic: out of ideas")(w.run(plan, agent.Options{}))
}

func TestSuccessFactorsAndSkippableSteps(t *testing.T) {
	w := newWorld(t)
	w.serve(failAt("API@b"))
	tolerated := w.expect(strings.Replace(allWell, "API@b=succeeded", "API@b=failed", 1), nil)
	tolerated(w.run(shop(), agent.Options{SkippableRoles: []string{"API"}}))
	tolerated(w.run(shop(), agent.Options{SkippableStages: []int{2}, Batch: 1}))
	api := start("API", "a", "b", "c")
	api.SuccessFactor = 0.6
	tolerated(w.run(chain(start("DB", "a"), api, start("WEB", "c")), agent.Options{Batch: 1}))
}

func TestRollingBatchesStopAtAFailure(t *testing.T) {
	w := newWorld(t)
	w.serve(failAt("API@b"))
	w.expect("failed: DB@a=succeeded API@a=succeeded API@b=failed API@c=aborted WEB@c=aborted", agent.ErrFailed)(w.run(shop(), agent.Options{Batch: 2}))
	w.expectRan("API@a API@b DB@a")
}

func TestRetries(t *testing.T) {
	w := newWorld(t)
	w.serve(func(_ context.Context, job agent.Job) error {
		if job.Attempt < 3 {
			return errors.New("not yet")
		}
		return nil
	})
	plan := chain(start("DB", "a"))
	w.expect("failed: DB@a=failed", agent.ErrFailed)(w.run(plan, agent.Options{Retries: 1, RetryDelay: time.Millisecond}))
	w.expectRan("DB@a DB@a")
	w.expect("succeeded: DB@a=succeeded", nil)(w.run(plan, agent.Options{Retries: 5, RetryDelay: time.Millisecond}))
	w.expectRan("DB@a DB@a DB@a")
}

func TestHandlerThatIgnoresItsTimeoutKeepsTheHost(t *testing.T) {
	w := newWorld(t)
	gate := make(chan struct{})
	w.agent(w.Node(0), agent.Config{Host: "a", Grace: time.Millisecond, Handlers: w.handlers(func(_ context.Context, job agent.Job) error {
		return hold(context.Background(), job, gate)
	})})
	plan := chain(start("DB", "a"))
	w.expect("failed: DB@a=timed out", agent.ErrFailed)(w.run(plan, agent.Options{Timeout: 300 * time.Millisecond}))
	w.expect(":", agent.ErrBusy)(w.run(plan, agent.Options{NoWait: true}))
	close(gate)
	w.expect("succeeded: DB@a=succeeded", nil)(w.run(plan, agent.Options{}))
}

func TestParallelAgentRunsCommandsTogether(t *testing.T) {
	w := newWorld(t)
	var both sync.WaitGroup
	both.Add(2)
	w.agent(w.Node(0), agent.Config{Host: "a", Parallel: 2, Handlers: w.handlers(func(context.Context, agent.Job) error {
		both.Done()
		both.Wait()
		return nil
	})})
	plan := must(stages.NewPlan(nil, []stages.Node{start("API", "a"), start("DB", "a")}))
	w.expect("succeeded: API@a=succeeded DB@a=succeeded", nil)(w.run(plan, agent.Options{}))
}

func TestTwoRunsNeverOverlapOnAHost(t *testing.T) {
	w := newWorld(t)
	var mu sync.Mutex
	order, busy := map[string][]string{}, map[string]bool{}
	w.serve(func(_ context.Context, job agent.Job) error {
		mu.Lock()
		if busy[job.Host] {
			t.Errorf("two commands at once on %s", job.Host)
		}
		order[job.Host], busy[job.Host] = append(order[job.Host], job.Run), true
		mu.Unlock()
		_, err := job.Output.Write(make([]byte, 2<<20)) // waits for the runner, so that others get their chance
		mu.Lock()
		defer mu.Unlock()
		busy[job.Host] = false
		return err
	})
	var waits []func() (agent.RunStatus, error)
	for _, hosts := range [][]string{{"a", "b"}, {"b", "c"}, {"a", "c"}, {"a", "b", "c"}, {"a", "b"}, {"c"}} {
		plan := must(stages.NewPlan(nil, []stages.Node{start("API", hosts...), start("DB", hosts...)}))
		waits = append(waits, w.background(t.Context(), plan, agent.Options{Progress: func(agent.Event) {}}))
	}
	for _, wait := range waits {
		must(wait())
	}
	for host, runs := range order {
		for i := 0; i < len(runs); i += 2 {
			if len(runs) != 8 || runs[i] != runs[i+1] {
				t.Fatalf("on %s the runs went %v", host, runs)
			}
		}
	}
}

func TestAbort(t *testing.T) {
	w := newWorld(t)
	w.serve(func(ctx context.Context, job agent.Job) error { return hold(ctx, job, nil) })
	aborted := w.expect("aborted: DB@a=aborted API@a=aborted API@b=aborted API@c=aborted WEB@c=aborted", agent.ErrAborted)

	ctx, cancel := context.WithCancel(t.Context())
	wait := w.background(ctx, shop(), agent.Options{})
	w.await(agent.Printed)
	cancel()
	aborted(wait())

	wait = w.background(t.Context(), shop(), agent.Options{})
	id := w.await(agent.Printed).Run
	w.listed("running: DB@a=running API@a=pending API@b=pending API@c=pending WEB@c=pending")
	other := chain(start("WEB", "c"))
	w.expect(":", agent.ErrBusy, "run "+id+" has c")(w.run(other, agent.Options{NoWait: true}))
	ctx, cancel = context.WithCancel(t.Context())
	waiter := w.background(ctx, other, agent.Options{})
	w.await(agent.Waiting)
	cancel()
	w.expect(":", agent.ErrAborted)(waiter())
	if err := agent.Abort(t.Context(), w.Node(0), id+"x"); !errors.Is(err, agent.ErrNoRun) || !strings.Contains(err.Error(), "did you mean") {
		t.Error(err)
	}
	if err := agent.Abort(t.Context(), w.Node(0), id); err != nil {
		t.Fatal(err)
	}
	aborted(wait())
	w.expectRan("DB@a DB@a")
}

func TestAllThatIsMissingIsReportedBeforeAnythingRuns(t *testing.T) {
	w := newWorld(t)
	w.serve(succeed)
	w.agent(w.Node(0), agent.Config{Host: "n0", Handlers: w.handlers(succeed)})
	plan := chain(start("DB", "a", "N0"), start("APJ", "b", "c"), start("../DB", "a"))
	for _, dry := range []bool{false, true} {
		w.expect(":", agent.ErrNotReady, `N0: no agent has joined under this name; did you mean "n0"?`,
			`b, c: no script APJ/start; did you mean "API/start"?`, `a: "../DB" cannot name a script`)(w.run(plan, agent.Options{DryRun: dry}))
	}
	status, err := w.run(shop(), agent.Options{DryRun: true})
	if err != nil || status.Count()[agent.Pending] != 5 || len(w.events) != 5 || w.await(agent.Planned).Role != "DB" {
		t.Errorf("a dry run gave %s, %v", states(status), err)
	}
	w.expectRan("")
}

func TestBadSettingsAreRefused(t *testing.T) {
	w := newWorld(t)
	w.serve(succeed)
	_, runErr := w.run(shop(), agent.Options{Batch: -1, SkippableRoles: []string{"APJ"}, SkippableStages: []int{4}})
	_, startErr := agent.Start(t.Context(), w.Node(0), agent.Config{Scripts: "nowhere", Parallel: -1, Handlers: map[string]agent.Handler{"DB-START": succeed}})
	text := fmt.Sprint(runErr, startErr)
	for _, want := range []string{"batch cannot be negative", `did you mean "API"`, "stages 1 to 3", "nowhere", "name is empty", "parallel is -1", `"DB-START" is not named`} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
	if _, err := agent.Start(t.Context(), w.Node(1), agent.Config{Host: "a", Handlers: w.handlers(succeed)}); !errors.Is(err, actors.ErrNameTaken) {
		t.Errorf("a second agent for a host: %v", err)
	}
	w.expect(":", troupe.ErrNotDurable)(w.run(shop(), agent.Options{Resume: true}))
}

func TestRunsAreListedOnEveryNodeAndBounded(t *testing.T) {
	w := newWorld(t)
	if runs, err := agent.Runs(t.Context(), w.Node(0)); runs != nil || err != nil {
		t.Fatalf("before any run: %v, %v", runs, err)
	}
	w.serve(failAt("API@b"))
	var last agent.RunStatus
	for range 70 {
		last, _ = agent.Run(t.Context(), w.Node(1), shop(), agent.Options{})
	}
	for _, node := range w.Nodes() {
		runs := must(agent.Runs(t.Context(), node))
		if len(runs) != 64 || runs[0].ID != last.ID || runs[0].Command != "START" || runs[0].State != agent.Failed ||
			!runs[0].Ended.Equal(last.Ended) || !reflect.DeepEqual(runs[0].Stages, last.Stages) {
			t.Errorf("%d runs, the first %+v; want %+v", len(runs), runs[0], last)
		}
	}
}

func TestOutputArrivesWholeAndCommandsRunOnceThroughBrokenSockets(t *testing.T) {
	w := newWorld(t)
	const count = 400_000 // several times what an agent buffers
	w.serve(func(_ context.Context, job agent.Job) error {
		for i := range count {
			fmt.Fprintf(job.Output, "%d\r\n", i)
		}
		return nil
	})
	seen, wrong := 0, 0
	w.expect("succeeded: DB@a=succeeded", nil)(w.run(chain(start("DB", "a")), agent.Options{Progress: func(e agent.Event) {
		if e.Kind != agent.Printed {
			return
		}
		if e.Text != fmt.Sprint(seen) {
			wrong++
		}
		if seen++; seen%(count/3) == 0 {
			w.Disconnect(w.Node(1))
		}
	}}))
	if w.expectRan("DB@a"); seen != count || wrong > 0 {
		t.Errorf("%d lines, %d of them wrong", seen, wrong)
	}
}

func TestResumeAfterAFailureRunsOnlyWhatIsLeft(t *testing.T) {
	w := newWorld(t, troupetest.Durable())
	var mended atomic.Bool
	w.serve(func(ctx context.Context, job agent.Job) error {
		if mended.Load() {
			return nil
		}
		return failAt("API@b")(ctx, job)
	})
	w.expect(":", agent.ErrNoRun)(w.run(shop(), agent.Options{Resume: true}))
	if _, err := w.run(shop(), agent.Options{}); !errors.Is(err, agent.ErrFailed) {
		t.Fatal(err)
	}
	w.expectRan("API@a API@b API@c DB@a")
	mended.Store(true)
	_ = w.agents["a"].Close() // it has nothing left to do, so it is not missed
	w.expect(allWell, nil)(w.run(shop(), agent.Options{Resume: true}))
	w.expectRan("API@b WEB@c")
	w.expect(allWell, nil)(w.run(shop(), agent.Options{Resume: true}))
	w.expectRan("")
}

func TestServeOutlastsBeingDeclaredDead(t *testing.T) {
	w := newWorld(t)
	node := w.Add(func(cfg *troupe.Config) { cfg.Lease = time.Second })
	a := must(agent.Start(t.Context(), node, agent.Config{Host: "a", Handlers: w.handlers(succeed)}))
	var serving sync.WaitGroup
	t.Cleanup(serving.Wait)
	serving.Go(func() { _ = a.Serve(t.Context()) })
	w.Cut(node)
	troupetest.Eventually(t, "its death", func() bool { return len(w.Node(0).Members()) == 2 })
	w.Heal(node)
	troupetest.Eventually(t, "a run", func() bool {
		_, err := agent.Run(t.Context(), w.Node(1), chain(start("DB", "a")), agent.Options{})
		return err == nil
	})
}

func TestWaitingRunWhoseNodeEndsMatchesErrClosed(t *testing.T) {
	w := newWorld(t)
	w.serve(func(ctx context.Context, job agent.Job) error { return hold(ctx, job, nil) })
	ctx, cancel := context.WithCancel(t.Context())
	first := w.background(ctx, shop(), agent.Options{})
	w.await(agent.Printed)
	node := w.Add()
	_, err := agent.Run(t.Context(), node, chain(start("WEB", "c")), agent.Options{Progress: func(agent.Event) { _ = node.Close() }})
	assert.Is(t, err, troupe.ErrClosed)
	cancel()
	_, err = first()
	assert.Is(t, err, agent.ErrAborted)
}
