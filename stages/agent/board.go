package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/troupe-go/troupe/actors"
)

// MaxCommands is the most commands in a run, counting each role on each host.
const MaxCommands = 1_000_000

const (
	boardName = "troupe.runs"
	maxListed = 64
)

// board is the one actor that lists runs. It lives in memory on an agent's node, because runners come and go.
// No run depends on it.
type board struct {
	runs []*listing // oldest first
}

type listing struct {
	posting
	commands []*HostStatus
	unwatch  func()
}

// A posting is the whole of a run's status, and an update is what has changed since.
type posting struct {
	Status RunStatus
	Runner actors.Handle[*runner]
}

type update struct {
	Run     string
	Changes []change
}

var (
	boardType = actors.Declare[*board, struct{}]("troupe.runs")
	postOp    = actors.Command(boardType, "post", (*board).post)
	updateOp  = actors.Command(boardType, "update", (*board).update)
	listOp    = actors.Query(boardType, "list", (*board).list)
	runningOp = actors.Query(boardType, "running", (*board).running)
)

// Runs returns the running and recent runs of the whole cluster, newest first: at most 64, and fewer if they
// have more than MaxCommands between them. The list is kept in memory on the node of one agent. If that node
// goes, runs that have ended are forgotten and the others are listed again.
func Runs(ctx context.Context, h actors.Host) ([]RunStatus, error) {
	b, err := boardType.Lookup(ctx, h, boardName)
	var runs []RunStatus
	if err == nil {
		runs, err = listOp.Call(ctx, b)
	}
	if err != nil && !gone(err) {
		return nil, fmt.Errorf("listing runs: %w", err)
	}
	return runs, nil
}

func gone(err error) bool {
	return errors.Is(err, actors.ErrNotFound) || errors.Is(err, actors.ErrDied)
}

func (b *board) find(id string) int {
	return slices.IndexFunc(b.runs, func(l *listing) bool { return l.Status.ID == id })
}

func (b *board) remove(i int) {
	b.runs[i].unwatch()
	b.runs = slices.Delete(b.runs, i, i+1)
}

func (b *board) post(ctx context.Context, p posting) error {
	l := &listing{posting: p, commands: p.Status.commands(), unwatch: func() {}}
	if p.Status.State == Running {
		l.unwatch = actors.OnExit(ctx, p.Runner, func(context.Context, actors.Event) error {
			l.Status.State, l.Status.Error, l.Status.Ended = Interrupted, "the runner died", now()
			return nil
		})
	}
	if i := b.find(p.Status.ID); i >= 0 {
		b.remove(i)
	}
	b.runs = append(b.runs, l)
	size := 0
	for _, l := range b.runs {
		size += len(l.commands)
	}
	for len(b.runs) > maxListed || size > MaxCommands && len(b.runs) > 1 {
		others := b.runs[:len(b.runs)-1]
		i := max(0, slices.IndexFunc(others, func(l *listing) bool { return l.Status.State != Running }))
		size -= len(b.runs[i].commands)
		b.remove(i)
	}
	return nil
}

func (b *board) update(_ context.Context, u update) error {
	i := b.find(u.Run)
	if i < 0 {
		return ErrNoRun
	}
	commands := b.runs[i].commands
	for _, c := range u.Changes {
		if c.Index < 0 || c.Index >= len(commands) {
			return ErrNoRun
		}
		commands[c.Index].State, commands[c.Index].Error = c.State, c.Error
	}
	return nil
}

func (b *board) list(context.Context) (runs []RunStatus, _ error) {
	for _, l := range slices.Backward(b.runs) {
		runs = append(runs, l.Status.clone())
	}
	slices.SortStableFunc(runs, func(a, b RunStatus) int { return b.Started.Compare(a.Started) })
	return runs, nil
}

func (b *board) running(context.Context) (ids []string, _ error) {
	for _, l := range b.runs {
		if l.Status.State == Running {
			ids = append(ids, l.Status.ID)
		}
	}
	return ids, nil
}
