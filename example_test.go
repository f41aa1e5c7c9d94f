package troupe_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/rs/zerolog"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
)

func ExampleStart() {
	ctx := context.Background()
	secret := troupe.NewSecret() // one user's processes on one machine can leave it out

	first, err := troupe.Start(ctx, troupe.Config{Name: "first", Secret: secret})
	if err != nil {
		log.Fatal(err)
	}
	defer first.Close()

	second, err := troupe.Start(ctx, troupe.Config{Name: "second", Secret: secret, Join: []string{first.Addr()}})
	if err != nil {
		log.Fatal(err)
	}
	defer second.Close()

	fmt.Println(second.Members())
	// Output: [first second]
}

var ErrSoldOut = troupe.DefineError("shop.sold-out", "sold out")

// Fail is a method that returns ErrSoldOut.
func ExampleDefineError() {
	ctx := context.Background()
	node := must(troupe.Start(ctx, troupe.Config{Secret: troupe.NewSecret()}))
	defer node.Close()

	err := Fail.Call(ctx, must(Thing.Spawn(ctx, node, 0)))
	fmt.Println(errors.Is(err, ErrSoldOut)) // on whichever node the actor is
	// Output: true
}

func ExampleDeadLetter() {
	ctx := context.Background()
	silent := zerolog.Nop()
	node := must(troupe.Start(ctx, troupe.Config{
		Secret: troupe.NewSecret(), Logger: &silent,
		OnDeadLetter: func(d troupe.DeadLetter) { fmt.Printf("%s, method %s: %v\n", d.Actor, d.Method, d.Err) },
	}))
	defer node.Close() // runs what is queued

	shop := must(Thing.Spawn(ctx, node, 0, actors.Named("shop")))
	if err := Fail.Tell(ctx, shop); err != nil {
		log.Fatal(err)
	}
	// Output: thing "shop", method fail: sold out
}

// must stands in for error handling.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
