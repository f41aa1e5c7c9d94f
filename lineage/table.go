package lineage

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rs/zerolog"

	"github.com/troupe-go/troupe/internal/credit"
	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/internal/meter"
	"github.com/troupe-go/troupe/internal/run"
	objects "github.com/troupe-go/troupe/objects/engine"
	"github.com/troupe-go/troupe/transport"
)

const (
	// MaxSplit is the most results that a task may declare.
	MaxSplit = 1 << 20
	// leastStored is how many stored arguments of any size may be pending, so that
	// tasks with very large ones still run side by side.
	leastStored = 256
)

// Config is what a Table needs.
type Config struct {
	Objects  *objects.Engine
	Pending  credit.Limit // of unfinished work; past it, submitting waits
	Budget   int64        // bytes of lineage
	NodeName func(ids.Node) string
	Inside   func(context.Context) bool // whether ctx is that of work on this node
	Meters   *meter.Set
	Log      zerolog.Logger
}

// Table is the work that one incarnation of a node has submitted, and the
// reporting end of the work that it runs for others.
type Table struct {
	cfg     Config
	objects *objects.Engine
	noisy   zerolog.Logger

	tasks   map[uint64]*Task // the active ones, by ID
	window  credit.Window
	nested  map[int]*credit.Window // see room
	groups  map[<-chan struct{}]*group
	blocks  blocks
	closing bool
	counts  Counts
	events  events

	pinned      list // oldest first
	pinnedBytes int64
	charges     map[*objects.Object]charge

	executions map[attemptKey]*Execution
}

// New returns a table that serves through cfg.Objects.
func New(cfg Config) *Table {
	tb := &Table{
		cfg: cfg, objects: cfg.Objects, noisy: cfg.Log.Sample(&zerolog.BurstSampler{Burst: 20, Period: time.Second}),
		tasks: map[uint64]*Task{}, groups: map[<-chan struct{}]*group{}, nested: map[int]*credit.Window{},
		charges: map[*objects.Object]charge{}, executions: map[attemptKey]*Execution{},
		events: events{start: time.Now()},
	}
	tb.serve()
	tb.objects.Observe(tb)
	return tb
}

// Submission is work to enter.
type Submission struct {
	Baggage string // of interceptors
	Runner  Runner
	Arg     run.Value // the table takes over its holds
	Size    int
	Stored  int   // the size of an argument that was put in the store for this work
	Err     error // fails the work at once
	Site    run.Site
}

// Submit enters work with one result, and returns that with a hold. It takes the lock.
func (tb *Table) Submit(ctx context.Context, s Submission) (*Task, *objects.Object) {
	tb.objects.Lock()
	defer tb.objects.Unlock()
	t := tb.enter(ctx, &s, tb.objects.NewIDs(1), nil)
	o := tb.objects.Promise(t.ID, t, s.Site)
	tb.begin(ctx, t, s.Err)
	return t, o
}

// SubmitSplit is Submit for work with n results, from 1 to MaxSplit.
func (tb *Table) SubmitSplit(ctx context.Context, s Submission, n int) []*objects.Object {
	tb.objects.Lock()
	defer tb.objects.Unlock()
	t := tb.enter(ctx, &s, tb.objects.NewIDs(n), &many{want: n})
	results := make([]*objects.Object, n)
	for i := range results {
		results[i] = tb.objects.Promise(resultID(t.ID, i), t, s.Site)
	}
	t.live = int32(n)
	tb.begin(ctx, t, s.Err)
	return results
}

// SubmitStream is Submit for work that yields any number of results.
func (tb *Table) SubmitStream(ctx context.Context, s Submission) (*Task, *Stream) {
	tb.objects.Lock()
	defer tb.objects.Unlock()
	id := tb.newStreamID()
	t := tb.enter(ctx, &s, id, &many{})
	t.many.stream = &Stream{task: t, large: map[int]uint32{}}
	tb.begin(ctx, t, s.Err)
	return t, t.many.stream
}

// Nested is a run.Blocker that is a task.
type Nested interface {
	// Depth is how many tasks it is inside.
	Depth() int
}

// room returns the bound on work submitted under ctx. Each depth of nesting has
// its own, or parents could fill it and then wait for ever to submit children.
func (tb *Table) room(ctx context.Context) *credit.Window {
	parent, ok := ctx.Value(run.BlockerKey{}).(Nested)
	if !ok {
		return &tb.window
	}
	w := tb.nested[parent.Depth()]
	if w == nil {
		w = new(credit.Window)
		tb.nested[parent.Depth()] = w
	}
	return w
}

// enter makes a task, once there is room for it.
func (tb *Table) enter(ctx context.Context, s *Submission, id ids.ID, m *many) *Task {
	t := &Task{ID: id, Arg: s.Arg, Runner: s.Runner, table: tb, site: s.Site, baggage: s.Baggage, many: m, live: 1}
	t.size = s.Size + min(s.Stored, tb.cfg.Pending.Bytes/leastStored)
	if t.window = tb.room(ctx); !t.window.TryTake(tb.cfg.Pending, t.size) {
		tb.objects.Unlock()
		blocked := run.Block(ctx)
		tb.objects.Lock()
		if !t.window.TryTake(tb.cfg.Pending, t.size) {
			if err := t.window.Wait(ctx, tb.objects, tb.cfg.Pending, t.size); err != nil {
				t.window.Take(t.size)
				s.Err = err
			}
		}
		tb.objects.After(blocked.Unblock)
	}
	t.active, tb.tasks[id.Seq] = true, t
	tb.counts.Submitted++
	return t
}

func (tb *Table) begin(ctx context.Context, t *Task, err error) {
	switch {
	case err != nil:
	case tb.objects.Context().Err() != nil:
		err = context.Cause(tb.objects.Context())
	case tb.closing && !tb.cfg.Inside(ctx):
		err = transport.ErrClosed
	default:
		err = tb.watch(ctx, t)
	}
	if err != nil {
		tb.fail(t, err)
		return
	}
	if timeout := t.Runner.Spec().Timeout; timeout > 0 {
		t.deadline = time.Now().Add(timeout)
		t.timer = time.AfterFunc(timeout, func() {
			tb.objects.Lock()
			defer tb.objects.Unlock()
			late := fmt.Errorf("it did not finish within %v: %w", timeout, context.DeadlineExceeded)
			if t.failure != nil {
				late = fmt.Errorf("%w, and had failed with: %w", late, t.failure)
			}
			t.cancel(late)
		})
	}
	tb.schedule(t)
}

// schedule starts a task once its arguments have settled.
func (tb *Table) schedule(t *Task) {
	p := objects.ParcelOf(t.Arg)
	if p != nil && t.waiting == 0 && !t.Runner.Spec().Call {
		for i, o := range p.Refs {
			if p.Deps[i] && tb.unready(o) {
				t.waiting++
				tb.objects.Subscribe(o, t, argumentSettled)
			}
		}
	}
	if t.waiting == 0 {
		tb.start(t)
		return
	}
	tb.SetState(t, Arguments)
	// A rebuilt result is compared with the lost one before anyone may see it.
	if producer, ok := objects.ProducerOf(p.Refs[0]).(*Task); ok && p.ByRef && len(p.Refs) == 1 && producer.active && !producer.complete {
		t.Runner.Await(t, producer)
	}
}

func (tb *Table) unready(o *objects.Object) bool {
	return !tb.objects.Usable(o) || objects.Failure(o) != nil
}

// Confirm reports whether a queued task's arguments are still there. If not, it
// goes back to waiting for them: sent on, it would hold its other arguments in a
// worker's memory while it waited, and so would every task behind it.
func (tb *Table) Confirm(t *Task) bool {
	if p := objects.ParcelOf(t.Arg); p != nil {
		for i, o := range p.Refs {
			if p.Deps[i] && tb.unready(o) {
				tb.schedule(t)
				return false
			}
		}
	}
	return true
}

func (tb *Table) start(t *Task) {
	if !t.Runner.Spec().Call { // a call is sent at once
		tb.SetState(t, Resources)
	}
	t.Runner.Start(t)
}

// The tags that a task is a Waiter with.
const (
	argumentSettled = iota
	rerunDue
	unpinDue
)

// Settled implements objects.Waiter.
func (t *Task) Settled(o *objects.Object, tag int) {
	tb := t.table
	switch {
	case tag == rerunDue:
		tb.rerun(t)
	case tag == unpinDue:
		tb.unpinIfUnused(t)
	case !t.active || t.waiting == 0:
	case objects.Failure(o) != nil:
		tb.fail(t, InputFailed(objects.Failure(o)))
	default:
		if t.waiting--; t.waiting == 0 && t.Node == 0 && t.State == Arguments {
			tb.start(t)
		}
	}
}

// inputError keeps only the first failure of a chain, so that its text does not
// grow with every link.
type inputError struct{ root error }

func (e *inputError) Error() string   { return ErrInputFailed.Error() + ": " + e.root.Error() }
func (e *inputError) Unwrap() []error { return []error{ErrInputFailed, e.root} }

// InputFailed returns the error of work whose argument failed with err.
func InputFailed(err error) error {
	if earlier := (*inputError)(nil); errors.As(err, &earlier) {
		return earlier
	}
	return &inputError{err}
}

// group is the unsettled tasks that one context can cancel.
type group struct {
	list
	done <-chan struct{}
	stop func() bool
}

func (tb *Table) watch(ctx context.Context, t *Task) error {
	done := ctx.Done()
	if done == nil {
		return nil
	}
	if err := ctx.Err(); err != nil {
		if errors.Is(context.Cause(ctx), run.ErrReturned) {
			return nil
		}
		return err
	}
	g := tb.groups[done]
	if g == nil {
		g = &group{done: done}
		tb.groups[done] = g
		g.stop = context.AfterFunc(ctx, func() {
			returned := errors.Is(context.Cause(ctx), run.ErrReturned)
			tb.objects.Lock()
			defer tb.objects.Unlock()
			for t := g.first; t != nil; t = g.first {
				if tb.unwatch(t); !returned {
					t.cancel(ctx.Err())
				}
			}
		})
	}
	t.group = g
	g.push(t)
	return nil
}

func (tb *Table) unwatch(t *Task) {
	g := t.group
	if g == nil {
		return
	}
	t.group = nil
	if g.remove(t); g.first == nil {
		g.stop()
		delete(tb.groups, g.done)
	}
}

// Cancel implements objects.Producer.
func (t *Task) Cancel() { t.cancel(context.Canceled) }

func (t *Task) cancel(why error) {
	if t.active && !t.complete {
		t.table.fail(t, why)
	}
}

// Refuse turns away work from outside, and cancels the streams that nobody reads.
func (tb *Table) Refuse() {
	if tb.closing {
		return
	}
	tb.closing = true
	for _, t := range tb.tasks {
		if t.many != nil && t.many.stream != nil && !t.many.stream.reading {
			t.cancel(transport.ErrClosed)
		}
	}
}

// Drain refuses work from outside and waits for the rest. It takes the lock.
func (tb *Table) Drain(ctx context.Context) error {
	left := 0
	run.Until(ctx, func() bool {
		tb.objects.Lock()
		defer tb.objects.Unlock()
		tb.Refuse()
		left = len(tb.tasks)
		return left == 0
	})
	if left > 0 {
		return fmt.Errorf("%d tasks and calls had not finished", left)
	}
	return nil
}

// Abort fails what is unfinished and stops what runs here. It takes the lock.
func (tb *Table) Abort(why error) {
	tb.objects.Lock()
	defer tb.objects.Unlock()
	tb.closing = true
	for t := tb.pinned.first; t != nil; t = tb.pinned.first {
		tb.unpin(t, why)
	}
	for _, t := range tb.tasks {
		t.dropped, t.read = why, true
		tb.fail(t, why)
	}
	for _, x := range tb.executions {
		x.stop()
	}
}
