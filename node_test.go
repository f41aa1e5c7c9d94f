package troupe_test

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/internal/natstest"
	"github.com/troupe-go/troupe/internal/nodetest"
	"github.com/troupe-go/troupe/troupetest"
)

func TestMain(m *testing.M) { nodetest.Main(m, 8) }

type thing struct{}

var (
	Thing = actors.Define("thing", func(context.Context, int) (*thing, error) { return &thing{}, nil })
	Where = actors.Query(Thing, "where", func(_ *thing, ctx context.Context) (string, error) { return troupe.From(ctx).Name(), nil })
	Fail  = actors.Signal(Thing, "fail", func(*thing, context.Context) error { return ErrSoldOut })
)

// vacantAddr returns a loopback address that this test has just stopped listening at.
func vacantAddr(t *testing.T) string {
	t.Helper()
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	defer l.Close()
	return l.Addr().String()
}

// wantRefusal checks that Start fails by itself, with an error that matches
// want, if that is set, and has each of the texts.
func wantRefusal(t *testing.T, cfg troupe.Config, want error, texts ...string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	cfg.Secret = cmp.Or(cfg.Secret, troupe.NewSecret())
	node, err := troupe.Start(ctx, cfg)
	if err == nil {
		node.Close()
	}
	if err == nil || ctx.Err() != nil || want != nil && !errors.Is(err, want) ||
		slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(err.Error(), text) }) {
		t.Errorf("Start gave %v; want %v with %q", err, want, texts)
	}
}

func bothArrangements(t *testing.T, test func(*testing.T, *troupetest.Cluster)) {
	t.Parallel()
	for name, opts := range map[string][]troupetest.Option{"embedded": nil, "external": {troupetest.External()}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, troupetest.Start(t, 2, opts...))
		})
	}
}

func wantCall(t *testing.T, from *troupe.Node, to string) {
	t.Helper()
	h := must(Thing.Spawn(t.Context(), from, 0, actors.On(to), actors.Named("from "+from.Name())))
	if got, err := Where.Call(t.Context(), h); got != to || err != nil {
		t.Errorf("a call to node %q gave %q, %v", to, got, err)
	}
}

func TestJoinThroughAnyRunningNode(t *testing.T) {
	t.Parallel()
	c := troupetest.Start(t, 2)
	node := c.Add(func(cfg *troupe.Config) { cfg.Join = []string{vacantAddr(t), c.Node(1).Addr()} })
	if got := node.Members(); !slices.Equal(got, []string{"n0", "n1", "n2"}) {
		t.Errorf("when Start returned, the members were %q", got)
	}
	wantCall(t, c.Node(0), "n2")
	must(0, node.Close())
	troupetest.Eventually(t, "n2 has left", func() bool { return len(c.Node(1).Members()) == 2 })
}

func TestAnyTextNamesANode(t *testing.T) {
	bothArrangements(t, func(t *testing.T, c *troupetest.Cluster) {
		for _, name := range []string{"", "a.b *>\r\n/🎭", strings.Repeat("n", 256)} {
			node := c.Add(func(cfg *troupe.Config) { cfg.Name = name })
			if node.Name() == "" || name != "" && node.Name() != name {
				t.Errorf("a node given the name %q has %q", name, node.Name())
			}
			wantCall(t, node, "n1")
			h := must(Thing.Spawn(t.Context(), c.Node(0), 0, actors.On(node.Name())))
			must(0, h.Stop(t.Context()))
		}
	})
}

func TestClustersShareAnExternalServerWithoutMixing(t *testing.T) {
	t.Parallel()
	c := troupetest.Start(t, 1, troupetest.External())
	other := c.Add(func(cfg *troupe.Config) { cfg.Name, cfg.Cluster = "n0", "other.*" })
	for _, node := range []*troupe.Node{c.Node(0), other} {
		wantCall(t, node, "n0")
		if len(node.Members()) != 1 || node.Addr() != "" {
			t.Errorf("the members are %q, and the address %q", node.Members(), node.Addr())
		}
	}
}

func TestDuplicateNodeNameIsRefused(t *testing.T) {
	bothArrangements(t, func(t *testing.T, c *troupetest.Cluster) {
		cfg := c.Config()
		cfg.Name = "n1"
		wantRefusal(t, cfg, troupe.ErrNodeNameTaken, `"n1"`, "Name")
		wantCall(t, c.Node(0), "n1")
	})
}

func TestWrongAddressIsRefusedWithTheRemedy(t *testing.T) {
	t.Parallel()
	node := troupetest.Start(t, 1).Node(0) // which also checks that a failed Start leaves no goroutine
	vacant, plainNATS := vacantAddr(t), natstest.Start(t, false)
	wantRefusal(t, troupe.Config{Join: []string{vacant}}, troupe.ErrRefused, vacant, "check the address")
	wantRefusal(t, troupe.Config{NATS: []string{"nats://" + vacant}}, troupe.ErrRefused, vacant, "check the address")
	wantRefusal(t, troupe.Config{Listen: node.Addr()}, troupe.ErrPortInUse, node.Addr(), "another port")
	wantRefusal(t, troupe.Config{NATS: []string{plainNATS}}, nil, "JetStream", "-js")
	wantRefusal(t, troupe.Config{Join: []string{strings.TrimPrefix(plainNATS, "nats://")}}, nil, "Config.NATS")
}

func TestStartObeysItsContext(t *testing.T) {
	t.Parallel()
	cfg := troupetest.Start(t, 1).Config()
	ctx, cancel := context.WithCancel(t.Context())
	cfg.Dial = func(dial context.Context, _, _ string) (net.Conn, error) {
		cancel()
		<-dial.Done()
		return nil, dial.Err()
	}
	if _, err := troupe.Start(ctx, cfg); !errors.Is(err, context.Canceled) {
		t.Errorf("Start gave %v", err)
	}
}

func TestNodeIsClosedByDefault(t *testing.T) {
	t.Parallel()
	for name, plaintext := range map[string]bool{"TLS": false, "Plaintext": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := troupetest.Start(t, 2, troupetest.Configure(func(_ int, cfg *troupe.Config) { cfg.Plaintext = plaintext }))
			for _, node := range c.Nodes() {
				if host, _, _ := net.SplitHostPort(node.Addr()); !net.ParseIP(host).IsLoopback() {
					t.Fatalf("the node listens at %s", node.Addr())
				}
				if nc, err := nats.Connect(node.Addr()); err == nil {
					nc.Close()
					t.Error("a NATS client with no credentials was admitted")
				}
			}
			wrong, mixed, foreign := c.Config(), c.Config(), c.Config()
			wrong.Secret, mixed.Plaintext, foreign.Cluster = troupe.NewSecret(), !plaintext, "other"
			wantRefusal(t, wrong, troupe.ErrWrongSecret, "same Config.Secret")
			wantRefusal(t, mixed, nil, "Config.Plaintext")
			wantRefusal(t, foreign, nil, "Config.Cluster")
			wantCall(t, c.Node(0), "n1")
		})
	}
}

func TestFromIsNilOutsideAnActor(t *testing.T) {
	if node := troupe.From(t.Context()); node != nil {
		t.Errorf("From gave %v", node)
	}
}
