//go:build linux

package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"flag"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/objects"
	"github.com/troupe-go/troupe/tasks"
	"github.com/troupe-go/troupe/troupetest"
)

var outages = flag.Bool("outages", false, "also unplug and renumber the hosts in network namespaces")

const token = "the-dashboards-token"

var (
	fill = tasks.Define("fill", func(ctx context.Context, n int) ([]byte, error) {
		return bytes.Repeat([]byte(troupe.From(ctx).Name()), n), nil
	})
	tally = tasks.Define("tally", func(ctx context.Context, b []byte) (string, error) {
		return fmt.Sprintf("%s read %d of %s", troupe.From(ctx).Name(), bytes.Count(b, b[:1]), b[:1]), nil
	})
)

func init() { programs["tour"] = tour }

// tour is a user's program. It starts a counter on c, and passes a large value between each pair of hosts.
func tour() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	node, err := troupe.Start(ctx, assert.Must(troupe.ConfigFromEnv()))
	if err != nil {
		return err
	}
	defer node.Close()
	if _, err := counterType.GetOrSpawn(ctx, node, "hits", 0, actors.On("c")); err != nil {
		return err
	}
	var reads []objects.Ref[string]
	for _, from := range hostNames {
		for _, to := range hostNames {
			reads = append(reads, tally.Then(ctx, node, fill.Go(ctx, node, 1<<20+1, tasks.On(from)), tasks.On(to)))
		}
	}
	lines, err := objects.GetAll(ctx, reads)
	fmt.Println(strings.Join(lines, "\n"))
	return err
}

// startNodes follows "Several machines" in docs/production.md. Each node joins through the one before.
func (l *lan) startNodes() {
	var join []string
	for _, host := range hostNames {
		s := l.on(host).with("TROUPE_DASHBOARD_TOKEN=" + token)
		s.node(host, append(join, "--listen", "0.0.0.0:7400", "--advertise", host+".test", "--dashboard", "0.0.0.0:7480")...).after("dashboard: ")
		join = []string{"--join", host + ".test:7400"}
	}
	s, want := l.tourist()
	s.prints("", want)
}

// awaitTour waits until every pair of hosts works again.
func (l *lan) awaitTour() {
	l.t.Helper()
	s, want := l.tourist()
	s.eventually("", want)
}

// tourist returns a shell that runs tour, and what that should print.
func (l *lan) tourist() (shell, string) {
	var want []string
	for _, from := range hostNames {
		for _, to := range hostNames {
			want = append(want, fmt.Sprint(to, " read ", 1<<20+1, " of ", from))
		}
	}
	return l.on("b").with("AS_COMMAND=tour", "TROUPE_JOIN=a.test:7400", "TROUPE_LISTEN=0.0.0.0:0", "TROUPE_CLIENT=true"), strings.Join(want, " ")
}

func TestThreeHosts(t *testing.T) {
	l := newLAN(t)
	l.startNodes()
	a, b, c := l.on("a"), l.on("b"), l.on("c")
	c.prints("status --join b.test:7400", "a ready a.test:7400", "b ready b.test:7400", "c ready c.test:7400")
	a.prints("call hits add 2 --join a.test:7400", "2")

	// The first agent joins on loopback, which must not be the address that it passes on.
	for _, role := range []string{"DB", "CACHE", "API", "WEB"} {
		l.write("scripts/"+role+"/start", "#!/bin/sh\necho \"$TROUPE_ROLE is up\"\n", 0o755)
	}
	join := "127.0.0.1:7400"
	for i, name := range []string{"d1", "f1", "f2"} {
		l.on(hostNames[i]).start("agent", "--scripts", filepath.Join(l.etc, "scripts"), "--name", name, "--listen", ":7401", "--join", join)
		join = "a.test:7401"
	}
	const shop = "../../stages/ambari/testdata/shop/"
	c.prints("run START --join a.test:7400 --rules "+shop+"rules.json --blueprint "+shop+"blueprint.json --cluster "+shop+"cluster.json",
		"on f2 | WEB is up", "6 succeeded")

	for i, host := range hostNames {
		// Every port is probed: a new one fails the test until it is too.
		got := slices.Sorted(slices.Values(l.listening(host)))
		if want := []string{"tcp *:7400", "tcp *:7401", "tcp *:7480"}; !slices.Equal(got, want) {
			t.Fatalf("%s listens on %q, want %q", host, got, want)
		}
		from := hostNames[(i+1)%len(hostNames)]
		l.nodeGivesNothing(from, l.addr(host)+":7400")
		l.nodeGivesNothing(from, l.addr(host)+":7401")
		l.dashboardGivesNothing(from, l.addr(host)+":7480")
	}
	b.prints("call hits add 0 --join a.test:7400", "2") // none of their calls ran

	b.refuses("node --join a.test:7400", "set Listen (--listen)")
	if _, said, err := b.try("node", "--join", "a.test:7400", "--listen", "debian.test:0"); err == nil || !strings.Contains(said, "debian.test is 127.0.1.1 here") {
		t.Errorf("listening on a name for loopback gave %v: %s", err, said)
	}
	b.with("TROUPE_LINK_TIMEOUT=500ms", "TROUPE_PLACEMENT_TIMEOUT=100ms").refuses("bench --join a.test:7400 --node a", "set Listen (--listen)")
	b.refuses("status --join nowhere.test:7400", "no such host")
	b.prints("drain a --join "+l.addr("a")+":7400", "a has left")
}

func (l *lan) nodeGivesNothing(from, addr string) {
	l.t.Helper()
	for _, env := range []string{"TROUPE_SECRET=", "TROUPE_SECRET=" + troupe.NewSecret()} {
		l.on(from).with(env, "XDG_CONFIG_HOME="+l.etc).refuses("call hits add 100 --join "+addr, "wrong cluster secret")
	}
	trusting := nats.Secure(&tls.Config{InsecureSkipVerify: true})
	if nc, err := nats.Connect(addr, nats.SetCustomDialer(l.outlet(from)), trusting); err == nil {
		nc.Close()
		l.t.Errorf("%s admitted a NATS client with no credentials", addr)
	}
	conn := assert.Must(l.outlet(from).Dial("tcp", addr))
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	assert.Must(io.WriteString(conn, "CONNECT {}\r\nSUB > 1\r\nPING\r\n"))
	said, _ := io.ReadAll(conn) // it may end in a reset
	greeting, rest, _ := strings.Cut(string(said), "\r\n")
	if !strings.Contains(greeting, `"tls_required":true`) || strings.Contains(greeting, ".test") || strings.Contains(rest, "PONG") || strings.Contains(rest, "MSG") {
		l.t.Errorf("%s said %q in the clear", addr, said)
	}
}

func (l *lan) dashboardGivesNothing(from, addr string) {
	l.t.Helper()
	client := http.Client{Transport: &http.Transport{DialContext: l.outlet(from).DialContext, DisableKeepAlives: true}}
	get := func(path string) (int, string) {
		r := assert.Must(client.Get("http://" + addr + path))
		defer r.Body.Close()
		return r.StatusCode, string(assert.Must(io.ReadAll(r.Body)))
	}
	_, refusal := get("/")
	for path, data := range map[string]string{"/": "<html", "/metrics": "troupe_", "/api/cluster": "c.test", "/api/actors": "hits"} {
		troupetest.Eventually(l.t, path+" has data for the token's holder", func() bool {
			_, body := get(path + "?token=" + token)
			return strings.Contains(body, data)
		})
		for _, query := range []string{"", "?token=", "?token=wrong"} {
			if status, body := get(path + query); status != http.StatusUnauthorized || body != refusal || strings.Contains(body, data) {
				l.t.Errorf("%s%s%s gave %d %q", addr, path, query, status, body)
			}
		}
	}
	for _, path := range []string{"/healthz", "/readyz"} {
		if _, body := get(path); body != "ok\n" {
			l.t.Errorf("%s%s gave %q", addr, path, body)
		}
	}
}

// eventually runs a command until it prints a text.
func (s shell) eventually(line, want string) {
	s.t.Helper()
	for end := time.Now().Add(time.Minute); ; {
		out, errOut, _ := s.try(strings.Fields(line)...)
		if strings.Contains(strings.Join(strings.Fields(out+errOut), " "), want) {
			return
		} else if time.Now().After(end) {
			s.t.Fatalf("%s: no %q in\n%s%s", line, want, out, errOut)
		}
	}
}

// unplugged starts the nodes with a lease, counts on host c, and then cuts c off. It returns a shell on b.
func unplugged(t *testing.T, lease string) (*lan, shell) {
	if !*outages {
		t.Skip("it waits out leases and Go's cache of host names: use -outages")
	}
	l := newLAN(t)
	l.shell = l.with("TROUPE_LEASE=" + lease)
	l.startNodes()
	b := l.on("b").with("TROUPE_JOIN=a.test:7400")
	b.prints("call hits add 7000001", "7000001")
	l.ip("switch", "link set dev to-c down")
	return l, b
}

func TestHostsAreUnpluggedAndRenumberedWithinTheLease(t *testing.T) {
	l, b := unplugged(t, "20s")
	b.refuses("call hits add 100", "not delivered")
	b.prints("status", "c not answering")
	l.ip("switch", "link set dev to-c up")
	b.eventually("call hits add 0", "7000001")
	l.awaitTour()
	for i, host := range []string{"c", "a"} { // the second has the store
		l.move(host, 10+i)
		l.awaitTour()
		b.prints("call hits add 0", "7000001")
	}
}

func TestHostRejoinsAfterItsLease(t *testing.T) {
	l, b := unplugged(t, "")
	b.eventually("call hits add 0", "no such actor")
	l.ip("switch", "link set dev to-c up")
	b.eventually("status", "c ready")
	l.awaitTour()
	b.prints("call hits add 1", "1")
}
