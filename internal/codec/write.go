package codec

import (
	"encoding/binary"
	"math"
	"unsafe"

	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/troupe-go/troupe/internal/buffer"
)

// The ext types on the wire.
const (
	extReference byte = 1    // the exporter's payload
	extNumbers   byte = 2    // element kind, padding length, padding, little-endian elements
	extZonedTime byte = 3    // nanoseconds (4), seconds (8), offset in seconds (4)
	extNilBehind byte = 4    // how many non-nil pointers lead to a nil
	extTimestamp byte = 0xff // msgpack's own
)

const (
	maxHeader    = 5 // of a string, bin, array or map
	maxExtHeader = 6
)

// encoder is the state of one Append.
type encoder struct {
	trail
	ex       Exporter
	start    int // where the value begins in the buffer
	lazy     bool
	anyOrder bool // of maps' entries
}

// descend goes down a step, with b written so far. The caller must leave afterwards. It watches the
// size because a small value that shares its parts may stand for more bytes than there is memory.
func (e *encoder) descend(b []byte, at step) error {
	if tooLong(len(b) - e.start) {
		return errTooLarge
	}
	return e.enter(at)
}

// sizer is the state of one Size.
type sizer struct {
	trail
	n       int
	stopped bool
}

// descend reports whether to measure what lies at a step. If so, the caller must leave afterwards.
func (s *sizer) descend(at step) bool {
	s.stopped = s.stopped || s.n > MaxSize || s.enter(at) != nil
	return !s.stopped
}

// step identifies what a pointer, slice or map leads to.
type step struct {
	plan *plan
	to   unsafe.Pointer
	len  int
}

// trail bounds the depth of a walk and finds cycles in constant space, by Brent's method: it
// remembers the step at each depth that is a power of two, and watches for it further down.
type trail struct {
	depth, markDepth int
	mark             step
}

func (t *trail) enter(at step) error {
	t.depth++
	switch {
	case t.markDepth > 0 && at == t.mark:
		return errCycle
	case t.depth > MaxDepth:
		return errTooDeep
	case t.depth >= 4 && t.depth&(t.depth-1) == 0:
		t.mark, t.markDepth = at, t.depth
	}
	return nil
}

func (t *trail) leave() {
	if t.depth == t.markDepth {
		t.markDepth = 0
	}
	t.depth--
}

func tooLong(n int) bool { return n > MaxSize }

func appendUint(b []byte, n uint64) []byte {
	switch {
	case n <= math.MaxInt8:
		return append(b, byte(n))
	case n <= math.MaxUint8:
		return append(b, msgpcode.Uint8, byte(n))
	case n <= math.MaxUint16:
		return append16(b, msgpcode.Uint16, uint16(n))
	case n <= math.MaxUint32:
		return append32(b, msgpcode.Uint32, uint32(n))
	}
	return append64(b, msgpcode.Uint64, n)
}

func appendInt(b []byte, n int64) []byte {
	switch {
	case n >= 0:
		return appendUint(b, uint64(n))
	case n >= -32:
		return append(b, byte(n))
	case n >= math.MinInt8:
		return append(b, msgpcode.Int8, byte(n))
	case n >= math.MinInt16:
		return append16(b, msgpcode.Int16, uint16(n))
	case n >= math.MinInt32:
		return append32(b, msgpcode.Int32, uint32(n))
	}
	return append64(b, msgpcode.Int64, uint64(n))
}

func append16(b []byte, code byte, n uint16) []byte { return append(b, code, byte(n>>8), byte(n)) }

func append32(b []byte, code byte, n uint32) []byte {
	return binary.BigEndian.AppendUint32(append(b, code), n)
}

func append64(b []byte, code byte, n uint64) []byte {
	return binary.BigEndian.AppendUint64(append(b, code), n)
}

// appendLength writes a 16-bit header, or the 32-bit one whose code follows it.
func appendLength(b []byte, code16 byte, n int) []byte {
	if n <= math.MaxUint16 {
		return append16(b, code16, uint16(n))
	}
	return append32(b, code16+1, uint32(n))
}

func appendArrayHeader(b []byte, n int) []byte {
	if n < 16 {
		return append(b, msgpcode.FixedArrayLow|byte(n))
	}
	return appendLength(b, msgpcode.Array16, n)
}

func appendMapHeader(b []byte, n int) []byte {
	if n < 16 {
		return append(b, msgpcode.FixedMapLow|byte(n))
	}
	return appendLength(b, msgpcode.Map16, n)
}

func appendString(b []byte, s string) ([]byte, error) {
	switch n := len(s); {
	case n < 32:
		b = append(b, msgpcode.FixedStrLow|byte(n))
	case n <= math.MaxUint8:
		b = append(b, msgpcode.Str8, byte(n))
	case tooLong(n):
		return b, errTooLarge
	default:
		return buffer.Append(appendLength(b, msgpcode.Str16, n), s), nil
	}
	return append(b, s...), nil
}

func appendBytes(b, s []byte) ([]byte, error) {
	switch n := len(s); {
	case n <= math.MaxUint8:
		b = append(b, msgpcode.Bin8, byte(n))
	case tooLong(n):
		return b, errTooLarge
	default:
		return buffer.Append(appendLength(b, msgpcode.Bin16, n), s), nil
	}
	return append(b, s...), nil
}

func appendExtHeader(b []byte, ext byte, n int) []byte {
	return append(append32(b, msgpcode.Ext32, uint32(n)), ext)
}
