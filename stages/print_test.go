package stages_test

import (
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/stages"
)

type writer func(io.Writer, stages.Mode) error

func written(t *testing.T, write writer, mode stages.Mode) string {
	t.Helper()
	var b strings.Builder
	if err := write(&b, mode); err != nil {
		t.Fatal(err)
	}
	return b.String()
}

var (
	dotLine     = regexp.MustCompile(`^ *(digraph plan \{|rankdir=LR;|node \[shape=box\];|subgraph \w+ \{|label="Stage \d+";|\}|\w+ -> \w+;|\w+ \[label="([^"\\]|\\["\\n])*"\];)$`)
	mermaidLine = regexp.MustCompile(`^ *(flowchart LR|subgraph \w+ \["Stage \d+"\]|end|\w+ --> \w+|\w+\["([\pL\p{Nd}_. -]|#\d+;|<br/>)*"\])$`)
)

func FuzzNamesStayText(f *testing.F) {
	for _, name := range []string{"\x1b[2J\x1b]0;x\a", `a"]; b [label="`, `x\`, `\N &lt;`, "a\nend\n", "<b>`*x*`</b> #35; %%{init}%%", "a\tb\u009b\u202e"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		first, second := stages.Step{Role: name, Command: stages.CustomCommand}, stages.Step{Role: name + "2", Command: stages.Abort}
		p, err := stages.NewPlan([]stages.Rule{{Blocked: second, Blocker: first}}, []stages.Node{
			{Role: first.Role, Command: first.Command, Custom: name + "!", Hosts: []string{name}},
			{Role: second.Role, Command: second.Command, Hosts: []string{name, name + "2"}},
		})
		if err != nil {
			return
		}
		for _, mode := range []stages.Mode{stages.Staged, stages.Eager} {
			for pattern, write := range map[*regexp.Regexp]writer{dotLine: p.WriteDOT, mermaidLine: p.WriteMermaid, regexp.MustCompile(`^(STAGE|1|2) `): p.WriteTable} {
				for line := range strings.Lines(written(t, write, mode)) {
					if line = line[:len(line)-1]; !pattern.MatchString(line) || strings.ContainsAny(line, "\x1b\a\r\t\u009b\u202e") {
						t.Errorf("a name broke the line %q", line)
					}
				}
			}
			var got struct{ Stages [][]stages.Node }
			if err := json.Unmarshal([]byte(written(t, p.WriteJSON, mode)), &got); err != nil || got.Stages[0][0].Role != name {
				t.Errorf("JSON gave %v and %v", got, err)
			}
		}
	})
}

func TestPrint(t *testing.T) {
	nodes := nodesOf("A B")
	nodes[0].Hosts, nodes[0].SuccessFactor = strings.Fields("a b c d e f g h"), 0.5
	nodes[1].Hosts = strings.Fields("a b c d e f g h")
	p := mustPlan(t, rulesOf("B: A"), nodes)
	assert.Says(t, written(t, p.WriteTable, stages.Staged), "f and 2 more (4 must succeed)")
	assert.Says(t, written(t, p.WriteJSON, stages.Eager), `"success_factor":0.5,"after":[]`, `"after":["A-START"]`)
	if arrows := strings.Count(written(t, p.WriteDOT, stages.Eager), "->"); arrows != 2*16+1 {
		t.Errorf("16 commands have %d arrows", arrows)
	}
	if got := written(t, mustPlan(t, nil, nil).WriteJSON, stages.Staged); got != "{\"stages\":[]}\n" {
		t.Errorf("an empty plan is %s", got)
	}
	r, w := io.Pipe()
	r.Close()
	for _, write := range []writer{p.WriteTable, p.WriteJSON, p.WriteDOT, p.WriteMermaid} {
		if err := write(w, stages.Staged); !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("a failed write gave %v", err)
		}
	}
}
