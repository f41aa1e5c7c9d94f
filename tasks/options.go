package tasks

import (
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/troupe-go/troupe/internal/place"
	"github.com/troupe-go/troupe/lineage"
	"github.com/troupe-go/troupe/tasks/engine"
)

// Option configures a task. Given to Define or Declare, it is the default for
// the function; given to a call, it is for that task.
type Option func(*engine.Options) error

var defaults = engine.Options{
	Policy: lineage.Policy{Retries: 3, Backoff: 100 * time.Millisecond, Rebuild: true, Window: lineage.DefaultWindow},
	Where:  place.Where{Demand: place.Demand{CPU: place.One}},
}

// On runs the task on the node with this name, and no other.
func On(node string) Option {
	return func(o *engine.Options) error {
		if o.Where.Node = node; node == "" {
			return errors.New("tasks.On needs a node's name")
		}
		return nil
	}
}

// OnLabel runs the task only on nodes that have this label.
func OnLabel(name, value string) Option {
	return func(o *engine.Options) error {
		o.Where.Select(name, value)
		return nil
	}
}

// Needs has the task hold an amount of a resource while it runs. A task needs
// one CPU unless told otherwise. While it is blocked it gives back its CPUs and
// keeps the rest, which only a task that rebuilds a lost result may then share.
func Needs(resource string, amount float64) Option {
	return func(o *engine.Options) error { return o.Where.Demand.Set(resource, amount) }
}

// Retries sets how often the task is run again after losing its node. The
// default is 3.
func Retries(n int) Option {
	return func(o *engine.Options) error {
		o.Retries = n
		return atLeast("Retries", n, 0)
	}
}

// RetryErrors runs the task again, up to n times, when it panics or returns an
// error: any error, or if some are given, one that matches those. They must
// keep their identity between nodes: see troupe.DefineError.
func RetryErrors(n int, only ...error) Option {
	return func(o *engine.Options) error {
		o.ErrorRetries, o.RetryOn = n, only
		return atLeast("RetryErrors", n, 0)
	}
}

// Backoff sets the wait before the first retry of an error. It doubles each
// time, up to 30 s. The default is 100 ms.
func Backoff(first time.Duration) Option {
	return func(o *engine.Options) error {
		o.Backoff = first
		return atLeast("Backoff", first, 0)
	}
}

// Timeout fails the task with context.DeadlineExceeded if it has not finished
// this long after it was submitted, waiting and retries included.
func Timeout(d time.Duration) Option {
	return func(o *engine.Options) error {
		o.Timeout = d
		return atLeast("Timeout", d, 1)
	}
}

// AnyRun lets a rebuilt result stand in for one that differed and was read.
// Without it that is ErrDiverged.
func AnyRun() Option {
	return func(o *engine.Options) error {
		o.AnyRun = true
		return nil
	}
}

// NoRebuild keeps no lineage, so a lost result is objects.ErrLost. With
// Retries(0), the task runs at most once.
func NoRebuild() Option {
	return func(o *engine.Options) error {
		o.Rebuild = false
		return nil
	}
}

// Window sets how far a stream's producer may run ahead of its reader. The
// default is 1,024 items or 64 MiB.
func Window(items, bytes int) Option {
	return func(o *engine.Options) error {
		o.Window.Count, o.Window.Bytes = items, bytes
		return atLeast("Window", min(items, bytes), 1)
	}
}

// Label describes the task in listings, such as that of Rebuilds.
func Label(name, value string) Option {
	return func(o *engine.Options) error {
		labels := map[string]string{}
		maps.Copy(labels, o.Labels)
		labels[name], o.Labels = value, labels
		return nil
	}
}

// DropUnknownFields lets arguments and results lose the fields that the
// receiving program's version of their type lacks. Without it, such a field
// that is not zero is an error.
func DropUnknownFields() Option {
	return func(o *engine.Options) error {
		o.DropUnknown = true
		return nil
	}
}

func atLeast[N int | time.Duration](option string, n, least N) error {
	if n < least {
		return fmt.Errorf("tasks.%s needs at least %v, not %v", option, least, n)
	}
	return nil
}

func apply(o engine.Options, opts []Option) (*engine.Options, error) {
	for _, opt := range opts {
		if err := opt(&o); err != nil {
			return nil, err
		}
	}
	return &o, nil
}
