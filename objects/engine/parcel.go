package engine

// A value's refs travel beside its bytes, which hold only their indexes.

import (
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"unsafe"

	"github.com/troupe-go/troupe/internal/codec"
	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/internal/run"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/objects/refcount"
)

// Parcel is the Box of an encoded value that is more than its bytes.
type Parcel struct {
	Refs []*Object // each with a hold
	Deps []bool    // which of them a task waits for; known only where it was packed

	Baggage string // of interceptors

	// ByRef says that the value is that of the first ref, and has no bytes.
	ByRef bool

	// At, if set, is the node that keeps the bytes, as an object's value.
	At   ids.Node
	Size int
	Sum  uint32
}

// ParcelOf returns a value's Parcel, or nil.
func ParcelOf(v run.Value) *Parcel {
	p, _ := v.Box.(*Parcel)
	return p
}

// Portable is a ref or a handle. Import is called on a nil pointer.
type Portable interface {
	codec.Reference
	Export(dst []byte, p *Packer, lazy bool) ([]byte, error)
	Import(payload []byte, u *Unpacker) (codec.Reference, error)
}

// Packer gathers the refs of a value as it is encoded.
type Packer struct {
	Parcel
	engine   *Engine
	index    ids.Table[int] // of all but the first ref
	finished bool
}

// Engine returns the engine that the value leaves through.
func (p *Packer) Engine() *Engine { return p.engine }

// Export implements codec.Exporter.
func (p *Packer) Export(dst []byte, r codec.Reference, lazy bool) ([]byte, error) {
	return r.(Portable).Export(dst, p, lazy)
}

// Add takes over a hold on an object and appends the object's index.
func (p *Packer) Add(dst []byte, o *Object, dependency bool) ([]byte, error) {
	i := p.index.Get(o.ID)
	if i > 0 || len(p.Refs) > 0 && p.Refs[0].ID == o.ID {
		Unhold(o)
	} else {
		o, err := p.engine.Adopt(o)
		if err != nil {
			return nil, err
		}
		if i = len(p.Refs); i > 0 {
			p.index.Set(o.ID, i)
		}
		p.Refs, p.Deps = append(p.Refs, o), append(p.Deps, false)
	}
	p.Deps[i] = p.Deps[i] || dependency
	return wire.AppendUint(dst, uint64(i)), nil
}

// Adopt turns a hold on any node of this process into a hold on this one.
func (e *Engine) Adopt(o *Object) (*Object, error) {
	from := o.Value.engine
	if from == e {
		return o, nil
	}
	from.Lock()
	err := context.Cause(from.ctx)
	if from.cfg.Registry.Generation() != e.cfg.Registry.Generation() {
		err = fmt.Errorf("%w: object %v: send its value instead", ErrOtherCluster, o.ID)
	}
	var entry []byte
	if err == nil {
		entry = from.appendRefs(nil, e.self, 0, []*Object{o})
	}
	from.table.Release(o)
	from.Unlock()
	if err != nil {
		return nil, err
	}
	in := wire.NewReader(entry)
	e.Lock()
	defer e.Unlock()
	return e.readRefs(from.self, &in)[0], nil
}

// Pack is run.Type.Pack for a value that may hold refs. Whoever ends up with
// the result must Drop it.
func Pack[T any](e *Engine, t run.Type[T], v T, local bool, scratch []byte) (run.Value, int, error) {
	if !t.HasRefs() {
		return t.Pack(v, local, scratch, nil)
	}
	p := &Packer{engine: e}
	defer p.abandon()
	packed, size, err := t.Pack(v, local, scratch, p)
	return p.finish(packed, err), size, err
}

func (p *Packer) finish(v run.Value, err error) run.Value {
	if err != nil {
		return run.Value{}
	}
	if p.finished, p.index = true, (ids.Table[int]{}); len(p.Refs) > 0 {
		v.Box = &p.Parcel
	}
	return v
}

// abandon releases what was gathered before an error or a marshaler's panic.
func (p *Packer) abandon() {
	if !p.finished {
		p.engine.Drop(run.Value{Box: &p.Parcel})
	}
}

// Drop releases a value's refs. Do not hold the lock.
func (e *Engine) Drop(v run.Value) {
	if p := ParcelOf(v); p != nil && len(p.Refs) > 0 {
		e.Lock()
		refs := p.Refs
		p.Refs = nil
		e.table.Release(refs...)
		e.Unlock()
	}
}

// Purpose says what a value is being produced for.
type Purpose uint8

// The purposes.
const (
	forPut Purpose = iota
	// ForResult may be made again, and so needs a checksum.
	ForResult
	// ForItem is a result whose owner has no record of it until it arrives.
	ForItem
)

// minBuffer keeps a buffer out of the blocks that Go packs its smallest allocations
// into, where it would stay for as long as the tiny value beside it.
const minBuffer = 16

// Produce encodes the value of the object with an ID. A large one goes into this
// node's store, and the result only says where it is.
func Produce[T any](ctx context.Context, e *Engine, t run.Type[T], v T, id ids.ID, purpose Purpose) (run.Value, error) {
	size := t.Size(v)
	var p *Packer
	var ex codec.Exporter
	if t.HasRefs() {
		p = &Packer{engine: e}
		ex = p
		defer p.abandon()
	}
	var data []byte
	var at *Parcel
	var err error
	// A Put goes through the store sooner, which makes it wait for memory.
	if size <= tiny || size <= Inline && purpose != forPut {
		data, err = t.Append(make([]byte, 0, max(size, minBuffer)), v, ex)
		if len(data) > Inline { // the size was only an estimate
			at, err = e.deposit(ctx, id, len(data), purpose, func(room []byte) ([]byte, error) { return append(room, data...), nil })
		} else if err == nil && len(data) > tiny {
			err = e.awaitRoom(ctx, id.Node)
		}
	} else {
		at, err = e.deposit(ctx, id, size, purpose, func(room []byte) ([]byte, error) { return t.Append(room, v, ex) })
	}
	out := run.Encoded(data)
	if at != nil {
		out = run.Value{Box: at}
	}
	if p == nil {
		return out, err
	}
	if at != nil {
		p.At, p.Size, p.Sum = at.At, at.Size, at.Sum
	}
	return p.finish(out, err), err
}

// deposit encodes a value straight into the store.
func (e *Engine) deposit(ctx context.Context, id ids.ID, size int, purpose Purpose, encode func([]byte) ([]byte, error)) (*Parcel, error) {
	draft, err := e.store.Create(ctx, size)
	if err != nil {
		return nil, err
	}
	sealed := false
	defer func() { // also if a marshaler panics
		if !sealed {
			draft.Discard()
		}
	}()
	room := draft.Bytes()
	data, err := encode(room[:0:len(room)])
	if err != nil {
		return nil, err
	}
	if unsafe.SliceData(data) != unsafe.SliceData(room) { // it outgrew an estimate
		return e.deposit(ctx, id, len(data), purpose, func(room []byte) ([]byte, error) { return append(room, data...), nil })
	}
	p := &Parcel{At: e.self, Size: len(data)}
	if purpose != forPut {
		p.Sum = crc32.Checksum(data, castagnoli)
	}
	r := &replica{blob: draft.Seal(len(data), false), sum: p.Sum, owner: id.Node, original: true}
	sealed = true
	e.Lock()
	defer e.Unlock()
	if e.table.Dead(id.Node) {
		r.blob.Free()
		return nil, ErrOwnerDied
	}
	e.keep(id, r)
	// The owner hears of the copy even if the result itself never reaches it.
	switch {
	case purpose == ForItem:
	case id.Node == e.self:
		e.located(id, place{e.self, p.Sum})
	default:
		e.sendPlace(id.Node, opLocated, id, p.Sum)
	}
	return p, nil
}

// Unpacker gives a value that is being decoded its refs.
type Unpacker struct {
	engine *Engine
	refs   []*Object
	made   []*Hold
}

// Engine returns the engine that the value arrived through.
func (u *Unpacker) Engine() *Engine { return u.engine }

// Import implements codec.Importer.
func (u *Unpacker) Import(like codec.Reference, payload []byte) (codec.Reference, error) {
	return like.(Portable).Import(payload, u)
}

// Take reads an index and returns that object, with a new hold.
func (u *Unpacker) Take(in *wire.Reader) (*Object, error) {
	i := in.Uint()
	if len(in.Rest()) > 0 {
		return nil, fmt.Errorf("%w: got an actor's handle, want a ref", codec.ErrMismatch)
	}
	if in.Err() != nil || i >= uint64(len(u.refs)) {
		return nil, fmt.Errorf("%w: a ref that its message does not list", codec.ErrMismatch)
	}
	u.engine.Lock()
	defer u.engine.Unlock()
	u.engine.table.Retain(u.refs[i])
	return u.refs[i], nil
}

// Unpack is run.Type.Unpack for a value that may hold refs. It waits until their
// owners know of this node. The caller still has to Drop v.
func Unpack[T any](ctx context.Context, e *Engine, t run.Type[T], v run.Value, opt codec.Options) (T, error) {
	p := ParcelOf(v)
	if p == nil && !t.HasRefs() {
		return t.Unpack(v, opt)
	}
	defer run.Resume(ctx)
	u := &Unpacker{engine: e}
	if p != nil {
		if u.refs = p.Refs; p.ByRef {
			return Get(ctx, t, p.Refs[0], opt)
		}
	}
	return decode(ctx, u, t, v.Data(), opt)
}

func decode[T any](ctx context.Context, u *Unpacker, t run.Type[T], data []byte, opt codec.Options) (v T, err error) {
	if err := u.engine.awaitStanding(ctx, u.refs); err != nil {
		return v, err
	}
	opt.Importer = u
	decoded := false
	defer func() { // also if an unmarshaler panics
		for _, h := range u.made {
			if decoded {
				u.engine.give(ctx, h)
			} else {
				h.Release()
			}
		}
	}()
	v, err = t.Decode(data, opt)
	decoded = err == nil
	return v, err
}

// AppendParcel appends a value's Parcel, which may be nil, for a message to a
// node. via is the serial of the link that carries it, or 0 for Send. Hold the lock.
func (e *Engine) AppendParcel(dst []byte, to ids.Node, via uint64, p *Parcel) []byte {
	if p == nil {
		return append(dst, 0)
	}
	dst = wire.AppendBool(e.appendRefs(append(dst, 1), to, via, p.Refs), p.ByRef)
	dst = wire.AppendBytes(dst, p.Baggage)
	return wire.AppendUint(appendPlace(dst, place{p.At, p.Sum}), uint64(p.Size))
}

// Recall asks for the loans of the messages that a link was to carry. Do not
// hold the lock.
func (e *Engine) Recall(via uint64) {
	e.Lock()
	e.table.RecallVia(via)
	e.Unlock()
}

// Share returns a value that has holds of its own on v's refs. Hold the lock.
func (e *Engine) Share(v run.Value) run.Value {
	if p := ParcelOf(v); p != nil {
		shared := *p
		shared.Refs = slices.Clone(p.Refs)
		for _, o := range shared.Refs {
			e.table.Retain(o)
		}
		v.Box = &shared
	}
	return v
}

// ReadValue reads what AppendParcel wrote, and takes the rest as the value's
// bytes. Hold the lock.
func (e *Engine) ReadValue(from ids.Node, in *wire.Reader) run.Value {
	if !in.Bool() {
		return run.Encoded(in.Rest())
	}
	p := &Parcel{Refs: e.readRefs(from, in)}
	p.ByRef, p.Baggage = in.Bool() && len(p.Refs) > 0, string(in.Bytes())
	p.At, p.Sum, p.Size = in.Node(), uint32(in.Uint()), max(int(in.Uint()), 0)
	v := run.Encoded(in.Rest())
	v.Box = p
	return v
}

func (e *Engine) appendRefs(dst []byte, to ids.Node, via uint64, refs []*Object) []byte {
	dst = wire.AppendUint(dst, uint64(len(refs)))
	if len(refs) == 0 {
		return dst
	}
	dst = wire.AppendUint(dst, e.table.Lend(to, via, slices.Clone(refs)))
	for _, o := range refs {
		var known string
		if v := &o.Value; v.state == ready && v.data() != "" && len(o.Nested()) == 0 {
			known, v.read = v.data(), true
		}
		dst = wire.AppendBytes(wire.AppendNode(wire.AppendID(dst, o.ID), o.Owner), known)
		dst = wire.AppendBool(dst, Settled(o) && !isAnchor(o.ID))
	}
	return dst
}

func (e *Engine) readRefs(from ids.Node, in *wire.Reader) []*Object {
	n := in.Count(18)
	if n == 0 {
		return nil
	}
	loan, entries, known, settled := in.Uint(), make([]refcount.Entry, n), make([][]byte, n), make([]bool, n)
	for i := range entries {
		entries[i], known[i], settled[i] = refcount.Entry{ID: in.ID(), Owner: in.Node()}, in.Bytes(), in.Bool()
	}
	if in.Err() != nil {
		return nil
	}
	refs := e.table.Accept(from, loan, entries)
	for i, o := range refs {
		if o.Value.engine == nil {
			o.Value.engine = e
		}
		if len(known[i]) > 0 && len(known[i]) <= tiny && o.Owner != e.self && o.Value.state == pending {
			e.unwant(o)
			o.Value.state = ready
			o.Value.setData(known[i])
			e.announce(o)
		} else if settled[i] && o.Owner != e.self && o.Value.state == pending {
			o.Value.more().prompt = true
		}
	}
	return refs
}
