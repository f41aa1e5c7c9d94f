package lineage

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/troupe-go/troupe/internal/errs"
	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/internal/run"
	objects "github.com/troupe-go/troupe/objects/engine"
	"github.com/troupe-go/troupe/transport"
)

const maxBackoff = 30 * time.Second

// Attempt starts the count of a new attempt, and returns what its runner needs.
func (tb *Table) Attempt(t *Task) Ticket {
	t.Attempt++
	ticket := Ticket{ID: t.ID, Attempt: t.Attempt, Runs: t.reruns + 1, Baggage: t.baggage, Deadline: t.deadline}
	if m := t.many; m != nil {
		m.count, m.digest, m.owedCount, m.owedBytes = 0, 0, 0, 0
		ticket.Many, ticket.Window = true, splitWindow
		if ticket.Want = m.want; m.stream != nil {
			ticket.Window, ticket.Replay = t.Runner.Spec().Window, m.stream.received
			ticket.OnlyReplay = t.complete
			m.stream.fresh = m.stream.received
		}
	}
	return ticket
}

// Assign records the node that has a task's attempt.
func (tb *Table) Assign(t *Task, node ids.Node) {
	if t.Node == 0 {
		t.Node, t.ran = node, node
		tb.objects.Await(node, 1)
	}
}

// Current returns the task that an attempt belongs to, unless that attempt is over.
func (tb *Table) Current(id ids.ID, attempt int32) *Task {
	if t := tb.tasks[id.Seq]; t != nil && t.Attempt == attempt && id.Node == t.ID.Node && (t.Node != 0 || t.State == Running) {
		return t
	}
	return nil
}

// endAttempt forgets where a task was. If the attempt is abandoned, its node is told.
func (tb *Table) endAttempt(t *Task, abandoned bool) {
	t.Runner.Done(t, abandoned)
	if t.Node != 0 {
		if abandoned {
			tb.objects.Send(t.Node, appendAttempt(nil, opStop, t.ID, t.Attempt), nil)
		}
		tb.objects.Await(t.Node, -1)
		t.Node = 0
	}
	if t.State == Running {
		t.State = Resources
	}
	if m := t.many; m != nil && abandoned {
		tb.discardStash(t)
	}
}

// Requeue takes back a task that its node has returned unstarted.
func (tb *Table) Requeue(t *Task) {
	tb.endAttempt(t, false)
	tb.schedule(t)
}

// lose handles the loss of a task's node.
func (tb *Table) lose(t *Task, why error) {
	// One that never left cannot have run. One that waited behind its producer may have.
	if t.Runner.Spec().Call || t.Sent.Receipt.Left() {
		t.losses, t.reruns = t.losses+1, t.reruns+1
	}
	if spec := t.Runner.Spec(); int(t.losses) > spec.Retries {
		t.reruns--
		if spec.Call {
			tb.fail(t, fmt.Errorf("%w: %w", transport.ErrOutcomeUnknown, why))
		} else {
			tb.fail(t, fmt.Errorf("%w on each of %d runs: %w", ErrNodeLost, t.losses, why))
		}
		return
	}
	tb.counts.Retried++
	tb.endAttempt(t, true)
	tb.schedule(t)
}

func (tb *Table) loseAll(node ids.Node, why error) {
	var lost []*Task
	for _, t := range tb.tasks {
		if t.Node == node {
			lost = append(lost, t)
		}
	}
	slices.SortFunc(lost, func(a, b *Task) int { return int(int64(a.ID.Seq - b.ID.Seq)) })
	for _, t := range lost {
		if t.Node == node {
			tb.lose(t, why)
		}
	}
}

// Doubt implements objects.Observer.
func (tb *Table) Doubt(node ids.Node, doubted bool) {
	if doubted {
		tb.loseAll(node, transport.ErrUnreachable)
	}
}

// Died implements objects.Observer.
func (tb *Table) Died(node ids.Node) {
	tb.loseAll(node, transport.ErrUnreachable)
	for _, x := range tb.executions {
		if x.ID.Node == node {
			x.stop()
		}
	}
}

// Finish takes the outcome of a task's present attempt, with the value's holds.
func (tb *Table) Finish(t *Task, v run.Value, err error) {
	if t.waiting > 0 { // it ran behind its producer, whose result may not have been accepted
		if failed := objects.Failure(objects.ParcelOf(t.Arg).Refs[0]); failed != nil {
			tb.objects.Discard(t.ID, v)
			tb.conclude(t, InputFailed(failed), false)
			return
		}
	}
	if err == nil {
		err = tb.accept(t, v)
	} else if tb.retryLater(t, err) {
		return
	}
	if err != nil {
		tb.conclude(t, err, false)
		return
	}
	t.failure = nil
	tb.SetState(t, Finished)
	tb.endAttempt(t, false)
	tb.counts.Finished++
	tb.leave(t, nil)
}

func (tb *Table) retryLater(t *Task, err error) bool {
	spec := t.Runner.Spec()
	if int(t.errors) >= spec.ErrorRetries ||
		len(spec.RetryOn) > 0 && !slices.ContainsFunc(spec.RetryOn, func(target error) bool { return errors.Is(err, target) }) {
		return false
	}
	wait := max(spec.Backoff, min(min(spec.Backoff, maxBackoff)<<min(t.errors, 24), maxBackoff))
	t.errors, t.reruns, t.failure = t.errors+1, t.reruns+1, err
	tb.counts.Retried++
	tb.SetState(t, Backoff)
	if tb.endAttempt(t, false); t.many != nil {
		tb.discardStash(t)
	}
	attempt := t.Attempt
	time.AfterFunc(wait, func() {
		tb.objects.Lock()
		defer tb.objects.Unlock()
		if t.active && t.State == Backoff && t.Attempt == attempt {
			tb.schedule(t)
		}
	})
	return true
}

func mix(digest uint64, v run.Value) uint64 {
	return (digest+1)*0x9e3779b97f4a7c15 ^ uint64(objects.Sum(v))
}

func isLarge(v run.Value) bool {
	p := objects.ParcelOf(v)
	return p != nil && p.At != 0
}

// accept settles a task's results, or says why they will not do.
func (tb *Table) accept(t *Task, v run.Value) error {
	m, digest := t.many, uint64(0)
	switch {
	case m == nil:
		if t.complete || isLarge(v) {
			digest = mix(0, v)
		}
	case m.stream != nil:
		return m.stream.checkLength(m.count)
	case m.count != m.want:
		return fmt.Errorf("%w: it yielded %d, and Split asked for %d", ErrWrongCount, m.count, m.want)
	default:
		digest = m.digest
	}
	if t.complete && digest != t.digest && !t.Runner.Spec().AnyRun && tb.shown(t) {
		tb.objects.Discard(t.ID, v) // a Split's stash goes as the task fails
		return diverged()
	}
	if t.digest = digest; m == nil {
		t.stored = t.stored || isLarge(v)
		tb.objects.Fulfil(t.ID, v)
		return nil
	}
	stash := m.stash
	m.stash = nil
	for i, s := range stash {
		t.stored = t.stored || isLarge(s.Value)
		tb.objects.Commit(resultID(t.ID, i), s)
	}
	return nil
}

func diverged() error {
	return fmt.Errorf("%w: %w from the one that was read: make it deterministic, or give it the option AnyRun", objects.ErrLost, ErrDiverged)
}

// shown reports whether a result of the last run has been read, or still can be.
func (tb *Table) shown(t *Task) bool {
	for i := range t.results() {
		if o := tb.objects.Find(resultID(t.ID, i)); o != nil && (objects.Read(o) || objects.Settled(o)) {
			return true
		}
	}
	return t.read
}

// Fail settles a task with an error, whatever its attempt is doing.
func (tb *Table) Fail(t *Task, cause error) { tb.fail(t, cause) }

func (tb *Table) fail(t *Task, cause error) { tb.conclude(t, cause, true) }

func (tb *Table) conclude(t *Task, cause error, abandoned bool) {
	if !t.active {
		return
	}
	err := t.Blame(cause)
	if t.failure = nil; t.complete {
		err = errs.Mark(fmt.Errorf("rebuilding a lost object: %w", err), objects.ErrLost)
	} else if !errors.Is(cause, context.Canceled) {
		t.failure = err
	}
	tb.SetState(t, Failed)
	if tb.endAttempt(t, abandoned); t.many != nil {
		tb.discardStash(t)
	}
	if tb.counts.Failed++; !errors.Is(cause, context.Canceled) && !errors.Is(cause, ErrInputFailed) {
		tb.cfg.Meters.Fail("task", t.Runner.Spec().Name, err)
	}
	for i := range t.results() {
		tb.objects.Fail(resultID(t.ID, i), err)
	}
	tb.leave(t, err)
}

// leave takes a task whose attempt is over out of the table.
func (tb *Table) leave(t *Task, err error) {
	rebuilt := t.complete
	if p := objects.ParcelOf(t.Arg); p != nil && t.waiting > 0 {
		for _, o := range p.Refs {
			tb.objects.Unsubscribe(o, t)
		}
	}
	t.active, t.complete, t.waiting, t.deadline, t.Sent = false, true, 0, time.Time{}, Dispatch{}
	delete(tb.tasks, t.ID.Seq)
	t.window.Release(tb.cfg.Pending, 1, t.size)
	if tb.unwatch(t); t.timer != nil {
		t.timer.Stop()
		t.timer = nil
	}
	tb.keepOrForget(t)
	if m := t.many; m != nil && m.stream != nil {
		m.stream.end(err, rebuilt)
	}
	if t.live == 0 {
		t.Unread()
	}
}

// Freed implements objects.Producer.
func (t *Task) Freed(o *objects.Object, read bool) {
	if m := t.many; m != nil && m.stream != nil {
		if read = false; t.dependents == 0 { // reading an item is not reading the stream's error
			delete(m.stream.large, int(o.ID.Seq-t.ID.Seq))
		}
	}
	t.read = t.read || read
	t.release()
}

func (t *Task) release() {
	if t.live--; t.live == 0 && !t.active {
		if t.Unread(); t.pin != nil {
			t.table.objects.Soon(t, unpinDue)
		}
	}
}

// Unread implements objects.Producer. It reports a failure that nobody has seen, once.
func (t *Task) Unread() {
	if t.active {
		return
	}
	err, tb := t.failure, t.table
	if t.failure = nil; err == nil || t.read {
		return
	}
	for i := range t.results() { // a Split's refs share the failure
		if o := tb.objects.Find(resultID(t.ID, i)); o != nil && objects.Read(o) {
			return
		}
	}
	tb.counts.Unread++
	name := t.Runner.Spec().Name
	tb.objects.After(func() {
		tb.noisy.Warn().Str("work", name).Stringer("submitted", t.site).Err(err).Msg("nobody read this failure")
	})
}
