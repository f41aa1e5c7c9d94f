package actors_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"runtime"
	"strings"
	"testing"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/internal/assert"
)

type quotaError struct{ Left int }

func (e *quotaError) Error() string { return fmt.Sprintf("only %d left", e.Left) }

var errForeign = errors.New("someone else's sentinel")

func init() {
	troupe.DefineErrorType[*quotaError]("test.quota")
	troupe.RegisterError("test.foreign", errForeign)
}

func wantPanic(t *testing.T, err error, value string) (stack string) {
	t.Helper()
	p, ok := errors.AsType[*troupe.Panic](err)
	if !ok || !strings.Contains(p.Value, value) {
		t.Fatalf("got error %v, want a panic with %q", err, value)
	}
	return p.Stack
}

func TestReturnedErrorsKeepTheirTextAndIdentity(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		h := w.spawn(t)
		w.wantSum(t, h, 1, 1)
		through := func(sent error) error {
			err := Do.Call(w.ctx, h, failWith(sent))
			assert.Equal(t, "the text", fmt.Sprint(err), sent.Error())
			return err
		}
		for _, sentinel := range []error{errSoldOut, errForeign, io.EOF, fs.ErrNotExist, context.Canceled} {
			assert.Equal(t, "a bare sentinel", through(sentinel), sentinel)
			wantErr(t, through(fmt.Errorf("row 7: %w", sentinel)), sentinel)
		}
		sent := &quotaError{3}
		err := through(errors.Join(errSoldOut, fmt.Errorf("buying: %w", sent)))
		wantErr(t, err, errSoldOut)
		if got, ok := errors.AsType[*quotaError](err); !ok || got.Left != 3 || got == sent {
			t.Errorf("errors.As found %v, want a copy of %v", got, sent)
		}
		undefined := errors.New("not defined")
		assert.Equal(t, "an undefined error matches", errors.Is(through(undefined), undefined), false)
		w.wantSum(t, h, 1, 2)
	})
}

func TestMethodThatRanNeverLooksUndelivered(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		gone := spawn(t, w.there)
		assert.OK(t, gone.Stop(w.ctx))
		err := Do.Call(w.ctx, w.spawn(t), do(func(ctx context.Context, _ *puppet) error { return Reset.Call(ctx, gone) }))
		wantErr(t, err, actors.ErrDied)
		assert.Equal(t, "matches ErrNotDelivered", errors.Is(err, actors.ErrNotDelivered), false)
	})
}

var crashes = map[string]step{
	"boom":   do(func(context.Context, *puppet) error { panic("boom") }),
	"Goexit": do(func(context.Context, *puppet) error { runtime.Goexit(); return nil }),
}

func TestPanicOrGoexitCrashesOnlyTheActor(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		bystander := w.spawn(t)
		for value, crash := range crashes {
			h, g := w.spawn(t, actors.Named("x")), newGate(t)
			closed := w.closings(t, h)
			crashed := async(func() error {
				return Do.Call(w.ctx, h, do(func(ctx context.Context, p *puppet) error { g.pass(ctx); return p.do(ctx, crash) }))
			})
			assert.Receive(t, g.reached)
			queued := async(func() error { return w.add(h) })
			w.awaitQueued(1)
			g.open()

			err := assert.Receive(t, crashed)
			wantErr(t, err, actors.ErrDied)
			if stack := wantPanic(t, err, value); !strings.Contains(stack, "errors_test.go") {
				t.Errorf("the stack lacks the method:\n%s", stack)
			}
			for _, err := range []error{assert.Receive(t, queued), w.add(h)} {
				wantErr(t, err, actors.ErrDied, actors.ErrNotDelivered)
				wantPanic(t, err, value)
			}
			assert.Equal(t, "the total at Close", assert.Receive(t, closed), 0)
		}
		w.wantSum(t, bystander, 1, 1)
	})
}

func TestPanicOrGoexitInAConstructorOrConcurrentMethod(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		for value, crash := range crashes {
			wantPanic(t, assert.ErrOf(Puppet.Spawn(w.ctx, w.here, crash, w.onThere(), actors.Named("x"))), value)
			h, g := w.spawn(t, actors.Named("x")), newGate(t)
			closed := w.closings(t, h)
			beside := async(func() error { return DoTwo.Call(w.ctx, h, g.step(nil)) })
			assert.Receive(t, g.reached)
			wantPanic(t, DoTwo.Call(w.ctx, h, crash), value)
			wantErr(t, assert.Receive(t, beside), actors.ErrDied, actors.ErrOutcomeUnknown)
			assert.Equal(t, "closings while a method runs", len(closed), 0)
			g.open()
			assert.Receive(t, closed)
		}
	})
}

func TestFailedTellIsOneDeadLetter(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		h := w.spawn(t, actors.Named("x"))
		assert.OK(t, Do.Tell(w.ctx, h, failWith(errSoldOut)))
		w.wantSum(t, h, 1, 1)
		assert.OK(t, Do.Tell(w.ctx, h, crashes["boom"]))
		letters := w.deadLetters(t, 2)
		assert.Equal(t, "actor and method", letters[0].Actor+" "+letters[0].Method, `puppet "x" do`)
		wantErr(t, letters[0].Err, errSoldOut)
		wantPanic(t, letters[1].Err, "boom")
	})
}

func TestTellsQueuedAtAKillAreDeadLetters(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		h := w.spawn(t)
		g, _ := w.occupy(t, h)
		for seq := range 5 {
			assert.OK(t, Record.Tell(w.ctx, h, numbered{0, seq, load(seq, 5)}))
		}
		assert.OK(t, h.Kill(w.ctx))
		g.open()
		for _, letter := range w.deadLetters(t, 5) {
			wantErr(t, letter.Err, actors.ErrDied, actors.ErrNotDelivered)
		}
	})
}

var largeAfter = actors.Method(Puppet, "large after", func(p *puppet, ctx context.Context, s step) ([]byte, error) {
	return large, p.do(ctx, s)
})

// abandon gives up on a call whose method then goes on to return.
func abandon(t *testing.T, w *world, call func(context.Context, handle, step) error, result error) {
	h, g := w.spawn(t), newGate(t)
	ctx, cancel := context.WithCancel(w.ctx)
	outcome := async(func() error { return call(ctx, h, g.step(result)) })
	assert.Receive(t, g.reached)
	cancel()
	wantErr(t, assert.Receive(t, outcome), context.Canceled)
	g.open()
	w.wantSum(t, h, 1, 1)
	assert.Equal(t, "calls still held", w.here.Stats().Actors.Outstanding, 0)
}

func TestReplyToACallerThatHasGoneIsOneDeadLetter(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		abandon(t, w, Do.Call, nil)
		abandon(t, w, func(ctx context.Context, h handle, s step) error { return assert.ErrOf(largeAfter.Call(ctx, h, s)) }, nil)
		for _, letter := range w.deadLetters(t, 2) {
			assert.Says(t, letter.Err, "caller had gone")
		}
	})
}

func TestLateErrorIsOneDeadLetterEverywhere(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		abandon(t, w, Do.Call, errSoldOut)
		wantErr(t, w.deadLetters(t, 1)[0].Err, errSoldOut)
	})
}

func TestReplyToANodeThatCrashedIsOneDeadLetter(t *testing.T) {
	apart(t, func(t *testing.T, w *world) {
		w.spawn(t, actors.Named("x"))
		h, g := w.lookup(t, w.other, "x"), newGate(t)
		result := async(func() error { return Do.Call(w.ctx, h, g.step(nil)) })
		assert.Receive(t, g.reached)
		w.Kill(w.other)
		wantErr(t, assert.Receive(t, result), troupe.ErrClosed, actors.ErrOutcomeUnknown)
		g.open()
		w.Await(w.there, "the caller's channel is dropped", func(s troupe.Stats) bool { return s.Actors.Channels == 0 })
		assert.Says(t, w.deadLetters(t, 1)[0].Err, "caller had gone")
	}, linkTimeout(brief))
}
