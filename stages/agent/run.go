// Run's caller drives the pass and the journal. Each running command has a goroutine that follows it on its
// agent and sends back the outcome, and one more keeps the board up to date.

package agent

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/registry/vault"
	"github.com/troupe-go/troupe/stages"
)

// patience bounds the wait for something that is out of reach and has not been declared dead.
const patience = 30 * time.Second

type run struct {
	Options
	host     actors.Host
	stages   int
	pass     *pass
	seat     *seat
	ticket   ticket
	began    bool
	hosts    []string // those with something to do, sorted
	agents   map[string]actors.Handle[*server]
	progress sync.Mutex
}

// Run carries out a plan through the agents of its hosts, and returns how it ended. It first checks that
// every agent and script is there, and waits for any other run that has one of the hosts.
//
// If a step fails, or ctx ends, the running commands are ended and no more start. Nothing is rolled back.
// The error then matches ErrFailed or ErrAborted. The status has no ID if the run never began.
func Run(ctx context.Context, h actors.Host, plan *stages.Plan, o Options) (RunStatus, error) {
	if plan == nil {
		return RunStatus{}, errors.New("there is no plan to run")
	}
	if err := o.check(plan); err != nil {
		return RunStatus{}, err
	}
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	r := &run{Options: o, host: h, stages: len(plan.Stages()), pass: newPass(plan, o)}
	r.pass.done.Run = strings.ToLower(rand.Text()[:10])
	if o.Resume || !o.DryRun {
		if err := r.open(ctx, "troupe.run/"+plan.Digest(), abort); err != nil {
			return RunStatus{}, explain(ctx, err)
		}
		defer r.close(ctx)
	}
	if err := r.prepare(ctx); err != nil {
		return RunStatus{}, explain(ctx, err)
	}
	status := RunStatus{ID: r.pass.done.Run, Command: r.command(), State: Running, Started: r.pass.done.Started, Stages: r.pass.status()}
	if o.DryRun {
		r.rehearse()
		status.State, status.Ended = Succeeded, now()
		return status, nil
	}
	remove, err := installBrake(ctx, h, status.ID, abort)
	if err != nil {
		return RunStatus{}, explain(ctx, err)
	}
	defer remove()
	r.began = true
	r.announce(status)
	p := r.publish(ctx, status)
	err = r.drive(ctx, p)
	return p.end(err), err
}

// explain puts ErrAborted in place of an error that the end of ctx caused.
func explain(ctx context.Context, err error) error {
	switch cause := context.Cause(ctx); {
	case cause == nil:
		return err
	case errors.Is(cause, ErrAborted):
		return cause
	default:
		return fmt.Errorf("%w: %w", ErrAborted, cause)
	}
}

// open starts the runner's actor, once any other runner of the plan has ended or been declared dead.
func (r *run) open(ctx context.Context, name string, abort context.CancelCauseFunc) (err error) {
	const other = "this plan has another runner, or one that has yet to be declared dead"
	for first := true; ; first = false {
		if r.seat, err = sit(ctx, r.host, name, abort); !errors.Is(err, actors.ErrNameTaken) {
			return err
		}
		if r.NoWait {
			return fmt.Errorf("%w: %s", ErrBusy, other)
		}
		if first {
			r.emit(Event{Kind: Waiting, Text: other})
		}
		if !pause(ctx, retryEvery) {
			return ctx.Err()
		}
	}
}

// close frees the hosts and the plan. An agent that is out of reach learns of it by watching the runner.
func (r *run) close(ctx context.Context) {
	ctx = context.WithoutCancel(ctx)
	_ = r.release(ctx, r.hosts)
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_ = r.seat.handle.Stop(ctx) // the journal is committed, and the name goes with the node at the latest
}

// prepare does all that comes before the first command.
func (r *run) prepare(ctx context.Context) error {
	j := &r.pass.done
	if r.Resume {
		last := r.seat.last
		if !r.seat.durable {
			return fmt.Errorf("a run cannot be resumed: %w", vault.ErrNotDurable)
		}
		if last.Run == "" {
			return fmt.Errorf("%w to resume: none was journalled with these roles, hosts, rules and success factors", ErrNoRun)
		}
		j.Run, j.Started = last.Run, last.Started
		r.pass.resume(last)
	}
	if err := r.survey(ctx); err != nil {
		return err
	}
	if !r.DryRun {
		r.ticket = ticket{j.Run, r.seat.epoch}
		if err := r.claim(ctx); err != nil {
			return err
		}
	}
	if !r.Resume {
		j.Started = now()
	}
	if r.DryRun || r.Resume || !r.seat.durable {
		return nil
	}
	return beginOp.Call(ctx, r.seat.handle, *j)
}

func (r *run) command() string {
	var all []string
	for _, s := range r.pass.steps {
		all = append(all, s.action.Command)
	}
	slices.Sort(all)
	return cmp.Or(r.Command, strings.Join(slices.Compact(all), ", "))
}

func (r *run) announce(status RunStatus) {
	text := fmt.Sprintf("%s (stages: %d, commands: %d)", status.Command, r.stages, r.pass.size)
	if r.Resume {
		text += fmt.Sprintf(", resumed with %d to go", status.Count()[Pending])
	} else if !r.seat.durable {
		text += ", not resumable because the control store is in memory"
	}
	r.emit(Event{Kind: Began, Text: text})
}

func (r *run) emit(e Event) {
	if r.Progress != nil {
		e.Run, e.Stages = r.pass.done.Run, r.stages
		r.progress.Lock()
		defer r.progress.Unlock()
		r.Progress(e)
	}
}

func (t task) event(kind EventKind) Event {
	return Event{Kind: kind, Stage: t.stage + 1, Role: t.Role, Command: t.action.Command, Host: t.host()}
}

func (r *run) rehearse() {
	for ready := r.pass.next(); len(ready) > 0; ready = r.pass.next() {
		for _, t := range ready {
			r.emit(t.event(Planned))
			r.pass.finish(t, true)
		}
	}
}
