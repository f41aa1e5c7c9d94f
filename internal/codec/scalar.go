package codec

import (
	"math"
	"reflect"
	"unsafe"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// scalars builds the plan of each kind that holds no other value.
var scalars = map[reflect.Kind]func(*plan){
	reflect.Bool: buildBool, reflect.String: buildString,
	reflect.Int: buildInteger[int], reflect.Uint: buildInteger[uint],
	reflect.Int8: buildInteger[int8], reflect.Uint8: buildInteger[uint8],
	reflect.Int16: buildInteger[int16], reflect.Uint16: buildInteger[uint16],
	reflect.Int32: buildInteger[int32], reflect.Uint32: buildInteger[uint32],
	reflect.Int64: buildInteger[int64], reflect.Uint64: buildInteger[uint64],
	reflect.Uintptr: buildInteger[uintptr],
	reflect.Float32: buildFloat32, reflect.Float64: buildFloat64,
	reflect.Complex64:  func(pl *plan) { buildComplex(pl, reflect.TypeFor[float32](), buildFloat32) },
	reflect.Complex128: func(pl *plan) { buildComplex(pl, reflect.TypeFor[float64](), buildFloat64) },
}

func buildScalar(pl *plan) bool {
	build, ok := scalars[pl.typ.Kind()]
	if ok {
		pl.plain, pl.most = true, 1+int(pl.typ.Size())
		build(pl)
	}
	return ok
}

func isZero[T comparable](p unsafe.Pointer) bool {
	var zero T
	return *(*T)(p) == zero
}

func buildBool(pl *plan) {
	pl.zero = isZero[bool]
	pl.enc = func(_ *encoder, b []byte, p unsafe.Pointer) ([]byte, error) {
		if *(*bool)(p) {
			return append(b, msgpcode.True), nil
		}
		return append(b, msgpcode.False), nil
	}
	pl.dec = func(d *decoder, p unsafe.Pointer) error {
		if *(*bool)(p) = d.accept(msgpcode.True); *(*bool)(p) || d.accept(msgpcode.False) {
			return nil
		}
		_, err := d.expect(isBool, pl.typ)
		return err
	}
}

type integer interface {
	int | int8 | int16 | int32 | int64 | uint | uint8 | uint16 | uint32 | uint64 | uintptr
}

func buildInteger[N integer](pl *plan) {
	pl.zero = isZero[N]
	pl.enc = func(_ *encoder, b []byte, p unsafe.Pointer) ([]byte, error) {
		n := *(*N)(p)
		if n < 0 {
			return appendInt(b, int64(n)), nil
		}
		return appendUint(b, uint64(n)), nil
	}
	pl.dec = func(d *decoder, p unsafe.Pointer) error {
		if d.pos < len(d.data) && d.data[d.pos] <= msgpcode.PosFixedNumHigh {
			*(*N)(p) = N(d.data[d.pos])
			d.pos++
			return nil
		}
		f, bits, err := d.head()
		if err != nil {
			return err
		}
		if f != isUint && f != isNegative {
			return mismatch(f, pl.typ)
		}
		n := N(bits)
		if uint64(n) != bits || (n < 0) != (f == isNegative) {
			return overflow(f, bits, pl.typ)
		}
		*(*N)(p) = n
		return nil
	}
}

func buildFloat32(pl *plan) {
	pl.zero = isZero[uint32] // minus zero is not zero
	pl.enc = func(_ *encoder, b []byte, p unsafe.Pointer) ([]byte, error) {
		return append32(b, msgpcode.Float, *(*uint32)(p)), nil
	}
	pl.dec = func(d *decoder, p unsafe.Pointer) error {
		f, bits, err := d.head()
		if err != nil || f == isFloat32 {
			*(*uint32)(p) = uint32(bits)
			return err
		}
		x, err := exactFloat(f, bits, pl.typ)
		if err == nil && float64(float32(x)) != x && !math.IsNaN(x) {
			return overflow(f, bits, pl.typ)
		}
		*(*float32)(p) = float32(x)
		return err
	}
}

func buildFloat64(pl *plan) {
	pl.zero = isZero[uint64]
	pl.enc = func(_ *encoder, b []byte, p unsafe.Pointer) ([]byte, error) {
		return append64(b, msgpcode.Double, *(*uint64)(p)), nil
	}
	pl.dec = func(d *decoder, p unsafe.Pointer) error {
		f, bits, err := d.head()
		if err == nil {
			*(*float64)(p), err = exactFloat(f, bits, pl.typ)
		}
		return err
	}
}

// exactFloat converts a number on the wire, unless that would round it.
func exactFloat(f family, bits uint64, t reflect.Type) (float64, error) {
	switch f {
	case isFloat64:
		return math.Float64frombits(bits), nil
	case isFloat32:
		return float64(math.Float32frombits(uint32(bits))), nil
	case isUint:
		if x := float64(bits); x < 1<<64 && uint64(x) == bits {
			return x, nil
		}
	case isNegative:
		if x := float64(int64(bits)); int64(x) == int64(bits) {
			return x, nil
		}
	default:
		return 0, mismatch(f, t)
	}
	return 0, overflow(f, bits, t)
}

func overflow(f family, bits uint64, t reflect.Type) error {
	var n any = bits
	switch f {
	case isNegative:
		n = int64(bits)
	case isFloat64:
		n = math.Float64frombits(bits)
	}
	return failf(ErrMismatch, "%v cannot hold %v; use a wider type", t, n)
}

// buildComplex sends a complex number as the array of its two parts.
func buildComplex(pl *plan, partType reflect.Type, buildPart func(*plan)) {
	part := &plan{typ: partType, plain: true, least: 1, most: 1 + int(partType.Size())}
	buildPart(part)
	buildSequence(pl, part, 2)
}
