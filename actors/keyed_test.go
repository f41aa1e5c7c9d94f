package actors_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/troupetest"
)

// cell is a keyed actor. What outlasts an activation is in its book, if its key has one.
type cell struct {
	key  string
	sum  int
	book *book
}

type book struct {
	starts, active atomic.Int32
	refuse         atomic.Bool
	mu             sync.Mutex
	puppet
}

var books sync.Map // by key

func newBook(t *testing.T, n int) (key string, b *book) {
	key, b = fmt.Sprint(t.Name(), n), &book{puppet: puppet{next: map[int]int{}}}
	books.Store(key, b)
	return key, b
}

func newCell(_ context.Context, key string) (*cell, error) {
	found, ok := books.Load(key)
	if !ok {
		return &cell{key: key}, nil
	}
	b := found.(*book)
	if b.starts.Add(1); b.refuse.Load() {
		return nil, errSoldOut
	}
	if b.active.Add(1) > 1 {
		return nil, fmt.Errorf("%q is active twice", key)
	}
	return &cell{key: key, book: b}, nil
}

func (c *cell) Close() error {
	if c.book != nil {
		c.book.active.Add(-1)
	}
	return nil
}

func (c *cell) note(ctx context.Context, m numbered) error {
	c.book.mu.Lock()
	defer c.book.mu.Unlock()
	return assert.ErrOf(c.book.record(ctx, m))
}

type visit struct {
	Key, Node string
	Sum       int
}

var (
	Cell  = actors.Define("cell", newCell)
	Visit = actors.Query(Cell, "visit", func(c *cell, ctx context.Context) (visit, error) {
		c.sum++
		return visit{c.key, troupe.From(ctx).Name(), c.sum}, nil
	})
	Note      = actors.Command(Cell, "note", (*cell).note)
	CrashCell = actors.Signal(Cell, "crash", func(*cell, context.Context) error { panic("boom") })
	echoCell  = echo[actors.Handle[*cell]]("echo a cell")

	Sleeper     = actors.Define("sleeper", newCell, actors.IdleStop(time.Millisecond))
	SleeperNote = actors.Command(Sleeper, "note", (*cell).note)
)

func TestAnyKeyNamesOneActor(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		relay := w.spawn(t, actors.Named("a"))
		for _, key := range []string{"", "a", "A", "a.b", "*", ">", " \r\n", "\x00unnamed x", "\xff\xfe", "ключ", strings.Repeat("k", 1024)} {
			h := actors.Keyed(Cell, w.here, key)
			assert.Equal(t, "its name", h.Name(), key)
			for i, h := range []actors.Handle[*cell]{h, actors.Keyed(Cell, w.other, key), must(echoCell.Call(w.ctx, relay, h))} {
				v := must(Visit.Call(w.ctx, h))
				assert.Equal(t, "the visit", v, visit{key, v.Node, i + 1})
			}
		}
		err := assert.ErrOf(Visit.Call(w.ctx, actors.Keyed(Cell, w.here, strings.Repeat("k", 1025))))
		wantErr(t, err, actors.ErrNotDelivered)
		assert.Says(t, err, "at most 1024 bytes")
	})
}

func TestKeyedActorStartsOnceUnderContention(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		for n := range 10 {
			key, b := newBook(t, n)
			assert.Together(t, 30, func(i int) error { return assert.ErrOf(Visit.Call(w.ctx, actors.Keyed(Cell, w.roles()[i%3], key))) })
			assert.Equal(t, "visits", must(Visit.Call(w.ctx, actors.Keyed(Cell, w.here, key))).Sum, 31)
			assert.Equal(t, "starts", b.starts.Load(), 1)
		}
	})
}

func TestKeyedActorStartsAgainHoweverItEnded(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		key, b := newBook(t, 0)
		h := actors.Keyed(Cell, w.here, key)
		b.refuse.Store(true)
		wantErr(t, assert.ErrOf(Visit.Call(w.ctx, h)), errSoldOut, actors.ErrNotDelivered)
		assert.Equal(t, "tries", b.starts.Load(), 1)
		b.refuse.Store(false)
		for _, end := range []func(){
			func() { assert.OK(t, h.Stop(w.ctx)) },
			func() { assert.Says(t, CrashCell.Call(w.ctx, h), "boom") },
			func() {
				assert.OK(t, h.Kill(w.ctx))
				troupetest.Eventually(t, "it is closed", func() bool { return b.active.Load() == 0 })
			},
		} {
			for range 20 {
				assert.Equal(t, "visits", must(Visit.Call(w.ctx, h)).Sum, 1)
				end()
			}
		}
	})
}

func TestIdleStopLosesNoMessage(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		const senders, each = 3, 120
		key, b := newBook(t, 0)
		assert.Together(t, senders, func(sender int) error {
			h := actors.Keyed(Sleeper, w.roles()[sender], key)
			for seq := range each {
				send := SleeperNote.Tell
				if seq%4 == 3 {
					send = SleeperNote.Call
				}
				if err := send(w.ctx, h, numbered{Sender: sender, Seq: seq}); err != nil {
					return err
				}
				<-time.After(time.Duration(seq%7) * 700 * time.Microsecond) // the pace that meets the stops
			}
			return nil
		})
		for _, node := range w.roles() {
			w.Await(node, "it is put away", func(s troupe.Stats) bool { return s.Actors.Actors+s.Actors.Channels == 0 })
		}
		starts := b.starts.Load()
		assert.OK(t, SleeperNote.Call(w.ctx, actors.Keyed(Sleeper, w.here, key), numbered{Seq: each}))
		// On a slow machine it may be put away again before the message reaches it.
		assert.Equal(t, "it started again", b.starts.Load() > starts, true)
		w.deadLetters(t, 0)
	})
}
