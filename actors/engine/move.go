package engine

// A restartable or durable actor's name carries its spec, from which any node
// that has the code can make it again. That is asked for by whoever finds it
// without a host: a caller, the node that is closing, or the coordinator.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"slices"
	"strings"
	"time"

	"github.com/troupe-go/troupe/internal/codec"
	"github.com/troupe-go/troupe/internal/errs"
	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/internal/place"
	"github.com/troupe-go/troupe/internal/run"
	"github.com/troupe-go/troupe/objects/refcount"
	"github.com/troupe-go/troupe/registry"
	"github.com/troupe-go/troupe/registry/kv"
	"github.com/troupe-go/troupe/transport"
)

const (
	specFormat = 1
	maxSpecArg = 256 << 10
	// hiddenPrefix starts the name that an unnamed restartable actor is found by.
	hiddenPrefix = "\x00unnamed "
)

// errMoved marks the end of an actor that goes on elsewhere, or with its next message.
var errMoved = errs.Define("actors.Moved", "it is moving")

// spec is stored, so its fields and those of Options keep their names.
type spec struct {
	Format  int
	Options Options
	Arg     []byte
	Refs    []refcount.Entry
	Crashes []int64 // Unix nanoseconds
	Earlier int     // crashes before those
	Durable bool
	Parked  bool // its node closed, which is no crash
}

var specType = run.TypeOf[spec]("a spec")

func hidden(name string) bool { return strings.HasPrefix(name, hiddenPrefix) }

// movable reports whether an actor outlasts its node.
func movable(who *registry.Entry) bool { return len(who.Spec) > 0 || who.Quiet }

// spec returns what the actor's entry should carry, which is nothing unless it
// can be restarted elsewhere.
func (a *actor) spec(parked bool) ([]byte, error) {
	x, k := a.more(), a.kind
	x.mu.Lock()
	var o origin
	if x.origin != nil {
		o = *x.origin
	}
	x.mu.Unlock()
	if o.build == nil || o.local || k.Keyed || !o.durable && k.Supervision.Restarts == 0 {
		return nil, nil
	}
	if n := len(o.arg.Data()); n > maxSpecArg {
		return nil, fmt.Errorf("%w: the constructor's argument of an actor that restarts has %d bytes, over the limit of %d: pass a ref",
			codec.ErrTooLarge, n, maxSpecArg)
	}
	return specType.Append(nil, spec{
		specFormat, k.Options, o.arg.Data(), k.engine.cfg.Objects.Entries(o.arg), o.crashes, o.earlier, o.durable, parked,
	}, nil)
}

func readSpec(entry *registry.Entry) (spec, error) {
	s, err := specType.Decode(entry.Spec, codec.Options{DropUnknown: true})
	if err == nil && s.Format > specFormat {
		err = kv.ErrNewerFormat
	}
	if err != nil {
		return s, fmt.Errorf("restarting %s: %w", label(entry), err)
	}
	return s, nil
}

// leaving returns the cause of death of an actor whose node is ending.
func (a *actor) leaving(why error) error {
	if a.moves() {
		return errs.Mark(why, errMoved)
	}
	return why
}

// moves reports whether the actor goes on elsewhere when this node ends.
func (a *actor) moves() bool {
	if k := a.kind; !k.Named || k.Keyed || k.Owner.Node == k.engine.self {
		return k.Keyed
	}
	entry := a.entry()
	return entry != nil && movable(entry)
}

// handOff gives a stopped actor's name to another node, or else leaves it for
// the next node that has the code.
func (a *actor) handOff(entry *registry.Entry) {
	e := a.kind.engine
	if !e.closing.Load() || e.ctx.Err() != nil || !e.cfg.Registry.Held() {
		return
	}
	ctx, cancel := context.WithTimeout(e.ctx, e.cfg.Patience/3)
	defer cancel()
	if _, err := e.revive(ctx, entry, true); err != nil {
		a.keepArgument(entry)
		done := make(chan struct{})
		go func() {
			defer close(done)
			_ = a.reclaim(true) // else the move counts as a crash
		}()
		select {
		case <-done:
		case <-time.After(releaseWait):
		}
	}
}

// rank orders nodes for a name, the same way on every node, so that those who
// ask at once ask the same one, and names spread evenly.
func rank(nodes []place.Node, name string) {
	weight := func(n place.Node) uint64 {
		return scramble(hash(name) ^ uint64(n.ID))
	}
	slices.SortFunc(nodes, func(a, b place.Node) int { return cmp.Compare(weight(b), weight(a)) })
}

func hash(s string) uint64 {
	h := fnv.New64a()
	_, _ = h.Write([]byte(s))
	return scramble(h.Sum64())
}

func scramble(v uint64) uint64 {
	v = (v ^ v>>32) * 0x9e3779b97f4a7c15
	v = (v ^ v>>29) * 0xbf58476d1ce4e5b9
	return v ^ v>>32
}

// ask tries the nodes that can take an actor, in their rank for its name, until
// one answers for it. A node that it was placed on is only preferred. Those in
// last are tried after the others.
func (e *Engine) ask(ctx context.Context, typ, name string, w place.Where, last map[ids.Node]int, try func(ids.Node) (registry.Entry, error)) (*registry.Entry, error) {
	nodes, err := e.fit(typ, &w)
	if err != nil {
		w.Node = ""
		if nodes, err = e.fit(typ, &w); err != nil && e.cfg.Registry.Refresh(ctx) == nil {
			nodes, err = e.fit(typ, &w)
		}
	}
	rank(nodes, name)
	slices.SortStableFunc(nodes, func(a, b place.Node) int { return cmp.Compare(last[a.ID], last[b.ID]) })
	for _, n := range nodes {
		var entry registry.Entry
		entry, err = try(n.ID)
		if otherVersion(err) {
			continue
		}
		if errors.Is(err, ErrDied) || !errors.Is(err, transport.ErrUnreachable) && !errors.Is(err, transport.ErrClosed) && !errors.Is(err, errNoRoom) {
			return &entry, err
		}
		err = errs.Mark(err, errMoved) // worth asking again
	}
	return nil, err
}

type revival struct {
	Old     registry.Entry
	Planned bool // its host has stopped it and is closing
}

var reviveProcedure = transport.NewProcedure[revival, registry.Entry]("actors.revive")

// revive has some node make an actor again, and returns who holds its name then.
func (e *Engine) revive(ctx context.Context, old *registry.Entry, planned bool) (*registry.Entry, error) {
	s, err := readSpec(old)
	if err != nil {
		return nil, err
	}
	return e.ask(ctx, old.Type, old.Name, s.Options.Where, e.owners(ctx, s.Refs), func(node ids.Node) (registry.Entry, error) {
		return reviveProcedure.Call(ctx, e.cfg.Endpoint, node, revival{*old, planned})
	})
}

func (e *Engine) serveRevive(ctx context.Context, _ ids.Node, r revival) (none registry.Entry, err error) {
	old, t := &r.Old, types.Get([]byte(r.Old.Type))
	if t == nil || t.Code.On(e.cfg.Served) == nil {
		return none, e.noCode(old.Type)
	}
	s, err := readSpec(old)
	if err != nil {
		return none, err
	}
	if err := e.admit(ctx); err != nil {
		return none, err
	}
	if !r.Planned && !e.orphaned(ctx, old) { // the asker may have heard first
		if err := e.cfg.Registry.Refresh(ctx); err != nil || !e.orphaned(ctx, old) {
			return *old, err
		}
	}
	o := &origin{build: *t.Code.On(e.cfg.Served), crashes: s.Crashes, earlier: s.Earlier, durable: s.Durable, fresh: true}
	again := true
	if !r.Planned && !s.Parked {
		again = s.Options.Supervision.charge(o)
	}
	if owner := s.Options.Owner.Node; owner != 0 {
		_, err := e.cfg.Registry.Member(ctx, owner)
		again = again && !errors.Is(err, registry.ErrDead)
	}
	if !again {
		e.releaseName(*old)
		return none, fmt.Errorf("%w: %s went with its node, and may not restart again", ErrDied, label(old))
	}
	if err := t.fits(s.Arg, codec.Options{DropUnknown: s.Options.DropUnknown}); err != nil {
		return none, fmt.Errorf("%w: node %q cannot read the constructor's argument of %s: %w",
			place.ErrNoNode, e.cfg.Registry.Self().Name, label(old), err)
	}
	return e.once(ctx, old.Actor, func() (registry.Entry, error) { return e.resurrect(t, old, &s, o) })
}

// once runs start unless the actor with an ID is here, or being started.
func (e *Engine) once(ctx context.Context, id ids.ID, start func() (registry.Entry, error)) (registry.Entry, error) {
	for {
		e.mu.Lock()
		wait, a := e.starting[id], e.actors.Get(id)
		if wait == nil && a == nil {
			done := make(chan struct{})
			e.starting[id] = done
			e.mu.Unlock()
			defer close(done)
			defer func() {
				e.mu.Lock()
				delete(e.starting, id)
				e.mu.Unlock()
			}()
			if err := e.admit(context.Background()); err != nil {
				return registry.Entry{}, err
			}
			entry, err := start()
			return entry, e.blame(err)
		}
		e.mu.Unlock()
		if wait == nil {
			if entry := a.entry(); entry != nil && !a.is(dead) {
				return *entry, nil
			}
			wait = a.more().gone
		}
		select {
		case <-wait:
		case <-ctx.Done():
			return registry.Entry{}, ctx.Err()
		}
	}
}

func (e *Engine) resurrect(t *Type, old *registry.Entry, s *spec, o *origin) (registry.Entry, error) {
	o.arg = e.cfg.Objects.Reclaim(s.Refs, s.Arg)
	a := newActor(old.Actor, crashed)
	x := a.more()
	x.origin = o
	x.events = []event{{Kind: Restarting, Cause: errs.Append(nil, errMoved)}}
	_, _ = a.box.Push(&e.pool, message{method: restartMethod})
	if err := e.enter(a, Spawning{Type: t, Options: &s.Options}); err != nil {
		e.cfg.Objects.Drop(o.arg)
		return registry.Entry{}, err
	}
	defer a.wake()
	_ = e.cfg.Objects.AwaitCounted(e.ctx, o.arg) // a ref that is lost fails in the constructor
	data, err := a.spec(false)
	holder, won := registry.Entry{}, false
	if err == nil {
		holder, won, err = e.cfg.Registry.TakeOver(e.ctx, *old, data)
	}
	if !won {
		a.kill(errMoved)
		if err == nil && holder.Epoch == 0 {
			err = fmt.Errorf("%w: %w", ErrNotFound, e.goneError(old.Actor, a.label()))
		}
		return holder, err
	}
	a.hold(&holder)
	a.confirmParent()
	return holder, nil
}
