package agent

import (
	"context"
	"fmt"

	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/stages/internal/names"
)

// brake is the actor through which Abort reaches a run. It is named after the run's ID before the run begins,
// because the board learns of a run only later, and may be lost.
type brake struct{ abort context.CancelCauseFunc }

var (
	brakeType = actors.Declare[*brake, struct{}]("troupe.brake")
	abortOp   = actors.Signal(brakeType, "abort", func(b *brake, _ context.Context) error { b.abort(ErrAborted); return nil })
)

func brakeName(id string) string { return "troupe.brake/" + id }

func installBrake(ctx context.Context, h actors.Host, id string, abort context.CancelCauseFunc) (remove func(), _ error) {
	b, err := brakeType.SpawnLocal(ctx, h, func(context.Context) (*brake, error) { return &brake{abort}, nil }, actors.Named(brakeName(id)))
	return func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
		defer cancel()
		_ = b.Stop(ctx) // the name goes with the node at the latest
	}, err
}

// Abort tells the run with an ID to end its running commands and start no more. It does not wait for that.
func Abort(ctx context.Context, h actors.Host, id string) error {
	if names.Check(id) == nil {
		b, err := brakeType.Lookup(ctx, h, brakeName(id))
		if err == nil {
			err = abortOp.Call(ctx, b)
		}
		if !gone(err) {
			return err
		}
	}
	var running []string
	if b, err := boardType.Lookup(ctx, h, boardName); err == nil {
		running, _ = runningOp.Call(ctx, b) // only for the hint
	}
	return fmt.Errorf("%w: %q is not running%s", ErrNoRun, id, names.Hint(id, running))
}
