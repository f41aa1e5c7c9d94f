package troupe_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/rs/zerolog"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/tasks"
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

func ExampleConfigFromEnv() {
	os.Setenv("TROUPE_LABELS", "zone=a,disk=ssd")
	defer os.Unsetenv("TROUPE_LABELS")
	os.Setenv("TROUPE_OBJECT_MEMORY", "2KiB")
	defer os.Unsetenv("TROUPE_OBJECT_MEMORY")

	cfg, err := troupe.ConfigFromEnv()
	fmt.Println(cfg.Labels, cfg.ObjectMemory, err)
	// Output: map[disk:ssd zone:a] 2048 <nil>
}

// The nodes are clients of a NATS server with JetStream, and open no port.
func ExampleConfig_nats() {
	ctx := context.Background()
	dir := must(os.MkdirTemp("", "nats"))
	defer os.RemoveAll(dir)
	yours := must(server.NewServer(&server.Options{Host: "127.0.0.1", Port: -1, NoSigs: true, JetStream: true, StoreDir: dir}))
	yours.Start()
	defer yours.Shutdown()
	yours.ReadyForConnections(time.Minute)

	node := must(troupe.Start(ctx, troupe.Config{Name: "a", NATS: []string{yours.ClientURL()}, Cluster: "shop"}))
	defer node.Close()
	fmt.Printf("%v %q\n", node.Members(), node.Addr())
	// Output: [a] ""
}

var Host = tasks.Define("host", func(ctx context.Context, _ struct{}) (string, error) {
	return troupe.From(ctx).Name(), nil
})

func ExampleFrom() {
	ctx := context.Background()
	node := must(troupe.Start(ctx, troupe.Config{Name: "solo", Secret: troupe.NewSecret()}))
	defer node.Close()

	fmt.Println(Host.Go(ctx, node, struct{}{}).Get(ctx))
	// Output: solo <nil>
}

func ExampleNode_Stats() {
	ctx := context.Background()
	node := must(troupe.Start(ctx, troupe.Config{Secret: troupe.NewSecret()}))
	defer node.Close()

	must(Thing.Spawn(ctx, node, 0, actors.Named("shop")))
	fmt.Println(node.Stats().Actors.Actors, "actor")
	// Output: 1 actor
}

// Shutdown is Close with a deadline of your own.
func ExampleNode_Shutdown() {
	node := must(troupe.Start(context.Background(), troupe.Config{Secret: troupe.NewSecret()}))

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	fmt.Println(node.Shutdown(ctx))
	<-node.Done()

	_, err := Thing.Spawn(ctx, node, 0)
	fmt.Println(errors.Is(err, troupe.ErrClosed))
	// Output:
	// <nil>
	// true
}

type QuotaError struct{ Left int }

func (e *QuotaError) Error() string { return fmt.Sprintf("only %d left", e.Left) }

func init() {
	troupe.DefineErrorType[*QuotaError]("shop.quota")
	troupe.RegisterError("bufio.ErrTooLong", bufio.ErrTooLong)
}

var Order = tasks.Define("order", func(_ context.Context, n int) (int, error) {
	return 0, fmt.Errorf("ordering %d: %w", n, &QuotaError{Left: 3})
})

// An init function has called DefineErrorType[*QuotaError]("shop.quota").
func ExampleDefineErrorType() {
	ctx := context.Background()
	node := must(troupe.Start(ctx, troupe.Config{Secret: troupe.NewSecret()}))
	defer node.Close()

	_, err := Order.Go(ctx, node, 5).Get(ctx)
	if quota, ok := errors.AsType[*QuotaError](err); ok {
		fmt.Println(quota.Left)
	}
	// Output: 3
}

var Scan = tasks.Define("scan", func(context.Context, string) (int, error) { return 0, bufio.ErrTooLong })

// An init function has called RegisterError("bufio.ErrTooLong", bufio.ErrTooLong).
func ExampleRegisterError() {
	ctx := context.Background()
	node := must(troupe.Start(ctx, troupe.Config{Secret: troupe.NewSecret()}))
	defer node.Close()

	_, err := Scan.Go(ctx, node, "log").Get(ctx)
	fmt.Println(errors.Is(err, bufio.ErrTooLong))
	// Output: true
}

var Invert = tasks.Define("invert", func(_ context.Context, n int) (int, error) { return 1 / n, nil })

func ExamplePanic() {
	ctx := context.Background()
	node := must(troupe.Start(ctx, troupe.Config{Secret: troupe.NewSecret()}))
	defer node.Close()

	_, err := Invert.Go(ctx, node, 0).Get(ctx)
	if p, ok := errors.AsType[*troupe.Panic](err); ok {
		fmt.Println(p.Value) // p.Stack says where
	}
	// Output: runtime error: integer divide by zero
}

// audit sends a user's name along with all work, and prints it where the work runs.
type audit struct{ user string }

func (a audit) Send(_ context.Context, _ troupe.Operation, baggage map[string]string) {
	baggage["user"] = a.user
}

func (audit) Run(ctx context.Context, op troupe.Operation, baggage map[string]string, next func(context.Context) error) error {
	fmt.Println(op.Kind, op.Name, "for", baggage["user"])
	return next(ctx)
}

func ExampleInterceptor() {
	ctx := context.Background()
	node := must(troupe.Start(ctx, troupe.Config{Secret: troupe.NewSecret(), Interceptors: []troupe.Interceptor{audit{"ann"}}}))
	defer node.Close()

	must(Where.Call(ctx, must(Thing.Spawn(ctx, node, 0))))
	must(Invert.Go(ctx, node, 1).Get(ctx))
	// Output:
	// call thing.where for ann
	// task invert for ann
}

// must stands in for error handling.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
