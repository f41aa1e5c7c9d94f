package tasks_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/objects"
	"github.com/troupe-go/troupe/tasks"
)

var Square = tasks.Define("square", func(_ context.Context, n int) (int, error) { return n * n, nil })

// startNode starts a cluster of one.
func startNode(ctx context.Context, cfg troupe.Config) *troupe.Node {
	cfg.Name, cfg.Secret = "solo", troupe.NewSecret()
	node, err := troupe.Start(ctx, cfg)
	if err != nil {
		log.Fatal(err)
	}
	return node
}

func Example() {
	ctx := context.Background()
	node := startNode(ctx, troupe.Config{})
	defer node.Close()

	nine := Square.Go(ctx, node, 3)
	more := Square.Then(ctx, node, nine)
	fmt.Println(more.Get(ctx))
	// Output: 81 <nil>
}

var Add = tasks.Define("add", func(ctx context.Context, terms [2]objects.Ref[int]) (int, error) {
	n, err := objects.GetAll(ctx, terms[:]) // they have settled
	if err != nil {
		return 0, err
	}
	return n[0] + n[1], nil
})

// The refs in an argument are the task's dependencies.
func ExampleFunc_Go() {
	ctx := context.Background()
	node := startNode(ctx, troupe.Config{})
	defer node.Close()

	sum := Add.Go(ctx, node, [2]objects.Ref[int]{Square.Go(ctx, node, 3), Square.Go(ctx, node, 4)})
	fmt.Println(sum.Get(ctx))
	// Output: 25 <nil>
}

var Factorial = tasks.Declare[int, int]("factorial")

func init() {
	Factorial.Define(func(ctx context.Context, n int) (int, error) {
		if n == 0 {
			return 1, nil
		}
		rest, err := Factorial.Go(ctx, troupe.From(ctx), n-1).Get(ctx) // gives its CPU back
		return n * rest, err
	})
}

// A function that calls itself is declared first.
func ExampleDeclare() {
	ctx := context.Background()
	node := startNode(ctx, troupe.Config{CPUs: 1})
	defer node.Close()

	fmt.Println(Factorial.Go(ctx, node, 5).Get(ctx))
	// Output: 120 <nil>
}

var Price = tasks.Declare[string, int]("price")

func ExampleFunc_With() {
	ctx := context.Background()
	database := map[string]int{"tea": 3}
	node := startNode(ctx, troupe.Config{Serve: []troupe.Impl{
		Price.With(func(_ context.Context, item string) (int, error) { return database[item], nil }),
	}})
	defer node.Close()

	fmt.Println(Price.Go(ctx, node, "tea").Get(ctx))
	// Output: 3 <nil>
}

var Words = tasks.DefineStream("words", func(_ context.Context, text string, yield func(string) error) error {
	for word := range strings.FieldsSeq(text) {
		if err := yield(word); err != nil {
			return err
		}
	}
	return nil
})

func ExampleDefineStream() {
	ctx := context.Background()
	node := startNode(ctx, troupe.Config{})
	defer node.Close()

	for word, err := range Words.Go(ctx, node, "one by one", tasks.Window(2, 1<<20)).Values(ctx) {
		fmt.Println(word, err)
	}
	// Output:
	// one <nil>
	// by <nil>
	// one <nil>
}

func ExampleStreamFunc_Split() {
	ctx := context.Background()
	node := startNode(ctx, troupe.Config{})
	defer node.Close()

	fmt.Println(objects.GetAll(ctx, Words.Split(ctx, node, "left right", 2)))
	fmt.Println(objects.GetAll(ctx, Words.Split(ctx, node, "left right", 3)))
	// Output:
	// [left right] <nil>
	// [] task "words" on node "solo": wrong number of results: it yielded 2, and Split asked for 3
}

func ExampleNeeds() {
	ctx := context.Background()
	node := startNode(ctx, troupe.Config{
		Resources: map[string]float64{"gpu": 1}, Labels: map[string]string{"zone": "a"}, PlacementTimeout: 100 * time.Millisecond,
	})
	defer node.Close()

	fmt.Println(Square.Go(ctx, node, 2, tasks.Needs("gpu", 0.5), tasks.OnLabel("zone", "a")).Get(ctx))
	_, err := Square.Go(ctx, node, 2, tasks.Needs("gpu", 2), tasks.On("solo")).Get(ctx)
	fmt.Println(err)
	// Output:
	// 4 <nil>
	// task "square": no node can take the work: for it, "solo" has 1 of the 2 "gpu" needed: start a node that has what it needs
}

var (
	ErrBusy = troupe.DefineError("example.Busy", "busy")
	Flaky   = tasks.Define("flaky", func(ctx context.Context, failures int) (string, error) {
		run, _ := tasks.Current(ctx)
		if run.Attempt <= failures {
			return "", ErrBusy
		}
		return fmt.Sprintf("attempt %d on %s", run.Attempt, run.Node), nil
	})
)

func ExampleRetryErrors() {
	ctx := context.Background()
	node := startNode(ctx, troupe.Config{})
	defer node.Close()

	fmt.Println(Flaky.Go(ctx, node, 2, tasks.RetryErrors(5, ErrBusy), tasks.Backoff(time.Millisecond)).Get(ctx))
	// Output: attempt 3 on solo <nil>
}

func ExampleError() {
	ctx := context.Background()
	node := startNode(ctx, troupe.Config{})
	defer node.Close()

	_, err := Flaky.Go(ctx, node, 1).Get(ctx)
	if failed := new(tasks.Error); errors.As(err, &failed) {
		fmt.Println(failed.Task, failed.Node, failed.Attempt, errors.Is(err, ErrBusy))
	}
	// Output: flaky solo 1 true
}

var Forever = tasks.Define("forever", func(ctx context.Context, _ struct{}) (int, error) {
	<-ctx.Done()
	return 0, ctx.Err()
})

func ExampleTimeout() {
	ctx := context.Background()
	node := startNode(ctx, troupe.Config{})
	defer node.Close()

	_, err := Forever.Go(ctx, node, struct{}{}, tasks.Timeout(10*time.Millisecond)).Get(ctx)
	fmt.Println(errors.Is(err, context.DeadlineExceeded))
	// Output: true
}

func ExampleList() {
	ctx := context.Background()
	node := startNode(ctx, troupe.Config{})
	defer node.Close()

	first := Forever.Go(ctx, node, struct{}{})
	second := Square.Then(ctx, node, first, tasks.Label("stage", "two"))
	waiting := tasks.List(node)[1]
	fmt.Println(waiting.Name, waiting.Labels, "waits for", waiting.State)

	first.Cancel()
	_, err := second.Get(ctx)
	fmt.Println(errors.Is(err, tasks.ErrInputFailed), errors.Is(err, context.Canceled))
	// Output:
	// square map[stage:two] waits for arguments
	// true true
}

func ExampleEvents() {
	ctx := context.Background()
	node := startNode(ctx, troupe.Config{})
	defer node.Close()

	_, _ = Square.Go(ctx, node, 3).Get(ctx)
	events := tasks.Events(node)
	last := events[len(events)-1]
	fmt.Println(last.Name, last.State, last.Node)
	// Output: square finished solo
}

// Sample's result is large, so it stays where it was made, and differs from run to run.
var Sample = tasks.Define("sample", func(ctx context.Context, size int) (string, error) {
	run, _ := tasks.Current(ctx)
	return strings.Repeat(fmt.Sprint(run.Attempt), size), nil
}, tasks.AnyRun(), tasks.Retries(5))

// A result that goes with its node is made again.
func ExampleAnyRun() {
	ctx, secret := context.Background(), troupe.NewSecret()
	quiet := zerolog.Nop()
	node, _ := troupe.Start(ctx, troupe.Config{Secret: secret, Logger: &quiet, Client: true})
	defer node.Close()
	worker := troupe.Config{Secret: secret, Logger: &quiet, Join: []string{node.Addr()}}
	first, _ := troupe.Start(ctx, worker)

	refs := []objects.Ref[string]{Sample.Go(ctx, node, 1<<20)}
	_, _, _ = objects.Wait(ctx, refs, 1)
	first.Kill()
	second, _ := troupe.Start(ctx, worker)
	defer second.Close()

	sample, err := refs[0].Get(ctx)
	fmt.Printf("%.3s %v\n", sample, err)
	fmt.Println(node.Stats().Work.Rebuilt, "rebuilt,", len(tasks.Rebuilds(node)), "under way")
	// Output:
	// 222 <nil>
	// 1 rebuilt, 0 under way
}

var Whoami = tasks.Define("whoami", func(ctx context.Context, _ struct{}) (string, error) {
	run, _ := tasks.Current(ctx)
	return fmt.Sprint("attempt ", run.Attempt, " on ", run.Node), nil
})

func ExampleCurrent() {
	ctx := context.Background()
	node := startNode(ctx, troupe.Config{})
	defer node.Close()

	fmt.Println(Whoami.Go(ctx, node, struct{}{}).Get(ctx))
	// Output: attempt 1 on solo <nil>
}

var Rows = tasks.DeclareStream[string, int]("rows")

// Only a node that has the database has the code.
func ExampleDeclareStream() {
	ctx := context.Background()
	database := map[string][]int{"primes": {2, 3}}
	node := startNode(ctx, troupe.Config{Serve: []troupe.Impl{
		Rows.With(func(_ context.Context, table string, yield func(int) error) error {
			for _, row := range database[table] {
				if err := yield(row); err != nil {
					return err
				}
			}
			return nil
		}),
	}})
	defer node.Close()

	table := must(objects.Put(ctx, node, "primes"))
	for row, err := range Rows.Then(ctx, node, table).Values(ctx) {
		fmt.Println(row, err)
	}
	// Output:
	// 2 <nil>
	// 3 <nil>
}

// With Retries(0), a task runs at most once, and its result may be lost.
func ExampleNoRebuild() {
	ctx, dir := context.Background(), must(os.MkdirTemp("", "spill"))
	defer os.RemoveAll(dir)
	quiet := zerolog.Nop()
	node := startNode(ctx, troupe.Config{Logger: &quiet, ObjectMemory: 1 << 20, SpillDir: dir})
	defer node.Close()

	sample := Sample.Go(ctx, node, 2<<20, tasks.NoRebuild(), tasks.Retries(0))
	_, _, _ = objects.Wait(ctx, []objects.Ref[string]{sample}, 1)
	for _, file := range must(filepath.Glob(dir + "/*/*")) {
		os.Remove(file) // the only copy had spilled
	}

	_, err := sample.Get(ctx)
	fmt.Println(errors.Is(err, objects.ErrLost))
	// Output: true
}

type (
	petV1 struct{ Name string }
	petV2 struct{ Name, Breed string }
)

var Welcome = tasks.Define("welcome", func(_ context.Context, p petV1) (string, error) { return "hello, " + p.Name, nil },
	tasks.DropUnknownFields())

// The argument has a field that the task's version of its type lacks.
func ExampleDropUnknownFields() {
	ctx := context.Background()
	node := startNode(ctx, troupe.Config{})
	defer node.Close()

	newer := must(objects.Put(ctx, node, petV2{"Rex", "collie"}))
	pet := objects.Ref[petV1](newer) // as if a newer program had sent it
	_, err := pet.Get(ctx)
	fmt.Println(errors.Is(err, troupe.ErrMismatch))
	fmt.Println(Welcome.Then(ctx, node, pet).Get(ctx))
	// Output:
	// true
	// hello, Rex <nil>
}

// must stands in for error handling.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
