package state_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/rs/zerolog"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/objects"
	"github.com/troupe-go/troupe/state"
	"github.com/troupe-go/troupe/tasks"
)

func ExampleActors() {
	ctx := context.Background()
	node := must(troupe.Start(ctx, troupe.Config{Name: "alpha", Secret: troupe.NewSecret()}))
	defer node.Close()
	for _, name := range []string{"page hits", "misses", "cache hits"} {
		must(Counter.Spawn(ctx, node, "", actors.Named(name)))
	}

	page := must(state.Actors(ctx, node, state.Query{Match: "hits"}))
	for _, a := range page.Rows {
		fmt.Println(a.Name, "on", a.Node)
	}
	// Output:
	// cache hits on alpha
	// page hits on alpha
}

func ExampleCall() {
	ctx := context.Background()
	node := must(troupe.Start(ctx, troupe.Config{Secret: troupe.NewSecret()}))
	defer node.Close()
	must(Counter.Spawn(ctx, node, "", actors.Named("hits")))

	result, err := state.Call(ctx, node, "hits", "add", []byte(`{"By": 3}`))
	fmt.Println(string(result), err)
	// Output: 3 <nil>
}

// startAlpha starts a cluster of one that prints no logs.
func startAlpha(ctx context.Context) *troupe.Node {
	quiet := zerolog.Nop()
	return must(troupe.Start(ctx, troupe.Config{Name: "alpha", Secret: troupe.NewSecret(), CPUs: 2, Logger: &quiet}))
}

func ExampleNodes() {
	ctx := context.Background()
	node := startAlpha(ctx)
	defer node.Close()

	for _, n := range must(state.Nodes(ctx, node)) {
		fmt.Println(n.Name, "has", n.CPUs, "CPUs")
	}
	// Output: alpha has 2 CPUs
}

func ExampleSelf() {
	node := startAlpha(context.Background())
	fmt.Println(state.Self(node).Name, state.Ready(node))
	node.Close()
	fmt.Println(state.Ready(node))
	// Output:
	// alpha true
	// false
}

func ExampleTasks() {
	ctx := context.Background()
	node := startAlpha(ctx)
	defer node.Close()
	stuck := Square.Go(ctx, node, 3, tasks.Needs("gpu", 1))
	defer stuck.Cancel()

	for _, t := range must(state.Tasks(ctx, node, state.Query{})).Rows {
		fmt.Println(t.Name, "waits for", t.State) // t.Why says more
	}
	fmt.Println(must(state.Rebuilds(ctx, node, state.Query{})).Total, "rebuilds")
	// Output:
	// square waits for resources
	// 0 rebuilds
}

func ExampleEvents() {
	ctx := context.Background()
	node := startAlpha(ctx)
	defer node.Close()
	must(Square.Go(ctx, node, 3).Get(ctx))

	latest := must(state.Events(ctx, node, state.Query{Limit: 1})).Rows[0]
	fmt.Println(latest.Name, latest.State, "on", latest.Node)
	// Output: square finished on alpha
}

func ExampleObjects() {
	ctx := context.Background()
	node := startAlpha(ctx)
	defer node.Close()
	defer must(objects.Put(ctx, node, make([]byte, 1<<20))).Release()

	for _, o := range must(state.Objects(ctx, node, state.Query{})).Rows {
		fmt.Println(o.Size>>20, "MiB,", o.State, "on", o.Places) // o.Site is the line that made it
	}
	// Output: 1 MiB, ready on [alpha]
}

func ExampleLineage() {
	ctx, release := objects.Scope(context.Background())
	defer release()
	node := startAlpha(ctx)
	defer node.Close()
	grown := Grow.Then(ctx, node, must(objects.Put(ctx, node, []byte("seed"))))
	must(grown.Get(ctx))

	for _, a := range must(state.Lineage(ctx, node, grown.ID().String())) {
		fmt.Printf("made by %q, rebuildable: %v\n", a.Maker, a.Rebuildable)
	}
	// Output:
	// made by "grow", rebuildable: true
	// made by "", rebuildable: false
}

func ExampleFailures() {
	ctx := context.Background()
	node := startAlpha(ctx)
	defer node.Close()
	h := must(Counter.Spawn(ctx, node, ""))
	_ = Refuse.Tell(ctx, h, "not today")
	must(Total.Call(ctx, h)) // runs after it

	for _, f := range must(state.Failures(ctx, node, state.Query{})).Rows {
		fmt.Printf("%s: %s\n", f.Kind, f.Error)
	}
	// Output: dead letter: not today
}

func ExampleStop() {
	ctx := context.Background()
	node := startAlpha(ctx)
	defer node.Close()
	h := must(Counter.Spawn(ctx, node, "", actors.Named("hits")))

	fmt.Println(state.Stop(ctx, node, "hits", false))
	_, err := Total.Call(ctx, h)
	fmt.Println(errors.Is(err, actors.ErrDied))
	// Output:
	// <nil>
	// true
}

func ExampleDrain() {
	ctx, secret := context.Background(), troupe.NewSecret()
	alpha := must(troupe.Start(ctx, troupe.Config{Name: "alpha", Secret: secret}))
	defer alpha.Close()
	beta := must(troupe.Start(ctx, troupe.Config{Name: "beta", Secret: secret, Join: []string{alpha.Addr()}}))

	fmt.Println(state.Drain(ctx, beta, "beta")) // any node may ask
	<-beta.Done()                               // its program now exits
	// Output: <nil>
}
