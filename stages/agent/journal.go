package agent

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/internal/errs"
	"github.com/troupe-go/troupe/registry/vault"
	"github.com/troupe-go/troupe/transport"
)

// runner is the actor that stands for a run while it goes on. It is named after the plan's digest, so a plan
// has one runner at a time and one journal. Agents and the board watch it to learn of a crash.
type runner struct {
	journal journal
}

// journal is what is kept of a plan's latest run.
type journal struct {
	Run               string
	Started           time.Time
	Succeeded, Failed marks
}

// marks has a bit for each command of a run.
type marks []byte

func newMarks(commands int) marks { return make(marks, (commands+7)/8) }
func (m marks) has(i int) bool    { return i/8 < len(m) && m[i/8]&(1<<(i%8)) != 0 }

func (m marks) set(i int, on bool) {
	if m[i/8] &^= 1 << (i % 8); on {
		m[i/8] |= 1 << (i % 8)
	}
}

var (
	runnerType = actors.Declare[*runner, struct{}]("troupe.runner", actors.Restarts(0))
	beginOp    = actors.Command(runnerType, "begin", (*runner).begin)
	recordOp   = actors.Command(runnerType, "record", (*runner).record)
)

var errRunnerGone = errs.Mark(errors.New("the runner's node closed, or was declared dead"), transport.ErrClosed)

// A seat is a live runner actor, as its run knows it.
type seat struct {
	handle  actors.Handle[*runner]
	epoch   uint64
	durable bool
	last    journal // as it was found
}

// sit starts the runner of a plan. abort is called when the actor ends.
func sit(ctx context.Context, h actors.Host, name string, abort context.CancelCauseFunc) (*seat, error) {
	s := new(seat)
	var life context.Context
	handle, err := runnerType.SpawnLocal(ctx, h, func(ctx context.Context) (*runner, error) {
		r := new(runner)
		err := actors.Persist(ctx, &r.journal)
		if err != nil && !errors.Is(err, vault.ErrNotDurable) {
			return nil, err
		}
		life, s.epoch, s.durable, s.last = ctx, actors.Epoch(ctx), err == nil, r.journal
		s.last.Succeeded, s.last.Failed = slices.Clone(s.last.Succeeded), slices.Clone(s.last.Failed)
		return r, nil
	}, actors.Named(name))
	if err != nil {
		return nil, err
	}
	context.AfterFunc(life, func() { abort(errRunnerGone) })
	s.handle = handle
	return s, nil
}

func (r *runner) begin(_ context.Context, j journal) error {
	r.journal = j
	return nil
}

func (r *runner) record(_ context.Context, ended []change) error {
	for _, c := range ended {
		r.journal.Succeeded.set(c.Index, c.State == Succeeded)
		r.journal.Failed.set(c.Index, c.State != Succeeded && c.State != Aborted)
	}
	return nil
}

// now has no monotonic reading, so that a status equals its copy from another node.
func now() time.Time { return time.Now().UTC().Round(0) }
