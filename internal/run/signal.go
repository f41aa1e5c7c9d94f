// Package run holds what running users' code needs, whether it is a method or a
// task: contexts that cost nothing until they are watched, and values with
// their types erased.
package run

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

// ErrReturned is the cause of a context that ended only because the method or
// task that it was given to has returned. Work started under it carries on.
var ErrReturned = errors.New("the method or task has returned")

// Signal is the cancellation of a context, built only if someone asks for
// Done. Most turns never do. The zero Signal has not fired.
type Signal struct{ state atomic.Pointer[signal] }

type signal struct {
	ctx      context.Context
	cancel   func(cause error) // nil in the shared states
	returned atomic.Bool
}

func fired(cause error) *signal {
	ctx, cancel := context.WithCancelCause(context.Background())
	cancel(cause)
	s := &signal{ctx: ctx}
	s.returned.Store(errors.Is(cause, ErrReturned))
	return s
}

var returned, cancelled = fired(ErrReturned), fired(context.Canceled)

// Origin supplies what a Signal's context is built from.
type Origin interface {
	Parent() context.Context
	Deadline() (time.Time, bool)
}

// Context returns the context that carries the signal.
func (s *Signal) Context(o Origin) context.Context {
	if state := s.state.Load(); state != nil {
		return state.ctx
	}
	ctx, cancel := context.WithCancelCause(o.Parent())
	state := &signal{ctx: ctx, cancel: cancel}
	if deadline, ok := o.Deadline(); ok {
		var stop func()
		state.ctx, stop = context.WithDeadline(ctx, deadline)
		state.cancel = func(cause error) { cancel(cause); stop() }
	}
	if !s.state.CompareAndSwap(nil, state) {
		state.cancel(nil)
	}
	return s.state.Load().ctx
}

// Err is the context's Err. It does not build a context that would not have ended.
func (s *Signal) Err(o Origin) error {
	if s.state.Load() == nil && o.Parent().Err() == nil {
		if deadline, ok := o.Deadline(); !ok || time.Until(deadline) > 0 {
			return nil
		}
	}
	return s.Context(o).Err()
}

// Value looks key up as the context package needs, to find a context's cause
// and to attach its children without a goroutine, and otherwise in base.
func (s *Signal) Value(key any, base context.Context) any {
	if state := s.state.Load(); state != nil {
		if v := state.ctx.Value(key); v != nil {
			return v
		}
	}
	return base.Value(key)
}

// Cancel fires the signal.
func (s *Signal) Cancel() {
	if !s.state.CompareAndSwap(nil, cancelled) {
		if state := s.state.Load(); state.cancel != nil {
			state.cancel(context.Canceled)
		}
	}
}

// Return fires the signal with ErrReturned.
func (s *Signal) Return() {
	if s.state.CompareAndSwap(nil, returned) || s.state.CompareAndSwap(cancelled, returned) {
		return
	}
	if state := s.state.Load(); state.cancel != nil {
		state.returned.Store(true)
		state.cancel(ErrReturned)
	}
}

// Returned reports whether Return has been called.
func (s *Signal) Returned() bool {
	state := s.state.Load()
	return state != nil && state.returned.Load()
}
