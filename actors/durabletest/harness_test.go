//go:build unix

// Package durabletest tests durable actors and objects from outside, with real
// processes, disks and NATS servers. It has no code but its tests.
package durabletest

import (
	"context"
	"errors"
	"flag"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/internal/testproc"
	"github.com/troupe-go/troupe/registry/kv"
	"github.com/troupe-go/troupe/transport/broker"
	"github.com/troupe-go/troupe/troupetest"
)

var long = flag.Bool("long", false, "repeat the faults, freeze and restart NATS servers, and fill a mounted disk")

// What a child process is told, besides TROUPE_*.
const (
	serverDirVariable = "DURABLETEST_SERVER_DIR" // be a NATS server, with the files there
	caVariable        = "DURABLETEST_CA"
	limitVariable     = "DURABLETEST_LIMIT_FILES"
)

func TestMain(m *testing.M) {
	testproc.Main(func(ctx context.Context) (io.Closer, error) {
		if dir := os.Getenv(serverDirVariable); dir != "" {
			return runServer(dir)
		}
		if os.Getenv(limitVariable) != "" {
			if err := syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: smallDisk, Max: smallDisk}); err != nil {
				return nil, err
			}
		}
		cfg, err := troupe.ConfigFromEnv()
		if err != nil {
			return nil, err
		}
		cfg.NATSOptions = credentials(os.Getenv(caVariable))
		return troupe.Start(ctx, cfg)
	})
	_ = flag.Set("test.parallel", "100") // see busy
	os.Exit(m.Run())
}

// refused checks that err is target, if that is not nil, and has the texts.
func refused(t *testing.T, err, target error, texts ...string) {
	t.Helper()
	if err == nil || target != nil && !errors.Is(err, target) {
		t.Fatalf("got %v, want an error that is %v", err, target)
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			t.Fatalf("the error lacks %q: %v", text, err)
		}
	}
}

// busy keeps the tests from starving each other's nodes of their leases.
var busy = make(chan struct{}, 5)

// begin makes a test parallel, and returns a context that only a hung test outlasts.
func begin(t *testing.T) context.Context {
	t.Parallel()
	busy <- struct{}{}
	t.Cleanup(func() { <-busy })
	return bounded(t)
}

// beginAtOnce is begin for a test that spends most of a long time waiting.
func beginAtOnce(t *testing.T) context.Context {
	t.Parallel()
	return bounded(t)
}

// linkTimeout outlasts the pauses of a loaded machine. With -long it is the default.
func linkTimeout() time.Duration {
	if *long {
		return 0
	}
	return 8 * time.Second
}

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), 4*time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func noise(n int, seed byte) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data) // it never fails
	return data
}

// world is three nodes in the test's process. The first takes no placed work.
type world struct {
	*troupetest.Cluster
	t    *testing.T
	ctx  context.Context
	here *troupe.Node
}

func newWorld(t *testing.T, opts ...troupetest.Option) *world {
	ctx := begin(t)
	c := troupetest.Start(t, 3, append(opts, troupetest.Configure(func(i int, cfg *troupe.Config) {
		cfg.LinkTimeout = linkTimeout()
		if cfg.Client = i == 0; cfg.Client {
			cfg.Lease = steady
		}
	}))...)
	return &world{c, t, ctx, c.Node(0)}
}

// everywhere runs a test on an embedded store and on an external one.
func everywhere(t *testing.T, fn func(*testing.T, *world)) {
	t.Parallel()
	for name, opt := range map[string]troupetest.Option{"embedded": troupetest.Durable(), "external": troupetest.External()} {
		t.Run(name, func(t *testing.T) { fn(t, newWorld(t, opt)) })
	}
}

// store is a cluster's data bucket, opened beside its nodes.
type store struct {
	*kv.Store
	t     *testing.T
	ctx   context.Context
	close func()
}

// openStore reaches the store of cfg's cluster, or else runs the one in its DataDir.
func openStore(t *testing.T, ctx context.Context, cfg troupe.Config) store {
	t.Helper()
	b, err := broker.Open(ctx, broker.Config{NATS: cfg.NATS, Secret: cfg.Secret, Store: cfg.DataDir != "", DataDir: cfg.DataDir})
	assert.OK(t, err)
	t.Cleanup(b.Close)
	conn, err := kv.Dial(context.Background(), func(_ context.Context, opts ...nats.Option) (*nats.Conn, error) {
		return b.Connect(ctx, strings.Join(cfg.Join, ""), opts...)
	}, nil)
	assert.OK(t, err)
	s, err := kv.Open(ctx, conn, kv.Config{Bucket: "troupe_" + b.Namespace() + "_data"})
	assert.OK(t, err)
	return store{s, t, ctx, b.Close}
}

func (w *world) store() store { return openStore(w.t, w.ctx, w.Config()) }

// revisions returns those of the keys under a prefix.
func (s store) revisions(prefix string) map[string]uint64 {
	s.t.Helper()
	found := map[string]uint64{}
	for it, err := range s.List(s.ctx, prefix) {
		assert.OK(s.t, err)
		found[it.Key] = it.Revision
	}
	return found
}

func (s store) count(prefix string) int { return len(assert.Must(s.Keys(s.ctx, prefix))) }
