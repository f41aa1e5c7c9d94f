package objects_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/internal/errs"
	"github.com/troupe-go/troupe/objects"
)

type box struct {
	Data  []byte
	Inner []objects.Ref[box]
}

type (
	ref    = objects.Ref[box]
	handle = actors.Handle[*worker]
)

// spec names some bytes.
type spec struct{ Size, Seed int }

func pattern(size, seed int) []byte {
	var key [32]byte
	binary.LittleEndian.PutUint64(key[:], uint64(seed))
	data := make([]byte, size)
	_, _ = rand.NewChaCha8(key).Read(data)
	return data
}

func (s spec) verify(data []byte) error {
	if !bytes.Equal(data, pattern(s.Size, s.Seed)) {
		return fmt.Errorf("%d wrong bytes in place of %+v", len(data), s)
	}
	return nil
}

var errBroken = errs.Define("test.Broken", "broken on purpose")

// worker stands in for a task, and can keep refs.
type worker struct {
	kept    []ref
	log     []int
	onClose func()
}

func (w *worker) Close() error {
	if release(w.kept...); w.onClose != nil {
		w.onClose()
	}
	return nil
}

// order has a worker in the test's process run a function of the test's.
type order struct {
	Step   uint64
	Ref    objects.Ref[box]
	Peer   actors.Handle[*worker]
	Result spec
	self   *worker `msgpack:"-"`
}

var (
	steps    sync.Map
	lastStep atomic.Uint64
)

func step(fn func(context.Context, order) error) order {
	n := lastStep.Add(1)
	steps.Store(n, fn)
	return order{Step: n}
}

func (o order) with(r ref) order {
	o.Ref = r
	return o
}

func (w *worker) do(ctx context.Context, o order) error {
	fn, _ := steps.LoadAndDelete(o.Step)
	o.self = w
	return fn.(func(context.Context, order) error)(ctx, o)
}

var (
	Worker = actors.Define("worker", func(context.Context, int) (*worker, error) { return new(worker), nil })

	Do   = actors.Command(Worker, "do", (*worker).do)
	Make = actors.Method(Worker, "make", func(_ *worker, _ context.Context, s spec) (box, error) {
		return box{Data: pattern(s.Size, s.Seed)}, nil
	})
	// MakeAfter is Do and then Make.
	MakeAfter = actors.Method(Worker, "make-after", func(w *worker, ctx context.Context, o order) (box, error) {
		err := w.do(ctx, o)
		return box{Data: pattern(o.Result.Size, o.Result.Seed)}, err
	}, actors.Concurrent(64))
	// Own puts a value on the worker's node, and keeps its hold until Drop.
	Own = actors.Method(Worker, "own", func(w *worker, ctx context.Context, s spec) (ref, error) {
		r, err := objects.Put(ctx, troupe.From(ctx), box{Data: pattern(s.Size, s.Seed)})
		if err == nil {
			w.kept = append(w.kept, r)
		}
		return r, err
	})
	// OwnInside is like Own, with the ref inside a result of the same size.
	OwnInside = actors.Method(Worker, "own-inside", func(w *worker, ctx context.Context, s spec) (box, error) {
		r, err := objects.Put(ctx, troupe.From(ctx), box{Data: pattern(s.Size, s.Seed)})
		w.kept = append(w.kept, r)
		return box{pattern(s.Size, s.Seed+1), []ref{r}}, err
	})
	Keep = actors.Method(Worker, "keep", func(w *worker, _ context.Context, r ref) (box, error) {
		w.kept = append(w.kept, r)
		return box{Inner: []ref{r}}, nil
	})
	Kept = actors.Query(Worker, "kept", func(w *worker, _ context.Context) ([]ref, error) { return w.kept, nil })
	Drop = actors.Signal(Worker, "drop", func(w *worker, _ context.Context) error {
		w.kept[0].Release()
		w.kept = w.kept[1:]
		return nil
	})
	Forget = actors.Signal(Worker, "forget", func(w *worker, _ context.Context) error {
		w.kept = nil
		return nil
	})
	// Check reads the first ref that the worker keeps.
	Check = actors.Command(Worker, "check", func(w *worker, ctx context.Context, s spec) error {
		v, err := w.kept[0].Get(ctx)
		if err != nil {
			return err
		}
		return s.verify(v.Data)
	})
	// Note logs the length of a value, and returns the log.
	Note = actors.Method(Worker, "note", func(w *worker, _ context.Context, v box) ([]int, error) {
		w.log = append(w.log, len(v.Data))
		return w.log, nil
	})
	Grow = actors.Method(Worker, "grow", func(_ *worker, _ context.Context, v box) (box, error) {
		return box{Data: append(v.Data, 0)}, nil
	})
	Fail  = actors.Query(Worker, "fail", func(*worker, context.Context) (box, error) { return box{}, errBroken })
	Count = actors.StreamMethod(Worker, "count", func(_ *worker, _ context.Context, s spec, yield func(box) error) error {
		for i := range s.Seed {
			if err := yield(box{Data: pattern(s.Size, i)}); err != nil {
				return err
			}
		}
		return errBroken
	}, actors.Window(4, mib))
)

// gate holds up a call until it is opened.
type gate struct {
	reached, cancelled chan struct{}
	open               func()
}

// gated starts a call whose result waits for a gate.
func (w *world) gated(ctx context.Context, h handle, result spec) (ref, gate) {
	opened := make(chan struct{})
	g := gate{make(chan struct{}), make(chan struct{}), sync.OnceFunc(func() { close(opened) })}
	w.Cleanup(g.open)
	o := step(func(ctx context.Context, _ order) error {
		close(g.reached)
		select {
		case <-opened:
			return nil
		case <-ctx.Done():
			close(g.cancelled)
			return ctx.Err()
		}
	})
	o.Result = result
	return MakeAfter.Go(ctx, h, o), g
}

// closing returns a channel that is closed when a worker is.
func (w *world) closing(h handle) <-chan struct{} {
	w.Helper()
	closed := make(chan struct{})
	assert.OK(w, Do.Call(w.ctx, h, step(func(_ context.Context, o order) error {
		o.self.onClose = func() { close(closed) }
		return nil
	})))
	return closed
}
