// Package engine schedules and runs tasks with their types erased. Programs use
// package tasks; only Troupe's own packages use this one.
//
// There is no central scheduler. A node keeps the tasks that it owns in queues,
// and sends each worker only a few milliseconds' worth. A worker starts them as
// its resources allow, says when some are left waiting, and gives those back if
// the owner knows of a node that is idle.
//
// The object engine's lock guards everything here.
package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/troupe-go/troupe/internal/codec"
	"github.com/troupe-go/troupe/internal/defs"
	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/internal/intercept"
	"github.com/troupe-go/troupe/internal/meter"
	"github.com/troupe-go/troupe/internal/place"
	"github.com/troupe-go/troupe/internal/run"
	"github.com/troupe-go/troupe/internal/throttle"
	"github.com/troupe-go/troupe/lineage"
	objects "github.com/troupe-go/troupe/objects/engine"
	"github.com/troupe-go/troupe/registry"
)

// The messages between an owner and a worker.
const (
	opRun      = lineage.FirstFreeOp + iota // queue's number and description, ticket, then the argument or its producer
	opRecall                                // queue's number, how many to give back
	opReturned                              // attempt, whether the worker is closing
	opState                                 // attempt, its progress
	opWaiting                               // queue's number, how many of its tasks are left waiting
	opIdle                                  // the worker has room again
)

// What a worker says of a task that has not finished at once.
const (
	running byte = iota
	blocked
	parked // it cannot start, and would not if every CPU that tasks use were free
)

// tick is how often workers report and owners rebalance, while there is work.
const tick = 10 * time.Millisecond

// Options are the settings of a function, which a call may override.
type Options struct {
	lineage.Policy
	Where       place.Where
	DropUnknown bool
}

// Code runs a task.
type Code func(x *Execution) (run.Value, error)

// Func is a remote function.
type Func struct {
	Name               string
	Stream             bool
	Pipes              bool // its result holds no refs, so a worker can pass it straight to the next task
	Options            Options
	Code               defs.Slot[Code]
	spec               lineage.Spec
	whereKey           string
	starting, resuming throttle.Line
}

var funcs defs.Table[Func]

// Declare enters a function in the process's table.
func Declare(f *Func) *Func {
	f.spec, f.whereKey = lineage.Spec{Name: f.Name, Policy: f.Options.Policy}, f.Options.Where.Key()
	funcs.Add("a task", f.Name, f)
	return f
}

// Hosted returns the names of the functions that a node has code for.
func Hosted(served defs.Served) []string {
	return funcs.Names(func(f *Func) bool { return f.Code.On(served) != nil })
}

// Config is what an Engine needs.
type Config struct {
	Values       context.Context // what users' code finds in its context; never cancelled
	Registry     *registry.Registry
	Objects      *objects.Engine
	Lineage      *lineage.Table
	Ledger       *place.Ledger
	Served       defs.Served
	Meters       *meter.Set
	Interceptors *intercept.Chain // nil if there are none
	Grace        time.Duration    // how long a task waits for a node that can take it
}

// Engine is the owner's and the worker's side of one incarnation of a node.
type Engine struct {
	cfg     Config
	objects *objects.Engine
	table   *lineage.Table
	self    ids.Node
	ticking bool

	owner
	worker
}

// New returns an engine that serves through cfg.Objects.
func New(cfg Config) *Engine {
	e := &Engine{cfg: cfg, objects: cfg.Objects, table: cfg.Lineage, self: cfg.Objects.Self()}
	e.queues, e.numbered, e.peers, e.paces = map[queueKey]*queue{}, map[uint64]*queue{}, map[ids.Node]*peer{}, map[*Func]*pace{}
	e.lines, e.toldBusy, e.unused = map[lineKey]*line{}, map[ids.Node]bool{}, map[string]place.Amount{}
	cfg.Ledger.Freed = e.fill
	e.objects.Observe(e)
	e.objects.Handle(opRun, e.onRun)
	e.objects.Handle(opRecall, e.onRecall)
	e.objects.Handle(opReturned, e.onReturned)
	e.objects.Handle(opState, e.onState)
	e.objects.Handle(opWaiting, e.onWaiting)
	e.objects.Handle(opIdle, e.onIdle)
	return e
}

// Objects returns the node's object engine.
func (e *Engine) Objects() *objects.Engine { return e.objects }

// Interceptors returns the node's, or nil.
func (e *Engine) Interceptors() *intercept.Chain { return e.cfg.Interceptors }

// Table returns the node's table of work.
func (e *Engine) Table() *lineage.Table { return e.table }

// wind makes sure that there will be a tick.
func (e *Engine) wind() {
	if e.ticking {
		return
	}
	e.ticking = true
	time.AfterFunc(tick, func() {
		e.objects.Lock()
		defer e.objects.Unlock()
		if e.ticking = false; e.objects.Context().Err() == nil {
			e.report()
			if e.review(); len(e.queues)+len(e.lines) > 0 {
				e.wind()
			}
		}
	})
}

// Drain gives back the tasks of other nodes that have not started, takes no
// more, and waits for those that are running.
func (e *Engine) Drain(ctx context.Context) error {
	left := 0
	run.Until(ctx, func() bool {
		e.objects.Lock()
		defer e.objects.Unlock()
		e.closing = true
		e.table.Refuse()
		for key, l := range e.lines {
			if key.owner != e.self {
				e.giveBack(l, l.waiting.Len())
			}
		}
		left = e.running
		return left == 0
	})
	if left > 0 {
		return fmt.Errorf("%d tasks were still running", left)
	}
	return nil
}

// Argument decodes an execution's argument. Its refs last as long as ctx's scope.
func Argument[A any](ctx context.Context, x *Execution, t run.Type[A]) (arg A, err error) {
	opt := codec.Options{DropUnknown: x.line.dropUnknown}
	p := objects.ParcelOf(x.arg)
	if p != nil && p.At != 0 {
		arg, err = objects.GetLocal(ctx, x.engine.objects, t, x.after, p.Sum, opt)
	} else {
		arg, err = objects.Unpack(ctx, x.engine.objects, t, x.arg, opt)
	}
	x.engine.objects.Drop(x.arg)
	switch {
	case err == nil:
	case p != nil && p.At != 0 && !errors.Is(err, codec.ErrMismatch):
		x.declined = true // the owner knows other ways to the value
	case p != nil && p.ByRef && !errors.Is(err, codec.ErrMismatch):
		err = lineage.InputFailed(err)
	default:
		err = fmt.Errorf("its argument: %w", err)
	}
	return arg, err
}
