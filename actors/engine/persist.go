package engine

// A durable actor's state is encoded after each turn. If it has changed, that
// turn's reply and all later ones are held until a commit. One goroutine commits
// while there is anything to commit, and turns go on meanwhile, so those that
// queue up share the next.

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/internal/run"
	"github.com/troupe-go/troupe/registry"
	"github.com/troupe-go/troupe/registry/kv"
	"github.com/troupe-go/troupe/registry/vault"
)

// State is users' state, as Persist needs it.
type State interface {
	Version() int
	Blank() bool // it holds nothing that a constructor could make differently next time
	Encode() ([]byte, error)
	Decode(ctx context.Context, version int, data []byte) error
}

type durable struct {
	actor   *actor
	state   State  // of the present life; the consumer's
	initial []byte // its encoding before anything was loaded
	staged  *image // what the turn in progress changed it to; the consumer's
	shelf   shelf  // the committer's, once loaded
	resends bool   // its callers do

	mu         sync.Mutex
	idle       sync.Cond
	image      // only the consumer writes it
	dirty      bool
	committing bool
	broken     error // a commit failed, so what is in memory cannot be trusted
	sessions   map[ids.Node]*session
	held       []answer
}

// image is the state as a turn left it.
type image struct {
	snapshot []byte
	version  int
	absent   bool // it has never held anything, or was deleted: nothing need be kept
}

// answer is the outcome of a turn, waiting for a commit.
type answer struct {
	message
	result run.Value
	err    error
	own    bool
}

// Persist loads the state of the actor whose constructor has ctx, and makes the
// actor durable.
func Persist(ctx context.Context, state State) error {
	a := actorOf(ctx)
	switch {
	case a == nil || !a.is(constructing):
		return errors.New("it must be called in an actor's constructor, with that context")
	case !a.kind.engine.cfg.Registry.Store().Durable():
		return vault.ErrNotDurable
	case !a.kind.Named || hidden(a.kind.Name):
		return errors.New("state is kept under the actor's name: spawn it with actors.Named, or use actors.Keyed")
	case a.kind.Concurrent > 1:
		return errors.New("a durable actor takes one message at a time: leave out actors.Concurrent")
	}
	x := a.more()
	d := x.durable.Load()
	if d != nil && d.state != nil {
		return errors.New("it may be called only once: put all of the state in one struct")
	}
	initial, err := state.Encode()
	if err != nil {
		return err
	}
	blank := state.Blank()
	if d == nil || d.failure() != nil {
		if d, err = a.load(ctx, func(r *record) error { return decode(ctx, state, r.Version, r.State) }); err != nil {
			return err
		}
	} else if err := decode(ctx, state, d.version, d.stored()); err != nil {
		return err
	}
	d.state, d.initial = state, initial
	if d.absent {
		d.mu.Lock()
		if d.image = (image{initial, state.Version(), true}); !blank {
			d.image = image{} // so that the end of the constructor saves it
		}
		d.mu.Unlock()
	}
	x.durable.Store(d)
	a.flags.Or(persistent)
	return a.declareDurable()
}

func decode(ctx context.Context, state State, version int, data []byte) error {
	if data == nil {
		return nil
	}
	return state.Decode(ctx, version, data)
}

func (d *durable) stored() []byte {
	if d.absent {
		return nil
	}
	return d.snapshot
}

func (d *durable) failure() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.broken
}

// load reads the actor's record, has it checked, and writes it back under this
// epoch. No earlier holder can commit after that.
func (a *actor) load(ctx context.Context, check func(*record) error) (*durable, error) {
	d := &durable{actor: a, shelf: newShelf(a.kind.engine.cfg.Registry.Store(), a.kind), sessions: map[ids.Node]*session{}}
	x := a.more()
	x.mu.Lock()
	d.idle.L, d.resends = &d.mu, !x.origin.local
	x.mu.Unlock()
	r, err := d.shelf.claim(ctx, a.entry().Epoch, check)
	if err != nil {
		return nil, err
	}
	d.snapshot, d.version, d.absent = r.State, r.Version, r.State == nil
	for _, s := range r.Sessions {
		// A node that died long ago is known only to the store.
		if _, err := a.kind.engine.cfg.Registry.Member(ctx, s.Node); errors.Is(err, registry.ErrDead) {
			continue
		}
		s.executed = s.Committed
		d.sessions[s.Node] = &s
	}
	return d, nil
}

// declareDurable lets the actor be restarted anywhere, and has its callers resend.
func (a *actor) declareDurable() error {
	x := a.more()
	x.mu.Lock()
	known := x.origin.durable
	x.origin.durable = true
	x.mu.Unlock()
	if !known && !a.kind.Keyed && !x.origin.local {
		if err := a.reclaim(false); err != nil {
			return err
		}
		a.keepArgument(a.entry())
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	for ch := range x.inlets {
		ch.describe()
	}
	return nil
}

// DeleteState puts the state back as it was before Persist loaded it, and has
// nothing kept unless it changes again.
func DeleteState(ctx context.Context) error {
	a := actorOf(ctx)
	if a == nil || !a.is(persistent) || !inTurn(ctx) {
		return errors.New("it must be called in a turn of an actor that has called Persist")
	}
	x := a.more()
	d := x.durable.Load()
	x.deleted = true
	return d.state.Decode(ctx, d.state.Version(), d.initial)
}

// capture encodes the state after a turn that did not panic. The committer sees a
// change only once hold has put it beside the session that it came from.
func (a *actor) capture() error {
	x := a.more()
	d, deleted := x.durable.Load(), x.deleted
	x.deleted = false
	now, err := d.state.Encode()
	if err != nil {
		return fmt.Errorf("its state cannot be saved: %w", err)
	}
	absent := (deleted || d.absent) && bytes.Equal(now, d.initial)
	if absent != d.absent || !bytes.Equal(now, d.snapshot) || d.version != d.state.Version() {
		d.staged = &image{now, d.state.Version(), absent}
	}
	return nil
}

// commitConstruction saves what a constructor did to its state.
func (a *actor) commitConstruction() error {
	if !a.is(persistent) {
		return nil
	}
	if err := a.capture(); err != nil {
		return err
	}
	d := a.more().durable.Load()
	d.hold(answer{})
	a.flush()
	return d.failure()
}

// hold answers a turn once all that came before it is committed.
func (d *durable) hold(out answer) {
	d.mu.Lock()
	changed := d.staged != nil
	if changed {
		d.image, d.staged, d.dirty = *d.staged, nil, true
	}
	if ch := out.inlet; ch != nil && d.resends && d.broken == nil {
		d.session(ch).remember(out, ch.settled.Load(), changed)
	}
	if last := len(d.held) - 1; last >= 0 && out.call == nil && d.held[last].call == nil && d.held[last].err == nil && d.held[last].inlet == out.inlet {
		d.held = d.held[:last] // one word covers a run of Tells
	}
	if broken := d.broken; !d.dirty && !d.committing || broken != nil && !d.committing {
		d.mu.Unlock()
		d.release([]answer{out}, broken)
		return
	}
	if d.held = append(d.held, out); !d.committing {
		d.committing = true
		d.actor.kind.engine.workers.Go(d)
	}
	d.mu.Unlock()
}

// Run implements run.Job. It is the committer.
func (d *durable) Run() {
	a := d.actor
	d.mu.Lock()
	defer d.mu.Unlock()
	for len(d.held) > 0 {
		held, err := d.held, d.broken
		var r *record
		if d.dirty && err == nil {
			r = d.record()
		}
		d.held, d.dirty = nil, false
		d.mu.Unlock()
		if r != nil {
			if err = a.death(); err == nil {
				err = d.shelf.write(a.kind.engine.ctx, r)
			}
			if err != nil {
				err = d.fail(err)
			}
		}
		d.release(held, err)
		d.mu.Lock()
	}
	d.committing = false
	d.idle.Broadcast()
}

// fail handles a commit that failed or may have: the actor starts again from
// what is stored, here unless another node has taken it over.
func (d *durable) fail(err error) error {
	a := d.actor
	err = fmt.Errorf("saving the state of %s: %w", a.label(), a.kind.engine.blame(err))
	d.mu.Lock()
	d.broken = err
	d.mu.Unlock()
	switch {
	case a.is(dead) || a.is(constructing):
	case a.kind.engine.ctx.Err() != nil || errors.Is(err, kv.ErrConflict):
		a.kill(a.leaving(err))
	default:
		if a.kind.engine.noisy.Error().Err(err).Msg("a commit failed"); !a.supervise(err) {
			a.kill(err)
		}
	}
	return err
}

func (d *durable) release(held []answer, failure error) {
	a := d.actor
	for i := range held {
		out := &held[i]
		if out.method == nil {
			continue
		}
		if failure != nil && out.inlet != nil && d.resends && errors.Is(a.death(), errMoved) {
			a.kind.engine.cfg.Objects.Drop(out.result) // its sender takes it to the next host
			continue
		}
		if failure != nil {
			a.kind.engine.cfg.Objects.Drop(out.result)
			out.result, out.err, out.own = run.Value{}, outcomeUnknown(failure), true
		}
		if out.call != nil || out.err != nil {
			a.finish(&out.message, out.result, out.err, out.own, i == len(held)-1)
		}
		if out.call == nil && out.inlet != nil && !a.is(dead) {
			out.inlet.send(opCredit, out.seq, nil)
		}
	}
}

// flush waits until nothing is held.
func (a *actor) flush() {
	if x := a.extra.Load(); x != nil && x.durable.Load() != nil {
		d := x.durable.Load()
		d.mu.Lock()
		for d.committing {
			d.idle.Wait()
		}
		d.mu.Unlock()
	}
}

// shelve removes the record of a stopped actor that has nothing to keep.
func (a *actor) shelve() {
	if d := a.more().durable.Load(); d != nil && d.absent && d.failure() == nil {
		ctx, cancel := context.WithTimeout(a.kind.engine.ctx, releaseWait)
		defer cancel()
		if d.forgettable(ctx) {
			_ = d.shelf.remove(ctx) // an empty record is harmless
		}
	}
}

// record returns what to commit now.
func (d *durable) record() *record {
	r := &record{Version: d.version, State: d.stored()}
	for node, s := range d.sessions {
		if d.actor.kind.engine.cfg.Registry.Dead(node) {
			delete(d.sessions, node)
		} else if s.Committed > 0 {
			kept := *s
			after, _ := s.find(s.Committed + 1)
			kept.Replies = slices.Clone(s.Replies[:after])
			r.Sessions = append(r.Sessions, kept)
		}
	}
	return r
}
