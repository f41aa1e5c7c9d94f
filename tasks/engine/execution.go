package engine

import (
	"context"
	"time"

	"github.com/troupe-go/troupe/internal/errs"
	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/internal/place"
	"github.com/troupe-go/troupe/internal/run"
	"github.com/troupe-go/troupe/internal/throttle"
	"github.com/troupe-go/troupe/lineage"
	objects "github.com/troupe-go/troupe/objects/engine"
)

// Execution is one attempt at a task on this node, and the context that its code
// is given. That ends when the task is cancelled, or returns.
type Execution struct {
	lineage.Execution
	engine   *Engine
	line     *line
	arg      run.Value
	after    ids.ID // the producer of its argument, if it was sent behind that
	follower *Execution
	signal   run.Signal
	place    throttle.Place
	arrival  uint64

	blocked     int // goroutines of the task that wait
	started     bool
	gone        bool
	noted       bool
	parked      bool
	everBlocked bool
	declined    bool // its argument was not here after all
}

type executionKey struct{}

// Current returns the execution that ctx belongs to, or nil.
func Current(ctx context.Context) *Execution {
	x, _ := ctx.Value(executionKey{}).(*Execution)
	return x
}

// Objects returns the node's object engine.
func (x *Execution) Objects() *objects.Engine { return x.engine.objects }

// Name returns the function's name.
func (x *Execution) Name() string { return x.line.name }

// Around runs the task's body inside the node's interceptors, if it has any.
func (x *Execution) Around(body func(context.Context) error) error {
	if chain := x.engine.cfg.Interceptors; chain != nil {
		return chain.Run(x, "task", x.line.name, x.Baggage, body)
	}
	return body(x)
}

// NodeName returns the name of the node that the task runs on.
func (x *Execution) NodeName() string { return x.engine.cfg.Registry.Self().Name }

// Depth implements lineage.Nested.
func (x *Execution) Depth() int { return x.line.depth }

// Parent implements run.Origin.
func (x *Execution) Parent() context.Context { return x.engine.cfg.Values }

// Deadline implements context.Context.
func (x *Execution) Deadline() (time.Time, bool) {
	return x.Ticket.Deadline, !x.Ticket.Deadline.IsZero()
}

// Done implements context.Context.
func (x *Execution) Done() <-chan struct{} { return x.signal.Context(x).Done() }

// Err implements context.Context.
func (x *Execution) Err() error { return x.signal.Err(x) }

// Value implements context.Context.
func (x *Execution) Value(key any) any {
	switch key.(type) {
	case executionKey, run.BlockerKey, run.ThrottledKey:
		return x
	}
	return x.signal.Value(key, x.engine.cfg.Values)
}

// Throttle implements run.Throttled.
func (x *Execution) Throttle() (*throttle.Place, *throttle.Line, *run.Signal) {
	return &x.place, &x.line.fn.resuming, &x.signal
}

// Stop implements lineage.Stopper.
func (x *Execution) Stop() {
	if x.started {
		x.signal.Cancel()
	} else {
		x.engine.sendBack(x)
	}
}

// Block implements run.Blocker. The task keeps its other resources.
func (x *Execution) Block() {
	e := x.engine
	e.objects.Lock()
	defer e.objects.Unlock()
	if x.blocked++; x.blocked > 1 || x.gone {
		return
	}
	if x.lend(1); x.everBlocked {
		e.note(x)
	} else {
		x.everBlocked = true
		x.tellState()
	}
	e.fill()
}

// Unblock implements run.Blocker. The task goes on at once, even if another has
// its CPU: to wait might be to wait for a task that waits for it.
func (x *Execution) Unblock() {
	e := x.engine
	e.objects.Lock()
	defer e.objects.Unlock()
	if x.blocked--; x.blocked == 0 && !x.gone {
		x.lend(-1)
		e.note(x)
	}
}

// lend accounts for the task's blocking, or with -1 for its going on.
func (x *Execution) lend(sign place.Amount) {
	x.engine.cfg.Ledger.Free.CPU += sign * x.line.demand.CPU
	for _, n := range x.line.demand.Other {
		x.engine.unused[n.Name] += sign * n.Amount
	}
}

func (x *Execution) tellState() {
	if x.blocked > 0 {
		x.tell(blocked)
	} else {
		x.tell(running)
	}
}

func (x *Execution) tell(progress byte) {
	var buf [40]byte
	x.engine.objects.Send(x.ID.Node, append(x.Head(buf[:0], opState), progress), nil)
}

func (x *Execution) dropArgument() {
	if p := objects.ParcelOf(x.arg); p != nil {
		x.engine.objects.Release(p.Refs...)
		p.Refs = nil
	}
	x.arg = run.Value{}
}

func (x *Execution) leave() {
	x.gone = true
	x.line.members--
	x.dropArgument()
}

// Run implements run.Job. It goes on to the next task that is ready.
func (x *Execution) Run() {
	for x != nil {
		x = x.run()
	}
}

func (x *Execution) run() (next *Execution) {
	var v run.Value
	var err error
	if throttle.Look() { // a node may offer more CPUs than it has, and a task may need none
		x.place.Take(&x.line.fn.starting, x.Done())
	}
	returned, m, dice := false, x.line.meter, uint32(x.arrival)*2654435761
	sample := m.Begin(&dice)
	defer func() {
		if !returned {
			err = errs.Recovered(recover())
		}
		m.End(sample)
		if m.Runs.Add(1); err != nil {
			m.Errors.Add(1)
		}
		x.signal.Return()
		x.place.Drop()
		next = x.finish(v, errs.Copy(err), returned)
	}()
	v, err = (*x.line.code)(x)
	returned = true
	return nil
}

// finish reports the outcome. With goOn it returns a task for this goroutine.
func (x *Execution) finish(v run.Value, err error, goOn bool) (next *Execution) {
	e := x.engine
	e.objects.Lock()
	defer e.objects.Unlock()
	e.running--
	if e.cfg.Ledger.Free.Add(&x.line.demand, 1); x.blocked > 0 {
		x.lend(-1)
	}
	switch {
	case x.Stopped() || x.declined:
		e.objects.Abandon(x.ID, v)
		e.sendBack(x)
	case err != nil:
		x.leave()
		x.End(v, err)
		e.sendBack(x.follower)
	default:
		x.leave()
		e.pass(x, v)
		x.End(v, nil)
	}
	x.follower = nil
	if goOn {
		next = e.next()
	}
	e.fill()
	return next
}
