package codec

import (
	"cmp"
	"encoding/binary"
	"reflect"
	"slices"
	"strings"
	"unsafe"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// mapPlan holds the parts of a map's plan that run once nil, depth and length have been dealt with.
type mapPlan struct {
	typ       reflect.Type
	key, elem *plan

	size func(s *sizer, m reflect.Value)
	enc  func(e *encoder, b []byte, m reflect.Value) ([]byte, error)
	dec  func(d *decoder, n int) (reflect.Value, error)
}

// commonMaps replaces reflection with Go's own map operations.
var commonMaps = map[reflect.Type]func(*mapPlan){
	reflect.TypeFor[map[string]string]():   specialize[string],
	reflect.TypeFor[map[string]int]():      specialize[int],
	reflect.TypeFor[map[string]int64]():    specialize[int64],
	reflect.TypeFor[map[string]uint64]():   specialize[uint64],
	reflect.TypeFor[map[string]float64]():  specialize[float64],
	reflect.TypeFor[map[string]bool]():     specialize[bool],
	reflect.TypeFor[map[string]struct{}](): specialize[struct{}],
	reflect.TypeFor[map[string][]byte]():   specialize[[]byte],
	reflect.TypeFor[map[string][]string](): specialize[[]string],
}

func (c *compiler) buildMap(pl *plan, path string) error {
	t := pl.typ
	key, err := c.now(t.Key(), path+"[key]")
	if err != nil {
		return err
	}
	if key.identity {
		return refuse(path, "keys of type %v are compared by address, which does not travel; key the map by a value or an id", t.Key())
	}
	mp := &mapPlan{typ: t, key: c.later(t.Key(), path), elem: c.later(t.Elem(), path+"[]")}
	mp.size, mp.enc, mp.dec = mp.sizeAny, mp.appendAny, mp.decodeAny
	if fast := commonMaps[reflect.MapOf(t.Key(), t.Elem())]; fast != nil {
		fast(mp)
	}
	// The detour through an interface yields a Value that holds the map, not the address p.
	mapAt := func(p unsafe.Pointer) reflect.Value { return reflect.ValueOf(valueAt(t, p).Interface()) }

	pl.zero = isNil
	pl.size = func(s *sizer, p unsafe.Pointer) {
		s.n += maxHeader
		switch m := mapAt(p); {
		case key.size == nil && mp.elem.size == nil:
			s.n += m.Len() * (key.most + mp.elem.most)
		case m.Len() > 0 && s.descend(step{pl, m.UnsafePointer(), 0}):
			mp.size(s, m)
			s.leave()
		}
	}
	pl.enc = func(e *encoder, b []byte, p unsafe.Pointer) ([]byte, error) {
		if isNil(p) {
			return append(b, msgpcode.Nil), nil
		}
		m := mapAt(p)
		if err := e.descend(b, step{pl, m.UnsafePointer(), 0}); err != nil {
			return b, err
		}
		b, err := mp.enc(e, appendMapHeader(b, m.Len()), m)
		e.leave()
		return b, err
	}
	pl.dec = func(d *decoder, p unsafe.Pointer) error {
		if d.accept(msgpcode.Nil) {
			return nil
		}
		n, err := d.expect(isMap, t)
		if err != nil {
			return err
		}
		if 2*n > uint64(len(d.data)-d.pos) {
			return errShort
		}
		if err := d.enter(n, t.Key().Size()+t.Elem().Size()); err != nil {
			return err
		}
		m, err := mp.dec(d, int(n))
		if err != nil {
			return err
		}
		d.leave()
		*(*unsafe.Pointer)(p) = m.UnsafePointer()
		return nil
	}
	return nil
}

var errRepeatedKey = failf(ErrDamaged, "a map repeats a key")

// presize is how many of the n entries that the bytes claim get room before any has been read.
// Room costs several times an entry's size, which nested false claims would multiply.
func (d *decoder) presize(n int) int {
	if d.depth > 4 {
		return min(n, 8)
	}
	return min(n, 1<<16)
}

// entry is a map entry in the order of the wire. Most comparisons are settled by prefix alone.
type entry[V any] struct {
	prefix uint64
	key    string
	value  V
}

func newEntry[V any](key string, value V) entry[V] {
	var first [8]byte
	copy(first[:], key)
	return entry[V]{binary.BigEndian.Uint64(first[:]), key, value}
}

func sortEntries[V any](entries []entry[V]) {
	slices.SortFunc(entries, func(a, b entry[V]) int {
		if a.prefix != b.prefix {
			return cmp.Compare(a.prefix, b.prefix)
		}
		return strings.Compare(a.key, b.key)
	})
}

func specialize[V any](mp *mapPlan) {
	typed := func(m reflect.Value) map[string]V {
		p := m.UnsafePointer()
		return *(*map[string]V)(unsafe.Pointer(&p))
	}
	mp.size = func(s *sizer, m reflect.Value) {
		for k, v := range typed(m) {
			s.n += maxHeader + len(k)
			mp.elem.measure(s, unsafe.Pointer(hide(&v)))
		}
	}
	mp.enc = func(e *encoder, b []byte, m reflect.Value) (_ []byte, err error) {
		put := func(k string, v V) bool {
			if b, err = appendString(b, k); err == nil {
				b, err = mp.elem.enc(e, b, unsafe.Pointer(hide(&v)))
			}
			if err != nil {
				err = within(err, "[]")
			}
			return err == nil
		}
		if e.anyOrder {
			for k, v := range typed(m) {
				if !put(k, v) {
					break
				}
			}
			return b, err
		}
		var few [8]entry[V]
		entries := slices.Grow(few[:0], m.Len())
		for k, v := range typed(m) {
			entries = append(entries, newEntry(k, v))
		}
		sortEntries(entries)
		for i := 0; i < len(entries) && put(entries[i].key, entries[i].value); {
			i++
		}
		return b, err
	}
	mp.dec = func(d *decoder, n int) (reflect.Value, error) {
		m := make(map[string]V, d.presize(n))
		for i := range n {
			var v V
			var k string
			if err := d.text(mp.key.typ, &k); err != nil {
				return reflect.Value{}, within(err, "[key]")
			}
			if err := mp.elem.dec(d, unsafe.Pointer(hide(&v))); err != nil {
				return reflect.Value{}, within(err, "[]")
			}
			if m[k] = v; len(m) <= i {
				return reflect.Value{}, errRepeatedKey
			}
		}
		return reflect.ValueOf(m), nil
	}
}

func (mp *mapPlan) sizeAny(s *sizer, m reflect.Value) {
	k, v := reflect.New(mp.key.typ), reflect.New(mp.elem.typ)
	for it := m.MapRange(); !s.stopped && it.Next(); {
		k.Elem().SetIterKey(it)
		v.Elem().SetIterValue(it)
		mp.key.measure(s, k.UnsafePointer())
		mp.elem.measure(s, v.UnsafePointer())
	}
}

// appendAny orders string keys as text and others by their encoding. It sorts before it encodes any
// value, since padding and the exporter's payloads depend on position.
func (mp *mapPlan) appendAny(e *encoder, b []byte, m reflect.Value) (_ []byte, err error) {
	n := m.Len()
	if n == 0 {
		return b, nil
	}
	text := mp.key.plain && mp.key.typ.Kind() == reflect.String
	k, values := reflect.New(mp.key.typ), reflect.MakeSlice(reflect.SliceOf(mp.elem.typ), n, n)
	entries := make([]entry[int], 0, n)
	var keys []byte // only ever appended to, so strings may point into it
	for it := m.MapRange(); len(entries) < n && it.Next(); {
		k.Elem().SetIterKey(it)
		values.Index(len(entries)).SetIterValue(it)
		if text {
			entries = append(entries, newEntry(k.Elem().String(), len(entries)))
			continue
		}
		at := len(keys)
		if keys, err = mp.key.enc(e, keys, k.UnsafePointer()); err != nil {
			return b, within(err, "[key]")
		}
		entries = append(entries, newEntry(unsafe.String(&keys[at], len(keys)-at), len(entries)))
	}
	if !e.anyOrder || !text { // sorting also finds keys that encode alike
		sortEntries(entries)
	}
	first, stride := values.UnsafePointer(), mp.elem.typ.Size()
	for i, en := range entries {
		switch {
		case text:
			b, err = appendString(b, en.key)
		case i > 0 && en.key == entries[i-1].key:
			return b, failf(ErrUnsendable, "two keys of type %v would arrive as one; key the map by something that travels whole", mp.key.typ)
		default:
			b = append(b, en.key...)
		}
		if err == nil {
			b, err = mp.elem.enc(e, b, unsafe.Add(first, uintptr(en.value)*stride))
		}
		if err != nil {
			return b, within(err, "[]")
		}
	}
	return b, nil
}

func (mp *mapPlan) decodeAny(d *decoder, n int) (reflect.Value, error) {
	m := reflect.MakeMapWithSize(mp.typ, d.presize(n))
	if n == 0 {
		return m, nil
	}
	k, v := reflect.New(mp.key.typ), reflect.New(mp.elem.typ)
	store := func() error {
		m.SetMapIndex(k.Elem(), v.Elem())
		return nil
	}
	for i := range n {
		if err := mp.key.dec(d, k.UnsafePointer()); err != nil {
			return m, within(err, "[key]")
		}
		if err := mp.elem.dec(d, v.UnsafePointer()); err != nil {
			return m, within(err, "[]")
		}
		// An unmarshaler can put something unhashable in a key.
		if err := guard(ErrMismatch, "storing a key", store); err != nil {
			return m, err
		}
		if m.Len() <= i {
			return m, errRepeatedKey
		}
		k.Elem().SetZero()
		v.Elem().SetZero()
	}
	return m, nil
}
