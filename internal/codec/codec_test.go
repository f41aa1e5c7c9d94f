package codec

import (
	"bytes"
	"errors"
	"math"
	"math/big"
	"math/rand"
	"net"
	"net/netip"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"testing/quick"
	"time"
	"unsafe"

	"github.com/vmihailenco/msgpack/v5"
)

func must[T any](t testing.TB) *Codec[T] {
	t.Helper()
	c, err := For[T]()
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func encode[T any](t testing.TB, v T) []byte {
	t.Helper()
	b, err := must[T](t).Append(nil, v, nil)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func convert[To, From any](t *testing.T, v From) (To, error) {
	t.Helper()
	return must[To](t).Decode(encode(t, v), Options{})
}

func arrives[To, From any](t *testing.T, v From, want To) {
	t.Helper()
	if got, err := convert[To](t, v); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%T arrived as %#v, %v; want %#v", v, got, err, want)
	}
}

func same[T any](t *testing.T, values ...T) {
	t.Helper()
	for _, v := range values {
		arrives(t, v, v)
	}
}

func wantError(t *testing.T, err, kind error, text string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v; want %q with %q", err, kind, text)
	}
}

type (
	Base struct{ ID, Name string }
	tree struct {
		Kids []tree
		Next *tree
		By   map[string]*tree
	}
	celsius float64
	mixed   struct {
		Base
		I8    int8
		U     uint64
		F     float32
		C     complex128
		S     string `msgpack:"s,omitempty"`
		Bytes []byte `msgpack:",omitempty"`
		Temps []celsius
		Small []int16
		Grid  [2][3]int
		Hash  [4]byte
		P     **int
		Words map[string]int
		Keys  map[[2]int8][]float64
		Named map[string]Base
		None  struct{}
	}
)

func TestRandomValuesArriveEqual(t *testing.T) {
	c := must[mixed](t)
	err := quick.Check(func(v mixed) bool {
		b := encode(t, v)
		got, err := c.Decode(b, Options{Alias: len(b)%2 == 0})
		unsorted, _ := c.AppendAnyOrder(make([]byte, 0, c.Size(v)), v, nil)
		again, _ := c.Decode(unsorted, Options{})
		clear(unsorted) // no string points into it
		return err == nil && reflect.DeepEqual(got, v) && reflect.DeepEqual(again, v) && len(b) <= c.Size(v) && bytes.Equal(b, encode(t, got))
	}, &quick.Config{MaxCount: 200, Rand: rand.New(rand.NewSource(1))})
	if err != nil {
		t.Fatal(err)
	}
}

func TestStringsOfEveryLengthShareBlocksUnharmed(t *testing.T) {
	var all []string
	for n := range 2 * textBlock {
		all = append(all, strings.Repeat(string(rune('a'+n%26)), n))
	}
	same(t, all)
	c := must[string](t)
	for _, s := range all[:300] {
		b := encode(t, s)
		if got, err := c.Decode(b[:len(b)-1], Options{}); !errors.Is(err, ErrDamaged) {
			t.Fatalf("%d bytes less one gave %q, %v", len(s), got, err)
		}
	}
}

func TestKeysThatDifferLateAreToldApart(t *testing.T) {
	type long struct{ Abcdefghijklmn1, Abcdefghijklmno1, Abcdefg1, Padding int }
	type other struct{ Abcdefghijklmn2, Abcdefghijklmno2, Abcdefg2, Padding int }
	same(t, long{1, 2, 3, 4})
	misfit[other](t, long{Abcdefghijklmn1: 1}, "Abcdefghijklmn1")
	misfit[other](t, long{Abcdefghijklmno1: 1}, "Abcdefghijklmno1")
	misfit[other](t, long{Abcdefg1: 1}, "Abcdefg1")
}

func TestEdgeValuesArriveEqual(t *testing.T) {
	for shift := range 64 {
		n := int64(1) << shift
		same(t, n, n-1, -n, -n-1)
		same(t, uint64(n), uint64(n)-1)
	}
	for _, n := range []int{0, 15, 16, 31, 32, 255, 256, 65535, 65536} {
		same(t, strings.Repeat("\xff", n))
		same(t, make([]byte, n))
		same(t, make([]bool, n))
	}
	same(t, mixed{}, mixed{Bytes: []byte{}, Temps: []celsius{}, Words: map[string]int{}, P: new(*int)})
	same(t, nil, new(**int), new(new(*int)), new(new(new(0))))
	same(t, nil, new([]int), new([]int{}))
	same(t, tree{Kids: []tree{{}, {Next: &tree{By: map[string]*tree{"a": nil, "b": {}}}}}})
	same(t, time.Hour)
	same(t, net.IP{10, 0, 0, 1}, nil)
	same(t, map[netip.Addr]int{netip.MustParseAddr("::1"): 1, {}: 2})
	same(t, &url.URL{Scheme: "a", Host: "b", Path: "/c"}, nil)
	same(t, new(big.Int).Lsh(big.NewInt(-3), 500))
	same(t, msgpack.RawMessage{0x91, 1}, nil)
	same(t, custom{7})
}

type custom struct{ n int64 }

func (c custom) EncodeMsgpack(e *msgpack.Encoder) error { return e.EncodeInt(c.n) }

func (c *custom) DecodeMsgpack(d *msgpack.Decoder) (err error) {
	if c.n, err = d.DecodeInt64(); c.n == 13 {
		panic("unlucky")
	}
	return err
}

func TestTimesKeepInstantAndOffset(t *testing.T) {
	for _, v := range []time.Time{{}, time.Now(), time.Date(-400, 1, 2, 3, 4, 5, 6, time.FixedZone("x", -12345))} {
		got, err := convert[time.Time](t, v)
		if err != nil || !got.Equal(v) || got.Format("-07:00:00") != v.Format("-07:00:00") {
			t.Errorf("%v arrived as %v, %v", v, got, err)
		}
	}
}

func TestEmbeddedFieldsDoNotVanish(t *testing.T) {
	type stamped struct {
		time.Time
		*big.Int
		Base
		Name string
	}
	same(t, stamped{time.Unix(5, 0).UTC(), big.NewInt(4), Base{"id", "inner"}, "outer"}, stamped{})
	type addressed struct {
		netip.Addr
		Port int
	}
	same(t, addressed{netip.MustParseAddr("::1"), 80})
}

func refused[T any](t *testing.T, text string) {
	t.Helper()
	_, err := For[T]()
	wantError(t, err, ErrUnsendable, text)
}

func TestLossyTypesAreRefused(t *testing.T) {
	refused[struct{ A []struct{ b int } }](t, ".A[].b")
	refused[struct{ C chan int }](t, ".C")
	refused[struct{ F *func() }](t, ".F")
	refused[map[string]any](t, "interface")
	refused[struct{ Err error }](t, ".Err")
	refused[map[*int]int](t, "address")
	refused[struct {
		A int `msgpack:"B"`
		B int
	}](t, `"B"`)
}

func TestPlain(t *testing.T) {
	type skips struct {
		A int
		b func() `msgpack:"-"`
	}
	arrives(t, skips{1, func() {}}, skips{A: 1})
	if !must[[2]Base](t).Plain() || must[skips](t).Plain() || must[time.Time](t).Plain() || must[[]int](t).Plain() || must[ref](t).Plain() {
		t.Error("Plain is wrong")
	}
}

func misfit[To, From any](t *testing.T, v From, text string) {
	t.Helper()
	_, err := convert[To](t, v)
	wantError(t, err, ErrMismatch, text)
}

func TestNumbersFitOrFail(t *testing.T) {
	misfit[struct{ N int8 }](t, struct{ N int }{300}, ".N")
	misfit[uint64](t, -1, "-1")
	misfit[int64](t, uint64(math.MaxUint64), "int64")
	misfit[float32](t, 0.1, "0.1")
	misfit[float64](t, int64(1<<53+1), "float64")
	misfit[int](t, (*int)(nil), "nil")
	misfit[[]int8](t, []int32{8: 200}, "[8]")
	misfit[[2]int](t, []int{1}, "1 elements")
	misfit[custom](t, 13, "unlucky")
	arrives(t, []int16{8: -5}, []float64{8: -5})
	arrives(t, []float32{8: 0.5}, []float64{8: 0.5})
}

func extra[T any](t *testing.T, zero, set T) {
	t.Helper()
	type newer struct {
		Name  string
		Extra T
		ID    string
	}
	arrives(t, newer{"n", zero, "i"}, Base{"i", "n"})
	misfit[Base](t, newer{Extra: set}, `"Extra"`)
	if got, err := must[Base](t).Decode(encode(t, newer{"n", set, "i"}), Options{DropUnknown: true}); err != nil || got != (Base{"i", "n"}) {
		t.Errorf("dropping a %T: %v, %v", set, got, err)
	}
	arrives(t, Base{"i", "n"}, newer{"n", zero, "i"})
}

func TestOnlyZeroUnknownFieldsAreSkipped(t *testing.T) {
	extra(t, 0, 1)
	extra(t, 0, 0.5)
	extra(t, "", "a")
	extra(t, nil, new(false))
	extra(t, nil, []int{0})
	extra(t, nil, map[string]int{"a": 0})
	extra(t, Base{}, Base{ID: "a"})
	extra(t, [2]int{}, [2]int{0, 1})
	extra(t, time.Time{}, time.Unix(0, 0))
	extra(t, big.Int{}, *big.NewInt(1))
}

func TestLibraryInterop(t *testing.T) {
	type message struct {
		Base
		N    int `msgpack:"n"`
		P    *int
		Zero Base
		F    []float64
		M    map[int]string
		B    []byte
		At   time.Time
		Addr netip.Addr
	}
	v := message{Base{"a", "b"}, -70000, new(0), Base{}, []float64{1.5}, map[int]string{1: "x"}, []byte{1}, time.Unix(9, 9).UTC(), netip.MustParseAddr("::1")}
	var got message
	err := msgpack.Unmarshal(encode(t, v), &got)
	if got.At = got.At.UTC(); err != nil || !reflect.DeepEqual(got, v) {
		t.Errorf("the library read %v, %v", got, err)
	}
	theirs, err := msgpack.Marshal(&v)
	if err != nil {
		t.Fatal(err)
	}
	if got, err = must[message](t).Decode(theirs, Options{}); err != nil || !reflect.DeepEqual(got, v) {
		t.Errorf("we read %v, %v", got, err)
	}
	if err := msgpack.NewDecoder(bytes.NewReader(encode(t, mixed{Temps: make([]celsius, 99)}))).Skip(); err != nil {
		t.Error(err)
	}
}

func TestAlias(t *testing.T) {
	type weights struct{ W []float64 }
	c, v := must[weights](t), weights{[]float64{99: 1}}
	for offset := range 9 {
		for _, alias := range []bool{false, true} {
			b, _ := c.Append(make([]byte, offset, 1024), v, nil)
			got, err := c.Decode(b[offset:], Options{Alias: alias})
			if err != nil || !reflect.DeepEqual(got, v) || cap(got.W) != 100 || uintptr(unsafe.Pointer(&got.W[0]))%8 != 0 {
				t.Fatal(got, err)
			}
			if clear(b); (got.W[99] == 0) != (alias && offset%8 == 0) {
				t.Errorf("offset %d, alias %v: wrong sharing", offset, alias)
			}
		}
	}
}

type (
	hold struct{ id byte }
	ref  struct {
		_    [0]func()
		hold *hold
	}
	otherHold struct{}
	table     struct {
		lazy  []bool
		wrong bool
	}
)

func (*hold) CodecReference()      {}
func (*otherHold) CodecReference() {}

func (tb *table) Export(dst []byte, r Reference, lazy bool) ([]byte, error) {
	tb.lazy = append(tb.lazy, lazy)
	return append(dst, r.(*hold).id), nil
}

func (tb *table) Import(_ Reference, payload []byte) (Reference, error) {
	if tb.wrong {
		return &otherHold{}, nil
	}
	return &hold{payload[0]}, nil
}

func TestReferences(t *testing.T) {
	type arg struct {
		Later    map[int]ref `troupe:"lazy"`
		Now, Nil ref
	}
	c, tb := must[arg](t), &table{}
	v := arg{Later: map[int]ref{1: {hold: &hold{1}}}, Now: ref{hold: &hold{2}}}
	b, err := c.Append(nil, v, tb)
	if err != nil || !c.HasRefs() || must[mixed](t).HasRefs() || !reflect.DeepEqual(tb.lazy, []bool{true, false}) {
		t.Fatal(tb.lazy, err)
	}
	if got, err := c.Decode(b, Options{Importer: tb}); err != nil || !reflect.DeepEqual(got, v) {
		t.Error(got, err)
	}
	_, err = c.Append(nil, v, nil)
	wantError(t, err, ErrUnsendable, ".Later[]")
	_, err = c.Decode(b, Options{})
	wantError(t, err, ErrMismatch, ".Later[]")
	_, err = c.Decode(b, Options{Importer: &table{wrong: true}})
	wantError(t, err, ErrMismatch, "otherHold")
}
