package buffer

import (
	"bytes"
	"testing"

	"github.com/troupe-go/troupe/internal/assert"
)

func TestCopiesOfAnySizeAreEqual(t *testing.T) {
	data := assert.Noise(2*piece + 1)
	for _, n := range []int{0, 1, clearBelow, piece, piece + 1, len(data)} {
		for _, room := range []int{0, n, n + 3} {
			if got := Append(append(Make(room), "abc"...), data[:n]); string(got[:3]) != "abc" || !bytes.Equal(got[3:], data[:n]) {
				t.Errorf("appending %d bytes in room for %d changed them", n, room)
			}
		}
		if got := Clone(data[:n]); !bytes.Equal(got, data[:n]) || cap(got) != n {
			t.Errorf("a clone of %d bytes differs, or has room for %d", n, cap(got))
		}
	}
}

func TestLoansFitAndWasteLittle(t *testing.T) {
	for edge := clearBelow; edge <= maxReused; edge += edge / 16 &^ 63 {
		for n := max(edge-1, clearBelow+1); n <= edge+1; n++ {
			l := Borrow(n)
			if len(l.Room) != 0 || cap(l.Room) < n || cap(l.Room) > n+n/4 {
				t.Fatalf("asked for %d bytes, and got %d of %d", n, len(l.Room), cap(l.Room))
			}
			l.Return()
		}
	}
	if Borrow(maxReused) == nil || Borrow(maxReused+1) != nil {
		t.Error("the largest loan is not maxReused")
	}
}
