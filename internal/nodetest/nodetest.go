// Package nodetest has what the suites that run whole nodes share: their
// TestMain, and the arrangements on which they repeat a test.
package nodetest

import (
	"context"
	"flag"
	"runtime/debug"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/testproc"
	"github.com/troupe-go/troupe/troupetest"
)

const (
	// Steady is a lease or a timeout that no loaded machine outlasts.
	Steady = 30 * time.Second
	// Brief is one that a test waits out.
	Brief = 2 * time.Second
)

// FromEnv starts the node of a child process.
func FromEnv(ctx context.Context) (*troupe.Node, error) {
	cfg, err := troupe.ConfigFromEnv()
	if err != nil {
		return nil, err
	}
	return troupe.Start(ctx, cfg)
}

// Main is the TestMain of a suite whose child processes are plain nodes. Tests
// mostly wait for leases and timeouts, so more run in parallel than there are cores.
func Main(m *testing.M, parallel int) {
	testproc.Main(FromEnv)
	_ = flag.Set("test.parallel", strconv.Itoa(parallel))
	m.Run()
}

// Race reports whether the tests were built with the race detector.
func Race() bool {
	info, _ := debug.ReadBuildInfo()
	return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// Each changes the Config of every node.
func Each(fn func(*troupe.Config)) troupetest.Option {
	return troupetest.Configure(func(_ int, cfg *troupe.Config) { fn(cfg) })
}

// Only changes the Config of one node.
func Only(node int, fn func(*troupe.Config)) troupetest.Option {
	return troupetest.Configure(func(i int, cfg *troupe.Config) {
		if i == node {
			fn(cfg)
		}
	})
}

// Mortal gives the second node a lease that a test can wait out.
var Mortal = Only(1, func(cfg *troupe.Config) { cfg.Lease = Brief })

// Arrangement is a shape of cluster.
type Arrangement struct {
	Name    string
	Nodes   int
	Options []troupetest.Option
}

// The arrangements on which a promise must hold.
var (
	Alone    = Arrangement{"one node", 1, nil}
	Embedded = Arrangement{"embedded", 3, nil}
	External = Arrangement{"external", 3, []troupetest.Option{troupetest.External()}}

	Everywhere = []Arrangement{Alone, Embedded, External}
	Apart      = []Arrangement{Embedded, External}
)

// Start starts a cluster in which no lease or link times out unless opts say so.
func (a Arrangement) Start(t *testing.T, opts ...troupetest.Option) *troupetest.Cluster {
	t.Helper()
	patient := Each(func(cfg *troupe.Config) { cfg.Lease, cfg.LinkTimeout = Steady, Steady/3 })
	return troupetest.Start(t, a.Nodes, slices.Concat([]troupetest.Option{patient}, a.Options, opts)...)
}

// Run has a parallel subtest for each arrangement.
func Run(t *testing.T, where []Arrangement, test func(*testing.T, Arrangement)) {
	for _, a := range where {
		t.Run(a.Name, func(t *testing.T) {
			t.Parallel()
			test(t, a)
		})
	}
}

// Guard returns a context that ends a test that hangs. It allows for a whole test of many
// steps, under the race detector, on two cores that two dozen others share.
func Guard(t *testing.T) context.Context { return Within(t, 4*Steady) }

// Within returns a context that ends after d, or with the test.
func Within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}
