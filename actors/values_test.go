package actors_test

import (
	"bytes"
	"context"
	"errors"
	"math"
	"math/big"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/troupetest"
)

type order struct {
	Text       string
	Low        int64
	High       uint64
	Ratio      float64
	Wait       time.Duration
	Nil, Empty []int
	Samples    []float64
	Bytes      []byte
	Tags       map[string][]string
	Big        *big.Int
	Next       *order
}

func newOrder(size int) order {
	return order{
		Text: "\xff\x00🎭", Low: math.MinInt64, High: math.MaxUint64, Ratio: math.Inf(-1), Wait: time.Hour, Empty: []int{},
		Samples: slices.Repeat([]float64{0.1}, size/8), Bytes: slices.Clone(large[:size]), Tags: map[string][]string{"a": {"b"}},
		Big: new(big.Int).Lsh(big.NewInt(1), 200), Next: &order{Low: 1},
	}
}

func (o order) scribble() {
	clear(o.Samples)
	clear(o.Bytes)
	o.Tags["a"][0], o.Next.Low = "changed", 2
	o.Big.SetInt64(0)
}

type vault struct{ kept order }

var (
	Vault = actors.Define("vault", func(_ context.Context, o order) (*vault, error) { return &vault{o}, nil })
	Store = actors.Command(Vault, "store", func(v *vault, _ context.Context, o order) error { v.kept = o; return nil })
	Fetch = actors.Query(Vault, "fetch", func(v *vault, _ context.Context) (order, error) { return v.kept, nil })

	echoTime   = echo[time.Time]("echo time")
	echoBytes  = echo[[]byte]("echo bytes")
	echoChunks = echo[[][]byte]("echo chunks")
	echoOrder  = echo[*order]("echo order")
)

func TestValuesArriveEqualAndShareNoMemory(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		for _, size := range []int{16, 900, 64 << 10, 1 << 20} {
			sent := newOrder(size)
			h := keep(t, must(Vault.Spawn(w.ctx, w.here, sent, w.onThere())))
			for _, send := range []func(context.Context, actors.Handle[*vault], order) error{nil, Store.Call, Store.Tell} {
				if send != nil {
					sent = newOrder(size)
					assert.OK(t, send(w.ctx, h, sent))
				}
				for range 2 {
					sent.scribble()
					if sent = must(Fetch.Call(w.ctx, h)); !reflect.DeepEqual(sent, newOrder(size)) {
						t.Fatalf("a value with %d bytes changed", size)
					}
				}
			}
		}
	})
}

func TestTimeKeepsItsInstantAndOffset(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		h := w.spawn(t)
		for _, sent := range []time.Time{{}, time.Now(), time.Date(1969, 7, 20, 20, 17, 40, 1, time.FixedZone("NPT", 20700))} {
			assert.Equal(t, "the time", must(echoTime.Call(w.ctx, h, sent)).Format(time.RFC3339Nano), sent.Format(time.RFC3339Nano))
		}
	})
}

func TestArgumentsAndResultsOfTensOfMebibytes(t *testing.T) {
	sent := assert.Noise(40<<20 + 1)
	heavy(t, func(t *testing.T, w *world) {
		h := w.spawn(t)
		for _, size := range []int{0, 1 << 10, 16 << 10, 256 << 10, 256<<10 + 1, 1 << 20, len(sent)} {
			if got := must(echoBytes.Call(w.ctx, h, sent[:size])); !bytes.Equal(got, sent[:size]) {
				t.Fatalf("%d bytes came back changed, as %d", size, len(got))
			}
		}
	})
}

func threeGibibytes() [][]byte { return slices.Repeat([][]byte{large}, 3<<10) }

var oversized = actors.Query(Puppet, "oversized", func(*puppet, context.Context) ([][]byte, error) { return threeGibibytes(), nil })

func TestOversizedOrEndlessValueFailsOnlyItsCall(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		h := w.spawn(t)
		for _, err := range []error{assert.ErrOf(echoChunks.Call(w.ctx, h, threeGibibytes())), echoChunks.Tell(w.ctx, h, threeGibibytes())} {
			wantErr(t, err, troupe.ErrTooLarge, actors.ErrNotDelivered)
			assert.Says(t, err, "limit", "in parts")
		}
		wantErr(t, assert.ErrOf(oversized.Call(w.ctx, h)), troupe.ErrTooLarge)
		endless := &order{}
		endless.Next = endless
		wantErr(t, assert.ErrOf(echoOrder.Call(w.ctx, h, endless)), troupe.ErrUnsendable, actors.ErrNotDelivered)
		w.wantSum(t, h, 1, 1)
	})
}

// oneWay can be encoded, but not decoded.
type oneWay struct{ Load []byte }

func (o oneWay) MarshalBinary() ([]byte, error) { return append([]byte{0}, o.Load...), nil }
func (*oneWay) UnmarshalBinary([]byte) error    { return errors.New("no way back") }

var (
	takeOneWay = echo[oneWay]("take one way")
	giveOneWay = actors.Query(Puppet, "give one way", func(*puppet, context.Context) (oneWay, error) { return oneWay{}, nil })
)

func TestUndecodableValueFailsOnlyItsCall(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		h := w.spawn(t)
		g, held := w.occupy(t, w.spawn(t))
		for _, payload := range [][]byte{nil, large} {
			err := assert.ErrOf(takeOneWay.Call(w.ctx, h, oneWay{payload}))
			wantErr(t, err, actors.ErrNotDelivered)
			assert.Says(t, err, "take one way", "no way back")
		}
		assert.Says(t, assert.ErrOf(giveOneWay.Call(w.ctx, h)), "give one way", "no way back")
		assert.OK(t, takeOneWay.Tell(w.ctx, h, oneWay{}))
		w.wantSum(t, h, 1, 1)
		g.open()
		assert.OK(t, assert.Receive(t, held))
		assert.Says(t, w.deadLetters(t, 1)[0].Err, "no way back")
	})
}

type roster struct {
	One   handle
	Many  []handle
	ByKey map[string]*handle
	Unset handle
}

type keeper struct{ roster }

var (
	Keeper = actors.Define("keeper", func(_ context.Context, r roster) (*keeper, error) { return &keeper{r}, nil })
	Swap   = actors.Method(Keeper, "swap", func(k *keeper, ctx context.Context, r roster) (roster, error) {
		r, k.roster = k.roster, r
		for _, h := range []handle{r.One, r.Many[0], *r.ByKey["k"]} {
			if _, err := Add.Call(ctx, h, 1); err != nil {
				return r, err
			}
		}
		return r, nil
	})
)

func TestHandlesTravelInsideMessagesAndMayBeKept(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		w.spawn(t, actors.Named("x"))
		named := w.lookup(t, w.here, "x")
		sent := roster{One: spawn(t, w.here), Many: []handle{spawn(t, w.here, actors.On(w.other.Name()))}, ByKey: map[string]*handle{"k": &named}}
		k := keep(t, must(Keeper.Spawn(w.ctx, w.here, sent, w.onThere())))
		must(Swap.Call(w.ctx, k, sent))
		got := must(Swap.Call(w.ctx, k, sent))
		for _, pair := range [][2]handle{{got.One, sent.One}, {got.Many[0], sent.Many[0]}, {*got.ByKey["k"], named}} {
			assert.Equal(t, "ID", pair[0].ID(), pair[1].ID())
			w.wantSum(t, pair[0], 1, 3)
		}
		assert.Equal(t, "a zero handle", got.Unset.ID(), actors.ID{})

		stranger := spawn(t, troupetest.Start(t, 1).Node(0))
		assert.Says(t, assert.ErrOf(Swap.Call(w.ctx, k, roster{One: stranger})), "another cluster")
	})
}
