package metrics_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/metrics"
)

func Example() {
	node, err := troupe.Start(context.Background(), troupe.Config{Secret: troupe.NewSecret()})
	if err != nil {
		panic(err)
	}
	defer node.Close()

	mux := http.NewServeMux()
	mux.Handle("/metrics", metrics.Handler(node))
	mux.Handle("/healthz", metrics.Health(node))
	mux.Handle("/readyz", metrics.Ready(node))

	w := httptest.NewRecorder()
	mux.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/readyz", nil))
	fmt.Print(w.Code, " ", w.Body)
	// Output: 200 ok
}

// The node's metrics can join those of a registry that you have.
func ExampleCollector() {
	node, err := troupe.Start(context.Background(), troupe.Config{Secret: troupe.NewSecret(), CPUs: 4})
	if err != nil {
		panic(err)
	}
	defer node.Close()

	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.Collector(node))
	families, _ := registry.Gather()
	for _, f := range families {
		if f.GetName() == "troupe_cpus" {
			fmt.Println(f.GetName(), f.GetMetric()[0].GetGauge().GetValue())
		}
	}
	// Output: troupe_cpus 4
}
