package engine

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"github.com/troupe-go/troupe/internal/backstop"
	"github.com/troupe-go/troupe/internal/codec"
	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/internal/run"
	"github.com/troupe-go/troupe/internal/wire"
)

// Hold is one hold that users' code has on an object.
type Hold struct {
	backstop.Guard
	object *Object
}

// Give wraps a hold for users' code, within ctx's scope. Do not hold the lock.
func Give(ctx context.Context, o *Object) *Hold { return o.Value.engine.give(ctx, &Hold{object: o}) }

// Failed returns a hold on no object, whose every use gives err.
func Failed(err error) *Hold {
	h := &Hold{object: &Object{Value: value{detail: &detail{err: err}}}}
	h.Disarm()
	return h
}

func (e *Engine) give(ctx context.Context, h *Hold) *Hold {
	e.Nursery.Add(h)
	for s, _ := ctx.Value(scopeKey{}).(*Scope); s != nil; s = s.outer {
		s.add(h)
	}
	return h
}

// Arm implements backstop.Guarded.
func (h *Hold) Arm() runtime.Cleanup { return runtime.AddCleanup(h, Unhold, h.object) }

// ID returns the object's ID.
func (h *Hold) ID() ids.ID { return h.object.ID }

// Release drops the hold, once.
func (h *Hold) Release() {
	if h != nil && h.Disarm() {
		Unhold(h.object)
	}
}

// lock takes the lock of the hold's engine, unless the hold is no good.
func (h *Hold) lock() (*Engine, error) {
	if h == nil {
		return nil, ErrZeroRef
	}
	e := h.object.Value.engine
	if e == nil {
		return nil, h.object.Value.detail.err
	}
	if e.Lock(); h.Released() {
		e.Unlock()
		return nil, fmt.Errorf("%w: object %v: Clone a ref to keep it past a Release, a Scope or a task", ErrReleased, h.object.ID)
	}
	return e, nil
}

// Retain returns the object with a hold of the caller's own.
func (h *Hold) Retain() (*Object, error) {
	e, err := h.lock()
	if err != nil {
		return nil, err
	}
	e.table.Retain(h.object)
	e.Unlock()
	runtime.KeepAlive(h)
	return h.object, nil
}

// Clone returns a new hold, in no scope. That of a released hold is released.
func (h *Hold) Clone() *Hold {
	o, err := h.Retain()
	if err != nil {
		return h
	}
	return Give(context.Background(), o).Lenient(h.Mark)
}

// Cancel cancels the work that makes the object.
func (h *Hold) Cancel() {
	e, err := h.lock()
	if err != nil {
		return
	}
	defer e.Unlock()
	if o := h.object; o.Value.producer() != nil {
		cancel(o)
	} else if o.Owner != e.self && o.Owner != 0 && !Settled(o) {
		e.sendID(o.Owner, opCancel, o.ID)
	}
	runtime.KeepAlive(h)
}

// cancel spares the producer of an object that it has made, such as a stream's item.
func cancel(o *Object) {
	if p := o.Value.producer(); p != nil && Pending(o) {
		p.Cancel()
	}
}

// CodecReference lets a ref sit inside a value.
func (*Hold) CodecReference() {}

// Export implements Portable.
func (h *Hold) Export(dst []byte, p *Packer, lazy bool) ([]byte, error) {
	o, err := h.Retain()
	if err != nil {
		return nil, err
	}
	return p.Add(dst, o, !lazy)
}

// Import implements Portable.
func (*Hold) Import(payload []byte, u *Unpacker) (codec.Reference, error) {
	in := wire.NewReader(payload)
	o, err := u.Take(&in)
	if err != nil {
		return nil, err
	}
	h := &Hold{object: o}
	u.made = append(u.made, h)
	return h, nil
}

// ByRef returns the argument that stands for a hold's value. Drop it after use.
func (e *Engine) ByRef(h *Hold) (run.Value, error) {
	o, err := h.Retain()
	if err == nil {
		o, err = e.Adopt(o)
	}
	if err != nil {
		return run.Value{}, err
	}
	return run.Value{Box: &Parcel{Refs: []*Object{o}, Deps: []bool{true}, ByRef: true}}, nil
}

// Put makes an object and returns it with one hold.
func Put[T any](ctx context.Context, e *Engine, t run.Type[T], v T, site run.Site) (*Object, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	id := e.NewIDs(1)
	var o *Object
	if !t.Plain() || t.Size(v) > tiny { // a large value's record must exist before its copy does
		e.Lock()
		o = e.Promise(id, nil, site)
		e.Unlock()
	}
	produced := false
	defer func() {
		if !produced && o != nil { // a marshaler panicked
			Unhold(o)
		}
	}()
	packed, err := Produce(ctx, e, t, v, id, forPut)
	produced = true
	e.Lock()
	defer e.Unlock()
	if o == nil {
		o = e.Promise(id, nil, site)
	}
	if e.ctx.Err() != nil {
		err = e.closed()
	}
	if err != nil {
		e.table.Release(o)
		e.Discard(id, packed)
		return nil, err
	}
	e.fulfil(o, Staged{Value: packed})
	return o, nil
}

func (e *Engine) closed() error { return context.Cause(e.ctx) }

type scopeKey struct{}

// Scope releases together the holds that were made under it.
type Scope struct {
	outer *Scope

	mu    sync.Mutex
	holds []*Hold
	ended bool
}

// NewScope returns a context whose holds the scope takes.
func NewScope(ctx context.Context) (context.Context, *Scope) {
	s := new(Scope)
	s.outer, _ = ctx.Value(scopeKey{}).(*Scope)
	return context.WithValue(ctx, scopeKey{}, s), s
}

func (s *Scope) add(h *Hold) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended {
		h.Release()
		return
	}
	if len(s.holds) == cap(s.holds) {
		s.holds = slices.DeleteFunc(s.holds, (*Hold).Released)
		s.holds = slices.Grow(s.holds, len(s.holds))
	}
	s.holds = append(s.holds, h)
}

// Release ends the scope.
func (s *Scope) Release() {
	s.mu.Lock()
	holds := s.holds
	s.holds, s.ended = nil, true
	s.mu.Unlock()
	for _, h := range holds {
		h.Release()
	}
}

// Ref is what an objects.Ref is made of. Other packages convert between the two.
type Ref struct{ hold *Hold }

// Ref wraps a hold.
func (h *Hold) Ref() Ref { return Ref{h} }

// Hold unwraps it.
func (r Ref) Hold() *Hold { return r.hold }
