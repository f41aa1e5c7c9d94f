package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/troupe-go/troupe/internal/codec"
	"github.com/troupe-go/troupe/internal/errs"
	"github.com/troupe-go/troupe/internal/run"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/lineage"
	objects "github.com/troupe-go/troupe/objects/engine"
	"github.com/troupe-go/troupe/transport"
)

// job is a call whose result is an object or a stream. It is a lineage.Runner.
type job struct {
	engine *Engine
	handle *Handle
	method *Method
	first  attempt

	// Guarded by the objects' lock.
	now    *attempt
	sender scope // the turn that it came from, if any, until it is done
}

// attempt is one sending of a job.
type attempt struct {
	call
	job    *job
	ticket lineage.Ticket
}

// Packed is the argument of a job, or why there is none.
type Packed struct {
	Value run.Value
	Size  int
	Err   error
}

// Go sends a message, and returns the object that its result will be, with a hold.
func (h *Handle) Go(ctx context.Context, m *Method, arg Packed, site run.Site) *objects.Object {
	j, s := h.newJob(ctx, m, arg, site)
	_, o := j.engine.cfg.Lineage.Submit(ctx, s)
	j.first.send(ctx, j.engine, arg)
	return o
}

// Stream is Go for a method that yields items.
func (h *Handle) Stream(ctx context.Context, m *Method, arg Packed, site run.Site) *lineage.Stream {
	j, s := h.newJob(ctx, m, arg, site)
	_, stream := j.engine.cfg.Lineage.SubmitStream(ctx, s)
	j.first.send(ctx, j.engine, arg)
	return stream
}

func (h *Handle) newJob(ctx context.Context, m *Method, arg Packed, site run.Site) (*job, lineage.Submission) {
	j := &job{engine: h.Engine(), handle: h, method: m}
	j.sender, _ = ctx.Value(scopeKey{}).(scope)
	s := lineage.Submission{Runner: j, Size: arg.Size, Site: site}
	if arg.Err != nil {
		s.Err = notDelivered(arg.Err)
	} else if m.Spec.Rebuild {
		e := j.engine.cfg.Objects
		e.Lock()
		s.Arg = duplicate(e, arg.Value)
		e.Unlock()
	}
	return j, s
}

// duplicate copies an argument, since an actor may keep and change the bytes
// that it is given. Hold the objects' lock.
func duplicate(e *objects.Engine, v run.Value) run.Value {
	copied := run.Encoded(slices.Clone(v.Data()))
	copied.Box = e.Share(v).Box
	return copied
}

// Spec implements lineage.Runner.
func (j *job) Spec() *lineage.Spec { return j.method.Spec }

// Await implements lineage.Runner.
func (j *job) Await(_, _ *lineage.Task) {}

// Start implements lineage.Runner. The first attempt is then sent by the caller
// of Go, so that it keeps its place among that goroutine's messages.
func (j *job) Start(t *lineage.Task) {
	e, at := j.engine, &j.first
	if t.Attempt > 0 {
		at = new(attempt)
		arg := Packed{Value: duplicate(e.cfg.Objects, t.Arg), Size: len(t.Arg.Data())}
		defer func() { go at.send(e.accepted, e, arg) }()
	}
	at.job, at.ticket, j.now = j, e.cfg.Lineage.Attempt(t), at
	at.sink, at.call.ticket = at, &at.ticket
	e.cfg.Lineage.SetState(t, lineage.Running)
}

// Done implements lineage.Runner.
func (j *job) Done(_ *lineage.Task, abandoned bool) {
	if at := j.now; at != nil && abandoned {
		at.claim()
		go at.withdraw(j.engine, true)
	}
	j.now, j.sender = nil, nil
}

// Cycle implements objects.Queued. An actor in the waiter's chain holds the job up
// only if that has not had its turn, which is certain of one that the waiting turn
// sent, and can be seen of one to the waiter's own actor.
func (j *job) Cycle(ctx context.Context) error {
	callers := chain(ctx)
	path := loop(callers, j.handle.ID(), j.method.slots(j.handle))
	if path == "" {
		return nil
	}
	j.engine.cfg.Objects.Lock()
	at, sender := j.now, j.sender
	j.engine.cfg.Objects.Unlock()
	if at == nil || at.state.Load()&(started|settled) != 0 || sender != ctx.Value(scopeKey{}) && callers.id != j.handle.ID() {
		return nil
	}
	return fmt.Errorf("%w: %s: %s runs only after the turn that waits for it: read its result in a later turn", ErrCycle, path, j.method.Name)
}

func (at *attempt) send(ctx context.Context, e *Engine, arg Packed) {
	if at.job == nil { // it failed as it was submitted
		e.cfg.Objects.Drop(arg.Value)
		return
	}
	j := at.job
	var err error
	if p := objects.ParcelOf(arg.Value); p != nil && p.ByRef {
		_, err = e.hold(ctx, j.handle, j.method, &at.call, arg.pack, true)
	} else {
		err = j.handle.send(ctx, j.method, &at.call, arg.pack)
	}
	e.cfg.Objects.Drop(arg.Value)
	if err != nil {
		at.settle(run.Value{}, err)
	}
}

// pack is the Packer of an argument that is encoded already.
func (p Packed) pack(e *Engine, _ bool, _ []byte) (run.Value, int, error) {
	v := p.Value
	if objects.ParcelOf(v) != nil {
		e.cfg.Objects.Lock()
		v = e.cfg.Objects.Share(v)
		e.cfg.Objects.Unlock()
	}
	return v, p.Size, nil
}

// Settle implements Sink.
func (at *attempt) Settle(v run.Value, err error) {
	e, table := at.job.engine.cfg.Objects, at.job.engine.cfg.Lineage
	e.Lock()
	defer e.Unlock()
	switch t := table.Current(at.ticket.ID, at.ticket.Attempt); {
	case t == nil:
		e.Discard(at.ticket.ID, v)
	case err != nil || !at.ticket.Many:
		table.Finish(t, v, err)
	default:
		// The stream's end is on its way behind its items, from the node named here.
		in := wire.NewReader(v.Data())
		node := in.Node()
		if table.Assign(t, node); e.Doubted(node) {
			table.Doubt(node, true)
		}
	}
}

// streaming is a turn that yields items. It is a lineage.Stopper.
type streaming struct {
	lineage.Execution
	call *call
}

func (s *streaming) Stop() { s.call.signal.Cancel() }

// RunStream runs the body of a streaming method, for Invoke.
func (io *IO) RunStream(ctx context.Context, body func(*lineage.Execution) error) (run.Value, error) {
	c, ok := ctx.(*call)
	if io.Refused = !ok || c.ticket == nil || !c.ticket.Many; io.Refused {
		return run.Value{}, errStreamMismatch
	}
	e := io.Objects
	s := &streaming{Execution: lineage.Execution{Ticket: *c.ticket}, call: c}
	e.Lock()
	c.actor.kind.engine.cfg.Lineage.Begin(&s.Execution, s)
	e.Unlock()
	var err error
	finished := false
	defer func() {
		e.Lock()
		defer e.Unlock()
		if finished {
			s.End(run.Value{}, err)
		} else {
			s.Forget() // the crash is the reply
		}
	}()
	err = returned(errs.Copy(body(&s.Execution)))
	if errors.Is(c.Err(), context.Canceled) && (err == nil || errors.Is(err, context.Canceled)) {
		err = outcomeUnknown(c.interruption())
	}
	finished = true
	return run.Encoded(wire.AppendNode(nil, e.Self())), nil
}

// interruption says what cancelled a stream that is still being read. Its end travels
// apart from that news and may be first, so it must not pass for an ordinary one.
func (c *call) interruption() error {
	switch a := c.actor; {
	case a.is(dead):
		return a.death()
	case a.kind.engine.closing.Load():
		return fmt.Errorf("%w: %s is on a node that is closing: %w", ErrDied, a.label(), transport.ErrClosed)
	case a.is(crashed):
		return fmt.Errorf("%s is restarting after a crash in another turn: %w", a.label(), context.Canceled)
	}
	return fmt.Errorf("%w: %s gave up the link that the call came by", transport.ErrUnreachable, c.actor.label())
}

var errStreamMismatch = fmt.Errorf("%w: the method is a stream on one node and not on the other", codec.ErrMismatch)
