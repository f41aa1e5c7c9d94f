package actors_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/internal/nodetest"
	"github.com/troupe-go/troupe/troupetest"
)

type forwarding struct {
	Key string
	M   numbered
}

var Forward = actors.Command(Puppet, "forward", func(_ *puppet, ctx context.Context, f forwarding) error {
	return Note.Call(ctx, actors.Keyed(Cell, troupe.From(ctx), f.Key), f.M)
})

// onlyCalls keeps placed actors off the first node.
var onlyCalls = troupetest.Configure(func(i int, cfg *troupe.Config) { cfg.Client = i == 0 })

func TestRollingRestartFailsNoCall(t *testing.T) {
	play(t, nodetest.Apart, func(t *testing.T, w *world) {
		const senders = 12
		var sent [senders]atomic.Int64
		var over atomic.Bool
		defer over.Store(true)
		var results []<-chan error
		var all []*book
		for i := range senders {
			key, b := newBook(t, i)
			all = append(all, b)
			opts := []actors.Option{actors.Restarts(1)}
			if i%2 == 0 {
				opts = append(opts, actors.Named(fmt.Sprint(i)))
			}
			relay, direct := w.spawn(t, opts...), actors.Keyed(Cell, w.here, key)
			results = append(results, async(func() (err error) {
				for seq := 0; err == nil && !over.Load(); seq++ {
					switch m := (numbered{Seq: seq}); {
					case i%3 > 0:
						err = Forward.Call(w.ctx, relay, forwarding{key, m})
					case seq%8 > 0:
						err = Note.Tell(w.ctx, direct, m)
					default:
						err = Note.Call(w.ctx, direct, m)
					}
					sent[i].Add(1)
				}
				if err != nil {
					t.Errorf("sender %d: %v", i, err)
					return err
				}
				return assert.ErrOf(Visit.Call(w.ctx, direct))
			}))
		}
		progress := func() {
			for i := range sent {
				from := sent[i].Load()
				troupetest.Eventually(t, "the senders go on", func() bool { return t.Failed() || sent[i].Load() > from+8 })
			}
		}
		for i := 1; i <= 3; i++ {
			progress()
			assert.OK(t, w.Node(i).Close())
			w.Add()
		}
		progress()
		over.Store(true)
		for i, result := range results {
			assert.OK(t, assert.Receive(t, result))
			all[i].mu.Lock()
			assert.Equal(t, "messages run", int64(all[i].sum), sent[i].Load())
			all[i].mu.Unlock()
		}
		w.deadLetters(t, 0)
	}, []troupetest.Option{onlyCalls})
}

func TestMoveCostsNoRestartAndSkipsTheBackoff(t *testing.T) {
	apart(t, func(t *testing.T, w *world) {
		fresh, waiting, fixed := w.spawn(t, actors.Restarts(1), actors.Named("x")), w.spawn(t, actors.Restarts(1), neverEnds), w.spawn(t)
		epoch, moves, ends := must(EpochOf.Call(w.ctx, fresh)), w.watch(t, fresh), w.watch(t, fixed)
		w.crash(t, waiting)
		assert.OK(t, w.there.Close())
		moves.want(t, actors.Restarting)
		assert.Equal(t, "its node", moves.want(t, actors.Alive).Node, must(Where.Call(w.ctx, fresh)))
		assert.Equal(t, "the epoch grew", must(EpochOf.Call(w.ctx, fresh)) > epoch, true)
		wantErr(t, ends.death(t), actors.ErrDied)

		assert.Says(t, Do.Call(w.ctx, fresh, boom), "will restart")
		wantErr(t, Do.Call(w.ctx, waiting, boom), actors.ErrDied) // its crash moved with it
	})
}

func TestActorWithNowhereToGoWaitsForANode(t *testing.T) {
	apart(t, func(t *testing.T, w *world) {
		var l lives
		h := w.start(t, l.step(nil), actors.Restarts(1), actors.Named("x"))
		assert.OK(t, w.other.Close())
		assert.OK(t, w.there.Close())
		next := w.Add()
		l.await(t, 2, 1)
		assert.Equal(t, "its node", must(Where.Call(w.ctx, h)), next.Name())
		assert.Says(t, Do.Call(w.ctx, h, boom), "will restart")
	}, onlyCalls)
}

func TestClosingNodeDoesNotWaitForAHostThatCannotCome(t *testing.T) {
	play(t, []nodetest.Arrangement{nodetest.Embedded}, func(t *testing.T, w *world) {
		assert.OK(t, w.Node(2).Close())
		last, relay := w.Node(1), spawn(t, w.Node(1))
		key, _ := newBook(t, 0)
		g, running := w.occupy(t, relay)
		forwarded := async(func() error { return Forward.Call(w.ctx, relay, forwarding{Key: key}) })
		troupetest.Eventually(t, "the call is queued", func() bool { return last.Stats().Actors.Queued == 1 })
		closed := async(last.Close)
		troupetest.Eventually(t, "it is closing", func() bool {
			_, err := Puppet.Spawn(w.ctx, last, 0)
			return errors.Is(err, troupe.ErrClosed)
		})
		g.open()
		assert.OK(t, assert.Receive(t, running))
		wantErr(t, assert.Receive(t, forwarded), troupe.ErrNoNode)
		assert.OK(t, assert.Receive(t, closed))
	}, []troupetest.Option{onlyCalls})
}
