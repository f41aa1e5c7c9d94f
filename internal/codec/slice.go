package codec

import (
	"reflect"
	"unsafe"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// sliceHeader is the layout of every slice.
type sliceHeader struct {
	data     unsafe.Pointer
	len, cap int
}

// nothing is what empty slices point to.
var nothing [0]uint64

func buildSlice(pl, elem *plan) {
	stride, kind := elem.typ.Size(), numberKindOf(elem.typ)
	pl.zero = isNil
	pl.size = func(s *sizer, p unsafe.Pointer) {
		h := *(*sliceHeader)(p)
		s.n += maxHeader
		switch {
		case kind.raw(h.len):
			s.n += maxNumbersHeader + h.len*int(stride)
		case elem.size == nil:
			s.n += h.len * elem.most
		case h.len > 0 && s.descend(step{pl, h.data, h.len}):
			measureEach(s, elem, h.data, h.len)
			s.leave()
		}
	}
	pl.enc = func(e *encoder, b []byte, p unsafe.Pointer) ([]byte, error) {
		h := *(*sliceHeader)(p)
		switch {
		case h.data == nil:
			return append(b, msgpcode.Nil), nil
		case kind.raw(h.len):
			return appendNumbers(e, b, kind, unsafe.Slice((*byte)(h.data), h.len*int(stride)))
		}
		if err := e.descend(b, step{pl, h.data, h.len}); err != nil {
			return b, err
		}
		b, err := appendEach(e, b, elem, h.data, h.len)
		e.leave()
		return b, err
	}
	pl.dec = func(d *decoder, p unsafe.Pointer) error {
		if d.accept(msgpcode.Nil) {
			return nil
		}
		src, err := d.sequence(pl.typ)
		if err != nil {
			return err
		}
		h := (*sliceHeader)(p)
		if src.copies(kind) {
			*h = sliceHeader{src.memory(d.opt.Alias), src.len, src.len}
			return nil
		}
		if err := d.enter(uint64(src.len), stride); err != nil {
			return err
		}
		h.data = unsafe.Pointer(&nothing)
		if src.len > 0 {
			valueAt(pl.typ, p).Grow(src.len)
			h.len, h.cap = src.len, src.len
		}
		err = src.decodeEach(d, elem, h.data)
		d.leave()
		return err
	}
}

func (c *compiler) buildArray(pl *plan, path string) error {
	elem, err := c.now(pl.typ.Elem(), path+"[]")
	if err == nil {
		buildSequence(pl, elem, pl.typ.Len())
	}
	return err
}

// buildSequence plans n values in a row.
func buildSequence(pl, elem *plan, n int) {
	stride, kind := elem.typ.Size(), numberKindOf(elem.typ)
	pl.plain, pl.exposed, pl.identity, pl.opaque = elem.plain, elem.exposed, elem.identity, true
	pl.least, pl.most = 1+n*elem.least, maxHeader+n*elem.most
	if kind == kindByte {
		pl.most = maxHeader + n
	}
	if elem.size != nil {
		pl.size = func(s *sizer, p unsafe.Pointer) {
			s.n += maxHeader
			measureEach(s, elem, p, n)
		}
	}
	pl.zero = func(p unsafe.Pointer) bool {
		for i := range uintptr(n) {
			if !elem.zero(unsafe.Add(p, i*stride)) {
				return false
			}
		}
		return true
	}
	pl.enc = func(e *encoder, b []byte, p unsafe.Pointer) ([]byte, error) {
		if kind == kindByte {
			return appendBytes(b, unsafe.Slice((*byte)(p), n))
		}
		return appendEach(e, b, elem, p, n)
	}
	pl.dec = func(d *decoder, p unsafe.Pointer) error {
		src, err := d.sequence(pl.typ)
		switch {
		case err != nil:
			return err
		case src.len != n:
			return failf(ErrMismatch, "got %d elements, want %v", src.len, pl.typ)
		case src.copies(kind):
			copy(unsafe.Slice((*byte)(p), len(src.raw)), src.raw)
			return nil
		}
		return src.decodeEach(d, elem, p)
	}
}

func measureEach(s *sizer, elem *plan, p unsafe.Pointer, n int) {
	stride := elem.typ.Size()
	for i := 0; i < n && !s.stopped; i++ {
		elem.measure(s, unsafe.Add(p, uintptr(i)*stride))
	}
}

func appendEach(e *encoder, b []byte, elem *plan, p unsafe.Pointer, n int) (_ []byte, err error) {
	if tooLong(n) {
		return b, errTooLarge
	}
	b = appendArrayHeader(b, n)
	stride := elem.typ.Size()
	for i := range n {
		if b, err = elem.enc(e, b, unsafe.Add(p, uintptr(i)*stride)); err != nil {
			return b, atIndex(err, i)
		}
	}
	return b, nil
}

// sequence is the start of an array on the wire, or the whole of a run of raw numbers.
type sequence struct {
	len  int
	kind numberKind // notNumber for an array
	raw  []byte
}

func (d *decoder) sequence(t reflect.Type) (sequence, error) {
	f, n, err := d.head()
	switch {
	case err != nil:
		return sequence{}, err
	case f == isArray:
		return sequence{len: int(n)}, nil
	case f == isBytes, f == isString && t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return sequence{int(n), kindByte, d.take(n)}, nil
	case f == isExt && d.data[d.pos] == extNumbers:
		return parseNumbers(d.take(n)[1:])
	}
	return sequence{}, mismatch(f, t)
}

// decodeEach fills the elements at p one by one. Raw numbers of another kind are rewritten as
// msgpack first, so that they meet the same checks as a single number.
func (src sequence) decodeEach(d *decoder, elem *plan, p unsafe.Pointer) error {
	stride := elem.typ.Size()
	var number []byte
	for i := range src.len {
		var err error
		to := unsafe.Add(p, uintptr(i)*stride)
		if src.kind == notNumber {
			err = elem.dec(d, to)
		} else {
			number = src.appendElement(number[:0], i)
			escape(number)
			err = d.instead(number, func() error { return elem.dec(d, to) })
		}
		if err != nil {
			return atIndex(err, i)
		}
	}
	return nil
}
