package engine

import "context"

// Queued is work that may be in line behind the very code that waits for it.
type Queued interface {
	// Cycle returns an error if the work can start only once the code with ctx
	// has returned. Do not hold the lock.
	Cycle(ctx context.Context) error
}

// queued returns the work that is to make an object, if it is of that kind. Hold the lock.
func queued(o *Object) Queued {
	if p, ok := o.Value.producer().(interface{ Queued() Queued }); ok {
		return p.Queued()
	}
	return nil
}

func cycle(ctx context.Context, q Queued) error {
	if q == nil {
		return nil
	}
	return q.Cycle(ctx)
}
