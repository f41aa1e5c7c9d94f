package lineage

// A finished task with a large result is pinned: it keeps what it needs to run
// again. An input that is itself a pinned task's result is kept as a pointer to
// that task, so its value can be freed. Any other is held, and its size counts
// against the budget.

import (
	"errors"
	"fmt"

	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/internal/run"
	objects "github.com/troupe-go/troupe/objects/engine"
)

// taskCharge is the least that a pinned task counts against the budget.
const taskCharge = 4 << 10

var errNoRebuild = errors.New("the work is not to be rerun")

type pin struct {
	inputs []input // one for each ref in the argument
	bytes  int64   // that it counts, besides the inputs
	listed bool
}

type input struct {
	id       ids.ID
	producer *Task           // or else
	held     *objects.Object // with a hold
}

// charge is what one object counts, however many pinned tasks hold it.
type charge struct{ pins, bytes int }

// keepOrForget disposes of the argument of a task that has left the table.
func (tb *Table) keepOrForget(t *Task) {
	p := objects.ParcelOf(t.Arg)
	wanted := t.stored && t.dropped == nil && t.Runner.Spec().Rebuild && t.live+t.dependents > 0
	if wanted && t.pin == nil {
		t.pin = &pin{bytes: int64(len(t.Arg.Data()) + taskCharge)}
		tb.pinnedBytes += t.pin.bytes
		if p != nil {
			for _, o := range p.Refs {
				t.pin.inputs = append(t.pin.inputs, tb.pinInput(o))
			}
		}
	}
	if p != nil {
		refs := p.Refs
		p.Refs = nil
		tb.objects.Release(refs...)
	}
	if !wanted {
		tb.unpin(t, errNoRebuild)
		return
	}
	t.pin.listed = true
	tb.pinned.push(t)
	for tb.pinnedBytes > tb.cfg.Budget && tb.pinned.first != nil {
		oldest := tb.pinned.first
		tb.unpin(oldest, fmt.Errorf("the lineage of %q was dropped, as the oldest when lineage passed its budget of %d bytes: raise Config.LineageMemory",
			oldest.Runner.Spec().Name, tb.cfg.Budget))
	}
}

func (tb *Table) pinInput(o *objects.Object) input {
	if p, ok := objects.ProducerOf(o).(*Task); ok && p.dropped == nil && p.stored && p.Runner.Spec().Rebuild && objects.Size(o) > objects.Inline {
		p.dependents++
		return input{id: o.ID, producer: p}
	}
	tb.objects.Retain(o)
	c := tb.charges[o]
	if c.pins++; c.pins == 1 {
		c.bytes = objects.Size(o)
		tb.pinnedBytes += int64(c.bytes)
	}
	tb.charges[o] = c
	return input{id: o.ID, held: o}
}

// unpin makes it impossible to rerun a task that is not running.
func (tb *Table) unpin(t *Task, why error) {
	if t.dropped == nil {
		t.dropped = why
	}
	pin := t.pin
	if t.Arg, t.pin = (run.Value{}), nil; pin == nil {
		return
	}
	if pin.listed {
		tb.pinned.remove(t)
	}
	tb.pinnedBytes -= pin.bytes
	for _, in := range pin.inputs {
		if in.producer != nil {
			in.producer.dependents--
			tb.objects.Soon(in.producer, unpinDue)
			continue
		}
		c := tb.charges[in.held]
		if c.pins--; c.pins > 0 {
			tb.charges[in.held] = c
		} else {
			delete(tb.charges, in.held)
			tb.pinnedBytes -= int64(c.bytes)
		}
		tb.objects.Release(in.held)
	}
}

func (tb *Table) unpinIfUnused(t *Task) {
	if t.live+t.dependents == 0 && !t.active {
		tb.unpin(t, errNoRebuild)
	}
}

// Rebuildable implements objects.Producer.
func (t *Task) Rebuildable() error {
	if !t.Runner.Spec().Rebuild {
		return t.Blame(errNoRebuild)
	}
	if t.dropped != nil {
		return t.Blame(t.dropped)
	}
	return nil
}

// Rebuild implements objects.Producer.
func (t *Task) Rebuild(o *objects.Object) {
	tb := t.table
	if m := t.many; t.active {
		// A stream that has passed the item would never come back to it.
		if m != nil && m.stream != nil && t.Node != 0 && m.count > int(o.ID.Seq-t.ID.Seq) {
			tb.objects.Soon(t, rerunDue)
		}
		return
	}
	tb.pinned.remove(t)
	t.pin.listed, t.active, t.losses, t.errors, tb.tasks[t.ID.Seq] = false, true, 0, 0, t
	t.State, t.reruns = Arguments, t.reruns+1
	t.window.Take(t.size)
	tb.counts.Rebuilt++
	if p := objects.ParcelOf(t.Arg); p != nil {
		for _, in := range t.pin.inputs {
			p.Refs = append(p.Refs, tb.revive(in))
		}
	}
	tb.objects.Soon(t, rerunDue)
}

// revive returns an input with a hold.
func (tb *Table) revive(in input) *objects.Object {
	if o := tb.objects.Find(in.id); o != nil {
		tb.objects.Retain(o)
		return o
	}
	in.producer.live++
	return tb.objects.Revive(in.id, in.producer, in.producer.site)
}

func (tb *Table) rerun(t *Task) {
	if !t.active || t.Node == 0 && (t.State != Arguments || t.waiting > 0) {
		return // it is already on its way
	}
	if t.Node != 0 {
		tb.endAttempt(t, true)
	} else {
		spec := t.Runner.Spec()
		tb.objects.After(func() { tb.cfg.Log.Info().Str("work", spec.Name).Stringer("id", t.ID).Msg("rebuilding a lost object") })
	}
	tb.schedule(t)
}
