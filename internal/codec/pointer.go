package codec

import (
	"encoding/binary"
	"math"
	"reflect"
	"unsafe"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// buildPointer sends what the pointer points to. If that is itself nil, an ext tells the two apart.
func buildPointer(pl, elem *plan) {
	pl.zero, pl.identity, pl.opaque = isNil, true, true
	pl.size = func(s *sizer, p unsafe.Pointer) {
		s.n += 2
		if to := *(*unsafe.Pointer)(p); to != nil && s.descend(step{pl, to, 0}) {
			elem.measure(s, to)
			s.leave()
		}
	}
	pl.enc = func(e *encoder, b []byte, p unsafe.Pointer) ([]byte, error) {
		to := *(*unsafe.Pointer)(p)
		if to == nil {
			return append(b, msgpcode.Nil), nil
		}
		if err := e.descend(b, step{pl, to, 0}); err != nil {
			return b, err
		}
		at := len(b)
		b, err := elem.enc(e, b, to)
		if err != nil {
			return b, err
		}
		e.leave()
		switch n := nilBehind(b[at:]); {
		case n == math.MaxUint8:
			return b, failf(ErrTooLarge, "more than %d pointers lead to a nil", n)
		case n > 0 || b[at] == msgpcode.Nil:
			b = append(b[:at], msgpcode.FixExt1, extNilBehind, n+1)
		}
		return b, nil
	}
	size := elem.typ.Size()
	pl.dec = func(d *decoder, p unsafe.Pointer) error {
		if d.accept(msgpcode.Nil) {
			return nil
		}
		if err := d.enter(1, size); err != nil {
			return err
		}
		defer d.leave()
		to := reflect.New(elem.typ).UnsafePointer()
		*(*unsafe.Pointer)(p) = to
		n := nilBehind(d.data[d.pos:])
		if n == 0 {
			return elem.dec(d, to)
		}
		d.pos += 3
		inner := []byte{msgpcode.Nil}
		if n > 1 {
			inner = []byte{msgpcode.FixExt1, extNilBehind, n - 1}
		}
		escape(inner)
		return d.instead(inner, func() error { return elem.dec(d, to) })
	}
}

// nilBehind returns the count in the extNilBehind that b starts with, or 0.
func nilBehind(b []byte) byte {
	if len(b) >= 3 && b[0] == msgpcode.FixExt1 && b[1] == extNilBehind {
		return b[2]
	}
	return 0
}

// referenceSlot returns the pointer field of t, if t is a slot for a Reference.
func referenceSlot(t reflect.Type) (slot reflect.StructField, ok bool) {
	if t.Kind() != reflect.Struct {
		return slot, false
	}
	for f := range t.Fields() {
		if f.Type.Size() == 0 {
			continue
		}
		if ok || f.IsExported() || f.Type.Kind() != reflect.Pointer || !f.Type.Implements(reflect.TypeFor[Reference]()) {
			return slot, false
		}
		slot, ok = f, true
	}
	return slot, ok
}

func buildReference(pl *plan, slot reflect.StructField) {
	like := reflect.Zero(slot.Type).Interface().(Reference)
	pl.most, pl.identity = 64, true
	pl.zero = func(p unsafe.Pointer) bool { return isNil(unsafe.Add(p, slot.Offset)) }
	pl.enc = func(e *encoder, b []byte, p unsafe.Pointer) ([]byte, error) {
		to := *(*unsafe.Pointer)(unsafe.Add(p, slot.Offset))
		if to == nil {
			return append(b, msgpcode.Nil), nil
		}
		if e.ex == nil {
			return b, failf(ErrUnsendable, "a %v cannot be kept here; use its value or its name", pl.typ)
		}
		at := len(b)
		r := reflect.NewAt(slot.Type.Elem(), to).Interface().(Reference)
		b, err := e.ex.Export(appendExtHeader(b, extReference, 0), r, e.lazy)
		if err == nil {
			binary.BigEndian.PutUint32(b[at+1:], uint32(len(b)-at-maxExtHeader))
		}
		return b, err
	}
	pl.dec = func(d *decoder, p unsafe.Pointer) (err error) {
		if d.accept(msgpcode.Nil) {
			return nil
		}
		ext, payload, err := d.ext(pl.typ)
		switch {
		case err != nil:
			return err
		case ext != extReference:
			return mismatch(isExt, pl.typ)
		case d.opt.Importer == nil:
			return failf(ErrMismatch, "a %v cannot be received here", pl.typ)
		}
		defer func() {
			if v := recover(); v != nil {
				err = failf(ErrDamaged, "importing a %v panicked: %v", pl.typ, v)
			}
		}()
		r, err := d.opt.Importer.Import(like, payload)
		if err != nil {
			return err
		}
		if reflect.TypeOf(r) != slot.Type {
			return failf(ErrMismatch, "got a reference of type %T, want %v", r, pl.typ)
		}
		*(*unsafe.Pointer)(unsafe.Add(p, slot.Offset)) = reflect.ValueOf(r).UnsafePointer()
		return nil
	}
}
