package codec

// What the codec assumes of the msgpack library, and the library's faults that it must not share.

import (
	"bytes"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/vmihailenco/msgpack/v5"
)

// viaLibrary has the library encode and decode a T, as a user's own marshaler would.
type viaLibrary[T any] struct{ v T }

func (l viaLibrary[T]) EncodeMsgpack(e *msgpack.Encoder) error  { return e.Encode(l.v) }
func (l *viaLibrary[T]) DecodeMsgpack(d *msgpack.Decoder) error { return d.Decode(&l.v) }

func TestCodesAreTheLibrarys(t *testing.T) {
	for code := range 256 {
		// Zeros make each length 0, and each element a number.
		data := append([]byte{byte(code)}, make([]byte, 64)...)
		in, d := bytes.NewReader(data), decoder{data: data}
		theirs, ours := msgpack.NewDecoder(in).Skip(), d.skip(0)
		if (theirs == nil) != (ours == nil) || ours == nil && d.pos != len(data)-in.Len() {
			t.Errorf("code %#x: we passed %d bytes (%v), and the library %d (%v)", code, d.pos, ours, len(data)-in.Len(), theirs)
		}
	}
	for _, n := range []int{15, 16, 31, 32, 255, 256, 65535, 65536} {
		entries := map[string]bool{}
		for i := range n {
			entries[string([]byte{byte(i >> 8), byte(i)})] = true
		}
		v := struct {
			S string
			B []byte
			A []bool
			M map[string]bool
		}{strings.Repeat("s", n), make([]byte, n), make([]bool, n), entries}
		var theirs bytes.Buffer
		if err := msgpack.NewEncoder(&theirs).SetSortMapKeys(true).Encode(v); err != nil || !bytes.Equal(theirs.Bytes(), encode(t, v)) {
			t.Errorf("the library writes lengths of %d otherwise: %v", n, err)
		}
	}
}

func TestTheLibrarysThreeTimestampsAreRead(t *testing.T) {
	for size, at := range map[int]time.Time{6: time.Unix(9, 0), 10: time.Unix(9, 9), 15: time.Unix(-9, 9)} {
		data, _ := msgpack.Marshal(at)
		if got, err := must[time.Time](t).Decode(data, Options{}); len(data) != size || err != nil || !got.Equal(at) {
			t.Errorf("%v in %d bytes arrived as %v, %v", at, len(data), got, err)
		}
	}
}

// The library allocates whatever a length claims, and recurses without limit.
func TestTheLibrarySeesOnlyCheckedBytes(t *testing.T) {
	bounded[viaLibrary[[]int64]](t, []byte{0xdd, 0x10, 0, 0, 0})
	bounded[viaLibrary[[]byte]](t, []byte{0xc6, 0x10, 0, 0, 0})
	bounded[viaLibrary[any]](t, []byte{0x91, 0xdf, 0x10, 0, 0, 0})
	bounded[viaLibrary[any]](t, []byte{0xc9, 0x10, 0, 0, 0, 0xff})
	nested := func(n int) error {
		_, err := must[viaLibrary[any]](t).Decode(append(bytes.Repeat([]byte{0x91}, n), 0), Options{})
		return err
	}
	if err := nested(maxSkipDepth); err != nil { // its stack holds all that we let through
		t.Error(err)
	}
	wantError(t, nested(maxSkipDepth+1), ErrTooLarge, "nested")
}

func TestTheLibrarysPanicsAreErrors(t *testing.T) {
	_, err := must[viaLibrary[map[any]int]](t).Decode([]byte{0x81, 0x91, 1, 1}, Options{}) // the key is a slice
	wantError(t, err, ErrMismatch, "panicked")
}

func TestTheLibraryKeepsNoneOfTheBytes(t *testing.T) {
	type kept struct {
		S   string
		B   []byte
		M   map[string]string
		Raw msgpack.RawMessage
	}
	v := viaLibrary[kept]{kept{"text", []byte("bytes"), map[string]string{"k": "v"}, msgpack.RawMessage{0x91, 1}}}
	data := encode(t, v)
	got, err := must[viaLibrary[kept]](t).Decode(data, Options{Alias: true})
	if clear(data); err != nil || !reflect.DeepEqual(got, v) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestTheLibrarySortsMapsOfStrings(t *testing.T) {
	m := map[string]string{}
	for _, r := range "abcdefghijklmnopqrstuvwxyz" {
		m[string(r)] = ""
	}
	if !bytes.Equal(encode(t, viaLibrary[map[string]string]{m}), encode(t, m)) {
		t.Error("equal values gave other bytes")
	}
}

// first is an older version of a type that marshals itself as a list.
type first struct{ n int }

func (f first) EncodeMsgpack(e *msgpack.Encoder) error { return e.Encode([]int{f.n}) }

func (f *first) DecodeMsgpack(d *msgpack.Decoder) (err error) {
	if _, err = d.DecodeArrayLen(); err == nil {
		f.n, err = d.DecodeInt()
	}
	return err
}

// pair writes two values where one is due.
type pair struct{ n int }

func (p pair) EncodeMsgpack(e *msgpack.Encoder) error  { return e.EncodeMulti(p.n, p.n) }
func (p *pair) DecodeMsgpack(d *msgpack.Decoder) error { return d.DecodeMulti(&p.n, &p.n) }

func TestMarshalerWritesAndReadsExactlyOneValue(t *testing.T) {
	same(t, []first{{1}, {2}})
	misfit[first](t, []int{1, 2}, "unread")
	_, err := must[pair](t).Append(nil, pair{}, nil)
	wantError(t, err, ErrUnsendable, "exactly one")
}

type hidesKeys map[*struct{ R ref }]int

func (hidesKeys) MarshalBinary() ([]byte, error) { return nil, nil }
func (*hidesKeys) UnmarshalBinary([]byte) error  { return nil }

func TestMarshalerMayHideNoReference(t *testing.T) {
	refused[viaLibrary[[]ref]](t, "hide")
	refused[hidesKeys](t, "hide")
}

func TestTheLibrarysSilentChangesAreNotOurs(t *testing.T) {
	misfit[string](t, (*string)(nil), "nil")
	misfit[bool](t, (*bool)(nil), "nil")
	misfit[time.Time](t, (*time.Time)(nil), "nil")
	misfit[Base](t, struct{ Other int }{1}, `"Other"`)
	misfit[Base](t, []string{"a", "b"}, "an array")
	misfit[Base](t, map[string]int{strings.Repeat("k", maxName+1): 1}, "kkk")
	same(t, struct {
		Empty []int  `msgpack:",omitempty"`
		Own   custom `msgpack:",omitempty"`
	}{[]int{}, custom{1}})

	type embedsPointer struct{ *Base } // the library starts a goroutine for this, which never ends
	before := runtime.NumGoroutine()
	if same(t, embedsPointer{&Base{ID: "a"}}); runtime.NumGoroutine() > before {
		t.Error("a goroutine was left running")
	}
}
