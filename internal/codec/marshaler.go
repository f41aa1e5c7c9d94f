package codec

import (
	"bytes"
	"encoding"
	"reflect"
	"unsafe"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

type (
	binaryCoder interface {
		encoding.BinaryMarshaler
		encoding.BinaryUnmarshaler
	}
	gobCoder interface {
		GobEncode() ([]byte, error)
		GobDecode([]byte) error
	}
	textCoder interface {
		encoding.TextMarshaler
		encoding.TextUnmarshaler
	}
)

// marshaler is a type's own way to encode itself. Both functions take a pointer to the value.
type marshaler struct {
	marshal   func(v any) ([]byte, error)
	unmarshal func(v any, data []byte) error
	whole     bool // the data is a msgpack value, not the contents of a bin
}

// marshalerOf finds t's preferred pair of methods. Half a pair is no use, and is passed over.
// Gob comes before text because math/big's text forms lose precision and parse in quadratic time.
func marshalerOf(t reflect.Type) (marshaler, bool) {
	switch {
	case native(t):
	case (owns[msgpack.CustomEncoder](t) || owns[msgpack.Marshaler](t)) &&
		(owns[msgpack.CustomDecoder](t) || owns[msgpack.Unmarshaler](t)):
		m := marshaler{marshalCustom, unmarshalCustom, true}
		if !owns[msgpack.CustomEncoder](t) {
			m.marshal = marshalBy(msgpack.Marshaler.MarshalMsgpack)
		}
		if !owns[msgpack.CustomDecoder](t) {
			m.unmarshal = unmarshalBy(msgpack.Unmarshaler.UnmarshalMsgpack)
		}
		return m, true
	case owns[encoding.BinaryMarshaler](t) && owns[encoding.BinaryUnmarshaler](t):
		return marshaler{marshalBy(binaryCoder.MarshalBinary), unmarshalBy(binaryCoder.UnmarshalBinary), false}, true
	case owns[gobCoder](t):
		return marshaler{marshalBy(gobCoder.GobEncode), unmarshalBy(gobCoder.GobDecode), false}, true
	case owns[encoding.TextMarshaler](t) && owns[encoding.TextUnmarshaler](t):
		return marshaler{marshalBy(textCoder.MarshalText), unmarshalBy(textCoder.UnmarshalText), false}, true
	}
	return marshaler{}, false
}

// owns reports whether *t has I's methods, and cannot have got them from an embedded field. A
// promoted method would encode that field alone, and the others would vanish.
func owns[I any](t reflect.Type) bool {
	methods := reflect.TypeFor[I]()
	return reflect.PointerTo(t).Implements(methods) && !embeds(t, methods)
}

func embeds(t, methods reflect.Type) bool {
	if t.Kind() != reflect.Struct {
		return false
	}
	for f := range t.Fields() {
		if f.Anonymous && (f.Type.Implements(methods) || reflect.PointerTo(f.Type).Implements(methods)) {
			return true
		}
	}
	return false
}

func marshalBy[I any](method func(I) ([]byte, error)) func(any) ([]byte, error) {
	return func(v any) ([]byte, error) { return method(v.(I)) }
}

// unmarshalBy copies the data, since many unmarshalers keep it.
func unmarshalBy[I any](method func(I, []byte) error) func(any, []byte) error {
	return func(v any, data []byte) error { return method(v.(I), bytes.Clone(data)) }
}

func marshalCustom(v any) ([]byte, error) {
	var buf bytes.Buffer
	enc := msgpack.NewEncoder(&buf)
	enc.SetSortMapKeys(true)
	err := v.(msgpack.CustomEncoder).EncodeMsgpack(enc)
	return buf.Bytes(), err
}

func unmarshalCustom(v any, data []byte) error {
	in := bytes.NewReader(data) // an io.ByteScanner, so the library does not read ahead
	err := v.(msgpack.CustomDecoder).DecodeMsgpack(msgpack.NewDecoder(in))
	if err == nil && in.Len() > 0 {
		return errUnread
	}
	return err
}

func buildMarshaler(pl *plan, m marshaler, path string) error {
	t := pl.typ
	if holdsReference(t, map[reflect.Type]bool{}) {
		return refuse(path, "%v marshals itself, which would hide the ref or handle inside it; move that out of the type", t)
	}
	nilable := t.Kind() == reflect.Slice || t.Kind() == reflect.Map
	marshaling, unmarshaling := "marshaling "+t.String(), "unmarshaling "+t.String()
	pl.most, pl.exposed, pl.opaque = 64+int(t.Size()), true, true
	if t.Kind() == reflect.Slice || t.Kind() == reflect.String {
		// A struct is not looked into: its own lock may guard it.
		pl.size = func(s *sizer, p unsafe.Pointer) { s.n += pl.most + valueAt(t, p).Len() }
	}
	pl.zero = func(p unsafe.Pointer) bool { return valueAt(t, p).IsZero() }
	pl.enc = func(_ *encoder, b []byte, p unsafe.Pointer) ([]byte, error) {
		if nilable && isNil(p) {
			return append(b, msgpcode.Nil), nil
		}
		var data []byte
		err := guard(ErrUnsendable, marshaling, func() (err error) {
			if data, err = m.marshal(reflect.NewAt(t, p).Interface()); err != nil || !m.whole {
				return err
			}
			check := decoder{data: data}
			if check.skip(0) != nil || check.end() != nil {
				return errNotOneValue
			}
			return nil
		})
		if err != nil || m.whole {
			return append(b, data...), err
		}
		return appendBytes(b, data)
	}
	pl.dec = func(d *decoder, p unsafe.Pointer) (err error) {
		if nilable && d.accept(msgpcode.Nil) {
			return nil
		}
		var data []byte
		if at := d.pos; m.whole {
			// The library trusts lengths and nesting, so it sees only what has been checked.
			err = d.skip(d.depth)
			data = d.data[at:d.pos]
		} else {
			data, err = d.bytes(t)
		}
		if err != nil {
			return err
		}
		return guard(ErrMismatch, unmarshaling, func() error { return m.unmarshal(reflect.NewAt(t, p).Interface(), data) })
	}
	return nil
}

func holdsReference(t reflect.Type, seen map[reflect.Type]bool) bool {
	if seen[t] {
		return false
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array:
		return holdsReference(t.Elem(), seen)
	case reflect.Map:
		return holdsReference(t.Key(), seen) || holdsReference(t.Elem(), seen)
	case reflect.Struct:
		if _, ok := referenceSlot(t); ok {
			return true
		}
		for f := range t.Fields() {
			if f.Tag.Get("msgpack") != "-" && holdsReference(f.Type, seen) {
				return true
			}
		}
	}
	return false
}
