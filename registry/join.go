package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/nats-io/nats.go"

	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/registry/internal/gossip"
	"github.com/troupe-go/troupe/registry/internal/lease"
	"github.com/troupe-go/troupe/registry/kv"
	"github.com/troupe-go/troupe/transport/broker"
)

const minLease = 100 * time.Millisecond

// Join finds the store, registers cfg.Self and returns with Members loaded.
// If a node that crashed had the same name, Join waits for its lease to run out.
func Join(ctx context.Context, cfg Config) (*Registry, error) {
	if err := cfg.complete(); err != nil {
		return nil, err
	}
	r := &Registry{cfg: cfg, id: cfg.Self.ID, born: time.Now()}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	r.self.Store(&cfg.Self)
	r.hold.init(r.ctx)
	r.watch.init()
	r.view.init(cfg.Lease)
	r.events.bell, r.interest.keys = newBell(), map[string]func(){}
	if err := r.join(ctx); err != nil {
		if r.hold.begun {
			// Spare the others the wait for this lease.
			brief, cancel := context.WithTimeout(context.WithoutCancel(ctx), 250*time.Millisecond)
			_ = r.Leave(brief, 0)
			cancel()
		}
		r.Close()
		return nil, err
	}
	return r, nil
}

// complete checks the configuration, fills in its defaults and copies what the caller could change.
func (c *Config) complete() error {
	m := &c.Self
	switch {
	case c.Broker == nil || m.ID == 0:
		return errors.New("registry.Config needs a Broker and a Self.ID")
	case c.Lease != 0 && c.Lease < minLease:
		return fmt.Errorf("a Lease of %v is too short: use at least %v, or 0 for the default", c.Lease, minLease)
	case len(m.Name) > MaxName:
		return fmt.Errorf("the node's Name has %d bytes: use at most %d", len(m.Name), MaxName)
	case c.Lease == 0 && c.Broker.External():
		c.Lease = 10 * time.Second
	case c.Lease == 0:
		c.Lease = 5 * time.Second
	}
	c.sweepEvery = cmp.Or(c.sweepEvery, time.Minute)
	m.Name, m.Addr = cmp.Or(m.Name, m.ID.String()), cmp.Or(m.Addr, c.Broker.Addr())
	m.Actors, m.Tasks = slices.Clone(m.Actors), slices.Clone(m.Tasks)
	m.Resources, m.Labels = maps.Clone(m.Resources), maps.Clone(m.Labels)

	texts, amounts := slices.Concat([]string{m.Name}, m.Actors, m.Tasks), []float64{m.CPUs}
	for k, v := range m.Labels {
		texts = append(texts, k, v)
	}
	for k, v := range m.Resources {
		texts, amounts = append(texts, k), append(amounts, v)
	}
	for _, text := range texts {
		if !utf8.ValidString(text) {
			return fmt.Errorf("%.80q is not UTF-8, which the names of nodes, definitions, resources and labels must be", text)
		}
	}
	for _, v := range amounts {
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return fmt.Errorf("CPUs and Resources must be finite numbers, and one is %v", v)
		}
	}
	return nil
}

func (r *Registry) join(ctx context.Context) (err error) {
	if r.storeAddr, err = r.findStore(ctx); err != nil {
		return err
	}
	if err := r.openStores(ctx); err != nil {
		return err
	}
	if r.hidden = r.cfg.Broker.Hidden(r.conn.NATS()); r.hidden != nil && !r.cfg.Self.Client {
		return r.hidden
	}
	if err := r.beginLease(ctx); err != nil {
		return err
	}
	if _, err := r.nodes.Watch(nodePrefix+".*", r.announced); err != nil {
		return err
	}
	if err := r.catchUp(ctx, true); err != nil {
		return err
	}
	for _, loop := range []func(){r.follow, r.observe, r.keepTime, r.deliver} {
		r.tasks.run(loop)
	}
	if err := r.register(ctx); err != nil {
		return err
	}
	local, err := broker.Hold(ctx, r.cfg.Broker.Connector(""), broker.Hooks{})
	if err != nil {
		return err
	}
	if err := r.serve(ctx, local); err != nil {
		local.Close()
		return err
	}
	r.tasks.run(r.sweepLoop)
	return nil
}

// serve answers joiners and gossips, on a connection to this node's own server.
func (r *Registry) serve(ctx context.Context, local *broker.Line) (err error) {
	b := r.cfg.Broker
	if !b.External() {
		if err := r.answerJoiners(ctx, local); err != nil {
			return err
		}
	}
	r.gossip, err = gossip.Start(gossip.Config{
		Self: r.id, Line: local, Subject: b.Subject("gossip"), Post: b.Post, Log: r.cfg.Log,
		Addr: func(id ids.Node) (string, bool) {
			if m := r.view.get(id).live; m != nil {
				return m.Addr, true
			}
			return "", false
		},
		Peers: r.view.ring,
		Heard: func(id ids.Node) {
			if n := r.view.get(id); n.live == nil && !n.dead {
				r.view.bell.ring()
			}
		},
		Suspect: func(id ids.Node) bool { return r.suspectMember(id, true) },
	})
	if err != nil {
		return err
	}
	r.tasks.run(func() {
		<-r.ctx.Done()
		r.gossip.Close()
		local.Close()
	})
	return nil
}

func (r *Registry) dial(ctx context.Context, gap func()) (*kv.Conn, error) {
	interval := lease.Interval(r.cfg.Lease)
	return kv.Dial(ctx, r.cfg.Broker.Connector(r.storeAddr,
		// Leave a silent server, and come back after an outage, well within the lease.
		nats.PingInterval(max(interval, time.Second)), nats.MaxPingsOutstanding(2),
		nats.CustomReconnectDelay(func(int) time.Duration { return min(interval/2, 250*time.Millisecond) }),
	), gap)
}

// patience is how long a call waits for the store.
func (r *Registry) patience() time.Duration {
	if r.cfg.Broker.External() {
		return max(3*r.cfg.Lease, 15*time.Second) // an election takes up to 9 s
	}
	return max(3*r.cfg.Lease, 3*time.Second)
}

func (r *Registry) openStores(ctx context.Context) (err error) {
	if r.conn, err = r.dial(ctx, func() { r.cache.clear(); r.view.bell.ring() }); err != nil {
		return err
	}
	if r.leaseConn, err = r.dial(ctx, func() { r.watch.interrupted(); r.hold.bell.ring() }); err != nil {
		return err
	}
	b := r.cfg.Broker
	if b.HasStore() {
		// A server subscribes to JetStream's answers only as it passes on the first request, and loses
		// the answer to one that overtakes that. So one request goes alone.
		alone, cancel := context.WithTimeout(ctx, time.Second)
		_, _ = r.conn.NATS().RequestWithContext(alone, "$JS.API.INFO", nil) // opening reports any trouble
		cancel()
	}
	var wg sync.WaitGroup
	var failures [3]error
	open := func(i int, store **kv.Store, conn *kv.Conn, name string, cfg kv.Config) {
		cfg.Bucket, cfg.AnnounceOn = "troupe_"+b.Namespace()+"_"+name, b.Subject("store")
		cfg.Create, cfg.Memory = b.HasStore() || b.External(), b.HasStore() && !b.Durable()
		cfg.Patience, cfg.Log = r.patience(), r.cfg.Log
		cfg.GiveUp = func(ctx context.Context) bool { return r.leaving.Load() && r.storeGone(ctx) }
		cfg.Replaced = func() { r.evict("the control store was replaced by a new one") }
		wg.Go(func() { *store, failures[i] = kv.Open(ctx, conn, cfg) })
	}
	// The others need no Reserve: a node that a late write brings back runs out of lease again.
	open(0, &r.data, r.conn, "data", kv.Config{Announce: namePrefix, KeysOnly: true, Reserve: true})
	open(1, &r.nodes, r.conn, "nodes", kv.Config{Announce: nodePrefix})
	open(2, &r.leases, r.leaseConn, "leases", kv.Config{Announce: leasePrefix, Timeout: min(r.cfg.Lease/2, 2*time.Second)})
	wg.Wait()
	return cmp.Or(failures[:]...)
}

// register takes the node's name and publishes its record.
func (r *Registry) register(ctx context.Context) error {
	embedded := r.cfg.Broker.HasStore()
	if former := r.view.storeNode(); embedded && former != 0 {
		// This server has the store now, so the node that had it has stopped.
		end, err := r.endLease(ctx, former, leaseRecord{Dead: true})
		if err == nil {
			err = r.bury(ctx, former, end)
		}
		if err != nil {
			return err
		}
	}
	if err := r.takeNodeName(ctx); err != nil {
		return err
	}
	record := encode(nodeRecord{Member: *r.Self(), Term: r.cfg.Lease, Store: embedded})
	if _, err := r.nodes.Swap(ctx, nodeKey(r.id), record, 0); err != nil {
		return fmt.Errorf("publishing this node's definitions and labels: %w", err)
	}
	if err := r.Refresh(ctx); err != nil {
		return err
	}
	return r.AwaitLease(ctx)
}

func (r *Registry) takeNodeName(ctx context.Context) error {
	key := nodeNameKey(r.Self().Name)
	for revision := uint64(0); ; {
		w := r.leases.NewWrite(key, encode(r.id), revision)
		if _, err := w.Do(ctx); !errors.Is(err, kv.ErrConflict) {
			return err
		}
		if revision = w.Found().Revision; revision == 0 {
			continue
		}
		holder, err := decode[ids.Node](key, w.Found().Value)
		if err == nil {
			err = r.outlive(ctx, holder)
		}
		if err != nil {
			return err
		}
	}
}

// outlive returns once the holder of this node's name is dead, or fails if it
// renews twice: a single renewal may have been in flight when it crashed.
func (r *Registry) outlive(ctx context.Context, holder ids.Node) error {
	var last uint64
	changes := -1
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		rec, revision, err := r.readLease(ctx, holder)
		if err != nil {
			return err
		}
		if rec.Dead {
			return r.bury(ctx, holder, rec)
		}
		if revision != last {
			last = revision
			if changes++; changes == 2 {
				return fmt.Errorf("node name %q: %w: stop that node, or give this one another Name", r.Self().Name, ErrNodeNameTaken)
			}
		}
		r.suspect(holder, rec.Term, false)
		_ = r.leaseConn.NATS().Publish(r.promptSubject(holder), nil) // unprompted, it only takes longer
		if !sleep(ctx, pause) {
			return ctx.Err()
		}
	}
}
