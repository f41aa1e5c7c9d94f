package troupe

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	actorengine "github.com/troupe-go/troupe/actors/engine"
	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/internal/intercept"
	"github.com/troupe-go/troupe/internal/meter"
	"github.com/troupe-go/troupe/internal/place"
	"github.com/troupe-go/troupe/lineage"
	objectengine "github.com/troupe-go/troupe/objects/engine"
	"github.com/troupe-go/troupe/registry"
	"github.com/troupe-go/troupe/registry/vault"
	"github.com/troupe-go/troupe/state"
	taskengine "github.com/troupe-go/troupe/tasks/engine"
	"github.com/troupe-go/troupe/transport"
)

const (
	// patience is how many leases a named actor's messages wait for the store.
	patience = 3
	// noticeWait bounds each notice that a closing node gives the store. Without
	// it the cluster learns the same from the lease.
	noticeWait = time.Second
)

// incarnation is the parts of a node that end when it is declared dead.
type incarnation struct {
	registry *registry.Registry
	endpoint *transport.Endpoint
	objects  *objectengine.Engine
	lineage  *lineage.Table
	actors   *actorengine.Engine
	tasks    *taskengine.Engine
	state    *state.Service
	closing  sync.Once
}

// join makes a new incarnation the current one.
func (n *Node) join(ctx context.Context, seeds []string) error {
	cfg := &n.cfg
	self := registry.Member{
		ID: ids.NewNode(), Name: cfg.Name, Client: cfg.Client, Actors: actorengine.Hosted(n.served), Tasks: taskengine.Hosted(n.served),
		CPUs: cfg.CPUs, Resources: cfg.Resources, Labels: cfg.Labels,
	}
	reg, err := registry.Join(ctx, registry.Config{
		Broker: n.broker, Self: self, Join: seeds, Lease: cfg.Lease, OwnersIn: actorengine.OwnersIn, Log: n.log,
	})
	if err != nil {
		return err
	}
	i, meters := &incarnation{registry: reg}, new(meter.Set)
	var interceptors *intercept.Chain
	if len(cfg.Interceptors) > 0 {
		interceptors = &intercept.Chain{Node: cfg.Name, All: slices.Clone(cfg.Interceptors)}
	}
	i.endpoint = transport.New(transport.Config{
		Broker: n.broker, Self: self.ID, Generation: reg.Generation(), Deadline: cfg.LinkTimeout, Spin: !cfg.NoSpin, Log: n.log,
		Resolve: i.resolve, ErrDead: registry.ErrDead, Dead: reg.Dead, Suspect: reg.Suspect,
	})
	durable := vault.New(reg.Store(), n.broker.Namespace())
	i.objects, err = objectengine.New(objectengine.Config{
		Registry: reg, Endpoint: i.endpoint, Vault: durable,
		Memory: cfg.ObjectMemory, SpillDir: cfg.SpillDir, Patience: 2 * cfg.Lease, Log: n.log,
	})
	if err != nil {
		_ = reg.Leave(ctx, 0) // else its lease runs out
		reg.Close()
		return fmt.Errorf("Config.SpillDir: %w", err)
	}
	i.lineage = lineage.New(lineage.Config{
		Objects: i.objects, Pending: cfg.pendingLimit(), Budget: cfg.LineageMemory,
		Meters: meters, NodeName: reg.NameOf, Inside: func(ctx context.Context) bool { return From(ctx) == n }, Log: n.log,
	})
	ledger := place.NewLedger(place.Offer(cfg.CPUs, cfg.Resources))
	i.tasks = taskengine.New(taskengine.Config{
		Values: n.values, Registry: reg, Objects: i.objects, Lineage: i.lineage, Ledger: ledger, Served: n.served, Grace: cfg.PlacementTimeout,
		Meters: meters, Interceptors: interceptors,
	})
	i.actors = actorengine.New(actorengine.Config{
		Values: n.values, Registry: reg, Endpoint: i.endpoint, Objects: i.objects, Lineage: i.lineage, Ledger: ledger,
		Served: n.served, Patience: patience * cfg.Lease,
		Log: n.log, Current: n.ActorEngine, DeadLetter: cfg.OnDeadLetter, Meters: meters, Interceptors: interceptors,
	})
	i.state = &state.Service{
		Registry: reg, Endpoint: i.endpoint, Actors: i.actors, Objects: i.objects, Lineage: i.lineage, Tasks: i.tasks,
		Meters: meters, Started: time.Now(), Close: func() { go n.closeUnasked() },
	}
	i.state.Serve()
	reg.Subscribe(func(e registry.Event) {
		if e.Dead {
			i.objects.Died(e.Member.ID, e.Heir)
			i.endpoint.Drop(e.Member.ID, registry.ErrDead)
		}
		i.tasks.MembersChanged()
		i.actors.MemberChanged(e)
	})
	n.current.Store(i)
	if err := i.endpoint.Listen(ctx); err != nil {
		i.close(ErrClosed, false)
		return err
	}
	i.actors.Coordinate()
	durable.Prepare(ctx)
	go durable.Tidy(i.objects.Context(), cfg.Lease, reg.Eldest, func(err error) {
		n.log.Debug().Err(err).Msg("cleaning up after unfinished durable puts is put off")
	})
	return nil
}

// closeUnasked closes the node for another, so no caller is there for the error.
func (n *Node) closeUnasked() {
	if err := n.Close(); err != nil {
		n.log.Warn().Err(err).Msg("the node was drained, with work unfinished")
	}
}

func (i *incarnation) resolve(ctx context.Context, id ids.Node) (string, error) {
	m, err := i.registry.Member(ctx, id)
	if err != nil {
		return "", err
	}
	return m.Addr, nil
}

// drain finishes what can be finished before ctx ends, and leaves the cluster
// unless abort has ended.
func (i *incarnation) drain(ctx, abort context.Context) error {
	notify := func(within context.Context, fn func(context.Context) error) {
		ctx, cancel := context.WithTimeout(within, noticeWait)
		defer cancel()
		_ = fn(ctx) // see noticeWait
	}
	notify(ctx, i.registry.Drain)
	// Work may use only part of the time, so that objects can still be moved.
	working := ctx
	if deadline, ok := ctx.Deadline(); ok {
		var cancel func()
		working, cancel = context.WithTimeout(ctx, time.Until(deadline)*3/4)
		defer cancel()
	}
	// Tasks and actors may give each other more to do; what is left is reported below.
	_, _ = i.tasks.Drain(working), i.lineage.Drain(working)
	err := errors.Join(i.actors.Drain(working), i.lineage.Drain(working), i.tasks.Drain(working))
	if err != nil {
		err = errors.Join(err, working.Err())
	}
	i.lineage.Abort(ErrClosed)
	heir, stranded := i.objects.Drain(ctx)
	if stranded != nil {
		err = errors.Join(err, stranded, ctx.Err())
	}
	if i.endpoint.Flush(ctx) != nil && err == nil {
		err = errors.New("some replies were not acknowledged")
	}
	i.actors.Abort(ErrClosed)
	if err != nil {
		notify(abort, i.endpoint.Flush) // callers learn which messages never started
	}
	notify(abort, func(ctx context.Context) error { return i.registry.Leave(ctx, heir) })
	return err
}

func (i *incarnation) close(why error, farewell bool) {
	i.closing.Do(func() {
		i.registry.Close()
		i.endpoint.Close(why, farewell)
		i.actors.Close(why)
		i.lineage.Abort(why)
		i.objects.Close(why)
	})
}
