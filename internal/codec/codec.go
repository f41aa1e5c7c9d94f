// Package codec turns plain Go values into msgpack and back, with one compiled plan per Go type.
//
// A value arrives equal or not at all: types that would lose something are refused by [For], and
// bytes that do not fit are refused by [Codec.Decode]. Equal values give equal bytes. Plans are
// immutable once built, so any number of goroutines may share a [Codec].
package codec

import (
	"reflect"
	"sync"
	"unsafe"
)

const (
	// MaxSize is the limit on one encoded value.
	MaxSize = 1 << 30
	// MaxDepth is how many pointers, slices and maps may lie on one path through a value.
	MaxDepth = 10_000
)

// Reference is implemented by the pointer inside a reference slot: a struct whose only field of
// non-zero size is an unexported pointer of such a type. A nil pointer is nil on the wire, and any
// other is an ext whose payload belongs to the [Exporter] and the [Importer].
type Reference interface{ CodecReference() }

// Exporter writes the references in a value.
type Exporter interface {
	// Export appends r's payload to dst. lazy says that the slot is, or is under, a struct field
	// tagged `troupe:"lazy"`.
	Export(dst []byte, r Reference, lazy bool) ([]byte, error)
}

// Importer reads what an [Exporter] wrote.
type Importer interface {
	// Import returns a reference of the same type as like, which is a typed nil.
	// payload points into the data being decoded.
	Import(like Reference, payload []byte) (Reference, error)
}

// Options adjust one call of [Codec.Decode].
type Options struct {
	// Importer resolves references. Without one, a reference is an error.
	Importer Importer
	// DropUnknown skips every field that the type lacks. Otherwise only zero ones are skipped.
	DropUnknown bool
	// Alias lets byte and numeric slices point into the data, with cap == len.
	Alias bool
}

// Codec encodes and decodes values of type T.
type Codec[T any] struct{ compiled }

type cached[T any] struct {
	codec *Codec[T]
	err   error
}

var codecs sync.Map // reflect.Type of T to *cached[T]

// For returns the codec of T, or [ErrUnsendable] if a T could not arrive equal. Both are cached.
func For[T any]() (*Codec[T], error) {
	t := reflect.TypeFor[T]()
	found, ok := codecs.Load(t)
	if !ok {
		c, err := compile(t)
		entry := &cached[T]{err: err}
		if err == nil {
			entry.codec = &Codec[T]{c}
		}
		found, _ = codecs.LoadOrStore(t, entry)
	}
	entry := found.(*cached[T])
	return entry.codec, entry.err
}

// Plain reports whether a Go copy of a T equals its round trip and shares nothing mutable.
func (c *Codec[T]) Plain() bool { return c.root.plain }

// HasRefs reports whether a T may contain a [Reference].
func (c *Codec[T]) HasRefs() bool { return c.refs }

// Size returns an upper bound on the encoded size of v. It is only an estimate for marshalers and
// references, and for values that Append refuses. It stops counting once past [MaxSize].
func (c *Codec[T]) Size(v T) int {
	if c.root.size == nil {
		return c.root.most
	}
	var s sizer
	c.root.size(hide(&s), c.address(&v))
	return s.n
}

// Append appends the encoding of v to dst. If ex is nil, a reference in v is an error.
// On error it returns dst at its original length.
func (c *Codec[T]) Append(dst []byte, v T, ex Exporter) ([]byte, error) {
	return c.append(dst, v, ex, false)
}

// AppendAnyOrder is like Append, for bytes that nobody compares: it spares itself sorting maps.
func (c *Codec[T]) AppendAnyOrder(dst []byte, v T, ex Exporter) ([]byte, error) {
	return c.append(dst, v, ex, true)
}

func (c *Codec[T]) append(dst []byte, v T, ex Exporter, anyOrder bool) ([]byte, error) {
	escape(ex)
	var e encoder
	e.ex, e.start, e.anyOrder = ex, len(dst), anyOrder
	out, err := c.root.enc(hide(&e), dst, c.address(&v))
	if err == nil && tooLong(len(out)-len(dst)) {
		err = errTooLarge
	}
	if err != nil {
		return dst, within(err, c.name)
	}
	return out, nil
}

// Decode returns the one value in data. On error it returns the zero T.
func (c *Codec[T]) Decode(data []byte, opt Options) (T, error) {
	escape(data)
	escape(opt.Importer)
	var d decoder // set field by field: a literal is built aside and copied, which stalls
	d.data, d.budget = data, baseBudget+c.ratio*int64(len(data))
	d.opt.Importer, d.opt.DropUnknown, d.opt.Alias = opt.Importer, opt.DropUnknown, opt.Alias
	var v T
	p := hide(&v)
	if c.root.exposed {
		p = new(T)
	}
	err := c.root.dec(hide(&d), unsafe.Pointer(p))
	if err == nil {
		err = d.end()
	}
	if err != nil {
		var zero T
		return zero, within(err, c.name)
	}
	return *p, nil
}

// Check returns the error that Decode would, but imports no reference.
func (c *Codec[T]) Check(data []byte, opt Options) error {
	opt.Importer = noReferences{}
	_, err := c.Decode(data, opt)
	return err
}

type noReferences struct{}

func (noReferences) Import(like Reference, _ []byte) (Reference, error) { return like, nil }

// address returns where the plan may read *v: in place, unless users' code would see the address.
func (c *Codec[T]) address(v *T) unsafe.Pointer {
	escape(*v)
	if c.root.exposed {
		onHeap := new(T)
		*onHeap = *v
		return unsafe.Pointer(onHeap)
	}
	return unsafe.Pointer(hide(v))
}

// hide returns p without escape analysis seeing it, so that *p stays on the stack although plans
// are called indirectly. That is sound under two rules: a plan never stores the pointers that it is
// given, nor hands them to users' code unless it is marked exposed; and whatever *p points to has
// been passed to escape.
func hide[T any](p *T) *T { return (*T)(noescape(unsafe.Pointer(p))) }

// noescape is never inlined and calls nothing, so the stack cannot move while the address is a
// number. Inlined, that number might be kept across a call that grows the stack.
//
//go:noinline
//go:nosplit
//go:norace
//go:nocheckptr
func noescape(p unsafe.Pointer) unsafe.Pointer {
	address := uintptr(p)
	return *(*unsafe.Pointer)(unsafe.Pointer(&address))
}

var sink struct {
	never bool
	value any
}

// escape makes the compiler put whatever v points to on the heap. It does nothing at run time.
func escape[T any](v T) {
	if sink.never {
		sink.value = v
	}
}
