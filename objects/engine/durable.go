package engine

// A durable object has no owner and is not counted. Its value is in the vault
// until it is deleted, and a node's record of it is only a cache.

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/troupe-go/troupe/internal/codec"
	"github.com/troupe-go/troupe/internal/errs"
	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/internal/run"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/objects/refcount"
	"github.com/troupe-go/troupe/registry/vault"
)

// ErrNotDurableRef refuses a ref that would not last as long as what holds it.
var ErrNotDurableRef = errs.Define("objects.NotDurableRef", "the ref is not durable")

// The top bits of a durable object's ID are 001.
const durableBit = 1 << 61

func isDurable(id ids.ID) bool { return id.Seq/durableBit == 1 }

// Freeze encodes a value to be stored: the IDs of its refs, and then its bytes.
// Equal values give equal bytes.
func Freeze[T any](e *Engine, t run.Type[T], v T) ([]byte, error) {
	size := t.Size(v)
	if err := run.CheckSize(size); err != nil {
		return nil, err
	}
	if !t.HasRefs() {
		return t.Append(make([]byte, 1, size+1), v, nil)
	}
	p := &Packer{engine: e}
	defer p.abandon() // only their IDs are stored
	data, err := t.Append(make([]byte, 0, size), v, p)
	if err != nil {
		return nil, err
	}
	packed := run.Encoded(data)
	packed.Box = &p.Parcel
	return FreezeValue(packed)
}

// FreezeValue is Freeze for a value that is encoded already.
func FreezeValue(packed run.Value) ([]byte, error) {
	var refs []*Object
	if p := ParcelOf(packed); p != nil {
		if refs = p.Refs; p.ByRef || p.At != 0 {
			return nil, fmt.Errorf("%w: the value is kept by a node", ErrNotDurableRef)
		}
	}
	data := wire.AppendUint(nil, uint64(len(refs)))
	for _, o := range refs {
		if isAnchor(o.ID) {
			return nil, fmt.Errorf("%w: a strong handle to an unnamed actor cannot be stored: name the actor, or store a Weak handle", ErrNotDurableRef)
		} else if !isDurable(o.ID) {
			return nil, fmt.Errorf("%w: object %v would not outlast a crash: Put it with objects.Durable(), or store its value", ErrNotDurableRef, o.ID)
		}
		data = wire.AppendID(data, o.ID)
	}
	return append(data, packed.Data()...), nil
}

// Thaw reverses Freeze.
func Thaw[T any](ctx context.Context, e *Engine, t run.Type[T], frozen []byte) (v T, err error) {
	packed, err := e.ThawValue(frozen)
	if err != nil {
		return v, err
	}
	defer e.Drop(packed)
	return Unpack(ctx, e, t, packed, codec.Options{})
}

// ThawValue reverses FreezeValue. Drop the value after use.
func (e *Engine) ThawValue(frozen []byte) (run.Value, error) {
	in := wire.NewReader(frozen)
	entries := make([]refcount.Entry, in.Count(9))
	for i := range entries {
		entries[i].ID = in.ID()
	}
	if in.Err() != nil {
		return run.Value{}, codec.ErrDamaged
	}
	return e.Reclaim(entries, in.Rest()), nil
}

// Entries returns the refs of a value, to be written down. Someone must keep
// holding them until they are reclaimed.
func (e *Engine) Entries(v run.Value) []refcount.Entry {
	p := ParcelOf(v)
	if p == nil {
		return nil
	}
	e.Lock()
	defer e.Unlock()
	entries := make([]refcount.Entry, len(p.Refs))
	for i, o := range p.Refs {
		entries[i] = refcount.Entry{ID: o.ID, Owner: o.Owner}
	}
	return entries
}

// Reclaim returns the value that has these refs and bytes. Drop it after use.
func (e *Engine) Reclaim(entries []refcount.Entry, data []byte) run.Value {
	v := run.Encoded(data)
	if len(entries) > 0 {
		e.Lock()
		defer e.Unlock()
		refs := e.table.Accept(e.self, 0, entries)
		for _, o := range refs {
			if o.Value.engine == nil {
				o.Value.engine = e
			}
		}
		v.Box = &Parcel{Refs: refs}
	}
	return v
}

// AwaitCounted returns once the owners of a value's refs know of this node, or cannot.
func (e *Engine) AwaitCounted(ctx context.Context, v run.Value) error {
	if p := ParcelOf(v); p != nil {
		return e.awaitStanding(ctx, p.Refs)
	}
	return nil
}

// PutDurable is Put for an object that lasts until it is deleted.
func PutDurable[T any](ctx context.Context, e *Engine, t run.Type[T], v T) (*Object, error) {
	if e.ctx.Err() != nil {
		return nil, e.closed()
	}
	frozen, err := Freeze(e, t, v)
	if err != nil {
		return nil, err
	}
	id := e.NewIDs(1)
	id.Seq |= durableBit
	if err := e.cfg.Vault.Put(ctx, e.ctx, id.String(), frozen); err != nil {
		if e.ctx.Err() != nil {
			err = e.closed()
		}
		return nil, err
	}
	return ParcelOf(e.Reclaim([]refcount.Entry{{ID: id}}, nil)).Refs[0], nil
}

// Delete removes a durable object's value from the vault.
func (h *Hold) Delete(ctx context.Context) error {
	o, err := h.Retain()
	if err != nil {
		return err
	}
	defer Unhold(o)
	if !isDurable(o.ID) {
		return fmt.Errorf("%w: object %v is freed by Release", ErrNotDurableRef, o.ID)
	}
	e := o.Value.engine
	if err := e.cfg.Vault.Delete(ctx, o.ID.String()); err != nil {
		return err
	}
	e.Lock()
	defer e.Unlock()
	e.fail(o, fmt.Errorf("%w: object %v: %w", ErrLost, o.ID, vault.ErrNotFound))
	return nil
}

// load brings a durable object's value here, unless that is under way.
func (e *Engine) load(o *Object) {
	if e.loading[o] {
		return
	}
	e.loading[o] = true
	e.table.Retain(o)
	go func() {
		err := e.install(o)
		e.Lock()
		defer e.Unlock()
		delete(e.loading, o)
		if err != nil && !Settled(o) {
			e.fail(o, fmt.Errorf("%w: durable object %v: %w", ErrLost, o.ID, err))
			if !errors.Is(err, vault.ErrNotFound) {
				time.AfterFunc(retryPause, func() { e.forgetFailure(o) })
			}
		}
		e.table.Release(o)
	}()
}

// forgetFailure lets a later reader try again.
func (e *Engine) forgetFailure(o *Object) {
	e.Lock()
	defer e.Unlock()
	if o.Value.state == failed {
		o.Value.state = pending
	}
}

func (e *Engine) install(o *Object) error {
	frozen, err := e.cfg.Vault.Get(e.ctx, o.ID.String())
	if err != nil {
		return err
	}
	v, err := e.ThawValue(frozen)
	if err != nil {
		return err
	}
	defer e.Drop(v)
	draft, err := e.store.Create(e.ctx, len(v.Data()))
	if err != nil {
		return err
	}
	blob := draft.Seal(copy(draft.Bytes(), v.Data()), true)
	e.Lock()
	defer e.Unlock()
	if Settled(o) {
		blob.Free()
		return nil
	}
	if p := ParcelOf(e.Share(v)); p != nil {
		e.table.Nest(o, p.Refs)
	}
	o.Value.state, o.Value.more().size = ready, blob.Size()
	e.keep(o.ID, &replica{blob: blob, private: true})
	e.announce(o)
	return nil
}
