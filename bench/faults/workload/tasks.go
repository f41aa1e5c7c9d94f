//go:build unix

package workload

import (
	"bytes"
	"context"
	"hash/crc64"
	"runtime"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/objects"
	"github.com/troupe-go/troupe/tasks"
)

var table = crc64.MakeTable(crc64.ECMA)

// mix makes bytes that depend on every byte of its inputs.
func mix(c recipe, inputs ...[]byte) []byte {
	for _, in := range inputs {
		c.Seed = crc64.Update(c.Seed, table, in)
	}
	return c.bytes()
}

type vertex struct {
	Recipe recipe
	Inputs []objects.Ref[[]byte]
	Child  bool // the result goes through a task of its own
	Takes  time.Duration
}

var (
	again   = tasks.Define("again", func(_ context.Context, in []byte) ([]byte, error) { return mix(recipe{Size: len(in)}, in), nil })
	combine = tasks.Define("combine", func(ctx context.Context, v vertex) ([]byte, error) {
		ctx, release := objects.Scope(ctx)
		defer release()
		inputs, err := objects.GetAll(ctx, v.Inputs)
		if err != nil {
			return nil, err
		}
		pause(ctx, v.Takes)
		if v.Child {
			return again.Go(ctx, troupe.From(ctx), mix(v.Recipe, inputs...)).Get(ctx)
		}
		return mix(v.Recipe, inputs...), nil
	})
	count     = tasks.DefineStream("count", yieldSeries)
	countSlow = actors.StreamMethod(recorderType, "count", func(_ *recorder, ctx context.Context, s series, yield func([]byte) error) error {
		return yieldSeries(ctx, s, yield)
	}, actors.Window(4, 1<<20))
	saturating = tasks.Define("saturate", func(ctx context.Context, d time.Duration) (laps int, _ error) {
		for end := time.Now().Add(d); ctx.Err() == nil && time.Now().Before(end); laps++ {
			mix(recipe{Size: 64 << 10})
		}
		return laps, nil
	})
)

// series is a stream's argument.
type series struct {
	Recipe recipe
	Items  int
}

func (s series) item(i int) []byte {
	return recipe{Seed: s.Recipe.Seed + uint64(i), Size: s.Recipe.Size}.bytes()
}

func yieldSeries(_ context.Context, s series, yield func([]byte) error) error {
	for i := range s.Items {
		if err := yield(s.item(i)); err != nil {
			return err
		}
	}
	return nil
}

// runGraph runs a random graph of tasks, and the same functions one after
// another. It reads late and releases early, so that results must be rebuilt.
func runGraph(r *round) error {
	n := 4 + r.IntN(10)
	r.start("%d tasks", n)
	first := series{r.recipe(), 3}
	refs := count.Split(r.ctx, r.node, first, first.Items)
	want := [][]byte{first.item(0), first.item(1), first.item(2)}
	for range n {
		if i := r.IntN(len(refs)); r.IntN(3) == 0 {
			refs, want = append(refs, again.Then(r.ctx, r.node, refs[i])), append(want, mix(recipe{Size: len(want[i])}, want[i]))
			continue
		}
		v := vertex{Recipe: r.recipe(), Child: r.IntN(5) == 0, Takes: r.upTo(40 * time.Millisecond)}
		var inputs [][]byte
		for range r.IntN(4) {
			i := r.IntN(len(refs))
			v.Inputs, inputs = append(v.Inputs, refs[i]), append(inputs, want[i])
		}
		result := mix(v.Recipe, inputs...)
		if v.Child {
			result = mix(recipe{Size: len(result)}, result)
		}
		refs, want = append(refs, combine.Go(r.ctx, r.node, v)), append(want, result)
	}
	kept := len(refs) - 3
	for _, ref := range refs[:kept] {
		ref.Release()
	}
	pause(r.ctx, r.upTo(time.Second))
	for i := kept; i < len(refs); i++ {
		got, err := refs[i].Get(r.ctx)
		if err != nil {
			return err
		}
		if !bytes.Equal(got, want[i]) {
			return wrong("result %d of %d differs from the sequential run's", i, len(refs))
		}
	}
	return nil
}

// readStream reads a task's or an actor's stream slowly, and sometimes leaves early.
func readStream(r *round) error {
	s, leave := series{r.recipe(), 1 + r.IntN(16)}, r.IntN(64)
	r.start("%d items of %d bytes", s.Items, s.Recipe.Size)
	var stream objects.Stream[[]byte]
	if r.IntN(3) > 0 {
		stream = count.Go(r.ctx, r.node, s, tasks.Window(4, 1<<20))
	} else {
		h, err := spawn(r, recorderType, r.anyNode())
		if err != nil {
			return err
		}
		stream = countSlow.Go(r.ctx, h, s)
	}
	i := 0
	for item, err := range stream.Values(r.ctx) {
		switch {
		case err != nil:
			return err
		case i == s.Items || !bytes.Equal(item, s.item(i)):
			return wrong("item %d is not the one that was yielded", i)
		case i == leave:
			return nil
		}
		i++
		pause(r.ctx, r.upTo(50*time.Millisecond))
	}
	if i != s.Items {
		return wrong("the stream ended after %d items with no error", i)
	}
	return nil
}

// spill puts more than the node's memory, and reads it back here and through tasks.
func spill(r *round) error {
	const size = ObjectMemory / 5
	r.start("8 x %d bytes", size)
	recipes, refs := make([]recipe, 8), make([]objects.Ref[[]byte], 8)
	for i := range refs {
		var err error
		recipes[i] = recipe{Seed: r.Uint64(), Size: size}
		if refs[i], err = objects.Put(r.ctx, r.node, recipes[i].bytes()); err != nil {
			return err
		}
	}
	pause(r.ctx, r.upTo(time.Second))
	for n, i := range r.Perm(len(refs)) {
		ref, want := refs[i], recipes[i].bytes()
		if n%4 == 0 {
			digest := recipe{Size: 16}
			ref, want = combine.Go(r.ctx, r.node, vertex{Recipe: digest, Inputs: refs[i : i+1]}, tasks.On(r.anyNode())), mix(digest, want)
		}
		got, err := ref.Get(r.ctx)
		if err != nil {
			return err
		}
		if !bytes.Equal(got, want) {
			return wrong("object %d has other bytes than were put", i)
		}
	}
	return nil
}

// Saturate runs four times as many busy tasks on a node as it has cores.
func Saturate(ctx context.Context, node *troupe.Node, d time.Duration) {
	var refs []objects.Ref[int]
	for range 4 * runtime.GOMAXPROCS(0) {
		ref := saturating.Go(ctx, node, d, tasks.On(node.Name()), tasks.Needs(tasks.CPU, 0))
		defer ref.Release()
		refs = append(refs, ref)
	}
	_, _ = objects.GetAll(ctx, refs) // they are a fault, so their own fate does not matter
}
