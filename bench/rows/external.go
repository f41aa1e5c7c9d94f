package rows

// The rows on an external NATS. Each server is a process of its own, with
// JetStream on disk, NATS's defaults, and so no TLS.

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/bench/measure"
	"github.com/troupe-go/troupe/state"
)

const natsWorker = "nats"

// serverSpec is one server's place in its cluster.
type serverSpec struct {
	Index int
	Ports []int // of all the servers' routes; empty for a server on its own
}

func serveNATS(_ context.Context, arg string, serve func(addr string)) error {
	var spec serverSpec
	if err := json.Unmarshal([]byte(arg), &spec); err != nil {
		return err
	}
	return inTempDir(func(dir string) error {
		opts := &server.Options{ServerName: strconv.Itoa(spec.Index), Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, JetStream: true, StoreDir: dir}
		for _, port := range spec.Ports {
			// Unless servers keep their addresses to themselves, clients do not stay where they are put.
			opts.Cluster = server.ClusterOpts{Name: "bench", Host: opts.Host, Port: spec.Ports[spec.Index], NoAdvertise: true}
			opts.Routes = append(opts.Routes, &url.URL{Scheme: "nats", Host: net.JoinHostPort(opts.Host, strconv.Itoa(port))})
		}
		s, err := server.NewServer(opts)
		if err != nil {
			return err
		}
		s.Start()
		defer s.Shutdown()
		if !s.ReadyForConnections(time.Minute) {
			return errors.New("the NATS server did not start")
		}
		serve(s.ClientURL())
		return nil
	})
}

// freePorts chooses the ports of routes, which each server needs when it starts.
func freePorts(n int) (ports []int, _ error) {
	for range n {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer l.Close()
		ports = append(ports, l.Addr().(*net.TCPAddr).Port)
	}
	return ports, nil
}

func startServers(ctx context.Context, env *measure.Env, n int) (urls []string, err error) {
	var spec serverSpec
	if n > 1 {
		spec.Ports, err = freePorts(n)
	}
	for urls = make([]string, n); spec.Index < n && err == nil; spec.Index++ {
		var arg []byte
		if arg, err = json.Marshal(spec); err == nil {
			urls[spec.Index], err = env.StartWorker(ctx, natsWorker, string(arg))
		}
	}
	return urls, err
}

func externalRows() []measure.Row { return slices.Concat(onServers(1), measure.Slow(onServers(3)...)) }

func onServers(n int) []measure.Row {
	row := func(name, unit string, resources []string, work clusterWork) measure.Row {
		return measure.Row{Name: fmt.Sprintf("nats%d-%s", n, name), Unit: unit, Run: func(ctx context.Context, env *measure.Env) (measure.Result, error) {
			urls, err := startServers(ctx, env, n)
			if err != nil {
				return measure.Result{}, err
			}
			c := &cluster{env: env, spec: nodeSpec{NATS: urls}}
			return c.run(ctx, resources, work)
		}}
	}
	return append([]measure.Row{
		row("call-sync", "ops/s", one, callsBy(1)),
		row("call-64", "ops/s", one, callsBy(64)),
	}, measure.Sized(measure.Slow(
		row("task-fanout", "ops/s", one, taskFanout),
		row("transfer", "GiB/s", two, transfer),
		row("spawn-named", "ops/s", one, spawnNamedThere),
	)...)...)
}

func callsBy(callers int) clusterWork {
	return func(ctx context.Context, c *cluster) (measure.Result, error) {
		h, err := c.counter(ctx)
		if err != nil {
			return measure.Result{}, err
		}
		return countedCalls(ctx, c.env.Window, callers, func(ctx context.Context, n int) (int, error) { return add.Call(ctx, h, n) })
	}
}

// countedCalls has callers add to a total that starts at zero, and checks it.
func countedCalls(ctx context.Context, window time.Duration, callers int, add func(context.Context, int) (int, error)) (measure.Result, error) {
	var calls atomic.Int64
	r, err := measure.Calls(ctx, window, callers, func(ctx context.Context, _ int) error {
		calls.Add(1)
		_, err := add(ctx, 1)
		return err
	})
	if err != nil {
		return r, err
	}
	total, err := add(ctx, 0)
	return r, cmp.Or(err, expect(total, int(calls.Load())))
}

func spawnNamedThere(ctx context.Context, c *cluster) (measure.Result, error) {
	n := c.env.Size(1000)
	r, err := spawnCounters(ctx, c.Node, n, actors.On("near"))
	if err != nil {
		return r, err
	}
	page, err := state.Actors(ctx, c, state.Query{Limit: 1})
	return r, cmp.Or(err, expect(page.Total, n))
}
