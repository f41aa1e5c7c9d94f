package troupe

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	actorengine "github.com/troupe-go/troupe/actors/engine"
	"github.com/troupe-go/troupe/internal/defs"
	"github.com/troupe-go/troupe/internal/errs"
	"github.com/troupe-go/troupe/internal/headroom"
	"github.com/troupe-go/troupe/internal/run"
	"github.com/troupe-go/troupe/lineage"
	objectengine "github.com/troupe-go/troupe/objects/engine"
	"github.com/troupe-go/troupe/registry"
	"github.com/troupe-go/troupe/state"
	taskengine "github.com/troupe-go/troupe/tasks/engine"
	"github.com/troupe-go/troupe/transport/broker"
)

// rejoinPause separates the attempts of a node that was declared dead.
const rejoinPause = 250 * time.Millisecond

// Node is one member of a cluster. Several may live in one process.
type Node struct {
	cfg     Config
	log     zerolog.Logger
	served  defs.Served
	values  context.Context
	broker  *broker.Broker
	current atomic.Pointer[incarnation]

	stopRejoining func()
	rejoiner      sync.WaitGroup
	closing       sync.Once
	done          chan struct{}
	closeErr      error
	abort         context.Context // ends at Kill
	aborted       func()
}

// From returns the node that a constructor, method or task is running on, or
// nil if ctx is not theirs.
func From(ctx context.Context) *Node {
	n, _ := ctx.Value(run.NodeKey{}).(*Node)
	return n
}

// Start starts a node. When it returns, the node has joined its cluster. The
// context bounds only the starting.
func Start(ctx context.Context, cfg Config) (*Node, error) {
	n, err := start(ctx, cfg)
	if err != nil {
		return nil, fmt.Errorf("troupe: starting a node: %w", err)
	}
	return n, nil
}

func start(ctx context.Context, cfg Config) (*Node, error) {
	if err := cfg.check(); err != nil {
		return nil, err
	}
	cfg = cfg.withDefaults()
	headroom.Keep()
	served, err := defs.Serve(cfg.Serve)
	if err != nil {
		return nil, fmt.Errorf("Config.Serve: %w", err)
	}
	n := &Node{cfg: cfg, served: served, done: make(chan struct{}), log: cfg.Logger.With().Str("node", cfg.Name).Logger()}
	n.values = context.WithValue(context.Background(), run.NodeKey{}, n)
	n.broker, err = broker.Open(ctx, broker.Config{
		Listen: cfg.Listen, Advertise: cfg.Advertise, NATS: cfg.NATS, Options: cfg.NATSOptions,
		Cluster: cfg.Cluster, Secret: cfg.Secret, Plaintext: cfg.Plaintext,
		Store: len(cfg.Join) == 0, DataDir: cfg.DataDir, Dial: cfg.Dial, Log: n.log,
	})
	if err != nil {
		return nil, err
	}
	n.abort, n.aborted = context.WithCancel(context.Background())
	alive, stop := context.WithCancel(context.Background())
	n.stopRejoining = stop
	n.rejoiner.Add(1) // another node may ask this one to close as soon as it has joined
	if err := n.join(ctx, cfg.Join); err != nil {
		n.broker.Close()
		return nil, err
	}
	go func() {
		defer n.rejoiner.Done()
		n.rejoin(alive)
	}()
	return n, nil
}

// rejoin replaces the incarnation whenever the cluster has declared it dead.
func (n *Node) rejoin(ctx context.Context) {
	for {
		old := n.current.Load()
		select {
		case <-ctx.Done():
			return
		case <-old.registry.Evicted():
		}
		old.close(errs.Mark(registry.ErrEvicted, ErrClosed), true)
		seeds := n.cfg.Join
		if addr := old.registry.StoreAddr(); addr != "" {
			seeds = append([]string{addr}, seeds...)
		}
		for warned := false; ; warned = true {
			err := n.join(ctx, seeds)
			if err == nil {
				break
			}
			if !warned && ctx.Err() == nil {
				n.log.Warn().Err(err).Msg("cannot rejoin the cluster yet")
			}
			select {
			case <-ctx.Done():
				return
			case <-time.After(rejoinPause):
			}
		}
	}
}

// Name returns the node's name.
func (n *Node) Name() string { return n.cfg.Name }

// Addr returns the address at which others may join, or "" on an external NATS.
func (n *Node) Addr() string { return n.broker.Addr() }

// Members returns the names of the live nodes that this one knows, in order.
func (n *Node) Members() []string {
	var names []string
	for _, m := range n.current.Load().registry.Members() {
		names = append(names, m.Name)
	}
	return names
}

// Stats counts what a node holds.
type Stats struct {
	Actors  actorengine.Stats
	Objects objectengine.Stats
	Work    lineage.Stats
	Links   int // to and from other nodes
}

// Stats returns the node's counts. It walks the node's tables.
func (n *Node) Stats() Stats {
	i := n.current.Load()
	return Stats{Actors: i.actors.Stats(), Objects: i.objects.Stats(), Work: i.lineage.Stats(), Links: i.endpoint.Links()}
}

// ActorEngine makes a Node an actors.Host. Programs have no use for it.
func (n *Node) ActorEngine() *actorengine.Engine { return n.current.Load().actors }

// ObjectEngine makes a Node an objects.Host. Programs have no use for it.
func (n *Node) ObjectEngine() *objectengine.Engine { return n.current.Load().objects }

// TaskEngine makes a Node a tasks.Host. Programs have no use for it.
func (n *Node) TaskEngine() *taskengine.Engine { return n.current.Load().tasks }

// StateService makes a Node a state.Host. Programs have no use for it.
func (n *Node) StateService() *state.Service { return n.current.Load().state }

// Done is closed once the node has closed, which another node can ask for with
// state.Drain.
func (n *Node) Done() <-chan struct{} { return n.done }

// Close is Shutdown, within Config.CloseTimeout.
func (n *Node) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), n.cfg.CloseTimeout)
	defer cancel()
	return n.Shutdown(ctx)
}

// Shutdown stops taking work, delivers and runs what was accepted, stops the
// node's actors, hands its objects over and leaves the cluster. Its error says what was unfinished when
// ctx ended. The node is closed either way, and later calls return the same.
func (n *Node) Shutdown(ctx context.Context) error {
	n.closing.Do(func() {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(n.abort, cancel)()
		n.stopRejoining()
		n.rejoiner.Wait()
		i := n.current.Load()
		if n.abort.Err() == nil {
			if err := i.drain(ctx, n.abort); err != nil {
				n.closeErr = fmt.Errorf("troupe: closing node %q: %w", n.cfg.Name, err)
			}
		}
		i.close(ErrClosed, n.abort.Err() == nil)
		n.broker.Close()
		close(n.done)
	})
	return n.closeErr
}

// Kill ends the node at once and tells nobody, so that the cluster sees a
// crash. It is for tests, and for cutting a Shutdown short.
func (n *Node) Kill() {
	n.aborted()
	_ = n.Shutdown(n.abort) // what is unfinished is meant to be
}
