package metrics_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/metrics"
	"github.com/troupe-go/troupe/objects"
	"github.com/troupe-go/troupe/tasks"
	"github.com/troupe-go/troupe/troupetest"
)

const awkward = `say "hi" \ {é}`

type door struct{}

var (
	Door  = actors.Define("door", func(context.Context, int) (*door, error) { return &door{}, nil })
	Knock = actors.Command(Door, "knock", func(_ *door, _ context.Context, fail bool) error {
		if fail {
			return errors.New("locked")
		}
		return nil
	})
	Echo = tasks.Define(awkward, func(_ context.Context, n int) (int, error) { return n, nil })
)

func get(h http.Handler) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	return w
}

func scrape(node *troupe.Node) map[string]*dto.MetricFamily {
	parser := expfmt.NewTextParser(model.LegacyValidation)
	return assert.Must(parser.TextToMetricFamilies(get(metrics.Handler(node)).Body))
}

// sum adds up the counters and gauges of a family.
func sum(f *dto.MetricFamily) (total float64) {
	for _, m := range f.GetMetric() {
		total += m.GetCounter().GetValue() + m.GetGauge().GetValue()
	}
	return total
}

func TestPrometheusReadsThem(t *testing.T) {
	t.Parallel()
	c, ctx := troupetest.Start(t, 2), t.Context()
	owner, worker := c.Node(0), c.Node(1)
	for i := range 10 {
		h := assert.Must(Door.Spawn(ctx, owner, 0, actors.On("n1"), actors.Named(fmt.Sprint("door ", i))))
		if err := Knock.Call(ctx, h, i < 3); (err != nil) != (i < 3) {
			t.Fatal(err)
		}
		assert.Must(Echo.Go(ctx, owner, i, tasks.On("n1")).Get(ctx))
	}
	defer assert.Must(objects.Put(ctx, worker, make([]byte, 1<<20))).Release()
	troupetest.Eventually(t, "the messages are counted", func() bool { return sum(scrape(worker)["troupe_actor_messages_total"]) == 10 })

	got := scrape(worker)
	for name, want := range map[string]float64{
		"actors": 10, "actor_errors_total": 3, "task_runs_total": 10, "task_errors_total": 0, "tasks_finished_total": 0, "objects_owned": 1, "node_ready": 1,
	} {
		if f := got["troupe_"+name]; len(f.GetMetric()) != 1 || sum(f) != want {
			t.Errorf("%s is %v, want one series of %v", name, f, want)
		}
	}
	if sum(got["troupe_links"]) == 0 || sum(got["troupe_object_memory_bytes"]) < 1<<20 || sum(got["go_goroutines"]) == 0 {
		t.Errorf("links, memory or goroutines are missing: %v", got)
	}
	if n := sum(scrape(owner)["troupe_tasks_finished_total"]); n != 10 {
		t.Errorf("the owner finished %v tasks", n)
	}
	timed := got["troupe_task_duration_seconds"].GetMetric()[0]
	h := timed.GetHistogram()
	if timed.GetLabel()[0].GetValue() != awkward || h.GetSampleCount() == 0 || h.GetSampleSum() <= 0 ||
		h.GetBucket()[0].GetUpperBound() != 1e-6 || h.GetBucket()[26].GetCumulativeCount() != h.GetSampleCount() {
		t.Errorf("the histogram is %v", timed)
	}

	strict := prometheus.NewPedanticRegistry()
	for _, n := range c.Nodes() {
		prometheus.WrapRegistererWith(prometheus.Labels{"addr": n.Addr()}, strict).MustRegister(metrics.Collector(n))
	}
	if problems := assert.Must(promlint.NewWithMetricFamilies(assert.Must(strict.Gather())).Lint()); len(problems) > 0 {
		t.Error(problems)
	}
	manual := string(assert.Must(os.ReadFile("../docs/observing.md")))
	for _, name := range slices.Sorted(maps.Keys(got)) {
		if short, ours := strings.CutPrefix(name, "troupe_"); ours && !strings.Contains(manual, "`"+short+"`") {
			t.Errorf("docs/observing.md does not have %s", short)
		}
	}
}

func TestProbes(t *testing.T) {
	t.Parallel()
	c := troupetest.Start(t, 3)
	expect := func(node *troupe.Node, what string, health, ready int) {
		t.Helper()
		troupetest.Eventually(t, what, func() bool { return get(metrics.Ready(node)).Code == ready })
		if got := get(metrics.Health(node)).Code; got != health {
			t.Errorf("%s: health is %d", what, got)
		}
		if got := get(metrics.Handler(node)).Code; got != http.StatusOK {
			t.Errorf("%s: metrics are %d", what, got)
		}
	}
	expect(c.Node(1), "a running node", 200, 200)
	c.Kill(c.Node(2))
	expect(c.Node(2), "a killed node", 503, 503)
	c.Cut(c.Node(1))
	expect(c.Node(1), "a node whose lease has run out", 200, 503)
	c.Heal(c.Node(1))
	expect(c.Node(1), "a node that is back", 200, 200)
}
