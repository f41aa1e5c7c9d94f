//go:build unix

package main

// A child is a node or a NATS server. It is told which in an environment variable,
// takes orders on its standard input, reports on its standard output, and ends when
// its input closes, so that none outlives the campaign.

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/signal"
	"runtime"
	"runtime/metrics"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/rs/zerolog"

	"github.com/troupe-go/troupe"
	actorengine "github.com/troupe-go/troupe/actors/engine"
	"github.com/troupe-go/troupe/bench/faults/history"
	"github.com/troupe-go/troupe/bench/faults/proxy"
	"github.com/troupe-go/troupe/bench/faults/workload"
	"github.com/troupe-go/troupe/troupetest"
)

const (
	specVariable = "TROUPE_FAULTS_CHILD"
	statusEvery  = 250 * time.Millisecond
)

// spec is a child's settings.
type spec struct {
	Name, Listen, DataDir string
	// Of a NATS server.
	Route   string
	Routes  []string
	Nowhere string // what it advertises, so that no server finds a way round the proxy
	// Of a node.
	Join, NATS              []string
	Proxy, Secret, SpillDir string
	Lease                   time.Duration
	Seed                    uint64
	Process                 int
	Kinds                   []string
}

// order is something for a child to do.
type order struct {
	Saturate time.Duration
	DiskFull *bool
	Rest     bool // start no more operations
	Tidy     bool // stop the actors that would last
}

// status is what a child says of itself.
type status struct {
	Heap, Goroutines, Files int
	Rested, Tidied          bool
	Left                    map[string]int // once it has tidied
}

// message is one line of a child's output.
type message struct {
	Op     *history.Op `json:",omitempty"`
	Status *status     `json:",omitempty"`
}

type child struct {
	spec
	orders chan order

	mu  sync.Mutex
	out *json.Encoder
}

// serveIfChild does a child's job and exits, if this process is one.
func serveIfChild() {
	text, ok := os.LookupEnv(specVariable)
	if !ok {
		return
	}
	c := &child{orders: make(chan order, 64), out: json.NewEncoder(os.Stdout)}
	ctx, _ := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	go c.listen()
	err := json.Unmarshal([]byte(text), &c.spec)
	if err == nil && c.Route != "" {
		err = c.runServer(ctx)
	} else if err == nil {
		err = c.runNode(ctx)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func (c *child) say(m message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_ = c.out.Encode(m) // if the campaign has gone, listen ends the process
}

func (c *child) listen() {
	var room syscall.Rlimit
	err := syscall.Getrlimit(syscall.RLIMIT_FSIZE, &room)
	for in := json.NewDecoder(os.Stdin); err == nil; {
		var o order
		switch err = in.Decode(&o); {
		case o.DiskFull == nil:
			c.orders <- o
		case *o.DiskFull: // every write to a file fails
			err = syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Max: room.Max})
		default:
			err = syscall.Setrlimit(syscall.RLIMIT_FSIZE, &room)
		}
	}
	fmt.Fprintln(os.Stderr, "taking orders:", err)
	os.Exit(2)
}

// runServer is one of three NATS servers, with the settings of docs/production.md but for security.
func (c *child) runServer(ctx context.Context) error {
	opts := &server.Options{
		ServerName: c.Name, NoSigs: true, JetStream: true, StoreDir: c.DataDir, SyncAlways: true, Logtime: true,
		Cluster: server.ClusterOpts{Name: "faults", PingInterval: 2 * time.Second, MaxPingsOut: 3, Advertise: c.Nowhere},
	}
	opts.Host, opts.Port = hostPort(c.Listen)
	opts.Cluster.Host, opts.Cluster.Port = hostPort(c.Route)
	for _, route := range c.Routes {
		opts.Routes = append(opts.Routes, &url.URL{Scheme: "nats", Host: route})
	}
	s, err := server.NewServer(opts)
	if err != nil {
		return err
	}
	s.ConfigureLogger()
	s.Start()
	c.say(message{Status: new(status)})
	<-ctx.Done()
	s.Shutdown()
	return nil
}

func hostPort(addr string) (string, int) {
	host, port, _ := net.SplitHostPort(addr) // the campaign made it
	n, _ := strconv.Atoi(port)
	return host, n
}

// runNode works until SIGTERM, and then closes the node under its operations.
func (c *child) runNode(ctx context.Context) error {
	d := &workload.Driver{Seed: c.Seed, Process: c.Process, Kinds: c.Kinds, Report: func(o *history.Op) { c.say(message{Op: o}) }}
	log := zerolog.New(zerolog.ConsoleWriter{Out: os.Stderr, NoColor: true, TimeFormat: "15:04:05.000"}).Level(zerolog.InfoLevel).With().Timestamp().Logger()
	zerolog.TimeFieldFormat = time.RFC3339Nano
	cfg := troupe.Config{
		Name: c.Name, Listen: c.Listen, Join: c.Join, NATS: c.NATS, Secret: c.Secret, DataDir: c.DataDir, Lease: c.Lease,
		SpillDir: c.SpillDir, ObjectMemory: workload.ObjectMemory, Dial: proxy.Dialer(c.Proxy, c.Name), OnDeadLetter: d.DeadLetter, Logger: &log,
	}
	node, ok := persist(ctx, &log, func() (*troupe.Node, error) { return troupe.Start(ctx, cfg) })
	if !ok {
		return nil
	}
	working, rest := context.WithCancel(ctx)
	hosting, dismiss := context.WithCancel(ctx)
	var rested, tidied atomic.Bool
	var wg sync.WaitGroup
	wg.Go(func() {
		d.Run(working, node)
		rested.Store(true)
	})
	wg.Go(func() { serveAgent(hosting, d, node, &log) })
	for tick := time.Tick(statusEvery); ctx.Err() == nil; {
		c.say(message{Status: describe(node, rested.Load(), tidied.Load())})
		select {
		case <-ctx.Done():
		case <-tick:
		case o := <-c.orders:
			switch {
			case o.Rest:
				rest()
			case o.Tidy:
				go func() {
					dismiss()
					persist(ctx, &log, func() (struct{}, error) { return struct{}{}, workload.StopNamed(ctx, node) })
					tidied.Store(true)
				}()
			case o.Saturate > 0:
				go workload.Saturate(ctx, node, o.Saturate)
			}
		}
	}
	d.Closing()
	rest()
	dismiss()
	err := node.Close()
	wg.Wait() // a closed node must end every operation
	if err != nil && !tidied.Load() {
		log.Warn().Err(err).Msg("closed amid faults")
		return nil
	}
	return err
}

// persist tries until it succeeds or ctx ends, as a service manager would.
func persist[T any](ctx context.Context, log *zerolog.Logger, try func() (T, error)) (T, bool) {
	for {
		v, err := try()
		if err == nil || ctx.Err() != nil {
			return v, err == nil
		}
		log.Warn().Err(err).Msg("trying again")
		time.Sleep(statusEvery)
	}
}

func serveAgent(ctx context.Context, d *workload.Driver, node *troupe.Node, log *zerolog.Logger) {
	type server interface{ Serve(context.Context) error }
	if a, ok := persist(ctx, log, func() (server, error) { return d.StartAgent(ctx, node) }); ok {
		if err := a.Serve(ctx); err != nil && !errors.Is(err, troupe.ErrClosed) {
			log.Warn().Err(err).Msg("closing the agent")
		}
	}
}

func describe(node *troupe.Node, rested, tidied bool) *status {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	files, _ := os.ReadDir("/dev/fd") // with none, a soak compares zeros
	s := &status{Heap: int(live[0].Value.Uint64()), Goroutines: runtime.NumGoroutine(), Files: len(files), Rested: rested, Tidied: tidied}
	if tidied {
		runtime.GC() // it releases the refs in replies that nobody waited for
		s.Left = troupetest.Leftovers(node)
		node.ActorEngine().Each(func(a actorengine.Info) { s.Left["actors of type "+a.Type]++ })
		delete(s.Left, "actors of type troupe.runs") // the cluster's one list of plan runs
	}
	return s
}
