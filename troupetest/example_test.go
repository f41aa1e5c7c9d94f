package troupetest_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/objects"
	"github.com/troupe-go/troupe/troupetest"
)

type tally struct{ n int }

var (
	Tally = actors.Define("tally", func(context.Context, int) (*tally, error) { return &tally{}, nil })
	Mark  = actors.Query(Tally, "mark", func(t *tally, _ context.Context) (int, error) { t.n++; return t.n, nil })
)

// asTest runs the body of a test once. An example has no *testing.T of its own.
func asTest(body func(t testing.TB)) {
	var t testing.TB
	testing.Benchmark(func(b *testing.B) { t = b; body(b); b.SkipNow() })
	if t.Failed() {
		fmt.Println("the test failed")
	}
}

// markedOnN1 starts an actor on the second node, and calls it once from the first.
func markedOnN1(t testing.TB, c *troupetest.Cluster) actors.Handle[*tally] {
	h, err := Tally.Spawn(t.Context(), c.Node(0), 0, actors.On("n1"))
	if err == nil {
		_, err = Mark.Call(t.Context(), h)
	}
	if err != nil {
		t.Fatal(err)
	}
	return h
}

func ExampleStart() {
	asTest(func(t testing.TB) {
		c := troupetest.Start(t, 2)
		fmt.Println(c.Add().Members())
	})
	// Output: [n0 n1 n2]
}

func ExampleExternal() {
	asTest(func(t testing.TB) {
		c := troupetest.Start(t, 2, troupetest.External())
		fmt.Println(Mark.Call(t.Context(), markedOnN1(t, c)))
	})
	// Output: 2 <nil>
}

func ExampleDurable() {
	asTest(func(t testing.TB) {
		c := troupetest.Start(t, 1, troupetest.Durable())
		ref, err := objects.Put(t.Context(), c.Node(0), "kept", objects.Durable())
		defer ref.Release()
		fmt.Println(err)
	})
	// Output: <nil>
}

func ExampleCluster_Kill() {
	asTest(func(t testing.TB) {
		c := troupetest.Start(t, 2, troupetest.Configure(func(i int, cfg *troupe.Config) {
			if i == 1 {
				cfg.Lease = 500 * time.Millisecond
			}
		}))
		c.Kill(c.Node(1))
		troupetest.Eventually(t, "n1 is declared dead", func() bool { return len(c.Node(0).Members()) == 1 })
		fmt.Println(c.Node(0).Members())
	})
	// Output: [n0]
}

func ExampleCluster_Cut() {
	asTest(func(t testing.TB) {
		c := troupetest.Start(t, 2)
		h := markedOnN1(t, c)

		c.Cut(c.Node(1))
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		defer cancel()
		_, err := Mark.Call(ctx, h)
		fmt.Println(errors.Is(err, context.DeadlineExceeded))

		c.Heal(c.Node(1))
		_, err = Mark.Call(t.Context(), h)
		fmt.Println(err)
	})
	// Output:
	// true
	// <nil>
}

// A broken socket loses no message and repeats none.
func ExampleCluster_Disconnect() {
	asTest(func(t testing.TB) {
		c := troupetest.Start(t, 2)
		h := markedOnN1(t, c)
		c.Disconnect(c.Node(1))
		fmt.Println(Mark.Call(t.Context(), h))
	})
	// Output: 2 <nil>
}

func ExampleCluster_Await() {
	asTest(func(t testing.TB) {
		c := troupetest.Start(t, 2)
		markedOnN1(t, c).Release()
		c.Await(c.Node(1), "the actor has stopped", func(s troupe.Stats) bool { return s.Actors.Actors == 0 })
		fmt.Println(c.Node(1).Stats().Actors.Actors)
	})
	// Output: 0
}

// A node that the test starts itself can join. Env has the same settings, for a process.
func ExampleCluster_Config() {
	asTest(func(t testing.TB) {
		cfg := troupetest.Start(t, 1).Config()
		cfg.Name = "own"
		node, err := troupe.Start(t.Context(), cfg)
		if err != nil {
			t.Fatal(err)
		}
		defer node.Close()
		fmt.Println(node.Members())
	})
	// Output: [n0 own]
}

func ExampleLeftovers() {
	asTest(func(t testing.TB) {
		node := troupetest.Start(t, 1).Node(0)
		ref, _ := objects.Put(t.Context(), node, 7)
		fmt.Println(troupetest.Leftovers(node))
		ref.Release()
		fmt.Println(troupetest.Leftovers(node))
	})
	// Output:
	// map[owned objects:1]
	// map[]
}

func linger(until chan struct{}) { <-until }

// A goroutine that outlasts the test would otherwise fail it.
func ExampleIgnoreGoroutines() {
	later := make(chan struct{})
	defer close(later)
	asTest(func(t testing.TB) {
		c := troupetest.Start(t, 1, troupetest.IgnoreGoroutines("troupetest_test.linger"))
		go linger(later)
		fmt.Println(len(c.Nodes()), "node")
	})
	// Output: 1 node
}
