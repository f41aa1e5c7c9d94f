package lineage

// The reporting end of an attempt, on the node that runs it, and the messages
// between the two ends.

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/troupe-go/troupe/internal/credit"
	"github.com/troupe-go/troupe/internal/errs"
	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/internal/run"
	"github.com/troupe-go/troupe/internal/wire"
	objects "github.com/troupe-go/troupe/objects/engine"
)

// Each message starts with its operation, a task's ID and an attempt.
const (
	opItem   = objects.FirstFreeOp + iota // its index, a value
	opResult                              // the number of items, a value
	opError
	opCredit // items and bytes
	opStop

	// FirstFreeOp and those after it are for the scheduler.
	FirstFreeOp
)

// errEnough ends a rerun that has made every item that could be needed.
var errEnough = errs.Define("tasks.Enough", "no more items are needed")

// Ticket is what the node that runs an attempt is told of it.
type Ticket struct {
	Baggage  string
	ID       ids.ID
	Attempt  int32 // tells this sending from the others
	Runs     int32 // the attempt as users count
	Deadline time.Time

	Many       bool // it yields items
	Want       int  // exactly so many; 0 in a stream
	Window     credit.Limit
	Replay     int // items that the owner has had before, and that need no credit
	OnlyReplay bool
}

// Append encodes the ticket.
func (k *Ticket) Append(dst []byte) []byte {
	var left time.Duration
	if !k.Deadline.IsZero() {
		left = max(time.Until(k.Deadline), 1)
	}
	dst = wire.AppendUint(wire.AppendUint(wire.AppendID(dst, k.ID), uint64(k.Attempt)), uint64(k.Runs))
	dst = wire.AppendUint(wire.AppendBytes(dst, k.Baggage), uint64(left))
	if dst = wire.AppendBool(dst, k.Many); k.Many {
		for _, n := range [...]int{k.Want, k.Window.Count, k.Window.Bytes, k.Replay} {
			dst = wire.AppendUint(dst, uint64(n))
		}
		dst = wire.AppendBool(dst, k.OnlyReplay)
	}
	return dst
}

// Read decodes a ticket.
func (k *Ticket) Read(in *wire.Reader) {
	k.ID, k.Attempt, k.Runs = in.ID(), int32(in.Uint()), int32(in.Uint())
	k.Baggage = string(in.Bytes())
	if left := in.Uint(); left > 0 {
		k.Deadline = time.Now().Add(time.Duration(left))
	}
	if k.Many = in.Bool(); k.Many {
		k.Want, k.Window.Count, k.Window.Bytes, k.Replay = int(in.Uint()), int(in.Uint()), int(in.Uint()), int(in.Uint())
		k.OnlyReplay = in.Bool()
	}
}

func appendAttempt(dst []byte, op byte, id ids.ID, attempt int32) []byte {
	return wire.AppendUint(wire.AppendID(append(dst, op), id), uint64(attempt))
}

// Head starts a message about the ticket's attempt.
func (k *Ticket) Head(dst []byte, op byte) []byte { return appendAttempt(dst, op, k.ID, k.Attempt) }

// ReadHead reads what Head wrote after the operation, and returns the task if
// that attempt is still the present one.
func (tb *Table) ReadHead(in *wire.Reader) (ids.ID, *Task) {
	id := in.ID()
	return id, tb.Current(id, int32(in.Uint()))
}

type attemptKey struct {
	id      ids.ID
	attempt int32
}

// Stopper is told, under the lock, that an attempt is no longer wanted.
type Stopper interface{ Stop() }

// Execution is one attempt on the node that runs it.
type Execution struct {
	Ticket
	table   *Table
	stopper Stopper
	window  credit.Window
	items   int
	stopped bool
	ended   bool
}

// Begin registers an execution, whose Ticket is set.
func (tb *Table) Begin(x *Execution, s Stopper) {
	x.table, x.stopper = tb, s
	tb.executions[attemptKey{x.ID, x.Attempt}] = x
	if x.Many && x.Want == 0 {
		tb.objects.Await(x.ID.Node, 1)
	}
}

// Stopper returns what Begin was given for an attempt that has not ended, or nil.
func (tb *Table) Stopper(id ids.ID, attempt int32) Stopper {
	if x := tb.executions[attemptKey{id, attempt}]; x != nil {
		return x.stopper
	}
	return nil
}

func (x *Execution) stop() {
	if !x.stopped {
		x.stopped = true
		x.stopper.Stop()
	}
}

// Stopped reports whether the owner no longer wants the attempt.
func (x *Execution) Stopped() bool { return x.stopped }

// Forget unregisters an execution and tells nobody.
func (x *Execution) Forget() {
	if x.ended {
		return
	}
	x.ended = true
	delete(x.table.executions, attemptKey{x.ID, x.Attempt})
	if x.Many && x.Want == 0 {
		x.table.objects.Await(x.ID.Node, -1)
	}
}

// End reports the outcome, and releases the value's holds.
func (x *Execution) End(v run.Value, err error) {
	if x.Forget(); err == nil {
		err = x.overran() // even if the function ignored it
	}
	if err != nil && !errors.Is(err, errEnough) {
		x.table.objects.Send(x.ID.Node, x.Head(nil, opError), errs.Append(nil, err))
	} else {
		x.send(opResult, v)
	}
}

func (x *Execution) send(op byte, v run.Value) {
	e, p := x.table.objects, objects.ParcelOf(v)
	var buf [64]byte
	e.Send(x.ID.Node, e.AppendParcel(wire.AppendUint(x.Head(buf[:0], op), uint64(x.items)), x.ID.Node, 0, p), v.Data())
	if p != nil {
		e.Release(p.Refs...)
		p.Refs = nil
	}
}

// Yield sends an execution's next item, once the consumer has room for it. It
// takes the lock, and is for one goroutine at a time.
func Yield[T any](ctx context.Context, x *Execution, t run.Type[T], item T) error {
	e := x.table.objects
	switch {
	case x.OnlyReplay && x.items >= x.Replay:
		return errEnough
	case x.Want > 0 && x.items >= x.Want:
		x.items = x.Want + 1
		return x.overran()
	}
	id := resultID(x.ID, x.items)
	v, err := objects.Produce(ctx, e, t, item, id, objects.ForItem)
	if err != nil {
		return err
	}
	e.Lock()
	defer e.Unlock()
	if x.items >= x.Replay && !x.stopped && !x.ended {
		err = x.awaitCredit(ctx, v)
	}
	if err == nil && (x.stopped || x.ended) {
		err = context.Canceled
	}
	if err != nil {
		e.Abandon(id, v)
		return err
	}
	x.send(opItem, v)
	x.items++
	return nil
}

// awaitCredit releases the lock while it waits. A Split waits only for the link,
// so it keeps its CPU.
func (x *Execution) awaitCredit(ctx context.Context, v run.Value) error {
	e, size := x.table.objects, len(v.Data())
	if x.Want == 0 {
		size = sizeOf(v)
	}
	if x.window.TryTake(x.Window, size) {
		return nil
	}
	if x.Want == 0 {
		e.Unlock()
		blocked := run.Block(ctx)
		e.Lock()
		defer e.After(blocked.Unblock)
		if x.window.TryTake(x.Window, size) {
			return nil
		}
	}
	return x.window.Wait(ctx, e, x.Window, size)
}

func (x *Execution) overran() error {
	if x.Want > 0 && x.items > x.Want {
		return fmt.Errorf("%w: it yielded more than the %d that Split asked for", ErrWrongCount, x.Want)
	}
	return nil
}

func (tb *Table) serve() {
	e := tb.objects
	e.Handle(opItem, func(from ids.Node, in *wire.Reader) {
		id, t := tb.ReadHead(in)
		index := int(in.Uint())
		if v := e.ReadValue(from, in); in.Err() == nil && t != nil && t.many != nil && index == t.many.count {
			tb.Assign(t, from)
			tb.take(t, v)
		} else {
			e.Discard(resultID(id, index), v)
		}
	})
	e.Handle(opResult, func(from ids.Node, in *wire.Reader) {
		id, t := tb.ReadHead(in)
		in.Uint()
		if v := e.ReadValue(from, in); in.Err() == nil && t != nil {
			tb.Finish(t, v, nil)
		} else {
			e.Discard(id, v)
		}
	})
	e.Handle(opError, func(_ ids.Node, in *wire.Reader) {
		if _, t := tb.ReadHead(in); t != nil {
			tb.Finish(t, run.Value{}, errs.Decode(in.Rest()))
		}
	})
	e.Handle(opCredit, func(_ ids.Node, in *wire.Reader) {
		if x := tb.executions[attemptKey{in.ID(), int32(in.Uint())}]; x != nil {
			x.window.Release(x.Window, int(in.Uint()), int(in.Uint()))
		}
	})
	e.Handle(opStop, func(_ ids.Node, in *wire.Reader) {
		if x := tb.executions[attemptKey{in.ID(), int32(in.Uint())}]; x != nil {
			x.stop()
		}
	})
}
