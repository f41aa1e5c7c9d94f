//go:build linux

package overload_test

import (
	"context"
	"flag"
	"os"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/internal/nodetest"
	"github.com/troupe-go/troupe/internal/testproc"
	"github.com/troupe-go/troupe/troupetest"
)

var long = flag.Bool("long", false, "keep each overload up for many leases, with the default Config")

const kib, mib = 1 << 10, 1 << 20

type ctx = context.Context

func TestMain(m *testing.M) {
	testproc.Main(nodetest.FromEnv)
	os.Exit(m.Run())
}

// pick returns the figure for this form of the tests.
func pick[T any](short, ifLong T) T {
	if *long {
		return ifLong
	}
	return short
}

// peak returns the most resident memory that the process has had since resetPeak, in MiB.
func peak() int {
	_, rest, _ := strings.Cut(string(assert.Must(os.ReadFile("/proc/self/status"))), "VmHWM:")
	return assert.Must(strconv.Atoi(strings.Fields(rest)[0])) / kib
}

func resetPeak() error {
	debug.FreeOSMemory()
	return os.WriteFile("/proc/self/clear_refs", []byte("5"), 0)
}

// agent acts for the test on a node. It dies if its node is declared dead.
type agent struct{}

var (
	Agent = actors.Define("agent", func(ctx, struct{}) (*agent, error) { return new(agent), nil }, actors.Concurrent(8))
	Ping  = actors.Signal(Agent, "ping", func(*agent, ctx) error { return nil })
)

// world is the test's node n0, and a producer and a consumer in processes of their own.
type world struct {
	ctx                      ctx
	node                     *troupe.Node
	home, producer, consumer actors.Handle[*agent]
}

// arrangements runs fn on embedded nodes and on an external NATS server.
func arrangements(t *testing.T, fn func(t *testing.T, arrangement troupetest.Option, external bool)) {
	t.Run("embedded", func(t *testing.T) { fn(t, troupetest.Durable(), false) })
	t.Run("external", func(t *testing.T) { fn(t, troupetest.External(), true) })
}

// start makes a world with the default timeouts, whose children have env besides.
func start(t *testing.T, arrangement troupetest.Option, env ...string) *world {
	c := troupetest.Start(t, 1, arrangement, troupetest.Configure(func(_ int, cfg *troupe.Config) { cfg.Lease, cfg.LinkTimeout = 0, 0 }))
	env = append(env, slices.DeleteFunc(c.Env(), func(v string) bool {
		return strings.HasPrefix(v, "TROUPE_LEASE=") || strings.HasPrefix(v, "TROUPE_LINK_TIMEOUT=")
	})...)
	w := &world{node: c.Node(0)}
	var cancel func()
	w.ctx, cancel = context.WithTimeout(t.Context(), pick(3*time.Minute, time.Hour))
	t.Cleanup(cancel)
	spawn := func(node string) actors.Handle[*agent] {
		return assert.Must(Agent.Spawn(w.ctx, w.node, struct{}{}, actors.On(node), actors.Named(node)))
	}
	child := func(name string) actors.Handle[*agent] {
		p := testproc.Start(t, append(env, "TROUPE_NAME="+name)...)
		t.Cleanup(func() {
			if !t.Failed() {
				p.Terminate()
				if _, err := p.Wait(); err != nil {
					t.Errorf("closing the %s: %v", name, err)
				}
			}
		})
		troupetest.Eventually(t, name+" has joined", func() bool { return slices.Contains(w.node.Members(), name) })
		return spawn(name)
	}
	w.home, w.consumer, w.producer = spawn("n0"), child("consumer"), child("producer")
	return w
}

// expectNoDeath fails the test if a node has been declared dead. A named actor
// answers only while its node holds the lease that it was spawned under.
func (w *world) expectNoDeath(t *testing.T) {
	t.Helper()
	for _, h := range []actors.Handle[*agent]{w.home, w.producer, w.consumer} {
		if err := Ping.Call(w.ctx, h); err != nil {
			t.Fatalf("%v did not survive: %v", h, err)
		}
	}
}
