package codec

import (
	"fmt"
	"net"
	"reflect"
	"unsafe"
)

// plan is the compiled form of one Go type. Each function takes the address of a value of the type.
type plan struct {
	typ reflect.Type
	enc func(e *encoder, b []byte, p unsafe.Pointer) ([]byte, error)
	// dec fills a zero value.
	dec func(d *decoder, p unsafe.Pointer) error
	// size adds a bound on the encoded size to s. It is nil if most is the bound for every value.
	size func(s *sizer, p unsafe.Pointer)
	// zero reports whether everything that would be sent is zero.
	zero func(p unsafe.Pointer) bool

	least, most int     // bounds on the encoded size
	plain       bool    // see Codec.Plain
	exposed     bool    // users' code sees an address inside the value, so it must be on the heap
	identity    bool    // == compares addresses, which do not travel
	opaque      bool    // the bytes alone do not tell whether the value is zero
	text        bool    // it travels as the string that it is
	fields      []field // non-nil for a struct that travels field by field
}

func (pl *plan) measure(s *sizer, p unsafe.Pointer) {
	switch {
	case pl.text:
		s.n += maxHeader + len(*(*string)(p))
	case pl.size == nil:
		s.n += pl.most
	default:
		pl.size(s, p)
	}
}

// Decoding n bytes may allocate baseBudget + ratio*n. The ratio is baseRatio, which leaves room for
// a sender whose type has fewer fields, unless the type's own encoding can be denser than that.
const (
	baseBudget = 1 << 20
	baseRatio  = 64
)

// compiled is the part of a Codec that does not depend on its type parameter.
type compiled struct {
	root  *plan
	name  string
	refs  bool
	ratio int64
}

// compiler builds the plans under one root type. What lies behind a pointer, slice or map is built
// later, from a queue, so recursive types need no care, and a plan can always rely on the finished
// plans of what it holds inline.
type compiler struct {
	plans map[reflect.Type]*plan
	queue []pending
	refs  bool
}

type pending struct {
	plan *plan
	path string
}

func compile(t reflect.Type) (compiled, error) {
	c := compiler{plans: map[reflect.Type]*plan{}}
	out := compiled{name: t.String(), ratio: baseRatio}
	if t.Kind() == reflect.Struct && t.Name() == "" {
		out.name = "struct"
	}
	out.root = c.later(t, out.name)
	for i := 0; i < len(c.queue); i++ {
		pl, err := c.now(c.queue[i].plan.typ, c.queue[i].path)
		if err != nil {
			return out, err
		}
		if i > 0 {
			// A value's first byte also pays for its place in whatever holds it, hence twice.
			out.ratio = max(out.ratio, 2*int64(pl.typ.Size())/int64(pl.least)+16)
		}
	}
	out.refs = c.refs
	return out, nil
}

func (c *compiler) planOf(t reflect.Type) *plan {
	if c.plans[t] == nil {
		c.plans[t] = &plan{typ: t, least: 1}
	}
	return c.plans[t]
}

// later returns t's plan, which may be used only at run time.
func (c *compiler) later(t reflect.Type, path string) *plan {
	pl := c.planOf(t)
	c.queue = append(c.queue, pending{pl, path})
	return pl
}

// now returns t's finished plan.
func (c *compiler) now(t reflect.Type, path string) (*plan, error) {
	pl := c.planOf(t)
	if pl.enc != nil {
		return pl, nil
	}
	return pl, c.build(pl, path)
}

func (c *compiler) build(pl *plan, path string) error {
	t := pl.typ
	if slot, ok := referenceSlot(t); ok {
		c.refs = true
		buildReference(pl, slot)
		return nil
	}
	if m, ok := marshalerOf(t); ok {
		return buildMarshaler(pl, m, path)
	}
	switch t.Kind() {
	case reflect.Struct:
		if t.ConvertibleTo(timeType) {
			buildTime(pl)
			return nil
		}
		return c.buildStruct(pl, path)
	case reflect.Array:
		return c.buildArray(pl, path)
	case reflect.Map:
		return c.buildMap(pl, path)
	case reflect.Slice:
		buildSlice(pl, c.later(t.Elem(), path+"[]"))
	case reflect.Pointer:
		buildPointer(pl, c.later(t.Elem(), path))
	case reflect.Interface:
		return refuse(path, "%v is an interface, and the type inside would be lost; use a concrete type, or a struct with a pointer for each case", t)
	default:
		if !buildScalar(pl) {
			return refuse(path, "a %v means nothing in another process; send data or an actor's handle, or tag the field `msgpack:\"-\"`", t.Kind())
		}
	}
	return nil
}

// native reports whether t's marshalers are passed over because the codec keeps more than they do.
func native(t reflect.Type) bool { return t == timeType || t == reflect.TypeFor[net.IP]() }

func refuse(path, format string, args ...any) error {
	return fmt.Errorf("%s %w", path, failf(ErrUnsendable, format, args...))
}

// isNil is the zero test of every type that starts with a pointer.
func isNil(p unsafe.Pointer) bool { return *(*unsafe.Pointer)(p) == nil }

// valueAt returns the addressable value at p.
func valueAt(t reflect.Type, p unsafe.Pointer) reflect.Value { return reflect.NewAt(t, p).Elem() }
