package codec

import (
	"encoding/binary"
	"math"
	"reflect"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// decoder is the state of one Decode.
type decoder struct {
	data   []byte
	pos    int
	depth  int
	budget int64 // bytes that may still be allocated for elements and pointers
	opt    Options
	block  []byte // for short strings
	filled int
}

// family is a kind of msgpack value, whatever its width.
type family uint8

const (
	isInvalid family = iota
	isNull
	isBool
	isUint
	isNegative
	isFloat32
	isFloat64
	isString
	isBytes
	isExt
	isArray
	isMap
)

func (f family) String() string {
	return [...]string{
		"an unused code", "nil", "a bool", "an integer", "an integer", "a float", "a float",
		"a string", "bytes", "an ext", "an array", "a map or struct",
	}[f]
}

// format says how to read what follows a first byte: a number of width bytes, or else n itself.
type format struct {
	family   family
	width, n uint8
}

var formats = func() (table [256]format) {
	fixed := func(f family, low, high byte) {
		for c := int(low); c <= int(high); c++ {
			table[c] = format{family: f, n: byte(c) - low}
		}
	}
	sized := func(f family, first, last, width byte) {
		for c := first; c <= last; c, width = c+1, width*2 {
			table[c] = format{family: f, width: width}
		}
	}
	fixed(isNull, msgpcode.Nil, msgpcode.Nil)
	fixed(isBool, msgpcode.False, msgpcode.True)
	fixed(isUint, 0, msgpcode.PosFixedNumHigh)
	fixed(isNegative, msgpcode.NegFixedNumLow, 0xff)
	fixed(isString, msgpcode.FixedStrLow, msgpcode.FixedStrHigh)
	fixed(isArray, msgpcode.FixedArrayLow, msgpcode.FixedArrayHigh)
	fixed(isMap, msgpcode.FixedMapLow, msgpcode.FixedMapHigh)
	sized(isUint, msgpcode.Uint8, msgpcode.Uint64, 1)
	sized(isNegative, msgpcode.Int8, msgpcode.Int64, 1)
	sized(isFloat32, msgpcode.Float, msgpcode.Float, 4)
	sized(isFloat64, msgpcode.Double, msgpcode.Double, 8)
	sized(isString, msgpcode.Str8, msgpcode.Str32, 1)
	sized(isBytes, msgpcode.Bin8, msgpcode.Bin32, 1)
	sized(isExt, msgpcode.Ext8, msgpcode.Ext32, 1)
	sized(isArray, msgpcode.Array16, msgpcode.Array32, 2)
	sized(isMap, msgpcode.Map16, msgpcode.Map32, 2)
	for c := msgpcode.FixExt1; c <= msgpcode.FixExt16; c++ {
		table[c] = format{family: isExt, n: 1 << (c - msgpcode.FixExt1)}
	}
	return table
}()

// head reads the start of a value. n is the bits of a scalar, or else a length that the remaining
// bytes can hold. An ext's length includes its type byte.
func (d *decoder) head() (f family, n uint64, err error) {
	if d.pos >= len(d.data) {
		return 0, 0, errShort
	}
	form := formats[d.data[d.pos]]
	rest := d.data[d.pos+1:]
	if len(rest) < int(form.width) {
		return 0, 0, errShort
	}
	d.pos += 1 + int(form.width)
	switch form.width {
	case 0:
		n = uint64(form.n)
	case 1:
		n = uint64(rest[0])
	case 2:
		n = uint64(binary.BigEndian.Uint16(rest))
	case 4:
		n = uint64(binary.BigEndian.Uint32(rest))
	default:
		n = binary.BigEndian.Uint64(rest)
	}
	switch f = form.family; f {
	case isInvalid:
		return 0, 0, failf(ErrDamaged, "it holds %v", f)
	case isNegative:
		if form.width == 0 {
			return f, n - 32, nil
		}
		shift := 64 - 8*form.width
		if n = uint64(int64(n<<shift) >> shift); int64(n) >= 0 {
			f = isUint
		}
	case isExt:
		n++
	}
	if f >= isString && n > uint64(len(d.data)-d.pos) {
		return 0, 0, errShort
	}
	return f, n, nil
}

// take returns the n bytes that head has just vouched for.
func (d *decoder) take(n uint64) []byte {
	start := d.pos
	d.pos += int(n)
	return d.data[start:d.pos:d.pos]
}

// accept consumes the next byte if it is code.
func (d *decoder) accept(code byte) bool {
	if d.pos < len(d.data) && d.data[d.pos] == code {
		d.pos++
		return true
	}
	return false
}

// expect reads the start of a value of the family that t needs.
func (d *decoder) expect(want family, t reflect.Type) (uint64, error) {
	f, n, err := d.head()
	if err == nil && f != want {
		err = mismatch(f, t)
	}
	return n, err
}

// bytes reads a string or a bin, without copying it.
func (d *decoder) bytes(t reflect.Type) ([]byte, error) {
	f, n, err := d.head()
	if err != nil {
		return nil, err
	}
	if f != isString && f != isBytes {
		return nil, mismatch(f, t)
	}
	return d.take(n), nil
}

func (d *decoder) ext(t reflect.Type) (ext byte, payload []byte, err error) {
	n, err := d.expect(isExt, t)
	if err != nil {
		return 0, nil, err
	}
	body := d.take(n)
	return body[0], body[1:], nil
}

// maxSkipDepth bounds values of unknown type, where structs and arrays count as levels too.
const maxSkipDepth = 8 * MaxDepth

// skip passes over one value, checking that it is well formed.
func (d *decoder) skip(depth int) error {
	f, n, err := d.head()
	switch {
	case err != nil || f < isString:
		return err
	case f < isArray:
		d.take(n)
		return nil
	case depth >= maxSkipDepth:
		return errTooDeep
	case f == isMap:
		n *= 2
	}
	for ; n > 0 && err == nil; n-- {
		err = d.skip(depth + 1)
	}
	return err
}

// enter accounts for going down into n new values of the given size. The caller must leave afterwards.
func (d *decoder) enter(n uint64, size uintptr) error {
	if d.depth++; d.depth > MaxDepth {
		return errTooDeep
	}
	if size > math.MaxInt32 && n > 1 || int64(n)*int64(size) > d.budget {
		return failf(ErrTooLarge, "%d bytes would fill far more memory than their size: they are damaged, or come from a much smaller version of the type", len(d.data))
	}
	d.budget -= int64(n) * int64(size)
	return nil
}

func (d *decoder) leave() { d.depth-- }

func (d *decoder) end() error {
	if d.pos != len(d.data) {
		return failf(ErrDamaged, "%d bytes follow the value", len(d.data)-d.pos)
	}
	return nil
}

// instead runs read on other bytes, which stand for what has just been read.
func (d *decoder) instead(data []byte, read func() error) error {
	saved, pos := d.data, d.pos
	d.data, d.pos = data, 0
	err := read()
	d.data, d.pos = saved, pos
	return err
}

func mismatch(got family, want reflect.Type) error {
	return failf(ErrMismatch, "got %v, want %v; use the same type on both sides", got, want)
}
