// Package buffer makes, fills and reuses the memory of large values.
package buffer

import (
	"math/bits"
	"strings"
	"sync"
	"unsafe"
)

const (
	// piece is the most that is copied at a time. Go cannot interrupt a copy, so a
	// collection that begins during one stops every goroutine until it is over.
	piece = 4 << 20
	// Below clearBelow, it is cheaper to clear memory than to avoid that.
	clearBelow = 1 << 10
	maxReused  = 4 << 20
)

// Make returns an empty slice with room for n bytes, which may hold anything.
func Make(n int) []byte {
	if n < clearBelow {
		return make([]byte, 0, n)
	}
	var b strings.Builder // which does not clear the room that it makes
	b.Grow(n)
	b.WriteByte(0)
	return unsafe.Slice(unsafe.StringData(b.String()), n)[:0]
}

// Append is append, for a source of any size that does not overlap dst's room.
func Append[S ~[]byte | ~string](dst []byte, src S) []byte {
	if len(src) > piece {
		return appendPieces(dst, src)
	}
	return append(dst, src...)
}

func appendPieces[S ~[]byte | ~string](dst []byte, src S) []byte {
	if need := len(dst) + len(src); need > cap(dst) {
		dst = Append(Make(max(need, len(dst)+len(dst)/4)), dst)
	}
	for len(src) > 0 {
		n := min(len(src), piece)
		dst, src = appendPiece(dst, src[:n]), src[n:]
	}
	return dst
}

// appendPiece is a call because that is where a goroutine can be stopped.
//
//go:noinline
func appendPiece[S ~[]byte | ~string](dst []byte, src S) []byte { return append(dst, src...) }

// Clone returns a copy of b, with no spare room, aligned as make would.
func Clone(b []byte) []byte {
	if len(b) > piece {
		return appendPieces(Make(len(b)), b)
	}
	own := make([]byte, len(b)) // the compiler does not clear it
	copy(own, b)
	return own
}

// Loan is room that can be used again. One that is never returned is only garbage.
type Loan struct {
	Room []byte // empty
	// Return gives it back, once nothing reads it. It is a field so that passing
	// it on allocates nothing.
	Return func()
}

// There are four sizes of loan to each doubling.
var pools [4 * 22]sync.Pool

// Borrow returns room for n bytes or up to a quarter more, or nil if room of that
// size is not kept.
func Borrow(n int) *Loan {
	if n <= clearBelow || n > maxReused {
		return nil
	}
	shift := bits.Len(uint(n-1)) - 3
	steps := (n-1)>>shift + 1 // from 5 to 8
	pool := &pools[4*shift+steps-5]
	l, ok := pool.Get().(*Loan)
	if !ok {
		l = newLoan(pool, steps<<shift)
	}
	return l
}

func newLoan(pool *sync.Pool, size int) *Loan {
	l := &Loan{Room: Make(size)}
	l.Return = func() { pool.Put(l) }
	return l
}
