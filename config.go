package troupe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"net"
	"os"
	"runtime"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	actorengine "github.com/troupe-go/troupe/actors/engine"
	"github.com/troupe-go/troupe/internal/defs"
	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/internal/intercept"
	"github.com/troupe-go/troupe/internal/place"
	"github.com/troupe-go/troupe/transport/broker"
)

// Config describes a node. Its zero values work.
type Config struct {
	// Name is unique among running nodes. The default is the host's name and a
	// random suffix.
	Name string
	// Listen is the node's host:port. The default is a free port on loopback.
	// Advertise is what other nodes dial, if that differs.
	Listen, Advertise string
	// Join lists running nodes; one that answers is enough. A node with neither
	// Join nor NATS starts a cluster and holds its control store.
	Join []string
	// NATS lists the URLs of an existing NATS cluster with JetStream. The node
	// is then a plain client of it, and opens no port.
	NATS []string
	// NATSOptions carry that cluster's credentials and TLS.
	NATSOptions []nats.Option
	// Cluster keeps apart clusters that share a NATS cluster or a secret.
	Cluster string
	// Secret is what all nodes share. The default is TROUPE_SECRET, or else a
	// per-user file that is made on first use. See NewSecret.
	Secret string
	// DataDir keeps the control store on disk. It is for the first node.
	DataDir string
	// Plaintext turns off encryption, never authentication.
	Plaintext bool

	// Client takes no work that the scheduler places.
	Client bool
	// CPUs is what the node offers to tasks. The default is GOMAXPROCS.
	CPUs float64
	// Resources are other amounts that it offers, by name.
	Resources map[string]float64
	// Labels describe the node to placement.
	Labels map[string]string
	// ObjectMemory is how many bytes of objects are kept in memory before they
	// spill. The default is 30% of what the machine or its cgroup allows.
	ObjectMemory int64
	// SpillDir is where they spill. The default is a per-user directory on disk.
	SpillDir string
	// LineageMemory bounds the bytes that are kept only so that lost results can
	// be rebuilt. The default is 1 GiB.
	LineageMemory int64
	// MaxPending is how many tasks, and calls made with Go, may be unfinished
	// before Go waits. The default is 2,097,152, or one for each 7 KiB of the
	// memory that the machine or its cgroup allows if that is fewer.
	MaxPending int
	// Serve is code for this node only, from a definition's With method.
	Serve []Impl

	// Logger takes the node's logs, and NATS's and memberlist's. The default
	// prints warnings and errors on standard error.
	Logger *zerolog.Logger
	// OnDeadLetter is told of each message that failed with no caller to tell.
	// It must not block.
	OnDeadLetter func(DeadLetter)
	// Interceptors see every message and task that this node sends or runs, the
	// first outermost.
	Interceptors []Interceptor
	// Dial, if set, opens every outgoing socket.
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)
	// NoSpin saves CPU at the cost of latency. Without it, a process that sends
	// thousands of small frames a second, and has nothing else to do, polls its
	// sockets for 150 µs after each.
	NoSpin bool

	// LinkTimeout is how long a peer may be silent before it is unreachable.
	// The default is 2 s.
	LinkTimeout time.Duration
	// Lease is how long this node may go without renewing before it is declared
	// dead. The default is 5 s, or 10 s with NATS.
	Lease time.Duration
	// PlacementTimeout is how long a task waits for a node that could take it to
	// join. The default is 10 s.
	PlacementTimeout time.Duration
	// CloseTimeout bounds Close. The default is 10 s.
	CloseTimeout time.Duration
}

// Impl is code for one node, from a definition's With method.
type Impl = defs.Impl

// DeadLetter is a Tell that failed, or a reply whose caller had gone.
type DeadLetter = actorengine.DeadLetter

// Interceptor is a hook around messages and tasks, such as for tracing.
type Interceptor = intercept.Interceptor

// Operation describes a message or a task to an Interceptor.
type Operation = intercept.Operation

// NewSecret returns a random cluster secret.
func NewSecret() string { return broker.NewSecret() }

const (
	maxNodeName = 256
	minTimeout  = 100 * time.Millisecond
)

func (c *Config) check() error {
	var problems []error
	refuse := func(bad bool, field, format string, args ...any) {
		if bad {
			problems = append(problems, errors.New("Config."+field+": "+fmt.Sprintf(format, args...)))
		}
	}
	amount := func(v float64) bool { return v >= 0 && !math.IsInf(v, 0) }
	refuse(len(c.Name) > maxNodeName || !utf8.ValidString(c.Name), "Name", "it must be UTF-8, of at most %d bytes", maxNodeName)
	if len(c.NATS) > 0 {
		refuse(len(c.Join) > 0, "Join", "nodes on an external NATS find each other there: set Join or NATS, not both")
		refuse(c.Listen != "" || c.Advertise != "", "Listen", "a node on an external NATS opens no port: leave Listen and Advertise empty")
		refuse(c.DataDir != "", "DataDir", "the control store is in the external NATS: leave DataDir empty")
	} else {
		refuse(len(c.NATSOptions) > 0, "NATSOptions", "they are for an external cluster: set NATS too")
		refuse(c.DataDir != "" && len(c.Join) > 0, "DataDir", "only the node started without Join has the control store: set it there")
	}
	for _, addr := range c.Join {
		_, port, err := net.SplitHostPort(addr)
		refuse(err != nil || port == "", "Join", "%q is not a host:port, such as a running node's Addr", addr)
	}
	refuse(slices.Contains(c.Interceptors, nil), "Interceptors", "one of them is nil")
	refuse(c.ObjectMemory < 0, "ObjectMemory", "%d is not a number of bytes", c.ObjectMemory)
	refuse(c.LineageMemory < 0, "LineageMemory", "%d is not a number of bytes", c.LineageMemory)
	refuse(c.MaxPending < 0, "MaxPending", "%d is not a count", c.MaxPending)
	refuse(!amount(c.CPUs), "CPUs", "%v is not an amount", c.CPUs)
	for name, v := range c.Resources {
		refuse(name == place.CPU, "Resources", "set CPUs in place of %q", name)
		refuse(name == "" || !utf8.ValidString(name) || !amount(v), "Resources", "%q: %v needs a name and an amount", name, v)
	}
	for name, v := range c.Labels {
		refuse(name == "" || !utf8.ValidString(name) || !utf8.ValidString(v), "Labels", "%q: %q needs a name, and both must be UTF-8", name, v)
	}
	for field, d := range map[string]time.Duration{"LinkTimeout": c.LinkTimeout, "Lease": c.Lease, "PlacementTimeout": c.PlacementTimeout, "CloseTimeout": c.CloseTimeout} {
		refuse(d != 0 && d < minTimeout, field, "%v is too short: use at least %v", d, minTimeout)
	}
	return errors.Join(problems...)
}

func (c Config) withDefaults() Config {
	if c.Name == "" {
		host, _ := os.Hostname() // the suffix alone will do
		c.Name = cmp.Or(host, "node") + "-" + ids.NewNode().String()[:6]
	}
	if c.Logger == nil {
		c.Logger = consoleLogger(zerolog.WarnLevel)
	}
	lease := 5 * time.Second
	if len(c.NATS) > 0 {
		lease = 10 * time.Second // an election takes up to 9 s
	}
	c.Lease = cmp.Or(c.Lease, lease)
	c.LinkTimeout = cmp.Or(c.LinkTimeout, 2*time.Second)
	c.PlacementTimeout = cmp.Or(c.PlacementTimeout, 10*time.Second)
	c.CloseTimeout = cmp.Or(c.CloseTimeout, 10*time.Second)
	c.LineageMemory = cmp.Or(c.LineageMemory, 1<<30)
	c.CPUs = cmp.Or(c.CPUs, float64(runtime.GOMAXPROCS(0)))
	c.Resources, c.Labels = maps.Clone(c.Resources), maps.Clone(c.Labels)
	return c
}
