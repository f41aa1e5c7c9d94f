package actors_test

import (
	"context"
	"fmt"
	"os"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
)

type wallet struct{ Cents int }

var (
	Wallet = actors.Define("wallet", func(ctx context.Context, _ string) (*wallet, error) {
		w := &wallet{}
		return w, actors.Persist(ctx, w)
	})
	Pay   = actors.Method(Wallet, "pay", func(w *wallet, _ context.Context, cents int) (int, error) { w.Cents += cents; return w.Cents, nil })
	Empty = actors.Signal(Wallet, "empty", func(_ *wallet, ctx context.Context) error { return actors.DeleteState(ctx) })
)

// startOn starts a node whose control store is in dir.
func startOn(ctx context.Context, dir string) *troupe.Node {
	return must(troupe.Start(ctx, troupe.Config{Secret: troupe.NewSecret(), DataDir: dir}))
}

func ExamplePersist() {
	ctx, dir := context.Background(), must(os.MkdirTemp("", "wallets"))
	defer os.RemoveAll(dir)

	for range 2 { // runs of the program
		node := startOn(ctx, dir)
		fmt.Println(Pay.Call(ctx, actors.Keyed(Wallet, node, "ann"), 100))
		node.Close()
	}
	// Output:
	// 100 <nil>
	// 200 <nil>
}

func ExampleDeleteState() {
	ctx, dir := context.Background(), must(os.MkdirTemp("", "wallets"))
	defer os.RemoveAll(dir)
	node := startOn(ctx, dir)
	defer node.Close()

	ann := actors.Keyed(Wallet, node, "ann")
	must(Pay.Call(ctx, ann, 100))
	fmt.Println(Empty.Call(ctx, ann), ann.Stop(ctx))
	fmt.Println(Pay.Call(ctx, ann, 1))
	// Output:
	// <nil> <nil>
	// 1 <nil>
}

func ExampleMigrate() {
	ctx, dir := context.Background(), must(os.MkdirTemp("", "wallets"))
	defer os.RemoveAll(dir)
	node := startOn(ctx, dir)
	defer node.Close()

	// An earlier release saved whole dollars.
	type walletV1 struct{ Dollars int }
	old := must(Wallet.SpawnLocal(ctx, node, func(ctx context.Context) (*wallet, error) {
		return &wallet{}, actors.Persist(ctx, &walletV1{Dollars: 3})
	}, actors.Named("ann")))
	fmt.Println(old.Stop(ctx))

	h := must(Wallet.SpawnLocal(ctx, node, func(ctx context.Context) (*wallet, error) {
		w := &wallet{}
		return w, actors.Persist(ctx, w, actors.Migrate(1, func(old walletV1) (wallet, error) {
			return wallet{Cents: 100 * old.Dollars}, nil
		}))
	}, actors.Named("ann")))
	fmt.Println(Pay.Call(ctx, h, 1))
	// Output:
	// <nil>
	// 301 <nil>
}
