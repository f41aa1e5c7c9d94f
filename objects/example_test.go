package objects_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/objects"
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

// must stands in for error handling.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
