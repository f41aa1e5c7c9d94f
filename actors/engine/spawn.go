package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/troupe-go/troupe/internal/codec"
	"github.com/troupe-go/troupe/internal/errs"
	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/internal/place"
	"github.com/troupe-go/troupe/internal/run"
	"github.com/troupe-go/troupe/internal/throttle"
	"github.com/troupe-go/troupe/registry"
	"github.com/troupe-go/troupe/transport"
)

// Spawning asks for a new actor.
type Spawning struct {
	Type    *Type
	Options *Options // nil for the type's own
	Arg     run.Value
	Local   Constructor // in place of the type's code
	Reuse   bool        // the name's present holder will do
	Spread  bool        // this node is not preferred
	id      ids.ID
}

// Spawn starts an actor where its options say, and returns once its constructor
// has. If Arg is not encoded, the actor must be one that StartsHere.
func (e *Engine) Spawn(ctx context.Context, s Spawning) (*Handle, error) {
	defer e.cfg.Objects.Drop(s.Arg)
	if err := e.admit(ctx); err != nil {
		return nil, err
	}
	o := cmp.Or(s.Options, &s.Type.Options)
	if o.Named {
		if err := checkName(o.Name); err != nil {
			return nil, err
		}
	}
	if !o.Child && (o.Named || o.Supervision.Restarts == 0) {
		return e.place(ctx, s, o)
	}
	var err error
	if s.Options, err = e.adopt(ctx, *o, s.Local != nil); err != nil {
		return nil, err
	}
	h, err := e.place(ctx, s, s.Options)
	if owner := s.Options.Owner; o.Child && !e.parentLives(owner) { // it may have looked for its children too early
		go e.stopFamily(owner)
	}
	switch {
	case o.Named || !s.Options.Named:
	case err == nil:
		h = e.own(h)
	case ctx.Err() != nil:
		go e.disown(s.Type, s.Options.Name)
	}
	return h, err
}

func (e *Engine) place(ctx context.Context, s Spawning, o *Options) (*Handle, error) {
	if s.Reuse && !o.Where.Anywhere() { // its holder may have the very resources that it asks for
		if holder, err := e.resolve(ctx, o.Name, false); err == nil && holder.Type == s.Type.Name {
			return e.handleTo(holder, true), nil
		}
	}
	if self := e.cfg.Registry.Self().Name; s.Local != nil && cmp.Or(o.Where.Node, self) != self {
		return nil, fmt.Errorf("SpawnLocal cannot place an actor on node %q: use Spawn", o.Where.Node)
	}
	if s.Local != nil || !s.Spread && o.Where.Anywhere() && s.Type.Code.On(e.cfg.Served) != nil {
		return e.spawnHere(ctx, s, chain(ctx))
	}
	nodes, err := e.candidates(ctx, s.Type, &o.Where, s.Spread)
	for _, n := range nodes {
		var h *Handle
		if h, err = e.spawnOn(ctx, n.ID, s, o); !errors.Is(err, errNoRoom) {
			return h, err
		}
	}
	return nil, err
}

// StartsHere reports whether a spawn needs no other node, now or later.
func (e *Engine) StartsHere(t *Type, o *Options) bool {
	return o.Where.Anywhere() && !o.Named && o.Supervision.Restarts == 0 && t.Code.On(e.cfg.Served) != nil
}

func checkName(name string) error {
	if name == "" || len(name) > MaxName {
		return fmt.Errorf("an actor's name must have 1 to %d bytes, not %d", MaxName, len(name))
	}
	return nil
}

func (e *Engine) noCode(typ string) error {
	return fmt.Errorf("%w: node %q has no code for actor type %q: define it in that node's program, or add it to its Config.Serve",
		place.ErrNoNode, e.cfg.Registry.Self().Name, typ)
}

// construction is an actor's first message. The constructor's context is not the call,
// so it can be used again once that has succeeded.
type construction struct {
	call
	build Constructor
	arg   run.Value
}

var constructMethod = &Method{Name: "the constructor"}

func init() { constructMethod.system = (*actor).construct }

var constructions = sync.Pool{New: func() any { return new(construction) }}

func (e *Engine) spawnHere(ctx context.Context, s Spawning, spawners *hop) (*Handle, error) {
	args := constructions.Get().(*construction)
	if args.build = s.Local; s.Local == nil {
		code := s.Type.Code.On(e.cfg.Served)
		if code == nil {
			return nil, e.noCode(s.Type.Name)
		}
		args.build = *code
	}
	if s.id.IsZero() {
		s.id = ids.ID{Node: e.self, Seq: e.lastID.Add(1)}
	}
	a := newActor(s.id, constructing|rooted)
	if spawners != nil {
		a.spawners.Store(spawners)
	}
	w := waiters.Get().(*waiter)
	c := &args.call
	c.sink = w
	// The actor is in the table before its name is claimed, so whoever finds the
	// name finds it; their messages queue behind the constructor.
	_, _ = a.box.Push(&e.pool, message{method: constructMethod, arg: run.Value{Box: args}, call: c})
	if o := cmp.Or(s.Options, &s.Type.Options); o.Named || o.Supervision.Restarts > 0 {
		a.more().origin = &origin{build: args.build, local: s.Local != nil}
	}
	if err := e.enter(a, s); err != nil {
		return nil, err
	}
	args.arg, _, _ = Packed{Value: s.Arg}.pack(e, true, nil)
	if x := a.extra.Load(); x != nil && x.origin != nil {
		x.mu.Lock()
		x.origin.arg, _, _ = Packed{Value: s.Arg}.pack(e, true, nil)
		x.mu.Unlock()
	}
	h := &Handle{local: a, root: true}
	if a.kind.Named {
		var won bool
		var err error
		if h, won, err = a.claim(ctx, s.Reuse); !won {
			a.kill(a.leaving(errors.Join(ErrStopped, err)))
			a.wake()
			return h, err
		}
	}
	a.wake()
	_, err, _ := w.wait(ctx, c, run.Inside(ctx))
	if err != nil && !a.is(dead) && !s.Reuse { // others may be waiting for an actor that they share
		go a.kill(fmt.Errorf("its spawner gave up: %w", err))
	}
	if err != nil {
		return nil, err
	}
	if a.flags.Or(constructed)&dead == 0 { // else the announcement of that may yet find it in the mailbox
		*args = construction{}
		constructions.Put(args)
	}
	if h.root {
		e.cfg.Objects.Nursery.Add(h)
	}
	return h, nil
}

var errNoRoom = errs.Define("actors.NoRoom", "no room")

// reserve takes or gives back the resources that an actor holds.
func (e *Engine) reserve(s Spawning, take bool) error {
	d := &cmp.Or(s.Options, &s.Type.Options).Where.Demand
	if d.CPU == 0 && len(d.Other) == 0 {
		return nil
	}
	e.cfg.Objects.Lock()
	defer e.cfg.Objects.Unlock()
	if !take {
		e.cfg.Ledger.Unreserve(d)
	} else if lack := e.cfg.Ledger.Reserve(d); lack != "" {
		return errs.Mark(fmt.Errorf("%w: for actor type %q, other actors hold so much that node %q %s",
			place.ErrNoNode, s.Type.Name, e.cfg.Registry.Self().Name, lack), errNoRoom)
	}
	return nil
}

// enter gives a new actor its resources and its place in the table.
func (e *Engine) enter(a *actor, s Spawning) error {
	if err := e.reserve(s, true); err != nil {
		return err
	}
	e.mu.Lock()
	if e.actorsShut {
		e.mu.Unlock()
		_ = e.reserve(s, false)
		return notDelivered(transport.ErrClosed)
	}
	defer e.mu.Unlock()
	if o := s.Options; o != nil {
		a.kind = &kind{engine: e, typ: s.Type, meter: e.cfg.Meters.Of("actor", s.Type.Name), Options: *o}
		if o.Named {
			a.kind.label = label(a.describe())
		}
	} else if a.kind = e.kinds[s.Type]; a.kind == nil {
		a.kind = &kind{engine: e, typ: s.Type, meter: e.cfg.Meters.Of("actor", s.Type.Name), Options: s.Type.Options}
		e.kinds[s.Type] = a.kind
	}
	if e.actors.Set(a.id, a); !a.kind.Owner.IsZero() {
		if e.dependents[a.kind.Owner] == nil {
			e.dependents[a.kind.Owner] = map[*actor]struct{}{}
		}
		e.dependents[a.kind.Owner][a] = struct{}{}
	}
	if a.kind.Idle > 0 {
		a.touch()
		a.watchIdle(a.kind.Idle)
	}
	if owner := a.kind.Owner.Node; owner != 0 && e.cfg.Registry.Dead(owner) {
		a.disinherit()
	}
	e.unclosed.Add(1)
	return nil
}

// claim takes the actor's name, and returns a handle to whoever holds it.
func (a *actor) claim(ctx context.Context, reuse bool) (*Handle, bool, error) {
	e, k := a.kind.engine, a.kind
	want := a.describe()
	var err error
	if want.Spec, err = a.spec(false); err != nil {
		return nil, false, err
	}
	holder, won, err := e.cfg.Registry.Claim(ctx, *want)
	switch {
	case err != nil:
		return nil, false, fmt.Errorf("claiming the name %q: %w", k.Name, err)
	case won:
		a.hold(&holder)
	case !reuse:
		return nil, false, fmt.Errorf("%w: %q is held by a %s on node %q: use Lookup or GetOrSpawn",
			ErrNameTaken, k.Name, holder.Type, e.cfg.Registry.NameOf(holder.Node))
	case holder.Type != k.typ.Name:
		return nil, false, wrongType(&holder, k.typ)
	}
	return e.handleTo(&holder, true), won, nil
}

// hold records that the actor has won its name.
func (a *actor) hold(entry *registry.Entry) {
	x := a.more()
	x.mu.Lock()
	x.entry = entry
	x.mu.Unlock()
	if !a.is(dead) {
		a.keepArgument(entry)
	} else if !errors.Is(a.death(), transport.ErrClosed) { // killed through a handle that was looked up meanwhile
		a.kind.engine.releaseName(*entry)
	}
}

func (a *actor) construct(m *message) {
	c, store := m.arg.Box.(*construction), a.kind.engine.cfg.Objects
	defer store.Drop(c.arg)
	defer a.flags.And(^constructing)
	if a.spawners.Load() != nil {
		defer a.spawners.Store(nil)
	}
	if throttle.Look() {
		var place throttle.Place
		place.Take(&a.kind.typ.building, nil)
		defer place.Drop()
	}
	if !a.begin(m) {
		return
	}
	finished := false
	defer func() {
		if !finished {
			a.crash(m, errs.Recovered(recover()))
		}
	}()
	state, err := c.build(a.life.Load(), store, c.arg, codec.Options{DropUnknown: a.kind.DropUnknown})
	if err == nil {
		a.state = state
		err = a.commitConstruction()
	}
	if finished = true; err != nil {
		a.fail(m, fmt.Errorf("in the constructor: %w", errs.Copy(err)))
		return
	}
	a.flags.And(^constructing)
	if x := a.extra.Load(); x != nil && a.kind.Supervision.Restarts == 0 && !a.is(persistent) {
		x.mu.Lock()
		o := x.origin
		x.origin = nil
		if x.mu.Unlock(); o != nil {
			store.Drop(o.arg)
		}
	}
	if a.kind.Idle > 0 {
		if a.touch(); a.kind.Keyed {
			a.more().active.Add(int64(firstMessageWait))
		}
	}
	a.finish(m, run.Value{}, nil, true, false)
}

// Lookup finds a name, with no I/O if it is cached.
func (e *Engine) Lookup(ctx context.Context, t *Type, name string) (*Handle, error) {
	if e.ctx.Err() != nil {
		return nil, context.Cause(e.ctx)
	}
	entry, ok := e.cfg.Registry.Cached(name)
	if !ok || entry.Type != t.Name {
		if err := checkName(name); err != nil {
			return nil, err
		}
		var err error
		if entry, err = e.resolve(ctx, name, false); err != nil {
			return nil, err
		}
		if entry.Type != t.Name {
			return nil, wrongType(entry, t)
		}
	}
	return e.handleTo(entry, false), nil
}

func (e *Engine) resolve(ctx context.Context, name string, keyed bool) (*registry.Entry, error) {
	entry, err := e.cfg.Registry.Resolve(ctx, name, keyed)
	if errors.Is(err, registry.ErrNotFound) {
		return nil, fmt.Errorf("%w: nothing is named %q", ErrNotFound, name)
	}
	return &entry, err
}

func wrongType(entry *registry.Entry, want *Type) error {
	return fmt.Errorf("%w: %q is a %s, not a %s", ErrWrongType, entry.Name, entry.Type, want.Name)
}
