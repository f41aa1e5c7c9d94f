//go:build unix

package durabletest

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/internal/freeport"
	"github.com/troupe-go/troupe/internal/natstest"
	"github.com/troupe-go/troupe/internal/testproc"
)

const (
	brief  = 2 * time.Second  // the lease of a node that is to crash
	steady = 20 * time.Second // of one that is to outlast everything
)

// fleet is nodes in processes of their own. If it is embedded, "a" has the store.
type fleet struct {
	t               *testing.T
	ctx             context.Context
	secret, dir, ca string
	addr            string
	urls            []string
	lease           time.Duration
	nodes           map[string]*testproc.Process
}

func embeddedFleet(t *testing.T) *fleet { return newFleet(t, begin(t)) }

func newFleet(t *testing.T, ctx context.Context) *fleet {
	return &fleet{t: t, ctx: ctx, secret: troupe.NewSecret(), dir: t.TempDir(), addr: freeport.Addr(), lease: brief, nodes: map[string]*testproc.Process{}}
}

func externalFleet(t *testing.T) *fleet {
	f := embeddedFleet(t)
	f.urls = []string{natstest.Start(t, true)}
	return f
}

func eachFleet(t *testing.T, fn func(*testing.T, *fleet)) {
	t.Parallel()
	t.Run("embedded", func(t *testing.T) { fn(t, embeddedFleet(t)) })
	t.Run("external", func(t *testing.T) { fn(t, externalFleet(t)) })
}

func (f *fleet) start(names ...string) {
	f.t.Helper()
	for _, name := range names {
		f.startWith(name)
	}
}

func (f *fleet) startWith(name string, env ...string) {
	f.t.Helper()
	env = append(env, "TROUPE_NAME="+name, "TROUPE_SECRET="+f.secret, fmt.Sprint("TROUPE_LEASE=", f.lease), "TROUPE_SPILL_DIR="+f.t.TempDir())
	env = append(env, fmt.Sprint("TROUPE_LINK_TIMEOUT=", linkTimeout()))
	switch {
	case f.urls != nil:
		env = append(env, "TROUPE_NATS="+strings.Join(f.urls, ","), caVariable+"="+f.ca)
	case name == "a":
		env = append(env, "TROUPE_LISTEN="+f.addr, "TROUPE_DATA_DIR="+f.dir)
	default:
		env = append(env, "TROUPE_JOIN="+f.addr)
	}
	f.nodes[name] = testproc.Start(f.t, env...)
}

// client starts a node in the test's process that takes no placed work.
func (f *fleet) client(configure ...func(*troupe.Config)) *troupe.Node {
	f.t.Helper()
	cfg := troupe.Config{Client: true, Secret: f.secret, Lease: steady, SpillDir: f.t.TempDir(), NATS: f.urls, NATSOptions: credentials(f.ca)}
	if cfg.LinkTimeout = linkTimeout(); f.urls == nil {
		cfg.Join = []string{f.addr}
	}
	for _, fn := range configure {
		fn(&cfg)
	}
	return startNode(f.t, f.ctx, cfg)
}

func startNode(t *testing.T, ctx context.Context, cfg troupe.Config) *troupe.Node {
	t.Helper()
	if cfg.Logger == nil {
		cfg.Logger = quiet()
	}
	node, err := troupe.Start(ctx, cfg)
	assert.OK(t, err)
	t.Cleanup(node.Kill)
	return node
}

func quiet() *zerolog.Logger {
	log := zerolog.Nop()
	if testing.Verbose() {
		log = zerolog.New(os.Stderr).Level(zerolog.WarnLevel)
	}
	return &log
}
