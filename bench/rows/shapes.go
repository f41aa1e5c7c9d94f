package rows

// Troupe's side of workload.Shapes.

import (
	"context"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/bench/workload"
)

func (*counters) AddWithin(ctx context.Context, h handle, n int, timeout time.Duration) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return add.Call(ctx, h, n)
}

func (c *counters) SpawnNamed(ctx context.Context, name string) (handle, error) {
	return counterType.Spawn(ctx, c.node, 0, actors.Named(name))
}

func (c *counters) Relay(ctx context.Context, next handle) (handle, error) {
	return counterType.SpawnLocal(ctx, c.node, func(context.Context) (*counter, error) {
		return &counter{relay: func(ctx context.Context, n int) (int, error) { return add.Call(ctx, next, n) }}, nil
	})
}

// hop is an actor of a ring.
type hop struct {
	ring    []actors.Handle[*hop]
	index   int
	stopped chan int
}

// branch is an actor of a tree. The one above the root has only done.
type branch struct {
	parent       actors.Handle[*branch]
	children     []actors.Handle[*branch] // which live as long as it does
	sum, waiting int
	done         chan int
}

// span asks a branch for the sum of so many leaves.
type span struct {
	Parent        actors.Handle[*branch]
	First, Leaves int
}

var (
	hopType    = actors.Declare[*hop, struct{}]("bench.hop")
	branchType = actors.Define("bench.branch", func(context.Context, struct{}) (*branch, error) { return new(branch), nil })

	pass   *actors.CommandOp[*hop, int]
	grow   *actors.CommandOp[*branch, span]
	report *actors.CommandOp[*branch, int]
)

func init() { // these methods mention themselves
	pass = actors.Command(hopType, "pass", (*hop).pass)
	grow = actors.Command(branchType, "grow", (*branch).grow)
	report = actors.Command(branchType, "report", (*branch).report)
}

func (h *hop) pass(ctx context.Context, hops int) error {
	if hops == 0 {
		h.stopped <- h.index
		return nil
	}
	return pass.Tell(ctx, h.ring[(h.index+1)%len(h.ring)], hops-1)
}

func (c *counters) Ring(ctx context.Context, n int) (_ func(hops int) (int, error), err error) {
	ring, stopped := make([]actors.Handle[*hop], n), make(chan int, 1)
	for i := 0; i < n && err == nil; i++ {
		ring[i], err = hopType.SpawnLocal(ctx, c.node, func(context.Context) (*hop, error) { return &hop{ring, i, stopped}, nil })
	}
	return func(hops int) (int, error) { return await(ctx, stopped, pass.Tell(ctx, ring[0], hops)) }, err
}

// await takes the answer to a Tell that was sent.
func await(ctx context.Context, answer <-chan int, unsent error) (int, error) {
	if unsent != nil {
		return 0, unsent
	}
	select {
	case n := <-answer:
		return n, nil
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

func (b *branch) grow(ctx context.Context, s span) (err error) {
	if s.Leaves == 1 {
		return report.Tell(ctx, s.Parent, s.First)
	}
	b.parent, b.waiting, b.children = s.Parent, workload.Branches, make([]actors.Handle[*branch], workload.Branches)
	node, self, each := troupe.From(ctx), actors.Self[*branch](ctx), s.Leaves/workload.Branches
	for i := 0; i < len(b.children) && err == nil; i++ {
		if b.children[i], err = branchType.Spawn(ctx, node, struct{}{}); err == nil {
			err = grow.Tell(ctx, b.children[i], span{self, s.First + i*each, each})
		}
	}
	return err
}

func (b *branch) report(ctx context.Context, sum int) error {
	b.sum += sum
	if b.waiting--; b.done != nil {
		b.done <- sum
	} else if b.waiting == 0 {
		return report.Tell(ctx, b.parent, b.sum)
	}
	return nil
}

func (c *counters) Tree(ctx context.Context, leaves int) (int, error) {
	done := make(chan int, 1)
	top, err := branchType.SpawnLocal(ctx, c.node, func(context.Context) (*branch, error) { return &branch{done: done}, nil })
	if err != nil {
		return 0, err
	}
	defer top.Release()
	root, err := branchType.Spawn(ctx, c.node, struct{}{})
	if err != nil {
		return 0, err
	}
	defer root.Release()
	return await(ctx, done, grow.Tell(ctx, root, span{top, 0, leaves}))
}
