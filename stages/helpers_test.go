package stages_test

import (
	"strings"
	"testing"

	"github.com/troupe-go/troupe/stages"
)

// step reads ROLE-COMMAND, or ROLE for its START.
func step(s string) stages.Step {
	if !strings.Contains(s, "-") {
		s += "-START"
	}
	parsed, err := stages.ParseStep(s)
	if err != nil {
		panic(err)
	}
	return parsed
}

// rulesOf reads "A: B C; B: D", in which each key waits for its list.
func rulesOf(text string) []stages.Rule {
	var rules []stages.Rule
	for i, line := range strings.Split(text, ";") {
		key, list, _ := strings.Cut(line, ":")
		for blocker := range strings.FieldsSeq(list) {
			source := stages.Source{File: "rules", Line: i + 1}
			rules = append(rules, stages.Rule{Blocked: step(strings.TrimSpace(key)), Blocker: step(blocker), Source: source})
		}
	}
	return rules
}

func nodesOf(text string) []stages.Node {
	var nodes []stages.Node
	for s := range strings.FieldsSeq(text) {
		nodes = append(nodes, stages.Node{Role: step(s).Role, Command: step(s).Command, Hosts: []string{string(step(s).Command)}})
	}
	return nodes
}

func mustPlan(t testing.TB, rules []stages.Rule, nodes []stages.Node) *stages.Plan {
	t.Helper()
	p, err := stages.NewPlan(rules, nodes)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// layout returns "A B | C", without the suffix of a START.
func layout(p *stages.Plan) string {
	var words []string
	for i, stage := range p.Stages() {
		if i > 0 {
			words = append(words, "|")
		}
		for _, n := range stage {
			words = append(words, strings.TrimSuffix(n.Step().String(), "-START"))
		}
	}
	return strings.Join(words, " ")
}
