package codec

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

var (
	// ErrUnsendable means that a type or a value could not arrive equal.
	ErrUnsendable = errors.New("cannot be sent")
	// ErrMismatch means that the bytes hold a value that does not fit the type.
	ErrMismatch = errors.New("value does not fit the receiver's type")
	// ErrDamaged means that the bytes are not one well-formed value.
	ErrDamaged = errors.New("damaged data")
	// ErrTooLarge means that a value is past a limit on size or nesting.
	ErrTooLarge = errors.New("value too large")

	errNotOneValue = errors.New("it did not write exactly one msgpack value")
	errUnread      = errors.New("it left part of the value unread")

	errShort    = fmt.Errorf("%w: it ends in the middle of a value", ErrDamaged)
	errTooDeep  = fmt.Errorf("%w: nested more than %d deep; keep the nodes in a slice", ErrTooLarge, MaxDepth)
	errTooLarge = fmt.Errorf("%w: over %d bytes, with what it shares counted at each use; send it in parts", ErrTooLarge, MaxSize)
	errCycle    = fmt.Errorf("%w: the value contains itself; break the cycle, or tag the pointer back `msgpack:\"-\"`", ErrUnsendable)
)

func failf(kind error, format string, args ...any) error {
	return fmt.Errorf("%w: %s", kind, fmt.Sprintf(format, args...))
}

// maxSteps is how much of a path an error shows.
const maxSteps = 24

// pathError says where in a value an error arose. It gathers its path while the plans return.
type pathError struct {
	steps []string // innermost first
	err   error
}

func (e *pathError) Unwrap() error { return e.err }

func (e *pathError) Error() string {
	var path strings.Builder
	for _, step := range slices.Backward(e.steps) {
		path.WriteString(step)
	}
	return path.String() + ": " + e.err.Error()
}

// within puts step in front of err's path. A long path loses its middle.
func within(err error, step string) error {
	e, ok := err.(*pathError) //nolint:errorlint // one that a marshaler returned, wrapped, belongs to another value
	if !ok {
		e = &pathError{err: err}
	}
	if len(e.steps) == maxSteps {
		e.steps = slices.Delete(e.steps, maxSteps/2, maxSteps/2+1)
		e.steps[maxSteps/2] = ".."
	}
	e.steps = append(e.steps, step)
	return e
}

func atIndex(err error, i int) error { return within(err, fmt.Sprintf("[%d]", i)) }

// guard runs users' code, and reports its error or its panic as an error of the given kind.
func guard(kind error, what string, fn func() error) (err error) {
	defer func() {
		if v := recover(); v != nil {
			err = failf(kind, "%s panicked: %v", what, v)
		}
	}()
	if err := fn(); err != nil {
		return fmt.Errorf("%w: %s: %w", kind, what, err)
	}
	return nil
}
