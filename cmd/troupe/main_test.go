//go:build unix

package main

import (
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/objects"
	"github.com/troupe-go/troupe/state"
	"github.com/troupe-go/troupe/tasks"
)

func TestActors(t *testing.T) {
	sh, ctx := newShell(t), t.Context()
	first := sh.node("first")
	// The node's own variables must not disturb a command beside it.
	sh = sh.with("TROUPE_JOIN="+first.addr, "TROUPE_LISTEN="+first.addr, "TROUPE_NAME=first")
	here := driver(t, first.addr)
	for _, name := range []string{"hits", "fragile", hostile} {
		assert.Must(counterType.Spawn(ctx, here, 40, actors.Named(name), actors.On("first")))
	}

	sh.prints("call hits add 2", "42")
	sh.prints("call -- hits add -3", "39")
	sh.prints("call hits add -", "139")
	if got := decoded[string](sh, "call hits shout"); got != hostile {
		t.Errorf("the result is %q", got)
	}
	sh.prints("actors", "hits counter first idle 0", `<b>\u001b[2J\u0007\u009b\u202e counter`)
	sh.with("TROUPE_LIMIT=1").prints("actors", "1 of 3 rows: --offset 1")
	if page := decoded[state.Page[state.Actor]](sh, "actors --match <B> --json"); len(page.Rows) != 1 || page.Rows[0].Name != hostile {
		t.Errorf("got %+v", page)
	}
	sh.prints("__complete stop h", "hits :4")

	sh.refuses(`call hits add "two"`, "add takes a int")
	sh.refuses("call hits sub 1", `"add"`)
	sh.refuses("call hits fail", `no; <b>\u001b`)
	sh.refuses("call fragile panic", "failures --full")
	sh.prints("failures", "first crash", "boom")
	sh.prints("failures --full", "harness_test.go:")
	sh.prints("stop hits", "stopped hits")
	sh.refuses("call hits add 1", "`troupe actors` lists the names")
	sh.refuses("actors --node nobody", `"first"`)
	sh.refuses("actors --state asleep", `"idle"`)
	sh.with("TROUPE_SECRET="+strings.TrimSpace(sh.prints("secret"))).refuses("status", "TROUPE_SECRET")
}

func TestTasksAndObjects(t *testing.T) {
	sh, ctx := newShell(t), t.Context()
	first := sh.node("first")
	sh = sh.with("TROUPE_JOIN=" + first.addr)
	here := driver(t, first.addr)
	const quick = 20
	var refs []objects.Ref[int]
	for i := range quick {
		refs = append(refs, double.Go(ctx, here, i))
	}
	assert.Must(objects.GetAll(ctx, refs))
	large := assert.Must(objects.Put(ctx, here, make([]byte, 3<<20)))
	defer large.Release()
	stuck := hang.Go(ctx, here, 0)
	defer double.Then(ctx, here, stuck).Release()
	awaitRunning(t, here)

	sh.prints("tasks", "hang running 1 driver first", "double arguments", "main_test.go:")
	if page := decoded[state.Page[state.Task]](sh, "tasks --state arguments --json"); len(page.Rows) != 1 || page.Rows[0].Why == "" {
		t.Errorf("got %+v", page)
	}
	sh.prints("objects --limit 1", large.ID().String()+" ready 3.0 MiB driver driver driver (1)", "main_test.go:")
	sh.prints("status", "driver client", "first ready "+first.addr)

	type event struct {
		Name, Ph          string
		Ts, Dur, Pid, Tid int
		Args              struct{ Name, Then string }
	}
	trace := decoded[struct{ TraceEvents []event }](sh, "timeline")
	nodes, busyUntil, count := map[int]string{}, map[[2]int]int{}, map[string]int{}
	for _, e := range trace.TraceEvents {
		switch thread := [2]int{e.Pid, e.Tid}; e.Ph {
		case "M":
			nodes[e.Pid] = e.Args.Name
		case "X":
			if e.Ts < busyUntil[thread] {
				t.Errorf("%+v overlaps the slice before it", e)
			}
			busyUntil[thread] = e.Ts + e.Dur
		}
		count[e.Name+" on "+nodes[e.Pid]+": "+e.Args.Then]++
	}
	if count["double on first: finished"] != quick || count["hang on first: unfinished"] != 1 || count["double waits (arguments) on driver: unfinished"] != 1 {
		t.Errorf("the trace has %v", count)
	}
	file := filepath.Join(t.TempDir(), "trace.json")
	if out := sh.with("TROUPE_OUTPUT=" + file).prints("timeline --match hang"); out != "" || !strings.Contains(string(assert.Must(os.ReadFile(file))), `"hang"`) {
		t.Errorf("the trace is not in its file, or is printed too: %q", out)
	}

	// The task never ends, so the node drains until it is told again.
	_ = first.Process.Signal(syscall.SIGTERM)
	first.after("draining")
	_ = first.Process.Signal(syscall.SIGTERM)
	first.exits(1, "before it had drained")
}

func awaitRunning(t *testing.T, h tasks.Host) {
	for range time.Tick(time.Millisecond) {
		for _, task := range tasks.List(h) {
			if task.State.String() == "running" {
				return
			}
		}
		if deadline, ok := t.Deadline(); ok && time.Until(deadline) < time.Second {
			t.Fatal("no task is running")
		}
	}
}

func TestNodesDrain(t *testing.T) {
	sh := newShell(t)
	first := sh.with("TROUPE_DASHBOARD_TOKEN=a-token-for-the-test-0123456789").node("first", "--dashboard", ":0")
	board := assert.Must(url.Parse(first.after("dashboard: ")))
	reply := assert.Must(http.Get("http://" + board.Host + "/readyz"))
	_, _ = io.Copy(io.Discard, reply.Body)
	reply.Body.Close()
	if reply.StatusCode != http.StatusOK || board.Hostname() != "127.0.0.1" || !strings.Contains(board.String(), "a-token-for-the-test") {
		t.Errorf("%v answers %s", board, reply.Status)
	}
	sh.refuses("node --dashboard "+board.Host, "give another address")
	sh.refuses("node --listen "+first.addr, "port in use")

	sh = sh.with("TROUPE_JOIN=" + first.addr)
	second, third := sh.node("second"), sh.node("third")
	sh.prints("__complete drain s", "second :4")
	sh.refuses("drain fourth", `"third"`)
	sh.prints("drain second", "second has left")
	second.exits(0, "drained")
	_ = third.Process.Signal(syscall.SIGTERM)
	third.exits(0, "drained")
	if out := sh.prints("status --json", `"name":"first"`); strings.Contains(out, `"second"`) || strings.Contains(out, `"third"`) {
		t.Errorf("the cluster has %s", out)
	}
	sh.prints("drain first", "first has left")
	first.exits(0, "drained")
}

func TestSilentNode(t *testing.T) {
	sh := newShell(t)
	sh = sh.with("TROUPE_JOIN=" + sh.node("first").addr)
	frozen := sh.node("frozen")
	_ = frozen.Process.Signal(syscall.SIGSTOP)
	assert.Must(syscall.Wait4(frozen.Process.Pid, nil, syscall.WUNTRACED, nil))
	sh.prints("status", "frozen not answering")
	sh.prints("actors --json", `"missing":[`, "node frozen did not answer")
	sh.refuses("status --timeout 100ms --join "+frozen.addr, "check the address")
}

func TestBench(t *testing.T) {
	sh := newShell(t).with("TROUPE_DURATION=10ms")
	sh.prints("bench", "node private", "calls/s", "MiB/s")
	sh = sh.with("TROUPE_JOIN=" + sh.node("first").addr)
	got := decoded[struct {
		Node string
		Rows []map[string]any
	}](sh, "bench --json")
	if got.Node != "first" || len(got.Rows) != 6 || got.Rows[5]["per_second"].(float64) <= 0 {
		t.Errorf("got %+v", got)
	}
	for _, listing := range []string{"actors", "tasks", "objects"} {
		sh.prints(listing+" --json", `"rows":[]`)
	}
}

func TestBadInput(t *testing.T) {
	sh := newShell(t)
	gone := sh.node("gone")
	_ = gone.Process.Signal(os.Interrupt)
	gone.exits(0, "drained")
	for line, want := range map[string]string{
		"status":                         "give --join",
		"status --join " + gone.addr:     "check the address",
		"status --join nowhere":          "host:port",
		"status --timeout -1s --join :1": "negative",
		"stauts":                         "try status",
		"actors --" + hostile:            "see troupe actors --help",
		"actors hits":                    "--match",
		"actors --limit 0":               "from 1 to",
		"call hits":                      "a method",
		"call hits add -1":               "put -- before",
		"bench --duration 0s":            "too short",
	} {
		sh.refuses(line, want)
	}
	sh.with("TROUPE_LIMIT=many").refuses("tasks", `TROUPE_LIMIT="many"`)
}

func TestVariables(t *testing.T) {
	const shop = "../../stages/ambari/testdata/shop/"
	sh := newShell(t).with("TROUPE_RULES="+shop+"rules.json", "TROUPE_BLUEPRINT="+shop+"blueprint.json",
		"TROUPE_CLUSTER_TEMPLATE="+shop+"cluster.json", "TROUPE_CLUSTER=a-name", "TROUPE_JSON=TRUE", "TROUPE_MERMAID=false")
	sh.with("TROUPE_SERVICE=DB, CACHE").prints("plan START", `"role":"CACHE"`, `"hosts":["d1"]`)
	sh.prints("plan START --dot", "digraph")
	sh.prints("plan START --json=false", "STAGE ROLE")
	sh.prints("why API-START", "waits for")
	sh.prints("lint", "0 errors")
	sh.prints("version", `"go":"go1.`)
	sh.prints("help status", "Examples:", "[$TROUPE_JOIN]", "[$TROUPE_CLIENT_LISTEN]")
	sh.prints("completion bash", "__complete")
}
