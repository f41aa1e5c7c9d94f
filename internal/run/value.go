package run

import (
	"fmt"
	"unsafe"

	"github.com/troupe-go/troupe/internal/buffer"
	"github.com/troupe-go/troupe/internal/codec"
)

// aliasFrom is the size from which a decoded slice points into the bytes that
// it arrived in. A smaller one would keep a whole frame alive.
const aliasFrom = 16 << 10

// Value is an argument or a result with its type erased: either encoded, or,
// for a plain value that stays on this node, as it is.
//
// It is kept to four words, the most that the compiler passes in registers
// without copying them through memory.
type Value struct {
	Box  any
	data *byte
	size int
}

// Encoded returns the Value of encoded bytes.
func Encoded(data []byte) Value { return Value{data: unsafe.SliceData(data), size: len(data)} }

// Data returns the encoded bytes, or nil.
func (v Value) Data() []byte { return unsafe.Slice(v.data, v.size) }

// Type moves values of one type in and out of a Value.
type Type[T any] struct {
	*codec.Codec[T]
}

// TypeOf returns T's Type. It serves definitions, so a type that cannot be sent
// panics, naming what was being defined.
func TypeOf[T any](what string) Type[T] {
	c, err := codec.For[T]()
	if err != nil {
		panic(fmt.Errorf("troupe: %s: %w", what, err))
	}
	return Type[T]{c}
}

// CheckSize refuses a value that is too large, before room is made for it.
func CheckSize(size int) error {
	if size > codec.MaxSize {
		return tooLarge(size)
	}
	return nil
}

func tooLarge(size int) error {
	return fmt.Errorf("%w: a message of %d bytes is over the limit of %d: send it in parts", codec.ErrTooLarge, size, codec.MaxSize)
}

// Pack erases v and returns its size. With local, a plain value is not encoded.
// The encoding goes in scratch if it fits, and else in a buffer of its own, which
// may be a Loan if scratch was offered. Its maps are in no order.
func (t Type[T]) Pack(v T, local bool, scratch []byte, ex codec.Exporter) (Value, int, error) {
	size := t.Size(v)
	if err := CheckSize(size); err != nil {
		return Value{}, 0, err
	}
	if local && t.Plain() {
		return Value{Box: v}, size, nil
	}
	var loan *buffer.Loan
	if size > cap(scratch) {
		if scratch != nil {
			loan = buffer.Borrow(size)
		}
		if loan != nil {
			scratch = loan.Room
		} else {
			scratch = buffer.Make(size)
		}
	}
	data, err := t.AppendAnyOrder(scratch[:0], v, ex)
	packed := Encoded(data)
	if loan != nil {
		packed.Box = loan
	}
	return packed, len(data), err
}

// Loan returns the room that Pack borrowed for the bytes, or nil.
func (v Value) Loan() *buffer.Loan {
	loan, _ := v.Box.(*buffer.Loan)
	return loan
}

// Unpack reverses Pack. If opt.Alias is set, a large value takes over v's bytes.
func (t Type[T]) Unpack(v Value, opt codec.Options) (T, error) {
	if boxed, ok := v.Box.(T); ok {
		return boxed, nil
	}
	opt.Alias = opt.Alias && v.size >= aliasFrom
	return t.Decode(v.Data(), opt)
}
