package stages_test

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/stages"
)

func TestStages(t *testing.T) {
	for _, c := range []struct{ name, rules, request, want string }{
		{"nothing", "A: B", "", ""},
		{"earliest stage", "C: B; B: A", "D C B A", "A D | B | C"},
		{"through an absent step", "A: B; B: C", "A C", "C | A"},
		{"ranks", "", "A-UPGRADE B-STOP C-SERVICE_CHECK D-EXECUTE E F-INSTALL G-ABORT", "F-INSTALL | C-SERVICE_CHECK D-EXECUTE E | B-STOP | A-UPGRADE G-ABORT"},
		{"a rule beats the rank", "A: B-STOP", "A B-STOP C", "C | B-STOP | A"},
		{"one role on different hosts", "", "A A-INSTALL", "A-INSTALL | A"},
		{"self-reference", "A: A", "A", "A"},
		{"cycle with one node present", "A: B; B: A C; D: B", "A C D", "C | A | D"},
		{"STOP is not derived", "A: B", "A-STOP B-STOP", "A-STOP B-STOP"},
		{"RESTART copies closed START", "A: B; B: C-INSTALL", "A-RESTART C-RESTART", "C-RESTART | A-RESTART"},
		{"a RESTART key suppresses the copy", "A: B; A-RESTART: C-RESTART", "A-RESTART B-RESTART", "A-RESTART B-RESTART"},
		{"no closure into a copy", "A-RESTART: B-RESTART; B: C", "A-RESTART C-RESTART", "A-RESTART C-RESTART"},
		{"no closure out of a copy", "A: B; B-RESTART: C-RESTART", "A-RESTART C-RESTART", "A-RESTART C-RESTART"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if got := layout(mustPlan(t, rulesOf(c.rules), nodesOf(c.request))); got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}

func TestCustomRestart(t *testing.T) {
	nodes := append(nodesOf("B-RESTART"), stages.Node{Role: "A", Command: stages.CustomCommand, Custom: "RESTART", Hosts: []string{"h"}})
	p := mustPlan(t, rulesOf("A: B"), nodes)
	if layout(p) != "B-RESTART | A-RESTART" || p.Stages()[1][0].Command != stages.CustomCommand {
		t.Errorf("got %s", layout(p))
	}
}

func TestCyclesAreRefusedWithTheirPaths(t *testing.T) {
	_, err := stages.NewPlan(rulesOf("A: B; B: C; C: A; X: Y; Y: X"), nodesOf("A C X Y"))
	assert.Says(t, err, "A-START -> B-START -> C-START -> A-START", "B-START waits for C-START (rules:2)", "X-START -> Y-START -> X-START")
	if c, ok := errors.AsType[*stages.CycleError](err); !ok || len(c.Path) != 3 {
		t.Errorf("got %#v", err)
	}
	_, err = stages.NewPlan(rulesOf("A-INSTALL: B-STOP"), nodesOf("A-INSTALL B-STOP C"))
	assert.Says(t, err, "A-INSTALL -> B-STOP -> C-START -> A-INSTALL", "START comes before STOP")
}

func TestBadNodesAreReportedTogether(t *testing.T) {
	h := []string{"h"}
	_, err := stages.NewPlan([]stages.Rule{{Blocked: step("A"), Blocker: stages.Step{Role: "B", Command: "stop"}}}, []stages.Node{
		{Command: stages.Start, Hosts: h},
		{Role: "A", Command: "STARTT", Hosts: h},
		{Role: "B", Command: stages.Start},
		{Role: "C", Command: stages.Start, Hosts: h, SuccessFactor: math.NaN()},
		{Role: "D", Command: stages.Start, Hosts: h},
		{Role: "D", Command: stages.Stop, Hosts: h},
		{Role: "E", Command: stages.Start, Hosts: h},
		{Role: "E", Command: stages.Start, Hosts: []string{"i"}},
		{Role: "F", Command: stages.Start, Hosts: []string{"h", ""}},
	})
	assert.Says(t, err, "role is empty", `did you mean "START"`, "no hosts", "success factor NaN",
		"both D-START and D-STOP", "E-START is requested twice", "name is empty", `did you mean "STOP"`)
	_, err = stages.NewPlan(nil, make([]stages.Node, stages.MaxNodes+1))
	assert.Says(t, err, "limit is 20000")
}

func TestPlanKeepsNothingOfTheCaller(t *testing.T) {
	hosts, rules := []string{"b", "a", "b"}, rulesOf("A: B")
	p := mustPlan(t, rules, append(nodesOf("B"), stages.Node{Role: "A", Command: stages.Start, Hosts: hosts}))
	if hosts[0] != "b" {
		t.Error("the caller's hosts were sorted")
	}
	clear(hosts)
	clear(rules)
	chain, _ := p.Why(step("A"))
	if got := p.Stages()[1][0].Hosts; !slices.Equal(got, []string{"a", "b"}) || chain[0].Blocker != step("B") {
		t.Errorf("got %v and %v", got, chain)
	}
}

func TestWhy(t *testing.T) {
	p := mustPlan(t, rulesOf("A: X B; B: C"), nodesOf("A-RESTART C-RESTART X-STOP"))
	chain, _ := p.Why(step("A-RESTART"))
	want := "[A-RESTART waits for B-RESTART (rules:1, copied from the rule for A-START) " +
		"B-RESTART waits for C-RESTART (rules:2, copied from the rule for B-START) " +
		"C-RESTART waits for X-STOP (STOP comes before RESTART where no rule says otherwise)]"
	if fmt.Sprint(chain) != want {
		t.Errorf("got %v", chain)
	}
	_, err := p.Why(step("Y-STOP"))
	assert.Says(t, err, "not in the plan", `"X-STOP"`)
}

func TestDigest(t *testing.T) {
	digest := func(rules string, change func(*stages.Node)) string {
		nodes := nodesOf("A B C D")
		nodes[0].Hosts = []string{"x", "y"}
		change(&nodes[0])
		return mustPlan(t, rulesOf(rules), nodes).Digest()
	}
	same := func(*stages.Node) {}
	base := digest("A: B; B: C", same)
	if want := "8635a80587f59b2280dc64cc718eba88d75863ed9d0fc0421893acff72210f8a"; base != want {
		t.Errorf("the digest changed to %s, so stored ones would no longer match", base)
	}
	if digest("B: GONE; GONE: C; A: C B", func(n *stages.Node) { slices.Reverse(n.Hosts) }) != base {
		t.Error("equal plans have different digests")
	}
	for name, other := range map[string]string{
		"edges in the same stages": digest("A: B D; B: C", same),
		"hosts":                    digest("A: B; B: C", func(n *stages.Node) { n.Hosts = []string{"x y"} }),
		"success factor":           digest("A: B; B: C", func(n *stages.Node) { n.SuccessFactor = 0.5 }),
		"skippable":                digest("A: B; B: C", func(n *stages.Node) { n.Skippable = true }),
	} {
		if other == base {
			t.Errorf("the digest ignores %s", name)
		}
	}
}

func TestQuorum(t *testing.T) {
	for _, c := range []struct {
		factor      float64
		hosts, want int
	}{{0, 3, 3}, {1, 3, 3}, {0.5, 3, 2}, {0.5, 4, 2}, {0.28, 25, 7}, {1e-12, 3, 1}} {
		if n := (stages.Node{SuccessFactor: c.factor, Hosts: make([]string, c.hosts)}); n.Quorum() != c.want {
			t.Errorf("%+v: got %d", c, n.Quorum())
		}
	}
}

func TestSchedule(t *testing.T) {
	for _, c := range []struct {
		name      string
		mode      stages.Mode
		factor    float64
		skippable bool
		failures  int
		next      int // tasks released once A has finished and while SLOW runs
		failed    bool
	}{
		{name: "staged waits for the stage"},
		{name: "eager does not", mode: stages.Eager, next: 1},
		{name: "one failure stops it", mode: stages.Eager, failures: 1, failed: true},
		{name: "quorum met", mode: stages.Eager, factor: 0.5, failures: 1, next: 1},
		{name: "quorum missed", mode: stages.Eager, factor: 0.5, failures: 2, failed: true},
		{name: "skippable", mode: stages.Eager, skippable: true, failures: 3, next: 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			a := stages.Node{Role: "A", Command: stages.Start, Hosts: []string{"1", "2", "3"}, SuccessFactor: c.factor, Skippable: c.skippable}
			s := mustPlan(t, rulesOf("B: A; C: SLOW"), append(nodesOf("B C SLOW"), a)).Schedule(c.mode)
			tasks := s.Next()
			for i, task := range tasks[:3] {
				if len(s.Next()) > 0 {
					t.Fatal("released before all hosts had finished")
				}
				if s.Finish(task, i >= c.failures) != nil || s.Finish(task, true) == nil {
					t.Fatal("a task must finish once and only once")
				}
			}
			if got := len(s.Next()); got != c.next || (s.Failed() != nil) != c.failed || s.Done() {
				t.Fatalf("released %d, failed %v, done %v", got, s.Failed(), s.Done())
			}
			if err := s.Finish(tasks[3], true); err != nil || s.Done() != c.failed || (s.Next() == nil) != c.failed {
				t.Errorf("after the last task: %v, done %v", err, s.Done())
			}
		})
	}
}

func FuzzParseStep(f *testing.F) {
	f.Add("A-START")
	f.Add("A-B-STOP")
	f.Fuzz(func(t *testing.T, s string) {
		if got, err := stages.ParseStep(s); err == nil && got.Role+"-"+string(got.Command) != s {
			t.Errorf("%q was read as %#v", s, got)
		}
	})
}
