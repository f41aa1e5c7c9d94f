//go:build unix

package versiontest

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/objects"
	"github.com/troupe-go/troupe/tasks"
)

// show stands for a value in a form that both releases have.
func show(v any) string {
	text := assert.Must(json.Marshal(v))
	if len(text) > 200 {
		return fmt.Sprintf("%x", sha256.Sum256(text))
	}
	return string(text)
}

type shown struct{ text string }

// ends is every way in which a T enters or leaves a node. Those that take one
// show it, and those that give one give the same sample.
type ends[T any] struct {
	plain      *actors.Type[*shown, int]
	made       *actors.Type[*shown, T]
	madeFrom   *actors.QueryOp[*shown, string]
	take       *actors.Op[*shown, T, string]
	give       *actors.QueryOp[*shown, T]
	takeStream *actors.StreamOp[*shown, T, string]
	giveStream *actors.StreamOp[*shown, int, T]
	takeTask   *tasks.Func[T, string]
	giveTask   *tasks.Func[int, T]
	takeItems  *tasks.StreamFunc[T, string]
	giveItems  *tasks.StreamFunc[int, T]
	get, view  *tasks.Func[objects.Ref[T], string]
	put        *tasks.Func[bool, objects.Ref[T]]
}

func defineEnds[T any](name string, sample T, lenient bool) *ends[T] {
	var ao []actors.Option
	var to []tasks.Option
	if lenient {
		ao, to = append(ao, actors.DropUnknownFields()), append(to, tasks.DropUnknownFields())
	}
	e := &ends[T]{
		plain: actors.Define(name, func(context.Context, int) (*shown, error) { return &shown{}, nil }, ao...),
		made:  actors.Define(name+" made", func(_ context.Context, v T) (*shown, error) { return &shown{show(v)}, nil }, ao...),
	}
	take := func(_ context.Context, v T) (string, error) { return show(v), nil }
	give := func(context.Context, int) (T, error) { return sample, nil }
	takeItems := func(_ context.Context, v T, yield func(string) error) error { return yield(show(v)) }
	giveItems := func(_ context.Context, _ int, yield func(T) error) error { return yield(sample) }

	e.madeFrom = actors.Query(e.made, "from", func(s *shown, _ context.Context) (string, error) { return s.text, nil })
	e.take = actors.Method(e.plain, "take", func(_ *shown, ctx context.Context, v T) (string, error) { return take(ctx, v) })
	e.give = actors.Query(e.plain, "give", func(*shown, context.Context) (T, error) { return sample, nil })
	e.takeStream = actors.StreamMethod(e.plain, "take stream", func(_ *shown, ctx context.Context, v T, yield func(string) error) error {
		return takeItems(ctx, v, yield)
	})
	e.giveStream = actors.StreamMethod(e.plain, "give stream", func(_ *shown, ctx context.Context, n int, yield func(T) error) error {
		return giveItems(ctx, n, yield)
	})
	e.takeTask, e.giveTask = tasks.Define(name+" take", take, to...), tasks.Define(name+" give", give, to...)
	e.takeItems, e.giveItems = tasks.DefineStream(name+" take items", takeItems, to...), tasks.DefineStream(name+" give items", giveItems, to...)
	e.get = tasks.Define(name+" get", func(ctx context.Context, r objects.Ref[T]) (string, error) { return showing(r.Get(ctx)) })
	e.view = tasks.Define(name+" view", view[T])
	e.put = tasks.Define(name+" put", func(ctx context.Context, durable bool) (objects.Ref[T], error) {
		if durable {
			return objects.Put(ctx, troupe.From(ctx), sample, objects.Durable())
		}
		return objects.Put(ctx, troupe.From(ctx), sample)
	})
	return e
}

func showing[T any](v T, err error) (string, error) { return show(v), err }

func view[T any](ctx context.Context, r objects.Ref[T]) (text string, err error) {
	err = r.View(ctx, func(v T) error {
		text = show(v)
		return nil
	})
	return text, err
}

// only returns the one item of a stream, or its error.
func only[T any](ctx context.Context, s objects.Stream[T]) (item T, err error) {
	n := 0
	for item, err = range s.Values(ctx) {
		n++
	}
	if n != 1 {
		return item, fmt.Errorf("the stream gave %d things, the last with the error %w", n, err)
	}
	return item, err
}

// seen takes what the receiver saw of a value that went one way. Where ofObject
// is set, no definition has a say in how it is read.
type seen func(way string, ofObject bool) func(text string, err error)

var (
	actorThere = actors.On("theirs")
	taskThere  = tasks.On("theirs")
)

// send has v go to the other release in every way.
func (e *ends[T]) send(ctx context.Context, here *troupe.Node, v T, saw seen) {
	h := assert.Must(e.plain.Spawn(ctx, here, 0, actorThere))
	defer h.Release()
	ref, durable := assert.Must(objects.Put(ctx, here, v)), assert.Must(objects.Put(ctx, here, v, objects.Durable()))
	saw("Call", false)(e.take.Call(ctx, h, v))
	saw("a method's Go", false)(e.take.Go(ctx, h, v).Get(ctx))
	saw("a method's Then", false)(e.take.Then(ctx, h, ref).Get(ctx))
	saw("a streaming method", false)(only(ctx, e.takeStream.Go(ctx, h, v)))
	saw("a task", false)(e.takeTask.Go(ctx, here, v, taskThere).Get(ctx))
	saw("a task's Then", false)(e.takeTask.Then(ctx, here, ref, taskThere).Get(ctx))
	saw("a chain", false)(e.takeTask.Then(ctx, here, e.giveTask.Go(ctx, here, 0, tasks.On(here.Name())), taskThere).Get(ctx))
	saw("a streaming task", false)(only(ctx, e.takeItems.Go(ctx, here, v, taskThere)))
	saw("Split", false)(e.takeItems.Split(ctx, here, v, 1, taskThere)[0].Get(ctx))
	saw("Get", true)(e.get.Go(ctx, here, ref, taskThere).Get(ctx))
	saw("View", true)(e.view.Go(ctx, here, ref, taskThere).Get(ctx))
	saw("a durable object", true)(e.get.Go(ctx, here, durable, taskThere).Get(ctx))
	if made, err := e.made.Spawn(ctx, here, v, actorThere); err != nil {
		saw("Spawn", false)("", err)
	} else {
		saw("Spawn", false)(e.madeFrom.Call(ctx, made))
		made.Release()
	}
}

// fetch has the other release's sample come here in every way.
func (e *ends[T]) fetch(ctx context.Context, here *troupe.Node, saw seen) {
	h := assert.Must(e.plain.Spawn(ctx, here, 0, actorThere))
	defer h.Release()
	saw("Call's result", false)(showing(e.give.Call(ctx, h)))
	saw("a method's ref", false)(showing(e.give.Go(ctx, h).Get(ctx)))
	saw("a method's item", false)(showing(only(ctx, e.giveStream.Go(ctx, h, 0))))
	result := e.giveTask.Go(ctx, here, 0, taskThere)
	saw("a task's result", false)(showing(result.Get(ctx)))
	saw("a view of it", false)(view(ctx, result))
	clone := result.Clone()
	defer clone.Release()
	if all, err := objects.GetAll(ctx, []objects.Ref[T]{clone}); err != nil {
		saw("GetAll", false)("", err)
	} else {
		saw("GetAll", false)(show(all[0]), nil)
	}
	saw("a task's item", false)(showing(only(ctx, e.giveItems.Go(ctx, here, 0, taskThere))))
	for r, err := range e.giveItems.Go(ctx, here, 0, taskThere).Refs(ctx) {
		saw("a ref to an item", false)(showing(assert.Must(r, err).Get(ctx)))
	}
	saw("a part of a Split", false)(showing(e.giveItems.Split(ctx, here, 0, 1, taskThere)[0].Get(ctx)))
	for way, durable := range map[string]bool{"an object": false, "a durable object": true} {
		ref := assert.Must(e.put.Go(ctx, here, durable, taskThere).Get(ctx))
		saw("Get of "+way, true)(showing(ref.Get(ctx)))
		saw("View of "+way, true)(view(ctx, ref))
	}
}
