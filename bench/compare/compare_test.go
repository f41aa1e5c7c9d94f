package compare

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/troupe-go/troupe/bench/measure"
)

// viaWorker takes its figure from a real worker process.
func viaWorker(ctx context.Context, env *measure.Env) (measure.Result, error) {
	addr, err := env.StartWorker(ctx, "echo", "3000")
	value, _ := strconv.ParseFloat(addr, 64)
	return measure.Result{Value: value, P50: 12.5, P99: 2500}, err
}

var suite = measure.Suite{
	Peer: "ours",
	Rows: []measure.Row{
		{Name: "rate", Unit: "ops/s", Run: viaWorker},
		{Name: "size", Unit: "bytes", Run: viaWorker},
		{Name: "quadratic", Unit: "ops/s", Sized: true, Run: func(_ context.Context, env *measure.Env) (measure.Result, error) {
			return measure.Result{Value: 100 / float64(env.Size(1))}, nil
		}},
		{Name: "broken", Run: func(context.Context, *measure.Env) (measure.Result, error) {
			return measure.Result{}, errors.New("fails on purpose")
		}},
	},
	Workers: map[string]measure.Worker{"echo": func(_ context.Context, arg string, serve func(string)) error {
		serve(arg)
		return nil
	}},
}

func TestMain(m *testing.M) {
	suite.ServeChild()
	os.Setenv("GORACE", "atexit_sleep_ms=0")
	m.Run()
}

func TestTableWithPeer(t *testing.T) {
	runs := 0
	peer := &Peer{Prepare: func(context.Context, string, []string) (Runner, error) {
		return func(context.Context, string, measure.Options) (measure.Result, error) {
			runs++
			return measure.Result{Peer: "theirs", Value: []float64{1, 9e6, 1500}[runs%3]}, nil
		}, nil
	}}
	var out strings.Builder
	err := run(t.Context(), suite, map[string]Target{"rate": {peer, 2, 4}, "size": {Peer: peer}}, []string{"rate", "size", "-peers"}, &out)
	want := "row value unit p50 p99 p99.9 peer value ratio first final " +
		"rate 3k ops/s 12.5µs 2.5ms - theirs 1.5k 2.00x 2x met 4x missed " +
		"size 3k bytes 12.5µs 2.5ms - theirs 1.5k 0.50x - -"
	if err != nil || strings.Join(strings.Fields(out.String()), " ") != want {
		t.Errorf("got %v and\n%s", err, &out)
	}
}

func TestGrowthWithoutAnAbsentPeer(t *testing.T) {
	peer := &Peer{Prepare: func(context.Context, string, []string) (Runner, error) { return nil, errAbsent }}
	var out strings.Builder
	err := run(t.Context(), suite, map[string]Target{"quadratic": {Peer: peer}}, []string{"rate", "quadratic", "-peers", "-runs=1", "-scale=10"}, &out)
	want := "row value unit p50 p99 p99.9 growth peer value ratio first final " +
		"rate 3k ops/s 12.5µs 2.5ms - - quadratic 100 ops/s - - - 100.0x"
	if err != nil || strings.Join(strings.Fields(out.String()), " ") != want {
		t.Errorf("got %v and\n%s", err, &out)
	}
}

func TestJSONAndProfilesPastABrokenRow(t *testing.T) {
	prefix := filepath.Join(t.TempDir(), "cpu")
	var out strings.Builder
	err := run(t.Context(), suite, nil, []string{"-json", "-cpuprofile", prefix, "broken", "rate"}, &out)
	want := `{"peer":"ours","row":"rate","value":3000,"unit":"ops/s","p50_us":12.5,"p99_us":2500}` + "\n"
	if err == nil || !strings.Contains(err.Error(), "broken") || out.String() != want {
		t.Errorf("got %v and %s", err, &out)
	}
	for _, role := range []string{"driver", "worker1"} {
		if data, err := os.ReadFile(prefix + ".ours.rate." + role + ".pprof"); len(data) == 0 {
			t.Errorf("no profile of the %s: %v", role, err)
		}
	}
}

func TestBadArguments(t *testing.T) {
	for arg, want := range map[string]string{"nope": "rate size quadratic broken", "-time=0s": "positive", "-runs=-1": "positive", "-scale=0": "positive"} {
		if _, err := parse(suite, []string{arg}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", arg, err)
		}
	}
}
