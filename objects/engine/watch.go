package engine

import (
	"context"
	"runtime"
	"sync"
)

// Watch reports which of some objects have settled, to one goroutine. The
// objects may be on different nodes of the process.
type Watch struct {
	Stuck []int // those that cannot settle while the watcher waits
	Cycle error // why not

	wake bell
	slow bool // some object may be long in settling

	mu      sync.Mutex // taken under an engine's lock
	objects []*Object  // those awaited, each with a hold
	settled []int
}

// NewWatch starts to watch n holds. One that is zero or released counts as
// settled, and err is then the first such fault.
func NewWatch(ctx context.Context, n int, hold func(int) *Hold) (w *Watch, err error) {
	w = &Watch{objects: make([]*Object, n), wake: make(bell, 1), settled: make([]int, 0, n)}
	for i := range n {
		h := hold(i)
		e, bad := h.lock()
		var q Queued
		switch {
		case bad != nil:
			if w.Settled(nil, i); err == nil {
				err = bad
			}
			continue
		case Settled(h.object):
			w.Settled(nil, i)
		default:
			w.objects[i] = h.object // nobody else reads this element yet
			w.slow = w.slow || !prompt(h.object)
			e.table.Retain(h.object)
			e.Subscribe(h.object, w, i)
			q = queued(h.object)
		}
		e.Unlock()
		if stuck := cycle(ctx, q); stuck != nil {
			w.Stuck, w.Cycle = append(w.Stuck, i), stuck
		}
		runtime.KeepAlive(h)
	}
	return w, err
}

// Settled implements Waiter.
func (w *Watch) Settled(o *Object, i int) {
	if o != nil && w.take(i) != nil {
		o.Value.engine.table.Release(o)
	}
	w.mu.Lock()
	w.settled = append(w.settled, i)
	first := len(w.settled) == 1
	w.mu.Unlock()
	if first {
		w.wake.Settled(nil, 0)
	}
}

func (w *Watch) take(i int) *Object {
	w.mu.Lock()
	defer w.mu.Unlock()
	o := w.objects[i]
	w.objects[i] = nil
	return o
}

// Close stops watching.
func (w *Watch) Close() {
	for i := range w.objects {
		if o := w.take(i); o != nil {
			e := o.Value.engine
			e.Lock()
			e.Unsubscribe(o, w)
			e.table.Release(o)
			e.Unlock()
		}
	}
}

// callback is a Waiter that runs users' code.
type callback struct {
	object *Object // nil once it has fired or been stopped
	fn     func()
}

func (c *callback) Run() { c.fn() }

func (c *callback) Settled(o *Object, _ int) {
	if e := o.Value.engine; c.object != nil {
		c.object = nil
		e.table.Release(o)
		e.Workers.Go(c)
	}
}

// OnSettled calls fn, on a goroutine of its own, once the object has settled.
// stop reports whether it prevented that.
func (h *Hold) OnSettled(fn func()) (stop func() bool) {
	e, err := h.lock()
	if err != nil {
		go fn()
		return func() bool { return false }
	}
	defer runtime.KeepAlive(h)
	defer e.Unlock()
	c := &callback{h.object, fn}
	e.table.Retain(h.object)
	e.Subscribe(h.object, c, 0)
	return func() bool {
		e.Lock()
		defer e.Unlock()
		o := c.object
		if c.object = nil; o != nil {
			e.Unsubscribe(o, c)
			e.table.Release(o)
		}
		return o != nil
	}
}

// AwaitSettled waits for an object that the caller has a hold on, and returns
// its error if it failed.
func (e *Engine) AwaitSettled(ctx context.Context, o *Object) error {
	e.Lock()
	defer e.Unlock()
	for !Settled(o) {
		b := make(bell, 1)
		e.Subscribe(o, b, 0)
		if err := e.sleep(ctx, o, b); err != nil {
			return err
		}
	}
	return Failure(o)
}

// Next returns the indexes of those that have settled since the last call,
// waiting for one if there is none.
func (w *Watch) Next(ctx context.Context) ([]int, error) {
	for {
		w.mu.Lock()
		settled := w.settled
		w.settled = settled[len(settled):]
		w.mu.Unlock()
		if len(settled) > 0 {
			return settled, nil
		}
		if err := await(ctx, w.wake, !w.slow); err != nil {
			return nil, err
		}
	}
}
