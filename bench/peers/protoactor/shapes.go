package main

import (
	"context"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/troupe-go/troupe/bench/workload"
)

func (c *counters) AddWithin(_ context.Context, pid *actor.PID, n int, timeout time.Duration) (int, error) {
	return await(c.root.RequestFuture(pid, c.number(n), timeout))
}

// SpawnNamed takes a name in this process only.
func (c *counters) SpawnNamed(_ context.Context, name string) (*actor.PID, error) {
	return c.root.SpawnNamed(counterProps, name)
}

func (c *counters) Relay(_ context.Context, next *actor.PID) (*actor.PID, error) {
	return c.root.Spawn(actor.PropsFromFunc(func(ctx actor.Context) {
		switch m := ctx.Message().(type) {
		case int, *wrapperspb.Int64Value:
			if total, err := await(ctx.RequestFuture(next, m, callTimeout)); err == nil {
				ctx.Respond(total)
			}
		}
	})), nil
}

func (c *counters) Ring(_ context.Context, n int) (func(hops int) (int, error), error) {
	ring, stopped := make([]*actor.PID, n), make(chan int, 1)
	for i := range ring {
		ring[i] = c.root.Spawn(actor.PropsFromFunc(func(ctx actor.Context) {
			switch hops, ok := ctx.Message().(int); {
			case ok && hops == 0:
				stopped <- i
			case ok:
				ctx.Send(ring[(i+1)%n], hops-1)
			}
		}))
	}
	return func(hops int) (int, error) {
		c.root.Send(ring[0], hops)
		return <-stopped, nil
	}, nil
}

// span asks an actor of a tree for the sum of so many leaves.
type span struct {
	parent        *actor.PID
	first, leaves int
}

// branch starts its children from the root, without supervision, as Troupe's do.
type branch struct {
	parent       *actor.PID
	sum, waiting int
}

var branchProps = actor.PropsFromProducer(func() actor.Actor { return new(branch) })

func (b *branch) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case span:
		if m.leaves == 1 {
			ctx.Send(m.parent, m.first)
			return
		}
		b.parent, b.waiting = m.parent, workload.Branches
		each := m.leaves / workload.Branches
		for i := range workload.Branches {
			ctx.Send(ctx.ActorSystem().Root.Spawn(branchProps), span{ctx.Self(), m.first + i*each, each})
		}
	case int:
		b.sum += m
		if b.waiting--; b.waiting == 0 {
			ctx.Send(b.parent, b.sum)
		}
	}
}

func (c *counters) Tree(_ context.Context, leaves int) (int, error) {
	sum := actor.NewFuture(c.root.ActorSystem(), callTimeout)
	c.root.Send(c.root.Spawn(branchProps), span{sum.PID(), 0, leaves})
	return await(sum)
}
