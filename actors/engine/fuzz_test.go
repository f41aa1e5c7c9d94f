package engine_test

import (
	"bytes"
	"context"
	"errors"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/actors/engine"
)

// gate holds a call until the test opens it.
type gate struct{ entered, open chan struct{} }

var (
	gateType = actors.Declare[*gate, int]("gate")
	pass     = actors.Signal(gateType, "p", func(g *gate, _ context.Context) error {
		select {
		case g.entered <- struct{}{}:
		default:
		}
		<-g.open
		return nil
	})
	ping = actors.Query(gateType, "ping", func(*gate, context.Context) (string, error) { return "gate", nil })
)

// FuzzRecords puts a damaged record on a channel that has a call in progress.
// Neither node may crash or hang, and the call must settle.
func FuzzRecords(f *testing.F) {
	quiet := zerolog.Nop()
	cfg := troupe.Config{Secret: troupe.NewSecret(), Logger: &quiet, LinkTimeout: time.Minute, Lease: time.Minute}
	start := func() *troupe.Node {
		node, err := troupe.Start(f.Context(), cfg)
		if err != nil {
			f.Fatal(err)
		}
		f.Cleanup(node.Kill)
		return node
	}
	host := start()
	cfg.Join = []string{host.Addr()}
	caller := start()
	const signal = byte(engine.Signal)
	huge := append(bytes.Repeat([]byte{0xff}, 9), 1)
	for op := range engine.Ops + 1 {
		for _, body := range [][]byte{nil, {0, 0, 0}, {1, 1, 0}, {0x0f, 2, 1, 'p', signal, 9, 0xff, 0x7f}, {3, 2, 1, 'p', signal, 0xc1}, append(huge, huge...)} {
			f.Add(true, op, body)
			f.Add(false, op, body)
		}
	}
	f.Fuzz(func(t *testing.T, toHost bool, op byte, body []byte) {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		defer cancel()
		check := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		g, name := &gate{make(chan struct{}, 1), make(chan struct{})}, troupe.NewSecret()
		here, err := gateType.SpawnLocal(ctx, host, func(context.Context) (*gate, error) { return g, nil }, actors.Named(name))
		check(err)
		there, err := gateType.Lookup(ctx, caller, name)
		check(err)
		settled := make(chan error, 1)
		go func() { settled <- pass.Call(ctx, there) }()
		select {
		case <-g.entered:
		case err := <-settled:
			t.Fatalf("the call never started: %v", err)
		}
		err = engine.Inject(ctx, caller.ActorEngine(), host.ActorEngine(), here.ID(), toHost, op, body)
		close(g.open)
		check(err)
		if err := <-settled; ctx.Err() != nil {
			t.Fatalf("the call never settled: %v", err)
		}
		if _, err := ping.Call(ctx, here); err != nil && !errors.Is(err, actors.ErrDied) {
			t.Fatalf("the actor neither answers nor is dead: %v", err)
		}
		check(here.Stop(ctx))
	})
}
