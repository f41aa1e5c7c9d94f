package codec

import (
	"reflect"
	"unsafe"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// A receiver that lacks a field may skip it only if it is zero, which the bytes of the value do not
// always tell: a pointer to 0 looks like 0, and a zero struct like a map with entries. In those
// cases the sender says it by the width of the key's header, which other msgpack readers ignore.
var (
	keyOfZero    = msgpcode.Str16
	keyOfNonZero = msgpcode.Str32
)

// maxName is the length of the longest name of a field.
const maxName = 255

type structPlan struct {
	typ    reflect.Type
	fields []field
	index  map[string]int
	omits  bool
}

func (c *compiler) buildStruct(pl *plan, path string) error {
	fields, err := c.fieldsOf(pl, path)
	if err != nil {
		return err
	}
	sp := &structPlan{typ: pl.typ, fields: fields, index: map[string]int{}}
	var varying []field
	pl.most = len(appendMapHeader(nil, len(fields)))
	for i, f := range fields {
		sp.index[f.name] = i
		for _, alias := range f.aliases {
			sp.index[alias] = i
		}
		if f.omitEmpty {
			sp.omits = true
		} else {
			pl.least += len(f.key) + f.plan.least
		}
		if pl.most += len(f.key); f.plan.opaque {
			pl.most += maxHeader - 1
		}
		if f.plan.size == nil {
			pl.most += f.plan.most
		} else {
			varying = append(varying, f)
		}
	}
	if len(varying) > 0 {
		pl.size = func(s *sizer, p unsafe.Pointer) {
			s.n += pl.most
			for i := range varying {
				varying[i].plan.measure(s, unsafe.Add(p, varying[i].offset))
			}
		}
	}
	pl.fields, pl.opaque = fields, true
	pl.enc, pl.dec, pl.zero = sp.append, sp.decode, sp.zero
	return nil
}

func (sp *structPlan) zero(p unsafe.Pointer) bool {
	for i := range sp.fields {
		if f := &sp.fields[i]; !f.plan.zero(unsafe.Add(p, f.offset)) {
			return false
		}
	}
	return true
}

func (f *field) omitted(p unsafe.Pointer) bool {
	return f.omitEmpty && f.plan.zero(unsafe.Add(p, f.offset))
}

func (sp *structPlan) append(e *encoder, b []byte, p unsafe.Pointer) (_ []byte, err error) {
	n := len(sp.fields)
	for i := 0; sp.omits && i < len(sp.fields); i++ {
		if sp.fields[i].omitted(p) {
			n--
		}
	}
	b = appendMapHeader(b, n)
	lazy := e.lazy
	for i := range sp.fields {
		f := &sp.fields[i]
		if f.omitted(p) {
			continue
		}
		e.lazy = lazy || f.lazy
		switch at := unsafe.Add(p, f.offset); {
		case f.plan.opaque:
			b, err = f.appendOpaque(e, b, at)
		case f.plan.text:
			b, err = appendString(f.appendKey(b), *(*string)(at))
		default:
			b, err = f.plan.enc(e, f.appendKey(b), at)
		}
		if err != nil {
			return b, within(err, f.step)
		}
	}
	e.lazy = lazy
	return b, nil
}

// appendOpaque writes a field whose value may look zero without being so, or the reverse.
func (f *field) appendOpaque(e *encoder, b []byte, p unsafe.Pointer) ([]byte, error) {
	zero, at := f.plan.zero(p), len(b)
	if zero && f.plan.typ.Kind() != reflect.Pointer {
		return f.plan.enc(e, append(append16(b, keyOfZero, uint16(len(f.name))), f.name...), p)
	}
	b, err := f.plan.enc(e, append(b, f.key...), p)
	if err != nil || zero || !looksZero(b[at+len(f.key):]) {
		return b, err
	}
	var value [maxZero]byte
	n := copy(value[:], b[at+len(f.key):])
	b = append(append32(b[:at], keyOfNonZero, uint32(len(f.name))), f.name...)
	return append(b, value[:n]...), nil
}

// maxZero is the length of the longest value that looks zero.
const maxZero = 9

// looksZero reports whether one whole encoded value is nil, false, 0 or empty.
func looksZero(value []byte) bool {
	if len(value) > maxZero {
		return false
	}
	d := decoder{data: value}
	_, n, err := d.head()
	return err == nil && n == 0
}

// decode handles fields that come in this type's own order, and leaves the rest to decodeByName.
func (sp *structPlan) decode(d *decoder, p unsafe.Pointer) error {
	n, err := d.expect(isMap, sp.typ)
	if err != nil {
		return err
	}
	next := 0
	for ; n > 0; n-- {
		if next < len(sp.fields) && sp.fields[next].startsShort(d.data[d.pos:]) {
			d.pos += len(sp.fields[next].key)
		} else {
			for next < len(sp.fields) && !d.acceptKey(&sp.fields[next]) {
				next++ // it may have been omitted
			}
			if next == len(sp.fields) {
				return sp.decodeByName(d, p, n)
			}
		}
		f := &sp.fields[next]
		if to := unsafe.Add(p, f.offset); f.plan.text {
			err = d.text(f.plan.typ, (*string)(to))
		} else {
			err = f.plan.dec(d, to)
		}
		if err != nil {
			return within(err, f.step)
		}
		next++
	}
	return nil
}

// acceptKey consumes the next key if it is f's, as it is written most often.
func (d *decoder) acceptKey(f *field) bool {
	rest := d.data[d.pos:]
	if len(rest) >= len(f.key) && string(rest[:len(f.key)]) == f.key {
		d.pos += len(f.key)
		return true
	}
	n := len(f.name)
	if len(rest) >= 3+n && rest[0] == keyOfZero && rest[1] == 0 && int(rest[2]) == n && string(rest[3:3+n]) == f.name {
		d.pos += 3 + n
		return true
	}
	return false
}

func (sp *structPlan) decodeByName(d *decoder, p unsafe.Pointer, n uint64) error {
	for ; n > 0; n-- {
		at := d.pos
		name, err := d.bytes(reflect.TypeFor[string]())
		if err != nil {
			return within(err, "[key]")
		}
		i, known := sp.index[string(name)]
		if !known {
			if err := sp.skipUnknown(d, name, d.data[at]); err != nil {
				return err
			}
			continue
		}
		f := &sp.fields[i]
		to := unsafe.Add(p, f.offset)
		if !f.plan.zero(to) {
			return within(failf(ErrDamaged, "the field is repeated"), f.step)
		}
		if err := f.plan.dec(d, to); err != nil {
			return within(err, f.step)
		}
	}
	return nil
}

func (sp *structPlan) skipUnknown(d *decoder, name []byte, keyCode byte) error {
	at := d.pos
	if err := d.skip(d.depth); err != nil {
		return err
	}
	if len(name) > maxName { // a map's key, whose header is wide only because it is long
		keyCode = 0
	}
	if d.opt.DropUnknown || keyCode == keyOfZero || keyCode != keyOfNonZero && looksZero(d.data[at:d.pos]) {
		return nil
	}
	return failf(ErrMismatch, "the sender set the field %q, which %v lacks; add it, or allow unknown fields to be dropped", name[:min(len(name), maxName)], sp.typ)
}
