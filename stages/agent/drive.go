package agent

import (
	"context"
	"fmt"
	"strings"

	"github.com/troupe-go/troupe/stages/internal/names"
)

type outcome struct {
	task  task
	event Event
}

// drive starts commands as they become free, until none is running. An outcome is journalled before it is
// reported, and before anything that waits for it starts.
func (r *run) drive(ctx context.Context, p *publisher) (failure error) {
	commands, halt := context.WithCancel(ctx)
	defer halt()
	outcomes := make(chan outcome, len(r.hosts))
	for running := 0; ; {
		ready := r.pass.next()
		if failure == nil && r.pass.failed() == nil && r.pass.schedule.Done() {
			return nil
		}
		if failure == nil {
			if failure = explain(ctx, nil); failure == nil && r.pass.failed() != nil {
				failure = p.blame(r.pass.failed())
			}
		}
		if failure != nil {
			halt()
			ready = nil
		}
		for _, t := range ready {
			p.change(change{Index: t.index, State: Running})
			go func() { outcomes <- outcome{t, r.execute(commands, t)} }()
		}
		if running += len(ready); running == 0 {
			return failure
		}
		ended := []outcome{<-outcomes}
		for range len(outcomes) { // they share a commit
			ended = append(ended, <-outcomes)
		}
		running -= len(ended)
		if err := r.record(ctx, p, ended); failure == nil {
			failure = err
		}
	}
}

func (r *run) record(ctx context.Context, p *publisher, ended []outcome) (err error) {
	changes := make([]change, len(ended))
	for i, o := range ended {
		changes[i] = change{o.task.index, o.event.State, o.event.Text}
	}
	if r.seat.durable {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
		defer cancel()
		if err = recordOp.Call(ctx, r.seat.handle, changes); err != nil {
			err = fmt.Errorf("%w: writing its journal: %w", ErrAborted, err)
		}
	}
	p.change(changes...)
	for _, o := range ended {
		r.emit(o.event)
		if o.event.State != Aborted || ctx.Err() == nil { // an abort neither passes nor fails a step
			r.pass.finish(o.task, o.event.State == Succeeded)
		}
	}
	return err
}

// blame describes a step that failed.
func (p *publisher) blame(s *step) error {
	const shown = 10
	var text strings.Builder
	succeeded, failed := 0, 0
	for _, h := range p.commands[s.first : s.first+len(s.Hosts)] {
		if h.State == Succeeded {
			succeeded++
		} else if h.State != Pending {
			if failed++; failed <= shown {
				fmt.Fprintf(&text, "\n  %s: %s: %s", names.Show(h.Host), h.State, names.Show(h.Error))
			}
		}
	}
	if failed > shown {
		fmt.Fprintf(&text, "\n  and %d more", failed-shown)
	}
	return fmt.Errorf("%w: %s-%s succeeded on %d of %d hosts, and needs %d%s", ErrFailed,
		names.Show(s.Role), names.Show(s.action.Command), succeeded, len(s.Hosts), s.Quorum(), &text)
}
