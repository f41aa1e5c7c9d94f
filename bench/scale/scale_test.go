//go:build linux

package main

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
)

func TestMain(m *testing.M) {
	workers.ServeChild()
	os.Exit(m.Run())
}

func TestEveryFigureIsMeasured(t *testing.T) {
	for _, external := range []bool{false, true} {
		t.Run(fmt.Sprint("external=", external), func(t *testing.T) {
			t.Parallel()
			r, err := run(t.Context(), options{nodes: 3, external: external, lease: 2 * time.Second, window: 500 * time.Millisecond})
			if err != nil {
				t.Fatal(err)
			}
			for name, figure := range map[string]float64{
				"joining": r.joinMedian.Seconds(), "CPU": r.node.cores, "memory": r.node.private, "connections": r.node.sockets,
				"the store's connections": r.store.sockets, "idle traffic": r.idle.MsgsIn, "a name's bytes": r.name.BytesIn,
				"news of a join": r.join.known.Seconds(), "news of a leave": r.leave.known.Seconds(), "news of a crash": r.crash.known.Seconds(),
			} {
				if !(figure > 0) {
					t.Errorf("%s: %v", name, figure)
				}
			}
			var out strings.Builder
			if err := r.print(&out); err != nil || !strings.HasPrefix(out.String(), "3 nodes joined") {
				t.Errorf("printed %q, with error %v", &out, err)
			}
		})
	}
}

func TestTooFewNodes(t *testing.T) {
	if _, err := run(t.Context(), options{nodes: 2, window: time.Second}); err == nil || !strings.Contains(err.Error(), "-nodes") {
		t.Errorf("got %v", err)
	}
}
