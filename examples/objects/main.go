// Objects sorts random numbers with actors in two other processes, and finds
// their median. The numbers are shared as objects: the driver passes only refs,
// and they outlive the node that made them.
//
//	go run ./examples/objects
package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/examples/internal/procs"
	"github.com/troupe-go/troupe/objects"
)

const count = 1_000_001

type worker struct{}

func newWorker(context.Context, struct{}) (*worker, error) { return &worker{}, nil }

// Shuffle returns a ref to the numbers from 0 to n-1. Its node owns the object.
func (*worker) Shuffle(ctx context.Context, n int) (objects.Ref[[]int], error) {
	return objects.Put(ctx, troupe.From(ctx), rand.Perm(n))
}

func (*worker) Sort(_ context.Context, numbers []int) ([]int, error) {
	slices.Sort(numbers) // its own copy: the object does not change
	return numbers, nil
}

func (*worker) Middle(_ context.Context, numbers []int) (int, error) {
	return numbers[len(numbers)/2], nil
}

var (
	Worker  = actors.Define("worker", newWorker)
	Shuffle = actors.Method(Worker, "shuffle", (*worker).Shuffle)
	Sort    = actors.Method(Worker, "sort", (*worker).Sort)
	Middle  = actors.Method(Worker, "middle", (*worker).Middle)
)

func main() { procs.Main(run) }

func run(ctx context.Context) (err error) {
	cluster, err := procs.Start(ctx, troupe.Config{Name: "driver"}, procs.Worker{Name: "maker"}, procs.Worker{Name: "sorter"})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Close()) }()
	ctx, release := objects.Scope(ctx) // every ref below ends with it
	defer release()

	maker, err := Worker.Spawn(ctx, cluster.Node, struct{}{}, actors.On("maker"))
	if err != nil {
		return err
	}
	sorter, err := Worker.Spawn(ctx, cluster.Node, struct{}{}, actors.On("sorter"))
	if err != nil {
		return err
	}
	numbers, err := Shuffle.Call(ctx, maker, count)
	if err != nil {
		return err
	}

	// Neither call waits. The numbers go straight from maker to sorter, and the
	// sorted ones stay there.
	sorted := Sort.Then(ctx, sorter, numbers)
	median, err := Middle.Then(ctx, sorter, sorted).Get(ctx)
	if err != nil {
		return err
	}
	fmt.Println("median:", median)
	sorted.Release()

	// A node that closes hands its objects over.
	if err := cluster.Process("maker").Stop(); err != nil {
		return err
	}
	return numbers.View(ctx, func(all []int) error {
		fmt.Println("after the maker closed:", len(all), "numbers, up to", slices.Max(all))
		return nil
	})
}
