package codec

import (
	"bytes"
	"math/big"
	"net/netip"
	"runtime"
	"strings"
	"testing"
	"time"
	"unsafe"
)

func TestCyclesAndDepth(t *testing.T) {
	c := must[*tree](t)
	loop := &tree{}
	loop.Next, loop.By = loop, map[string]*tree{"a": loop, "b": loop}
	if n := c.Size(loop); n > 10_000 {
		t.Errorf("a small cycle measured %d", n)
	}
	b, err := c.Append([]byte{1}, loop, nil)
	if wantError(t, err, ErrUnsendable, "contains itself"); len(b) != 1 {
		t.Error("a failed Append left bytes behind")
	}
	var list *tree
	for i := range MaxDepth {
		if list = (&tree{Next: list}); i == 20 {
			same(t, []*tree{list, list}) // sharing is no cycle
		}
	}
	same(t, list)
	_, err = c.Append(nil, &tree{Next: list}, nil)
	if wantError(t, err, ErrTooLarge, "nested"); len(err.Error()) > 400 {
		t.Errorf("the error has %d bytes", len(err.Error()))
	}
	type nest []nest
	deep := bytes.Repeat([]byte{0x91}, 1<<20)
	_, err = must[nest](t).Decode(deep, Options{})
	wantError(t, err, ErrTooLarge, "nested")
	_, err = must[Base](t).Decode(append([]byte{0x81, 0xa1, 'x'}, deep...), Options{})
	wantError(t, err, ErrTooLarge, "nested")
}

func TestTruncatedAndTrailingBytes(t *testing.T) {
	b := encode(t, mixed{Temps: make([]celsius, 9), Words: map[string]int{"a": 1 << 40}})
	for n := range b {
		_, err := must[mixed](t).Decode(b[:n], Options{})
		wantError(t, err, ErrDamaged, "")
	}
	_, err := must[mixed](t).Decode(append(b, 0), Options{})
	wantError(t, err, ErrDamaged, "follow")
	_, err = must[map[string]int](t).Decode([]byte{0x82, 0xa0, 1, 0xa0, 2}, Options{})
	wantError(t, err, ErrDamaged, "repeats")
}

func bounded[T any](t *testing.T, data []byte) {
	t.Helper()
	c := must[T](t)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := c.Decode(data, Options{})
	runtime.ReadMemStats(&after)
	if n := after.TotalAlloc - before.TotalAlloc; err == nil || n > uint64(4*baseBudget+2*baseRatio*len(data)) {
		t.Errorf("%d bytes into %s allocated %d: %v", len(data), c.name, n, err)
	}
}

func TestAllocationIsBounded(t *testing.T) {
	type large struct{ A [4096]int64 }
	bounded[[]string](t, []byte{0xdd, 0xff, 0xff, 0xff, 0xff})
	bounded[[]byte](t, []byte{0xc6, 0xff, 0xff, 0xff, 0xff})
	bounded[map[int]int](t, []byte{0xdf, 0xff, 0xff, 0xff, 0xff})
	empties := encode(t, make([]struct{}, 50_000))
	bounded[[]large](t, empties)
	bounded[[]*large](t, empties)
	type lists []lists
	bounded[lists](t, bytes.Repeat([]byte{0xdc, 0x40, 0}, 20_000))
	type maps map[string]maps
	bounded[maps](t, bytes.Repeat([]byte{0xde, 0x40, 0, 0xa0}, 20_000))

	type sparse struct {
		N     int       `msgpack:",omitempty"`
		Cache [500]byte `msgpack:"-"`
	}
	if got, err := convert[[]sparse](t, make([]sparse, 20_000)); err != nil || len(got) != 20_000 {
		t.Errorf("honest data failed: %v", err)
	}
}

func TestSmallValuesDoNotAllocate(t *testing.T) {
	type point struct {
		X, Y int
		At   time.Time
	}
	c, buf := must[point](t), make([]byte, 0, 64)
	allocs := testing.AllocsPerRun(100, func() {
		v := point{X: c.Size(point{})}
		b, _ := c.Append(buf, v, nil)
		if got, _ := c.Decode(b, Options{}); got != v {
			t.Error(got)
		}
	})
	if allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}

// settles checks that whatever decodes can be sent again, and is then stable.
func settles[T any](t *testing.T, data []byte, opt Options) {
	c := must[T](t)
	v, err := c.Decode(data, opt)
	if err != nil {
		return
	}
	first, err := c.Append(nil, v, &table{})
	if err != nil {
		t.Fatal(err)
	}
	if v, err = c.Decode(first, opt); err != nil {
		t.Fatal(err)
	}
	if second, _ := c.Append(nil, v, &table{}); !bytes.Equal(first, second) {
		t.Fatalf("%s: %x became %x", c.name, first, second)
	}
}

func FuzzDecode(f *testing.F) {
	type special struct {
		T time.Time
		N *big.Int
		A map[netip.Addr]custom
		R []ref
	}
	f.Add(encode(f, mixed{Temps: make([]celsius, 8), P: new(*int), Keys: map[[2]int8][]float64{{1}: {2}}}), true)
	f.Add(encode(f, tree{Kids: []tree{{}}, By: map[string]*tree{"a": {}}}), false)
	f.Add(encode(f, special{time.Unix(1, 1), big.NewInt(5), map[netip.Addr]custom{{}: {1}}, []ref{{}}}), true)
	f.Add(encode(f, make([]int32, 8)), true)
	f.Fuzz(func(t *testing.T, data []byte, loose bool) {
		opt := Options{Importer: &table{}, DropUnknown: loose, Alias: loose}
		settles[mixed](t, data, opt)
		settles[tree](t, data, opt)
		settles[special](t, data, opt)
		settles[[]float32](t, data, opt)
		settles[[]**int64](t, data, opt)
		settles[map[string][]string](t, data, opt)
	})
}

func TestValueThatSharesItsPartsStopsAtTheLimit(t *testing.T) {
	type node struct {
		Text        string
		Left, Right *node
	}
	top := &node{Text: strings.Repeat("x", 1<<20)}
	for range 64 {
		top = &node{Left: top, Right: top}
	}
	c := must[*node](t)
	if n := c.Size(top); n <= MaxSize {
		t.Errorf("it measured %d", n)
	}
	e := &encoder{start: 4<<20 - MaxSize} // as if nearly all of the limit were written
	_, err := c.root.enc(e, nil, unsafe.Pointer(&top))
	wantError(t, err, ErrTooLarge, "shares")
}
