package stages_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/stages"
)

// servicesOf reads "a: b c; b:", in which each service requires its list. Service a has the role A,
// unless its name is "client".
func servicesOf(text string) []stages.Service {
	var services []stages.Service
	for line := range strings.SplitSeq(text, ";") {
		name, list, _ := strings.Cut(strings.TrimSpace(line), ":")
		s := stages.Service{Name: name, Requires: strings.Fields(list)}
		if name != "client" {
			s.Roles = []string{strings.ToUpper(name)}
		}
		services = append(services, s)
	}
	return services
}

func TestDerive(t *testing.T) {
	for _, c := range []struct{ name, rules, services, request, want string }{
		{"required first", "", "a: b missing; b:", "A B", "B | A"},
		{"through a service with no roles", "", "a: client; client: b; b:", "A B", "B | A"},
		{"a rule wins", "B: GONE; GONE: A", "a: b; b:", "A B", "A | B"},
		{"mutual requirements", "", "a: b; b: a c; c:", "A B C", "C | A B"},
		{"STOP mirrors", "A: GONE; GONE: B", "a:; b: c; c:", "A-STOP B-STOP C-STOP", "A-STOP | B-STOP | C-STOP"},
		{"a STOP rule wins", "A: B; B: C; A-STOP: B-STOP", "a:; b:; c:", "A-STOP B-STOP C-STOP", "B-STOP | A-STOP | C-STOP"},
		{"RESTART is left alone", "B-RESTART: A-RESTART", "a: b; b:", "A-RESTART B-RESTART", "A-RESTART | B-RESTART"},
	} {
		t.Run(c.name, func(t *testing.T) {
			rules, err := stages.Derive(rulesOf(c.rules), servicesOf(c.services))
			if got := layout(mustPlan(t, rules, nodesOf(c.request))); err != nil || got != c.want {
				t.Errorf("got %s and %v, want %s", got, err, c.want)
			}
		})
	}
}

func TestMirroredRuleNamesItsFile(t *testing.T) {
	rules, _ := stages.Derive(rulesOf("A: OTHER; A: GONE; GONE: B"), servicesOf("a:; b:"))
	assert.Says(t, rules[len(rules)-1].String(), "B-STOP waits for A-STOP (rules:2, derived: A-START waits for B-START)")
}

func TestSelect(t *testing.T) {
	rules, services := rulesOf("A: GONE; GONE: B; D: C; E: D"), servicesOf("a:; b: c missing; c:; d:; e:; client: b")
	for scope, want := range map[stages.Scope]string{
		0: "b", stages.WithDependencies: "b c", stages.WithDependents: "a b client",
		stages.WithDependencies | stages.WithDependents: "a b c client",
	} {
		if got, err := stages.Select(rules, services, []string{"b"}, scope); err != nil || strings.Join(got, " ") != want {
			t.Errorf("scope %d: got %v and %v, want %s", scope, got, err, want)
		}
	}
	_, err := stages.Select(rules, services, []string{"clint", "A"}, 0)
	assert.Says(t, err, `did you mean "client"`, `did you mean "a"`)
}

func TestCycles(t *testing.T) {
	cycles := stages.Cycles(rulesOf("A: B; B: A; S: S; X: Y; Y-RESTART: X-RESTART"))
	if len(cycles) != 2 {
		t.Fatalf("got %v", cycles)
	}
	assert.Says(t, cycles[0], "A-START -> B-START -> A-START")
	assert.Says(t, cycles[1], "X-RESTART -> Y-RESTART -> X-RESTART")
}

func TestContradictions(t *testing.T) {
	found, err := stages.Contradictions(rulesOf("A: X; X: B; A-STOP: B-STOP; C: B; B-STOP: C-STOP"), []string{"A", "B", "C"})
	if err != nil {
		t.Fatal(err)
	}
	if got := slices.Collect(found); len(got) != 1 || len(got[0].Start) != 2 || got[0].Stop[0].Blocked != step("A-STOP") {
		t.Errorf("got %v", got)
	}
	found, _ = stages.Contradictions(rulesOf("A: C; C: B; A-STOP: C-STOP; C-STOP: B-STOP"), []string{"A", "B", "C"})
	if got := slices.Collect(found); len(got) != 2 {
		t.Errorf("a chain of two rules gave %v", got)
	}
}
