package lineage

import (
	"context"
	"errors"
	"fmt"

	"github.com/troupe-go/troupe/internal/codec"
	"github.com/troupe-go/troupe/internal/credit"
	"github.com/troupe-go/troupe/internal/ring"
	"github.com/troupe-go/troupe/internal/run"
	"github.com/troupe-go/troupe/internal/wire"
	objects "github.com/troupe-go/troupe/objects/engine"
)

var errStreamTaken = errors.New("the stream is closed, or is being read: it can be read once")

// Stream is the consumer's end of work that yields items. A new attempt starts
// from the first item; those already received are only compared.
type Stream struct {
	task     *Task
	items    ring.Queue[item]
	received int
	digest   uint64         // of those
	large    map[int]uint32 // checksums of the items that can be lost

	fresh   int // index of the first item that the present attempt holds credit for
	reading bool
	closed  bool
	ended   bool
	err     error
	wake    chan struct{}
}

type item struct {
	object *objects.Object // with a hold
	size   int
}

func sizeOf(v run.Value) int {
	if isLarge(v) {
		return objects.ParcelOf(v).Size
	}
	return len(v.Data())
}

// take handles an item of the present attempt.
func (tb *Table) take(t *Task, v run.Value) {
	m := t.many
	index, id := m.count, resultID(t.ID, m.count)
	m.count, m.digest = m.count+1, mix(m.digest, v)
	s := m.stream
	if s == nil {
		tb.stash(t, v)
		return
	}
	lenient := t.Runner.Spec().AnyRun
	if uint64(index) == streamBlock-1 {
		tb.objects.Discard(id, v)
		tb.fail(t, fmt.Errorf("%w: a stream ends after %d items: start another", codec.ErrTooLarge, index))
		return
	}
	if index >= s.received {
		t.live++
		s.items.Push(item{tb.objects.Promise(id, t, t.site), sizeOf(v)})
		if s.received, s.digest = m.count, m.digest; isLarge(v) {
			t.stored, s.large[index] = true, objects.Sum(v)
		}
		tb.objects.Fulfil(id, v)
		s.ring()
		return
	}
	if sum, ok := s.large[index]; ok && sum != objects.Sum(v) && !lenient {
		tb.objects.Discard(id, v)
		tb.objects.Fail(id, t.Blame(diverged()))
	} else {
		tb.objects.Fulfil(id, v)
	}
	if m.count == s.received && m.digest != s.digest && !lenient && !t.complete {
		tb.fail(t, diverged())
	}
}

func (s *Stream) checkLength(count int) error {
	if count < s.received {
		return fmt.Errorf("%w: it yielded %d items, after %d the time before", ErrDiverged, count, s.received)
	}
	return nil
}

func (s *Stream) ring() {
	if s.wake != nil {
		close(s.wake)
		s.wake = nil
	}
}

// end handles the end of the task, or of a rebuild.
func (s *Stream) end(err error, rebuilt bool) {
	if !s.ended {
		s.ended, s.err = true, err
		s.ring()
	}
	// Some items may have been waiting for the attempt that has just ended.
	t := s.task
	for index := range s.large {
		o := t.table.objects.Find(resultID(t.ID, index))
		switch cannot := t.Rebuildable(); {
		case o == nil || !objects.Pending(o):
		case rebuilt && err != nil:
			t.table.objects.Fail(o.ID, err)
		case cannot != nil:
			t.table.objects.Fail(o.ID, fmt.Errorf("%w: %w", objects.ErrLost, cannot))
		default:
			t.Rebuild(o)
		}
	}
}

// Engine returns the engine that has the stream's items.
func (s *Stream) Engine() *objects.Engine { return s.task.table.objects }

// Open claims the stream for one reader. It takes the lock.
func (s *Stream) Open() error {
	s.Engine().Lock()
	defer s.Engine().Unlock()
	if s.reading || s.closed {
		return errStreamTaken
	}
	s.reading = true
	return nil
}

// Next returns the next item with a hold. After the last it returns the work's
// error, or nil and no item. It takes the lock.
func (s *Stream) Next(ctx context.Context) (*objects.Object, error) {
	t, e := s.task, s.Engine()
	e.Lock()
	defer e.Unlock()
	for s.items.Len() == 0 {
		if s.closed { // items may have been dropped, so this is not the end
			return nil, context.Canceled
		}
		if s.ended {
			t.read = true
			return nil, s.err
		}
		t.repay()
		wake := make(chan struct{})
		s.wake = wake
		e.Unlock()
		err := t.await(ctx, wake)
		if e.Lock(); err != nil {
			return nil, err
		}
	}
	next := s.items.Pop()
	if s.received-s.items.Len() > s.fresh {
		t.consumed(t.Runner.Spec().Window, next.size)
	}
	return next.object, nil
}

// consumed owes the producer credit for an item, and pays a quarter of a window at a time.
func (t *Task) consumed(w credit.Limit, size int) {
	m := t.many
	if m.owedCount, m.owedBytes = m.owedCount+1, m.owedBytes+size; 4*m.owedCount >= w.Count || 4*m.owedBytes >= w.Bytes {
		t.repay()
	}
}

func (t *Task) repay() {
	if m := t.many; m.owedCount > 0 && t.Node != 0 {
		head := appendAttempt(nil, opCredit, t.ID, t.Attempt)
		t.table.objects.Send(t.Node, wire.AppendUint(wire.AppendUint(head, uint64(m.owedCount)), uint64(m.owedBytes)), nil)
		m.owedCount, m.owedBytes = 0, 0
	}
}

// Close cancels the producer and drops what was not read. It takes the lock.
func (s *Stream) Close() {
	t, e := s.task, s.Engine()
	e.Lock()
	defer e.Unlock()
	if s.closed {
		return
	}
	s.closed = true
	for s.items.Len() > 0 {
		e.Release(s.items.Pop().object)
	}
	t.Cancel()
	t.release()
}
