package codec

import (
	"encoding/binary"
	"reflect"
	"unsafe"

	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/troupe-go/troupe/internal/buffer"
)

// numberKind describes the elements of a raw slice: a class in the high bits, a size in the low five.
type numberKind byte

const (
	notNumber     numberKind = 0
	classUnsigned numberKind = 0x20
	classSigned   numberKind = 0x40
	classFloat    numberKind = 0x60
	sizeBits      numberKind = 0x1f
	kindByte                 = classUnsigned | 1
)

const (
	// minRaw is the length from which a numeric slice goes raw. A shorter one is an ordinary array.
	minRaw           = 8
	maxNumbersHeader = maxExtHeader + 2 + 7
)

var littleEndian = binary.NativeEndian.Uint16([]byte{1, 0}) == 1

func numberKindOf(t reflect.Type) numberKind {
	if _, custom := marshalerOf(t); custom {
		return notNumber
	}
	switch k, size := t.Kind(), numberKind(t.Size()); {
	case k >= reflect.Int && k <= reflect.Int64:
		return classSigned | size
	case k >= reflect.Uint && k <= reflect.Uintptr:
		return classUnsigned | size
	case k == reflect.Float32 || k == reflect.Float64:
		return classFloat | size
	}
	return notNumber
}

func (k numberKind) size() int { return int(k & sizeBits) }

func (k numberKind) valid() bool {
	switch k &^ sizeBits {
	case classSigned, classUnsigned:
		return k.size() == 1 || k.size() == 2 || k.size() == 4 || k.size() == 8
	case classFloat:
		return k.size() == 4 || k.size() == 8
	}
	return false
}

// raw reports whether a slice of n such elements is sent as its memory.
func (k numberKind) raw(n int) bool {
	return k == kindByte || k != notNumber && n >= minRaw && littleEndian
}

func appendNumbers(e *encoder, b []byte, kind numberKind, memory []byte) ([]byte, error) {
	if kind == kindByte {
		return appendBytes(b, memory)
	}
	if tooLong(len(memory)) {
		return b, errTooLarge
	}
	var zeros [8]byte
	pad := -(len(b) - e.start + maxExtHeader + 2) & (kind.size() - 1)
	b = append(appendExtHeader(b, extNumbers, 2+pad+len(memory)), byte(kind), byte(pad))
	return buffer.Append(append(b, zeros[:pad]...), memory), nil
}

func parseNumbers(payload []byte) (sequence, error) {
	if len(payload) >= 2 {
		kind, start := numberKind(payload[0]), 2+int(payload[1])
		if kind.valid() && start <= len(payload) && (len(payload)-start)%kind.size() == 0 {
			return sequence{(len(payload) - start) / kind.size(), kind, payload[start:]}, nil
		}
	}
	return sequence{}, failf(ErrDamaged, "a malformed run of numbers")
}

// copies reports whether src is already the memory of elements of the given kind.
func (src sequence) copies(kind numberKind) bool {
	return kind != notNumber && src.kind == kind && (littleEndian || kind.size() == 1)
}

// memory returns src's elements: in place if that is allowed and they are aligned, else a copy.
func (src sequence) memory(alias bool) unsafe.Pointer {
	raw := src.raw
	if len(raw) == 0 {
		return unsafe.Pointer(&nothing)
	}
	if p := unsafe.Pointer(&raw[0]); alias && uintptr(p)%uintptr(src.kind.size()) == 0 {
		return p
	}
	// The allocator aligns a block to the powers of two, up to 8, that divide its size.
	return unsafe.Pointer(&buffer.Clone(raw)[0])
}

// appendElement appends raw element i as a msgpack number.
func (src sequence) appendElement(b []byte, i int) []byte {
	var word [8]byte
	size := src.kind.size()
	copy(word[:], src.raw[i*size:(i+1)*size])
	bits := binary.LittleEndian.Uint64(word[:])
	switch class := src.kind &^ sizeBits; {
	case class == classUnsigned:
		return appendUint(b, bits)
	case class == classSigned:
		shift := 64 - 8*size
		return appendInt(b, int64(bits<<shift)>>shift)
	case size == 4:
		return append32(b, msgpcode.Float, uint32(bits))
	}
	return append64(b, msgpcode.Double, bits)
}
