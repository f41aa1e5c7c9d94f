package run

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe-go/troupe/internal/codec"
)

type origin struct{ context.Context }

func (o origin) Parent() context.Context { return context.WithoutCancel(o.Context) }

func TestSignalFiresWhetherWatchedOrNot(t *testing.T) {
	for cause, fire := range map[error]func(*Signal){context.Canceled: (*Signal).Cancel, ErrReturned: (*Signal).Return} {
		for _, watched := range []bool{false, true} {
			var s Signal
			o := origin{t.Context()}
			if watched && s.Context(o).Err() != nil {
				t.Fatal("it fired by itself")
			}
			fire(&s)
			if got := context.Cause(s.Context(o)); !errors.Is(got, cause) || s.Returned() != errors.Is(cause, ErrReturned) {
				t.Errorf("watched is %v: the cause is %v, want %v", watched, got, cause)
			}
			if s.Return(); !s.Returned() {
				t.Error("Return went unrecorded")
			}
		}
	}
}

func TestDeadlines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limited, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		var s Signal
		ctx := s.Context(origin{limited})
		if !Until(t.Context(), func() bool { return errors.Is(ctx.Err(), context.DeadlineExceeded) }) {
			t.Error("the deadline never fired")
		}
		if Until(ctx, func() bool { return false }) {
			t.Error("Until reported what never came true")
		}
	})
}

// child is an origin whose parent can end.
type child struct {
	origin
	parent context.Context
}

func (c child) Parent() context.Context { return c.parent }

func TestErrBuildsNothingUntilThereIsOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limited, stop := context.WithTimeout(t.Context(), time.Second)
		defer stop()
		parent, cancel := context.WithCancel(t.Context())
		var late, orphan Signal
		timed, adopted := origin{limited}, child{origin{t.Context()}, parent}
		if late.Err(timed) != nil || orphan.Err(adopted) != nil || late.state.Load() != nil || orphan.state.Load() != nil {
			t.Fatal("asking built a context, or found an error")
		}
		cancel()
		<-limited.Done()
		if !errors.Is(late.Err(timed), context.DeadlineExceeded) || !errors.Is(orphan.Err(adopted), context.Canceled) {
			t.Errorf("got %v and %v", late.Err(timed), orphan.Err(adopted))
		}
		<-late.Context(timed).Done()
		<-orphan.Context(adopted).Done()
	})
}

func TestPackSharesNoMutableMemory(t *testing.T) {
	ints, blobs := TypeOf[int]("a test"), TypeOf[[]byte]("a test")
	for _, local := range []bool{false, true} {
		v, _, err := ints.Pack(7, local, nil, nil)
		if got, unpackErr := ints.Unpack(v, codec.Options{}); got != 7 || err != nil || unpackErr != nil || (v.Data() == nil) != local {
			t.Errorf("local is %v: got %v from %+v: %v, %v", local, got, v, err, unpackErr)
		}
		for _, size := range []int{1, aliasFrom} {
			sent := bytes.Repeat([]byte{1}, size)
			v, _, err := blobs.Pack(sent, local, nil, nil)
			clear(sent)
			if got, unpackErr := blobs.Unpack(v, codec.Options{Alias: true}); bytes.Count(got, []byte{1}) != size || err != nil || unpackErr != nil {
				t.Errorf("%d bytes changed with the sender's: %v, %v", size, err, unpackErr)
			}
		}
	}
}

func TestUnsendableTypePanics(t *testing.T) {
	defer func() {
		if err, _ := recover().(error); !errors.Is(err, codec.ErrUnsendable) {
			t.Errorf("got panic %v", err)
		}
	}()
	TypeOf[chan int]("a test")
}

type job func()

func (j job) Run() { j() }

// synctest fails the test if a parked goroutine is left when it ends.
func TestWorkersRunJobsAtOnceAndThenLeave(t *testing.T) {
	for _, closed := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			var w Workers
			for range 3 {
				var all sync.WaitGroup
				all.Add(2 * maxParked)
				for range 2 * maxParked {
					w.Go(job(func() { all.Done(); all.Wait() }))
				}
				all.Wait()
				synctest.Wait()
			}
			if closed {
				w.Close()
			} else {
				time.Sleep(3 * linger)
			}
		})
	}
}
