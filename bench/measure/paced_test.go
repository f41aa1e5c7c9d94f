package measure

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// No call returns before the last has been made, so the first that is measured
// waits for the whole window: a slow server does not slow the arrivals.
func TestPacedCallsDoNotWaitForEachOther(t *testing.T) {
	const window, calls = 50 * time.Millisecond, 60
	var made atomic.Int64
	var all sync.WaitGroup
	all.Add(calls)
	r, err := Paced(t.Context(), window, 1000, func(context.Context) error {
		made.Add(1)
		all.Done()
		all.Wait()
		return nil
	})
	if err != nil || made.Load() != calls || r.P999 < 45_000 || r.Value != r.P99 {
		t.Errorf("%d calls gave %+v, %v", made.Load(), r, err)
	}
}
