package codec

import (
	"bytes"
	"math/big"
	"reflect"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"
	"time"
	"unsafe"
)

//go:noinline
func below(depth int, fn func()) int {
	if depth == 0 {
		fn()
		return 0
	}
	return below(depth-1, fn) + 1
}

// Plans are handed pointers into their caller's stack, which moves when it grows.
func TestTheStackMayGrowAtAnyPoint(t *testing.T) {
	atAnyDepth(t, [][]byte{[]byte("some"), []byte("bytes")})
	atAnyDepth(t, map[string][]string{"a": {"b"}, "c": nil})
	atAnyDepth(t, mixed{
		S: "s", Temps: make([]celsius, 9), Small: []int16{1}, P: new(*int), Words: map[string]int{"a": 1},
		Keys: map[[2]int8][]float64{{1}: {2}}, Named: map[string]Base{"a": {ID: "b"}},
	})
	atAnyDepth(t, struct {
		At time.Time
		N  big.Int
		R  ref
	}{time.Unix(1, 1).UTC(), *big.NewInt(5), ref{hold: &hold{1}}})
}

func atAnyDepth[T any](t *testing.T, v T) {
	t.Helper()
	c := must[T](t)
	wantSize := c.Size(v)
	want, _ := c.Append(nil, v, &table{})
	for name, right := range map[string]func() bool{
		"Size": func() bool { return c.Size(v) == wantSize },
		"Append": func() bool {
			got, err := c.Append(nil, v, &table{})
			return err == nil && bytes.Equal(got, want)
		},
		"Decode": func() bool {
			got, err := c.Decode(want, Options{Importer: &table{}})
			return err == nil && reflect.DeepEqual(got, v)
		},
	} {
		for depth := range 1000 {
			ok := make(chan bool)
			go below(depth, func() { ok <- right() })
			if !<-ok {
				t.Fatalf("%s of a %T went wrong %d frames down a new stack", name, v, depth)
			}
		}
	}
}

// collecting is an Importer that collects garbage, moves the stack and reuses
// what was freed, in the middle of a value.
type collecting struct{ table }

var litter [][]byte

func (c *collecting) Import(like Reference, payload []byte) (Reference, error) {
	runtime.GC()
	below(2000, func() {})
	for size := range 128 {
		litter = append(litter[:0], bytes.Repeat([]byte{0xff}, size))
	}
	return c.table.Import(like, payload)
}

// While a value is decoded, its parts are reachable only through hidden pointers.
func TestTheCollectorSeesAValueThatIsHalfDecoded(t *testing.T) {
	type part struct {
		S     string
		P     *[3]int
		Bytes []byte
		Words map[string][]string
		Break ref
		After []string
	}
	type whole struct {
		First part
		Slice []part
		Map   map[int]part
		Last  *part
	}
	p := part{strings.Repeat("s", 24), &[3]int{1, 2, 3}, []byte("bytes"), map[string][]string{"k": {"value"}}, ref{hold: &hold{1}}, []string{"after"}}
	v, c := whole{p, []part{p, p}, map[int]part{1: p, 2: p}, &p}, must[whole](t)
	data, _ := c.Append(nil, v, &table{})
	if got, err := c.Decode(data, Options{Importer: &collecting{}}); err != nil || !reflect.DeepEqual(got, v) {
		t.Errorf("got %v, %v", got, err)
	}

	defer debug.SetGCPercent(debug.SetGCPercent(1)) // the same while it is marking, which needs the write barriers
	for range 3000 {
		if got, err := c.Decode(data, Options{Importer: &table{}}); err != nil || !reflect.DeepEqual(got, v) {
			t.Fatalf("got %v, %v", got, err)
		}
	}
}

// keeper keeps the address that its methods are given.
type keeper struct{ n byte }

var kept []*keeper

func (k *keeper) MarshalBinary() ([]byte, error) { kept = append(kept, k); return []byte{k.n}, nil }
func (k *keeper) UnmarshalBinary(b []byte) error { kept, k.n = append(kept, k), b[0]; return nil }

func TestUsersCodeNeverSeesTheStack(t *testing.T) {
	type inner struct{ K [1]keeper }
	kept = nil
	done := make(chan bool)
	go func() {
		same(t, keeper{7})
		same(t, struct{ inner }{inner{[1]keeper{{7}}}})
		same(t, []keeper{{7}})
		same(t, &keeper{7})
		below(5000, func() {})
		done <- true
	}()
	<-done
	for range 64 { // these take over the stacks that it left
		go below(200, func() { done <- true })
		<-done
	}
	for i, k := range kept {
		if k.n != 7 {
			t.Errorf("address %d now holds %d", i, k.n)
		}
	}
}

func aligned[N int16 | int32 | float64](t *testing.T) {
	t.Helper()
	c := must[[]N](t)
	for n := minRaw; n < 300; n++ {
		data, _ := c.Append(make([]byte, n%8), make([]N, n), nil)
		got, err := c.Decode(data[n%8:], Options{Alias: n%3 == 0})
		if err != nil || uintptr(unsafe.Pointer(&got[0]))%unsafe.Sizeof(got[0]) != 0 {
			t.Fatalf("%d elements of %T are at %p: %v", n, got, got, err)
		}
	}
}

// Numbers are copied into a block of bytes, which the allocator must align.
func TestNumbersAreAligned(t *testing.T) {
	aligned[int16](t)
	aligned[int32](t)
	aligned[float64](t)
}
