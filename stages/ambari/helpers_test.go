package ambari_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/stages"
	"github.com/troupe-go/troupe/stages/ambari"
)

// A tree is the content of files by path. Its stack is stacks/S/2, unless it has rules.json.
type tree map[string]string

const (
	v1, v2 = "stacks/S/1/", "stacks/S/2/"
	meta   = "metainfo.xml"
	order  = "role_command_order.json"
)

func (files tree) write(t testing.TB) ambari.Files {
	t.Helper()
	dir := t.TempDir()
	path := func(name string) string {
		if _, ok := files[name]; !ok {
			return ""
		}
		return filepath.Join(dir, name)
	}
	for name, text := range files {
		if err := os.MkdirAll(filepath.Dir(path(name)), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path(name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	f := ambari.Files{Stack: filepath.Join(dir, v2), Blueprint: path("blueprint.json"), Template: path("cluster.json")}
	if rules := path("rules.json"); rules != "" {
		f.Stack, f.Rules = "", []string{rules}
	}
	return f
}

func load(t testing.TB, f ambari.Files) *ambari.Cluster {
	t.Helper()
	c, err := ambari.Load(f)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func tag(name string, content ...string) string {
	return "<" + name + ">" + strings.Join(content, "") + "</" + name + ">"
}

func extends(parent string) string { return tag("metainfo", tag("extends", parent)) }

// service returns a metainfo.xml with one service.
func service(name string, content ...string) string {
	return tag("metainfo", tag("services", tag("service", tag("name", name), strings.Join(content, ""))))
}

func component(name string, content ...string) string {
	return tag("components", tag("component", tag("name", name), strings.Join(content, "")))
}

// components declares a component for each word. Those that end in _CLIENT are clients.
func components(names string) (xml string) {
	for name := range strings.FieldsSeq(names) {
		category := "MASTER"
		if strings.HasSuffix(name, "_CLIENT") {
			category = "CLIENT"
		}
		xml += component(name, tag("category", category))
	}
	return xml
}

// blueprint has a group g1, g2... for each list of components.
func blueprint(groups ...string) string {
	var list []string
	for i, g := range groups {
		list = append(list, fmt.Sprintf(`{"name": "g%d", "components": [{"name": "%s"}]}`, i+1, strings.Join(strings.Fields(g), `"}, {"name": "`)))
	}
	return `{"host_groups": [` + strings.Join(list, ",\n") + `]}`
}

func full(step string) string {
	if !strings.Contains(step, "-") {
		step += "-START"
	}
	return step
}

// section turns "A: B C; B-STOP: A-STOP" into JSON. A bare role stands for its START.
func section(name, text string) string {
	var keys []string
	for line := range strings.SplitSeq(text, ";") {
		key, list, _ := strings.Cut(strings.TrimSpace(line), ":")
		blockers := []string{}
		for b := range strings.FieldsSeq(list) {
			blockers = append(blockers, full(b))
		}
		encoded, _ := json.Marshal(blockers)
		keys = append(keys, fmt.Sprintf("%q: %s", full(key), encoded))
	}
	return fmt.Sprintf("%q: {%s}", name, strings.Join(keys, ",\n"))
}

func rules(text string, sections ...string) string {
	return "{" + strings.Join(append([]string{section("general_deps", text)}, sections...), ",\n") + "}"
}

func short(s stages.Step) string { return strings.TrimSuffix(s.String(), "-START") }

// layout returns "A@g1 B@g1,g2 | C@g2", without the suffix of a START.
func layout(t *testing.T, c *ambari.Cluster, req ambari.Request) string {
	t.Helper()
	p, err := c.Plan(req)
	if err != nil {
		t.Fatal(err)
	}
	var all []string
	for _, stage := range p.Stages() {
		var words []string
		for _, n := range stage {
			words = append(words, short(n.Step())+"@"+strings.Join(n.Hosts, ","))
		}
		all = append(all, strings.Join(words, " "))
	}
	return strings.Join(all, " | ")
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func mustContain(t *testing.T, got any, wants ...string) {
	t.Helper()
	assert.Says(t, filepath.ToSlash(fmt.Sprint(got)), wants...)
}

var start = ambari.Request{Command: stages.Start}
