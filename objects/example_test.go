package objects_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/objects"
	"github.com/troupe-go/troupe/tasks"
)

type squarer struct{}

var (
	Squarer = actors.Define("squarer", func(context.Context, struct{}) (*squarer, error) { return new(squarer), nil })
	Square  = actors.Method(Squarer, "square", func(_ *squarer, _ context.Context, n int) (int, error) { return n * n, nil })
)

// startNode starts a cluster of one.
func startNode(ctx context.Context) *troupe.Node {
	node, err := troupe.Start(ctx, troupe.Config{Secret: troupe.NewSecret()})
	if err != nil {
		log.Fatal(err)
	}
	return node
}

func ExamplePut() {
	ctx := context.Background()
	node := startNode(ctx)
	defer node.Close()

	words, _ := objects.Put(ctx, node, []string{"put", "once"})
	fmt.Println(words.Get(ctx))

	words.Release()
	_, err := words.Get(ctx)
	fmt.Println(errors.Is(err, objects.ErrReleased))
	// Output:
	// [put once] <nil>
	// true
}

func ExampleRef_View() {
	ctx := context.Background()
	node := startNode(ctx)
	defer node.Close()

	weights, _ := objects.Put(ctx, node, make([]float64, 1_000_000))
	defer weights.Release()
	_ = weights.View(ctx, func(w []float64) error {
		fmt.Println(len(w), "numbers, read in place")
		return nil
	})
	// Output: 1000000 numbers, read in place
}

func ExampleScope() {
	ctx := context.Background()
	node := startNode(ctx)
	defer node.Close()

	scoped, release := objects.Scope(ctx)
	draft, _ := objects.Put(scoped, node, "kept")
	kept := draft.Clone()
	defer kept.Release()
	release()

	_, err := draft.Get(ctx)
	fmt.Println(errors.Is(err, objects.ErrReleased))
	fmt.Println(kept.Get(ctx))
	// Output:
	// true
	// kept <nil>
}

func ExampleGetAll() {
	ctx, release := objects.Scope(context.Background())
	defer release()
	node := startNode(ctx)
	defer node.Close()
	h, _ := Squarer.Spawn(ctx, node, struct{}{})

	nine := Square.Go(ctx, h, 3)
	fmt.Println(objects.GetAll(ctx, []objects.Ref[int]{nine, Square.Then(ctx, h, nine)}))
	// Output: [9 81] <nil>
}

func ExampleAsCompleted() {
	ctx, release := objects.Scope(context.Background())
	defer release()
	node := startNode(ctx)
	defer node.Close()
	h, _ := Squarer.Spawn(ctx, node, struct{}{})

	refs := []objects.Ref[int]{Square.Go(ctx, h, 2), Square.Go(ctx, h, 3)}
	for i := range objects.AsCompleted(ctx, refs) {
		fmt.Println(refs[i].Get(ctx))
	}
	// Unordered output:
	// 4 <nil>
	// 9 <nil>
}

// Stuck runs until it is cancelled.
var Stuck = tasks.Define("stuck", func(ctx context.Context, _ struct{}) (int, error) {
	<-ctx.Done()
	return 0, ctx.Err()
}, tasks.Needs(tasks.CPU, 0))

func ExampleWait() {
	ctx := context.Background()
	node := startNode(ctx)
	defer node.Close()
	h, _ := Squarer.Spawn(ctx, node, struct{}{})

	ready, rest, _ := objects.Wait(ctx, []objects.Ref[int]{Stuck.Go(ctx, node, struct{}{}), Square.Go(ctx, h, 3)}, 1)
	fmt.Println(ready[0].Get(ctx))

	rest[0].Cancel()
	_, err := rest[0].Get(ctx)
	fmt.Println(errors.Is(err, context.Canceled))
	// Output:
	// 9 <nil>
	// true
}

func ExampleRef_OnSettled() {
	ctx := context.Background()
	node := startNode(ctx)
	defer node.Close()
	h, _ := Squarer.Spawn(ctx, node, struct{}{})

	nine, results := Square.Go(ctx, h, 3), make(chan int)
	nine.OnSettled(func() { results <- must(nine.Get(ctx)) })
	fmt.Println(<-results)
	// Output: 9
}

// Ignore takes a ref that it does not read.
var Ignore = tasks.Define("ignore", func(context.Context, objects.Lazy[int]) (string, error) { return "did not wait", nil })

func ExampleLazy() {
	ctx := context.Background()
	node := startNode(ctx)
	defer node.Close()

	never := Stuck.Go(ctx, node, struct{}{})
	defer never.Cancel()
	fmt.Println(Ignore.Go(ctx, node, objects.Lazy[int]{Ref: never}).Get(ctx))
	// Output: did not wait <nil>
}

// Naturals yields numbers until its reader leaves.
var Naturals = tasks.DefineStream("naturals", func(_ context.Context, n int, yield func(int) error) error {
	for ; ; n++ {
		if err := yield(n); err != nil {
			return err
		}
	}
})

func ExampleStream_Values() {
	ctx := context.Background()
	node := startNode(ctx)
	defer node.Close()

	for n, err := range Naturals.Go(ctx, node, 1).Values(ctx) {
		if err != nil || n > 2 {
			break // cancels the task
		}
		fmt.Println(n)
	}
	// Output:
	// 1
	// 2
}

// Items can be passed on without being fetched.
func ExampleStream_Refs() {
	ctx := context.Background()
	node := startNode(ctx)
	defer node.Close()
	h, _ := Squarer.Spawn(ctx, node, struct{}{})

	for item, err := range Naturals.Go(ctx, node, 7).Refs(ctx) {
		if err == nil {
			fmt.Println(Square.Then(ctx, h, item).Get(ctx))
		}
		break
	}
	// Output: 49 <nil>
}

func ExampleDurable() {
	ctx, dir := context.Background(), must(os.MkdirTemp("", "objects"))
	defer os.RemoveAll(dir)
	node := must(troupe.Start(ctx, troupe.Config{Secret: troupe.NewSecret(), DataDir: dir}))
	defer node.Close()

	model := must(objects.Put(ctx, node, []float64{0.5, 2}, objects.Durable()))
	fmt.Println(model.Get(ctx))
	fmt.Println(model.Delete(ctx)) // Release would leave it in the store
	// Output:
	// [0.5 2] <nil>
	// <nil>
}

// Values past Config.ObjectMemory go to disk, and are read like any other.
func Example_spilling() {
	ctx, dir := context.Background(), must(os.MkdirTemp("", "spill"))
	defer os.RemoveAll(dir)
	node := must(troupe.Start(ctx, troupe.Config{Secret: troupe.NewSecret(), ObjectMemory: 1 << 20, SpillDir: dir}))
	defer node.Close()

	large := must(objects.Put(ctx, node, make([]byte, 2<<20)))
	defer large.Release()
	fmt.Println(node.Stats().Objects.Store.Files, "file,", len(must(large.Get(ctx))), "bytes")
	// Output: 1 file, 2097152 bytes
}

// must stands in for error handling.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
