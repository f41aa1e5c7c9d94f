package actors_test

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
)

type counter struct{ n int }

var ErrNegative = troupe.DefineError("counter.negative", "a counter only goes up")

func newCounter(_ context.Context, start int) (*counter, error) { return &counter{start}, nil }

func (c *counter) Increase(_ context.Context, by int) (int, error) {
	if by < 0 {
		return 0, fmt.Errorf("adding %d: %w", by, ErrNegative)
	}
	c.n += by
	return c.n, nil
}

func (c *counter) Value(context.Context) (int, error) { return c.n, nil }

func (c *counter) PourInto(ctx context.Context, other actors.Handle[*counter]) error {
	_, err := Increase.Call(ctx, other, c.n)
	return err
}

var (
	Counter  = actors.Define("counter", newCounter)
	Increase = actors.Method(Counter, "increase", (*counter).Increase)
	Value    = actors.Query(Counter, "value", (*counter).Value, actors.Concurrent(8))
	PourInto = actors.Command(Counter, "pour into", (*counter).PourInto)
)

// twoNodes starts what would usually be two processes. The examples use must in
// place of error handling.
func twoNodes(ctx context.Context, serve ...troupe.Impl) (first, second *troupe.Node, closeBoth func()) {
	secret := troupe.NewSecret()
	first = must(troupe.Start(ctx, troupe.Config{Name: "first", Secret: secret}))
	second = must(troupe.Start(ctx, troupe.Config{Name: "second", Secret: secret, Join: []string{first.Addr()}, Serve: serve}))
	return first, second, func() { second.Close(); first.Close() }
}

func Example() {
	ctx := context.Background()
	first, second, closeBoth := twoNodes(ctx)
	defer closeBoth()

	must(Counter.Spawn(ctx, first, 40, actors.Named("hits")))

	hits := must(Counter.Lookup(ctx, second, "hits"))
	fmt.Println(Increase.Call(ctx, hits, 2))
	// Output: 42 <nil>
}

func ExampleOp_Tell() {
	ctx := context.Background()
	first, _, closeBoth := twoNodes(ctx)
	defer closeBoth()

	h := must(Counter.Spawn(ctx, first, 0, actors.On("second")))
	for range 1000 {
		if err := Increase.Tell(ctx, h, 1); err != nil {
			panic(err)
		}
	}
	fmt.Println(Value.Call(ctx, h)) // runs after all of them
	// Output: 1000 <nil>
}

func ExampleOp_Call_errors() {
	ctx := context.Background()
	first, _, closeBoth := twoNodes(ctx)
	defer closeBoth()

	h := must(Counter.Spawn(ctx, first, 0, actors.On("second")))
	_, err := Increase.Call(ctx, h, -1)
	fmt.Println(err, errors.Is(err, ErrNegative))
	// Output: adding -1: a counter only goes up true
}

func ExampleType_GetOrSpawn() {
	ctx := context.Background()
	first, second, closeBoth := twoNodes(ctx)
	defer closeBoth()

	a := must(Counter.GetOrSpawn(ctx, first, "visits", 1))
	b := must(Counter.GetOrSpawn(ctx, second, "visits", 100))
	fmt.Println(a.ID() == b.ID(), must(Value.Call(ctx, b)))
	// Output: true 1
}

func ExampleType_SpawnLocal() {
	ctx := context.Background()
	first, second, closeBoth := twoNodes(ctx)
	defer closeBoth()

	source := strings.NewReader("7") // cannot be sent
	must(Counter.SpawnLocal(ctx, first, func(context.Context) (*counter, error) {
		c := &counter{}
		_, err := fmt.Fscan(source, &c.n)
		return c, err
	}, actors.Named("read")))

	fmt.Println(Value.Call(ctx, must(Counter.Lookup(ctx, second, "read"))))
	// Output: 7 <nil>
}

type priceList struct{ cents map[string]int }

var (
	Prices = actors.Declare[*priceList, struct{}]("prices")
	Price  = actors.Method(Prices, "price", func(p *priceList, _ context.Context, item string) (int, error) { return p.cents[item], nil })
)

// Only the second node has the database, so the actor starts there.
func ExampleType_With() {
	ctx := context.Background()
	database := map[string]int{"tea": 250}
	first, _, closeBoth := twoNodes(ctx, Prices.With(func(context.Context, struct{}) (*priceList, error) {
		return &priceList{database}, nil
	}))
	defer closeBoth()

	h := must(Prices.Spawn(ctx, first, struct{}{}))
	fmt.Println(Price.Call(ctx, h, "tea"))
	// Output: 250 <nil>
}

// A handle may be sent in a message.
func ExampleHandle() {
	ctx := context.Background()
	first, _, closeBoth := twoNodes(ctx)
	defer closeBoth()

	total := must(Counter.Spawn(ctx, first, 1))
	part := must(Counter.Spawn(ctx, first, 2, actors.On("second")))
	fmt.Println(PourInto.Call(ctx, part, total))
	fmt.Println(Value.Call(ctx, total))
	// Output:
	// <nil>
	// 3 <nil>
}

func ExampleHandle_Stop() {
	ctx := context.Background()
	first, _, closeBoth := twoNodes(ctx)
	defer closeBoth()

	h := must(Counter.Spawn(ctx, first, 0))
	fmt.Println(h.Stop(ctx))
	_, err := Value.Call(ctx, h)
	fmt.Println(errors.Is(err, actors.ErrDied), errors.Is(err, actors.ErrNotDelivered))
	// Output:
	// <nil>
	// true true
}

// must stands in for error handling.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
