// Paramserver fits a linear model. An actor holds the weights, and tasks in three
// worker processes compute gradients. One worker is slow, so each round takes
// the first two gradients and cancels the third. Try -quorum 3 to wait for all.
//
//	go run ./examples/paramserver [-rounds N] [-quorum N] [-delay DURATION]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/examples/internal/procs"
	"github.com/troupe-go/troupe/objects"
	"github.com/troupe-go/troupe/tasks"
)

const straggler = "worker-3"

var workers = []procs.Worker{{Name: "worker-1"}, {Name: "worker-2"}, {Name: straggler}}

var (
	rounds = flag.Int("rounds", 30, "steps of gradient descent")
	quorum = flag.Int("quorum", 2, "gradients that a round waits for")
	delay  = flag.Duration("delay", 200*time.Millisecond, "how late the straggler is in each round")
)

func main() { procs.Main(run) }

func run(ctx context.Context) (err error) {
	switch {
	case *rounds < 1:
		return fmt.Errorf("-rounds is %d: give at least 1", *rounds)
	case *quorum < 1 || *quorum > len(workers):
		return fmt.Errorf("-quorum is %d: give from 1 to %d", *quorum, len(workers))
	}
	cluster, err := procs.Start(ctx, troupe.Config{Name: "driver", Client: true}, workers...)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Close()) }()
	ctx, release := objects.Scope(ctx)
	defer release()

	t := trainer{node: cluster.Node}
	if t.server, err = Server.Spawn(ctx, t.node, len(truth), actors.On(workers[0].Name)); err != nil {
		return err
	}
	for i, w := range workers {
		t.shards = append(t.shards, Load.Go(ctx, t.node, uint64(i), tasks.On(w.Name)))
	}
	start := time.Now()
	for round := 1; round <= *rounds; round++ {
		loss, err := t.round(ctx)
		if err != nil {
			return err
		}
		if round == 1 || round%5 == 0 {
			fmt.Printf("round %2d: loss %.4f\n", round, loss)
		}
	}
	weights, err := Weights.Call(ctx, t.server)
	if err != nil {
		return err
	}
	fmt.Printf("%d rounds in %.2f s, with %d late gradients dropped\n", *rounds, time.Since(start).Seconds(), t.dropped)
	fmt.Printf("fitted: %.2f\ntruth:  %.2f\n", weights, truth)
	return nil
}

type trainer struct {
	node    *troupe.Node
	server  actors.Handle[*server]
	shards  []objects.Ref[shard] // one on each worker
	dropped int
}

func (t *trainer) round(ctx context.Context) (loss float64, _ error) {
	ctx, release := objects.Scope(ctx) // this round's refs end with it
	defer release()

	weights := Weights.Go(ctx, t.server)
	var gradients []objects.Ref[gradient]
	for i, w := range workers {
		in := step{Shard: t.shards[i], Weights: weights}
		if w.Name == straggler {
			in.Delay = *delay
		}
		gradients = append(gradients, Gradient.Go(ctx, t.node, in, tasks.On(w.Name)))
	}
	ready, late, err := objects.Wait(ctx, gradients, *quorum)
	if err != nil {
		return 0, err
	}
	for _, g := range late {
		g.Cancel()
	}
	t.dropped += len(late)
	return Apply.Call(ctx, t.server, ready)
}
