package actors_test

import (
	"bytes"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/internal/assert"
)

// puppet is the actor of most tests. Its state has no lock, so the race
// detector sees turns that overlap.
type puppet struct {
	sum     int
	next    map[int]int // the Seq due from each sender
	onClose func() error
}

type handle = actors.Handle[*puppet]

// step stands for a closure of the test's, which a puppet in the same process
// can be asked to run. The zero step does nothing.
type step int64

var (
	steps    sync.Map
	lastStep atomic.Int64
)

func do(fn func(context.Context, *puppet) error) step {
	s := step(lastStep.Add(1))
	steps.Store(s, fn)
	return s
}

func failWith(err error) step { return do(func(context.Context, *puppet) error { return err }) }

func (p *puppet) do(ctx context.Context, s step) error {
	if fn, ok := steps.Load(s); ok {
		return fn.(func(context.Context, *puppet) error)(ctx, p)
	}
	return nil
}

func (p *puppet) Close() error {
	if p.onClose == nil {
		return nil
	}
	return p.onClose()
}

// numbered is one of a sender's series of messages.
type numbered struct {
	Sender, Seq int
	Load        []byte
}

// record fails unless each sender's messages come once each and in order.
func (p *puppet) record(_ context.Context, m numbered) (numbered, error) {
	if due := p.next[m.Sender]; m.Seq != due {
		return m, fmt.Errorf("sender %d: message %d came when %d was due", m.Sender, m.Seq, due)
	}
	p.next[m.Sender]++
	p.sum++
	return m, nil
}

var (
	Puppet = actors.Define("puppet", func(ctx context.Context, s step) (*puppet, error) {
		p := &puppet{next: map[int]int{}}
		return p, p.do(ctx, s)
	})
	Do     = actors.Command(Puppet, "do", (*puppet).do)
	DoTwo  = actors.Command(Puppet, "do two", (*puppet).do, actors.Concurrent(2))
	Record = actors.Method(Puppet, "record", (*puppet).record)
	Add    = actors.Method(Puppet, "add", func(p *puppet, _ context.Context, n int) (int, error) { p.sum += n; return p.sum, nil })
	Reset  = actors.Signal(Puppet, "reset", func(p *puppet, _ context.Context) error { p.sum = 0; return nil })
	Where  = actors.Query(Puppet, "where", func(_ *puppet, ctx context.Context) (string, error) { return troupe.From(ctx).Name(), nil })
	Hang   = actors.Signal(Puppet, "hang", func(_ *puppet, ctx context.Context) error { <-ctx.Done(); return ctx.Err() })

	errSoldOut = troupe.DefineError("test.sold-out", "sold out")
)

func echo[T any](name string, opts ...actors.Option) *actors.Op[*puppet, T, T] {
	return actors.Method(Puppet, name, func(_ *puppet, _ context.Context, v T) (T, error) { return v, nil }, opts...)
}

// record calls Record, and checks that the reply is the one to this call.
func record(ctx context.Context, h handle, m numbered) error {
	got, err := Record.Call(ctx, h, m)
	if err == nil && (got.Sender != m.Sender || got.Seq != m.Seq || !bytes.Equal(got.Load, m.Load)) {
		err = fmt.Errorf("call %d of sender %d got the reply to %d of %d, with %d bytes for %d",
			m.Seq, m.Sender, got.Seq, got.Sender, len(got.Load), len(m.Load))
	}
	return err
}

var large = assert.Noise(1<<20 + 4321) // past NATS's largest payload

// load is nothing for most messages, and large for one in every.
func load(i, every int) []byte {
	if i%every == every-1 {
		return large
	}
	return nil
}

// gate holds turns, whatever their context says, until the test opens it or ends.
type gate struct {
	reached chan context.Context // one for each turn that has come to it
	opened  chan struct{}
	open    func()
}

func newGate(t *testing.T) *gate {
	g := &gate{reached: make(chan context.Context, 1024), opened: make(chan struct{})}
	g.open = sync.OnceFunc(func() { close(g.opened) })
	t.Cleanup(g.open)
	return g
}

func (g *gate) pass(ctx context.Context) {
	g.reached <- ctx
	<-g.opened
}

// step waits at the gate, and then returns result.
func (g *gate) step(result error) step {
	return do(func(ctx context.Context, _ *puppet) error { g.pass(ctx); return result })
}

// closings records the puppet's total each time that it is closed.
func (w *world) closings(t *testing.T, h handle) chan int {
	t.Helper()
	sums := make(chan int, 8)
	assert.OK(t, Do.Call(w.ctx, h, do(func(_ context.Context, p *puppet) error {
		p.onClose = func() error { sums <- p.sum; return nil }
		return nil
	})))
	return sums
}
