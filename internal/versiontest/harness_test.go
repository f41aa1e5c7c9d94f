//go:build unix

// Package versiontest runs two releases of one program in a cluster. The test's
// process is one, and its children are the other: they give the same names other
// types and code. Each change is defined in both directions, under two names.
package versiontest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/internal/nodetest"
	"github.com/troupe-go/troupe/internal/testproc"
	"github.com/troupe-go/troupe/troupetest"
)

const otherRelease = "VERSIONTEST_OTHER_RELEASE"

// other is whether this process plays the release that the tests do not run in.
var other = os.Getenv(otherRelease) != ""

func TestMain(m *testing.M) { nodetest.Main(m, 12) }

const steady, brief = nodetest.Steady, nodetest.Brief

// world is a cluster whose first node is a Client of the test's release.
type world struct {
	*troupetest.Cluster
	t    *testing.T
	ctx  context.Context
	here *troupe.Node
}

func start(t *testing.T, configure ...func(*troupe.Config)) *world {
	t.Helper()
	t.Parallel()
	c := nodetest.Alone.Start(t, troupetest.Durable(), troupetest.Configure(func(i int, cfg *troupe.Config) {
		cfg.Client = i == 0
		for _, fn := range configure {
			fn(cfg)
		}
	}))
	return &world{c, t, nodetest.Guard(t), c.Node(0)}
}

// theirs starts a process of the other release, and waits until the first node knows it.
func (w *world) theirs(name string, env ...string) *testproc.Process {
	w.t.Helper()
	base := append(w.Env(), otherRelease+"=1", "TROUPE_NAME="+name, fmt.Sprint("TROUPE_LEASE=", steady))
	p := testproc.Start(w.t, append(base, env...)...)
	w.meet(name)
	return p
}

// ours starts a node of the test's release.
func (w *world) ours(name string, lease time.Duration) *troupe.Node {
	w.t.Helper()
	node := w.Add(func(cfg *troupe.Config) { cfg.Name, cfg.Lease = name, lease })
	w.meet(name)
	return node
}

func (w *world) meet(name string) {
	troupetest.Eventually(w.t, name+" is known", func() bool { return slices.Contains(w.here.Members(), name) })
}

// quit closes a process, which gives up what it holds at once.
func (w *world) quit(p *testproc.Process) {
	w.t.Helper()
	p.Terminate()
	assert.OK(w.t, assert.ErrOf(p.Wait()))
}

// wantErr checks that err matches kind, and mentions each of texts.
func wantErr(t *testing.T, what string, err, kind error, texts ...string) {
	t.Helper()
	ok := errors.Is(err, kind)
	for _, text := range texts {
		ok = ok && strings.Contains(err.Error(), text)
	}
	if !ok {
		t.Errorf("%s: got error %v; want %q, mentioning %q", what, err, kind, texts)
	}
}
