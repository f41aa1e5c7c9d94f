package actors_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/internal/assert"
)

func TestFourShapesOfMethod(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		h := w.spawn(t)
		assert.Equal(t, "the query", must(Where.Call(w.ctx, h)), w.there.Name())
		assert.OK(t, Add.Tell(w.ctx, h, 2))
		w.wantSum(t, h, 3, 5)
		double := do(func(_ context.Context, p *puppet) error { p.sum *= 2; return nil })
		assert.OK(t, Do.Tell(w.ctx, h, double))
		assert.OK(t, Do.Call(w.ctx, h, double))
		w.wantSum(t, h, 0, 20)
		assert.OK(t, Reset.Call(w.ctx, h))
		w.wantSum(t, h, 1, 1)
		assert.OK(t, Reset.Tell(w.ctx, h))
		w.wantSum(t, h, 1, 1)
	})
}

func TestRoomIsReusedOnlyOnceItsMessageHasArrived(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		h := w.spawn(t)
		var senders []<-chan error
		for sender := range 8 {
			senders = append(senders, async(func() (err error) {
				for seq := 0; seq < 24 && err == nil; seq++ {
					from := 24*sender + seq
					m := numbered{sender, seq, large[from:][:[]int{2 << 10, 20 << 10, 300 << 10}[seq%3]]}
					if seq%4 == 0 {
						err = Record.Tell(w.ctx, h, m)
					} else {
						err = record(w.ctx, h, m)
					}
				}
				return err
			}))
		}
		for _, done := range senders {
			assert.OK(t, assert.Receive(t, done))
		}
	})
}

func TestMessageRunsAsTheMailboxGoesIdle(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		h, ran := w.spawn(t), make(chan struct{}, 1)
		signal := do(func(context.Context, *puppet) error { ran <- struct{}{}; return nil })
		for i := range 1000 {
			assert.OK(t, Do.Tell(w.ctx, h, signal))
			assert.Receive(t, ran)
			for range i % 4 {
				runtime.Gosched()
			}
		}
	})
}

func TestOneSendersMessagesRunInOrderThroughAnyHandle(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		const each = 600
		w.spawn(t, actors.Named("x"))
		assert.Together(t, 3, func(sender int) error {
			for seq := range each {
				h, err := Puppet.Lookup(w.ctx, w.roles()[sender], "x")
				if m := (numbered{sender, seq, load(seq, 250)}); err == nil && seq%100 == 99 {
					err = record(w.ctx, h, m)
				} else if err == nil {
					err = Record.Tell(w.ctx, h, m)
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
		w.wantSum(t, w.lookup(t, w.here, "x"), 0, 3*each)
		w.deadLetters(t, 0)
	})
}

func TestMailboxOfOneDropsNothing(t *testing.T) {
	heavy(t, func(t *testing.T, w *world) {
		const senders, each = 100, 10
		h := w.spawn(t, actors.Mailbox(1))
		assert.Together(t, senders, func(sender int) error {
			for seq := range each {
				if err := Record.Tell(w.ctx, h, numbered{sender, seq, load(sender*each+seq, 333)}); err != nil {
					return err
				}
			}
			return nil
		})
		w.wantSum(t, h, 0, senders*each)
		w.deadLetters(t, 0)
	})
}

// fill tells until a sender has to wait, and returns how many messages were taken.
func fill(t *testing.T, h handle, payload []byte) (taken int) {
	t.Helper()
	for ; taken < 100; taken++ {
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		err := Record.Tell(ctx, h, numbered{0, taken, payload})
		if cancel(); err != nil {
			wantErr(t, err, context.DeadlineExceeded, actors.ErrNotDelivered)
			break
		}
	}
	return taken
}

func TestFullMailboxHoldsUpOnlyItsOwnSenders(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		for _, bound := range []actors.Option{actors.Mailbox(4), actors.MailboxBytes(40_000)} {
			h := w.spawn(t, bound)
			g, held := w.occupy(t, h)
			taken := fill(t, h, large[:9000])
			if taken < 1 || taken > 4 {
				t.Fatalf("a mailbox with room for 4 messages took %d", taken)
			}
			w.wantSum(t, w.spawn(t), 1, 1)
			waiting := async(func() error { return record(w.ctx, h, numbered{0, taken, large}) })
			g.open()
			assert.OK(t, errors.Join(assert.Receive(t, held), assert.Receive(t, waiting)))
			w.wantSum(t, h, 0, taken+1)
		}
	})
}

func TestMailboxBoundHoldsFromTheFirstMessage(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		h, g := w.spawn(t, actors.Named("x"), actors.Mailbox(2)), newGate(t)
		assert.OK(t, Do.Tell(w.ctx, h, g.step(nil)))
		if taken := fill(t, h, nil); taken > 2 {
			t.Fatalf("a mailbox with room for 2 messages took %d", taken)
		}
	})
}

func TestDeepChainOfBlockingCallsFinishes(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		const depth = 100
		listener := must(net.Listen("tcp", "127.0.0.1:0"))
		defer listener.Close()
		near := must(net.Dial("tcp", listener.Addr().String()))
		defer near.Close()
		far := must(listener.Accept())
		go func() { _, _ = io.Copy(far, far); far.Close() }()

		next, reached := func(context.Context) error { return nil }, 0
		for i := range depth {
			host, caller := w.roles()[(i+1)%3], w.roles()[(i+2)%3]
			h, rest := spawn(t, caller, actors.On(host.Name())), next
			s := do(func(ctx context.Context, _ *puppet) error {
				_, wrote := near.Write([]byte{1})
				n, read := near.Read(make([]byte, 1))
				reached += n
				return errors.Join(wrote, read, rest(ctx))
			})
			next = func(ctx context.Context) error { return Do.Call(ctx, h, s) }
		}
		assert.OK(t, next(w.ctx))
		assert.Equal(t, "actors reached", reached, depth)
	})
}

func TestBlockedMethodsStarveNobody(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		g := newGate(t)
		for range 200 {
			assert.OK(t, Do.Tell(w.ctx, w.spawn(t), g.step(nil)))
			assert.Receive(t, g.reached)
		}
		w.wantSum(t, w.spawn(t), 1, 1)
	})
}

func TestThousandCallersEachGetTheirOwnReplies(t *testing.T) {
	heavy(t, func(t *testing.T, w *world) {
		const callers, each = 1024, 20
		h := w.spawn(t)
		assert.Together(t, callers, func(sender int) error {
			for seq := range each {
				if err := record(w.ctx, h, numbered{sender, seq, load(sender*each+seq, 4999)}); err != nil {
					return err
				}
			}
			return nil
		})
		w.wantSum(t, h, 0, callers*each)
	})
}

var echoInt = echo[int]("echo int")

func TestLateReplyReachesNoOtherCaller(t *testing.T) {
	heavy(t, func(t *testing.T, w *world) {
		h := w.spawn(t)
		assert.Together(t, 32, func(caller int) error {
			for i := range 100 {
				patience := time.Duration(i*i) * time.Microsecond / 4
				if i%2 == 1 {
					patience = steady
				}
				ctx, cancel := context.WithTimeout(w.ctx, patience)
				got, err := echoInt.Call(ctx, h, caller*1000+i)
				cancel()
				if gaveUp := patience < steady && errors.Is(err, context.DeadlineExceeded); !gaveUp && (err != nil || got != caller*1000+i) {
					return fmt.Errorf("call %d of caller %d got %d, %w", i, caller, got, err)
				}
			}
			return nil
		})
	})
}

func TestCallObeysItsContext(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		h, g := w.spawn(t), newGate(t)
		ctx, cancel := context.WithCancel(w.ctx)
		result := async(func() error { return Do.Call(ctx, h, g.step(nil)) })
		turn := assert.Receive(t, g.reached)
		assert.OK(t, turn.Err())
		cancel()
		wantErr(t, assert.Receive(t, result), context.Canceled, actors.ErrOutcomeUnknown)
		assert.Receive(t, turn.Done())
		g.open()

		wantErr(t, assert.ErrOf(Add.Call(ctx, h, 1)), context.Canceled, actors.ErrNotDelivered)
		ctx, cancel = context.WithTimeout(w.ctx, 20*time.Millisecond)
		defer cancel()
		wantErr(t, Hang.Call(ctx, h), context.DeadlineExceeded)
		w.wantSum(t, h, 0, 0)
	})
}

func TestMethodSeesItsCallersDeadlineButNotItsValues(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		type key struct{}
		h, g := w.spawn(t), newGate(t)
		g.open()
		assert.OK(t, Do.Call(context.WithValue(w.ctx, key{}, 1), h, g.step(nil)))
		turn := assert.Receive(t, g.reached)
		want, _ := w.ctx.Deadline()
		if got, _ := turn.Deadline(); got.Sub(want).Abs() > steady/2 {
			t.Errorf("the deadline is %v, want %v", got, want)
		}
		assert.Equal(t, "the caller's value", turn.Value(key{}), nil)
		wantErr(t, turn.Err(), context.Canceled)
	})
}

func TestTellOutlivesItsContext(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		h := w.spawn(t)
		g, _ := w.occupy(t, h)
		ctx, cancel := context.WithCancel(w.ctx)
		seen := make(chan error, 1)
		assert.OK(t, Do.Tell(ctx, h, do(func(ctx context.Context, _ *puppet) error { seen <- ctx.Err(); return nil })))
		cancel()
		g.open()
		assert.OK(t, assert.Receive(t, seen))
	})
}

// Callers that are answered in crowds share a way in, which must keep to the mailbox's
// bound, and to what it tells those who give up.
func TestCrowdOfCallersAtAFullMailboxKnowsItsFate(t *testing.T) {
	apart(t, func(t *testing.T, w *world) {
		const bound = 64
		h := w.spawn(t, actors.Mailbox(bound))
		var ran, unknown atomic.Int64
		var wg sync.WaitGroup
		for caller := range 100 {
			wg.Go(func() {
				for i := range 100 {
					limit := steady
					if i%10 == 9 {
						limit = time.Duration(caller) * 5 * time.Microsecond
					}
					ctx, cancel := context.WithTimeout(w.ctx, limit)
					switch _, err := Add.Call(ctx, h, 1); {
					case err == nil:
						ran.Add(1)
					case limit == steady || !errors.Is(err, context.DeadlineExceeded):
						t.Error(err)
					case errors.Is(err, actors.ErrOutcomeUnknown):
						unknown.Add(1)
					}
					if cancel(); caller == 0 && w.here.Stats().Actors.Outstanding > bound {
						t.Error("the mailbox's bound was passed")
					}
				}
			})
		}
		wg.Wait()
		if sum := int64(assert.Must(Add.Call(w.ctx, h, 0))); sum < ran.Load() || sum > ran.Load()+unknown.Load() {
			t.Errorf("%d calls ran, of %d that were answered and %d that were not", sum, ran.Load(), unknown.Load())
		}
	})
}

func TestTellsBehindABusyActorRunWithNothingSentAfterThem(t *testing.T) {
	apart(t, func(t *testing.T, w *world) {
		h := w.spawn(t)
		for _, tells := range []int{300, 2000} {
			busy, result := w.occupy(t, h)
			for range tells {
				assert.OK(t, Add.Tell(w.ctx, h, 1))
			}
			last := newGate(t)
			assert.OK(t, Do.Tell(w.ctx, h, last.step(nil)))
			busy.open()
			assert.OK(t, <-result)
			assert.Receive(t, last.reached)
			last.open()
		}
		w.wantSum(t, h, 0, 2300)
	})
}
