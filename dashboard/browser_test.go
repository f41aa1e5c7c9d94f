package dashboard

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/stages/agent"
	"github.com/troupe-go/troupe/tasks"
	"github.com/troupe-go/troupe/troupetest"
)

const markup = `<img src=x onerror=alert(1)>`

type room struct{}

var (
	roomType = actors.Define("room", func(context.Context, int) (*room, error) { return &room{}, nil })
	double   = tasks.Define("double", func(_ context.Context, n int) (int, error) { return 2 * n, nil })
	explode  = tasks.Define("explode", func(context.Context, int) (int, error) { panic(markup) })
	stall    = tasks.Define("stall", func(ctx context.Context, _ int) (int, error) {
		<-ctx.Done()
		return 0, ctx.Err()
	})
)

// patient keeps a node a member however long it is cut off or starved.
func patient(_ int, cfg *troupe.Config) { cfg.Lease, cfg.LinkTimeout = time.Minute, 20*time.Second }

func findChromium(t *testing.T) string {
	if path := os.Getenv("TROUPE_CHROMIUM"); path != "" {
		return path
	}
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	t.Skip("no Chromium: put it on PATH, or set TROUPE_CHROMIUM to its path")
	return ""
}

// dumpDOM returns a page after its scripts have run. The budget is virtual time,
// which stands still during requests, so a slow machine does not shorten it.
func dumpDOM(t *testing.T, chromium, url string) (dom, log string) {
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--user-data-dir=" + t.TempDir(),
		"--enable-logging=stderr", "--virtual-time-budget=600000", "--dump-dom",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // it does not start as root otherwise
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	cmd, stderr := exec.CommandContext(ctx, chromium, append(args, url)...), new(strings.Builder)
	cmd.Stderr, cmd.WaitDelay = stderr, 10*time.Second
	out, err := cmd.Output()
	if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		t.Fatalf("%s: %v\n%s", chromium, err, stderr)
	}
	return string(out), stderr.String()
}

// tour is added to the page, so that one browser sees every view. It visits each
// address in turn, and leaves a copy of what was drawn, between two <hr>.
const tour = `
const main = document.querySelector('main'), view = document.getElementById('view');
const copies = document.createElement('div');
for (const [hash, ready] of %s) {
  view.replaceChildren();
  location.hash = hash;
  while (!ready.split('|').every(text => main.textContent.includes(text))) await new Promise(done => setTimeout(done, 50));
  copies.append(document.createElement('hr'), main.cloneNode(true));
  document.body.append(copies);
}
document.getElementById('pause').click(); // so that the rest of the budget passes at once
`

func TestPageInABrowser(t *testing.T) {
	t.Parallel()
	chromium := findChromium(t)
	c := troupetest.Start(t, 1, troupetest.Configure(patient), troupetest.Configure(func(_ int, cfg *troupe.Config) {
		cfg.CPUs, cfg.Labels = 4, map[string]string{"zone": markup}
	}))
	node := c.Node(0)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()

	for i := range 60 {
		assert.Must(roomType.Spawn(ctx, node, 0, actors.Named(fmt.Sprintf("%s %02d", markup, i))))
	}
	stalled := stall.Go(ctx, node, 0)
	defer stalled.Release()
	waiting := double.Then(ctx, node, stalled, tasks.Label("for", markup))
	defer waiting.Release()
	if _, err := explode.Go(ctx, node, 0).Get(ctx); err == nil {
		t.Fatal("the task did not fail")
	}
	failedRun := agent.RunStatus{ID: "run", Command: "START", State: agent.Failed, Started: time.Now(), Stages: []agent.StageStatus{{
		Steps: []agent.StepStatus{{Role: "DB", Quorum: 1, Hosts: []agent.HostStatus{{Host: "n0", State: agent.Failed, Error: markup}}}},
	}}}

	text := html.EscapeString(markup)
	stops := []struct {
		hash string
		want []string // the first is awaited, and may be several with | between
	}{
		{"#/nodes", []string{"Goroutines", "zone=" + text}},
		{"#/", []string{"Actor types and functions|Task timeline", "Task rate", "CPUs held", ">explode<"}},
		{"#/actors?match=IMG&offset=50", []string{"51–60 of 60", text + " 59"}},
		{"#/tasks?state=arguments", []string{"Why it waits", "waits for object", `from "stall"`, "for=" + text, "browser_test.go"}},
		{"#/timeline", []string{"failed or interrupted", `class="span bad"`}},
		{"#/objects?state=pending", []string{"Stored on", waiting.ID().String()}},
		{"#/lineage?id=" + waiting.ID().String(), []string{"1 ancestor", ">stall</text>", ">double</text>", `class="edge"`}},
		{"#/plans", []string{"Stage 1", ">DB<", "1 failed", text}},
		{"#/failures?state=task", []string{"Recent failures|explode", text, "browser_test.go"}},
		{"#/actors?node=" + markup, []string{"the nodes are", text}},
	}
	route := "["
	for _, stop := range stops {
		route += fmt.Sprintf("[%q, %q],", stop.hash, stop.want[0])
	}
	d, mux := open(t, node), http.NewServeMux()
	mux.Handle("/ops/", d)
	mux.HandleFunc("/ops/assets/app.js", func(w http.ResponseWriter, r *http.Request) {
		d.ServeHTTP(w, r)
		fmt.Fprintf(w, "{"+tour+"}", route+"]")
	})
	mux.HandleFunc("/ops/api/plans", func(w http.ResponseWriter, r *http.Request) {
		_ = json.NewEncoder(w).Encode(summarize([]agent.RunStatus{failedRun}, assert.Must(parseQuestion("plans", r.URL.Query()))))
	})
	server := httptest.NewServer(mux)
	defer server.Close()

	dom, log := dumpDOM(t, chromium, server.URL+"/ops/?"+withToken)
	for line := range strings.Lines(log) {
		if strings.Contains(line, ":CONSOLE") {
			t.Errorf("the page logged %s", line)
		}
	}
	copies := strings.Split(dom, "<hr>")
	if len(copies) != len(stops)+1 {
		t.Fatalf("the browser got through %d views, and shows:\n%s", len(copies)-1, copies[0])
	}
	for i, stop := range stops {
		for _, want := range stop.want[1:] {
			if !strings.Contains(copies[i+1], want) {
				t.Errorf("%s has no %q:\n%s", stop.hash, want, copies[i+1])
			}
		}
		if strings.Contains(copies[i+1], `<img src="x"`) {
			t.Errorf("%s turned text into an element", stop.hash)
		}
	}
}
