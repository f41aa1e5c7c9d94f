package engine

// A failed message's error says whether it may have run. Its cause may have a fate of
// its own, which is that of some other message, and is hidden.

import (
	"context"
	"errors"
	"fmt"

	"github.com/troupe-go/troupe/transport"
)

func notDelivered(err error) error {
	return fmt.Errorf("%w: %w", transport.ErrNotDelivered, hide(err, transport.ErrOutcomeUnknown))
}

func outcomeUnknown(err error) error {
	return fmt.Errorf("%w: %w", transport.ErrOutcomeUnknown, hide(err, transport.ErrNotDelivered))
}

// fate says of a message that its failure came before or after it had started.
func fate(started bool, err error) error {
	if started {
		return outcomeUnknown(err)
	}
	return notDelivered(err)
}

// Unread is for an error in unpacking a reply. One that outlived its link is as good as lost.
func Unread(err error) error {
	if errors.Is(err, transport.ErrUnreachable) {
		return outcomeUnknown(err)
	}
	return err
}

// returned is for an error that a method returned: the method itself did run.
func returned(err error) error { return hide(err, transport.ErrNotDelivered) }

// masked is an error that matches all that err does, but for one sentinel.
type masked struct{ err, sentinel error }

func hide(err, sentinel error) error {
	if errors.Is(err, sentinel) {
		return masked{err, sentinel}
	}
	return err
}

func (e masked) Error() string      { return e.err.Error() }
func (e masked) As(target any) bool { return errors.As(e.err, target) }
func (e masked) Is(target error) bool {
	return !errors.Is(target, e.sentinel) && errors.Is(e.err, target)
}

// blame puts the reason for the engine's end in place of the cancellation that it
// caused, which a caller would take for that of its own context.
func (e *Engine) blame(err error) error {
	if e.ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return context.Cause(e.ctx)
	}
	return err
}
