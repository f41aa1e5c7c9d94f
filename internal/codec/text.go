package codec

// Strings are most of what most values hold, so they have short cuts.

import (
	"reflect"
	"unsafe"

	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/troupe-go/troupe/internal/buffer"
)

// The short strings of one value share blocks of memory, since an allocation costs more than the
// rest of decoding one. A string that is kept keeps its block, so blocks are small.
const (
	textBlock = 512
	maxShared = textBlock / 4
)

func buildString(pl *plan) {
	pl.zero, pl.text = isZero[string], true
	pl.size = func(s *sizer, p unsafe.Pointer) { s.n += maxHeader + len(*(*string)(p)) }
	pl.enc = func(_ *encoder, b []byte, p unsafe.Pointer) ([]byte, error) {
		return appendString(b, *(*string)(p))
	}
	pl.dec = func(d *decoder, p unsafe.Pointer) error { return d.text(pl.typ, (*string)(p)) }
}

// text reads a string or a bin into a string.
func (d *decoder) text(t reflect.Type, to *string) (err error) {
	var raw []byte
	switch rest := d.data[d.pos:]; {
	case len(rest) > 0 && rest[0]&^msgpcode.FixedStrMask == msgpcode.FixedStrLow && int(rest[0]&msgpcode.FixedStrMask) < len(rest):
		raw = rest[1 : 1+rest[0]&msgpcode.FixedStrMask]
		d.pos += 1 + len(raw)
	case len(rest) > 1 && rest[0] == msgpcode.Str8 && int(rest[1]) < len(rest)-1:
		raw = rest[2 : 2+int(rest[1])]
		d.pos += 2 + len(raw)
	default:
		if raw, err = d.bytes(t); err != nil {
			return err
		}
	}
	n := len(raw)
	if n <= 1 { // for which Go allocates nothing
		*to = string(raw)
		return nil
	} else if n > maxShared {
		*to = unsafe.String(&buffer.Clone(raw)[0], n)
		return nil
	}
	if n > len(d.block)-d.filled {
		d.block, d.filled = make([]byte, min(n+len(d.data)-d.pos, textBlock)), 0
	}
	own := d.block[d.filled:]
	d.filled += copy(own, raw)
	*to = unsafe.String(&own[0], n)
	return nil
}
