package lineage

import (
	"context"

	"github.com/troupe-go/troupe/internal/run"
	objects "github.com/troupe-go/troupe/objects/engine"
)

// Queued returns the task's runner if that can tell a wait that would never end, or nil.
func (t *Task) Queued() objects.Queued {
	q, _ := t.Runner.(objects.Queued)
	return q
}

// await waits for a signal from the task. Do not hold the lock.
func (t *Task) await(ctx context.Context, signal <-chan struct{}) error {
	if q := t.Queued(); q != nil {
		if err := q.Cycle(ctx); err != nil {
			return err
		}
	}
	return run.Await(ctx, signal)
}
