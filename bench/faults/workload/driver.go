//go:build unix

// Package workload is what every node of a fault campaign runs: the actors and
// tasks that it hosts, and a goroutine for each kind of work that calls them.
package workload

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/bench/faults/history"
	"github.com/troupe-go/troupe/objects"
	"github.com/troupe-go/troupe/stages/agent"
	"github.com/troupe-go/troupe/tasks"
)

// ObjectMemory is what nodes should have, so that they spill.
const ObjectMemory = 4 << 20

// kind is one kind of work. Its errors must match one of may, or of anywhere.
type kind struct {
	name  string
	pause time.Duration // between operations, on average
	run   func(*round) error
	may   []error
}

var (
	anywhere = []error{
		troupe.ErrClosed, troupe.ErrStoreUnavailable, troupe.ErrUnreachable, troupe.ErrNoNode, actors.ErrDied,
		objects.ErrDiskFull, objects.ErrSpillDir,
	}
	lost = []error{objects.ErrOwnerDied, objects.ErrLost, tasks.ErrNodeLost}

	kinds = []kind{
		{history.Ledger, 40 * time.Millisecond, useLedger, nil},
		{history.Ledger, 40 * time.Millisecond, useLedger, nil},
		{history.Crown, 40 * time.Millisecond, seekCrown, []error{actors.ErrNameTaken, actors.ErrNotFound}},
		{history.Crown, 40 * time.Millisecond, seekCrown, []error{actors.ErrNameTaken, actors.ErrNotFound}},
		{"order", 150 * time.Millisecond, sendInOrder, nil},
		{"pass", 150 * time.Millisecond, passRef, lost},
		{"borrow", 200 * time.Millisecond, borrowRef, lost},
		{Keep, time.Second, keepDurably, nil},
		{"graph", 400 * time.Millisecond, runGraph, lost},
		{"stream", 300 * time.Millisecond, readStream, lost},
		{"spill", 2 * time.Second, spill, lost},
		{history.Plan, time.Second, runPlan, []error{agent.ErrNotReady, agent.ErrFailed, agent.ErrBusy}},
	}
)

// Keep is the work that stores durable objects. They outlive a node that crashes
// before it deletes them, as they should.
const Keep = "keep"

// Kinds returns the names of the kinds of work.
func Kinds() (names []string) {
	for _, k := range kinds {
		names = append(names, k.name)
	}
	return slices.Compact(names)
}

// Driver runs the work of one process.
type Driver struct {
	Seed    uint64
	Process int
	Kinds   []string // of work to do
	// Report takes each operation, twice, from any goroutine. What it has taken
	// must survive a crash.
	Report func(*history.Op)

	node    *troupe.Node
	lastID  atomic.Int64
	closing atomic.Bool
	letters sync.Map // from an actor's description to the *atomic.Int64 of its dead letters
}

// round is one operation in progress.
type round struct {
	*Driver
	*rand.Rand
	ctx    context.Context
	op     *history.Op
	caller int64
	held   []handle                         // see spawn
	crowns map[string]actors.Handle[*crown] // that this goroutine has found
}

// Run works until ctx ends, and then waits for its operations, which ctx does not bound.
func (d *Driver) Run(ctx context.Context, node *troupe.Node) {
	d.node = node
	var wg sync.WaitGroup
	for i, k := range kinds {
		if !slices.Contains(d.Kinds, k.name) {
			continue
		}
		wg.Go(func() {
			r := &round{Driver: d, caller: d.newID(), crowns: map[string]actors.Handle[*crown]{}}
			r.Rand = rand.New(rand.NewPCG(d.Seed, uint64(d.Process<<8|i)))
			for pause(ctx, r.upTo(2*k.pause)) {
				r.do(&k)
			}
		})
	}
	wg.Wait()
}

// Closing tells the driver that its node is about to close under it.
func (d *Driver) Closing() { d.closing.Store(true) }

func (d *Driver) newID() int64 { return int64(d.Process)*1e7 + d.lastID.Add(1) }

func (d *Driver) newOp(node, work string) *history.Op {
	return &history.Op{ID: d.newID(), Node: node, Process: d.Process, Work: work}
}

func (d *Driver) begin(o *history.Op) {
	o.Began = history.Now()
	d.Report(o)
}

func (d *Driver) end(o *history.Op, outcome history.Outcome) {
	o.Ended, o.Outcome = history.Now(), outcome
	d.Report(o)
}

// start reports the operation. Each kind of work calls it before its first effect.
func (r *round) start(format string, args ...any) {
	r.op.Key = fmt.Sprintf(format, args...)
	r.begin(r.op)
}

// do runs one operation. Most have no deadline, so that only Troupe can end them.
// The rest give up early, to catch what is left half done.
func (r *round) do(k *kind) {
	ctx, may := context.Background(), slices.Concat(anywhere, k.may)
	if r.IntN(8) == 0 {
		var cancel func()
		if limit := r.upTo(time.Millisecond << r.IntN(11)); r.IntN(2) == 0 {
			ctx, cancel = context.WithTimeout(ctx, limit)
		} else {
			ctx, cancel = context.WithCancel(ctx)
			defer time.AfterFunc(limit, cancel).Stop()
		}
		defer cancel()
		may = append([]error{context.DeadlineExceeded, context.Canceled, agent.ErrAborted}, may...)
	}
	var release func()
	r.ctx, release = objects.Scope(ctx)
	r.op = r.newOp(r.node.Name(), k.name)
	service := r.node.StateService()
	err := r.release(service, k.run(r))
	release()
	r.finish(err, may)
}

func (r *round) finish(err error, may []error) {
	outcome := history.OK
	if err != nil {
		outcome, r.op.Text = history.Wrong, err.Error()
		if i := slices.IndexFunc(may, func(allowed error) bool { return errors.Is(err, allowed) }); i >= 0 {
			outcome, r.op.Cause = history.Unknown, may[i].Error()
			if errors.Is(err, actors.ErrNotDelivered) {
				outcome = history.Refused
			}
		}
	}
	r.end(r.op, outcome)
}

// fated passes on the error of a call, if it says exactly one of the two things that it must.
func fated(err error) error {
	if err != nil && errors.Is(err, actors.ErrNotDelivered) == errors.Is(err, actors.ErrOutcomeUnknown) {
		return wrong("the error does not say whether the message may have run: %v", err)
	}
	return err
}

// wrong returns an error that no kind of work allows, provided that it wraps none.
func wrong(format string, args ...any) error { return fmt.Errorf(format, args...) }

func (r *round) upTo(d time.Duration) time.Duration { return time.Duration(r.Int64N(int64(d))) }

// anyNode returns the name of a member, which may be this one.
func (r *round) anyNode() string {
	if members := r.node.Members(); len(members) > 0 {
		return members[r.IntN(len(members))]
	}
	return r.node.Name()
}

// pause waits for d, and reports whether ctx outlasted it.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
