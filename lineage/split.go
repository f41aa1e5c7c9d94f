package lineage

// A Split's results settle together, so they are staged as they arrive. The
// owner pays credit back for them, which keeps the task from outrunning the link.

import (
	"github.com/troupe-go/troupe/internal/credit"
	"github.com/troupe-go/troupe/internal/run"
)

// splitWindow bounds a Split's results that are on their way to the owner.
var splitWindow = credit.Limit{Count: 16384, Bytes: 8 << 20}

func (tb *Table) stash(t *Task, v run.Value) {
	m, size := t.many, len(v.Data())
	staged, err := tb.objects.Stage(resultID(t.ID, len(m.stash)), v)
	if err != nil {
		tb.fail(t, err)
		return
	}
	m.stash = append(m.stash, staged)
	t.consumed(splitWindow, size)
}

func (tb *Table) discardStash(t *Task) {
	for i, s := range t.many.stash {
		tb.objects.Unstage(resultID(t.ID, i), s)
	}
	t.many.stash = nil
}
