package rows

// Troupe's side of workload.Values, and the values that only Troupe is given:
// those past the peer's limit of 4 MiB, and those of objects and tasks.

import (
	"context"
	"slices"

	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/bench/measure"
	"github.com/troupe-go/troupe/bench/workload"
	"github.com/troupe-go/troupe/objects"
	"github.com/troupe-go/troupe/tasks"
)

var (
	addText    = adding("add-text", func(s string) int { return len(s) })
	addStrings = adding("add-strings", workload.StringsWeight)
	addMap     = adding("add-map", workload.MapWeight)
	addTable   = adding("add-table", workload.Table.Weight)

	echoBytes = actors.Method(counterType, "echo", func(_ *counter, _ context.Context, b []byte) ([]byte, error) { return b, nil })
	bytesTask = tasks.Define("bench.echo-bytes", same[[]byte])
	tableTask = tasks.Define("bench.echo-table", same[workload.Table])
)

func same[T any](_ context.Context, v T) (T, error) { return v, nil }

// adding defines a method that adds a value's weight, and returns how to call it.
func adding[T any](name string, weight func(T) int) func(T) workload.Call[handle] {
	op := actors.Method(counterType, name, func(c *counter, ctx context.Context, v T) (int, error) { return c.add(ctx, weight(v)) })
	return func(v T) workload.Call[handle] {
		return func(ctx context.Context, h handle) (int, error) { return op.Call(ctx, h, v) }
	}
}

func (*counters) Text(s string) workload.Call[handle]           { return addText(s) }
func (*counters) Strings(all []string) workload.Call[handle]    { return addStrings(all) }
func (*counters) Map(m map[string]string) workload.Call[handle] { return addMap(m) }
func (*counters) Table(t workload.Table) workload.Call[handle]  { return addTable(t) }

func valueRows() []measure.Row {
	return slices.Concat(measure.Sized(
		bytesRow("echo-16m", 16*mib, viaActor),
		bytesRow("task-64k", 64<<10, viaTask(bytesTask)),
		bytesRow("task-16m", 16*mib, viaTask(bytesTask)),
		tableRow("task-structs", viaTask(tableTask)),
		bytesRow("put-get-16b", 16, viaObject[[]byte]),
		bytesRow("put-get-64k", 64<<10, viaObject[[]byte]),
		bytesRow("put-get-16m", 16*mib, viaObject[[]byte]),
		tableRow("put-get-structs", viaObject[workload.Table]),
	), measure.Slow(
		bytesRow("echo-256m", 256*mib, viaActor),
		bytesRow("task-256m", 256*mib, viaTask(bytesTask)),
		bytesRow("put-get-256m", 256*mib, viaObject[[]byte]),
	))
}

// A trip returns the way to send a value somewhere and get it back.
type trip[T any] func(context.Context, *cluster) (func(T) (T, error), error)

func viaActor(ctx context.Context, c *cluster) (func([]byte) ([]byte, error), error) {
	h, err := c.counter(ctx)
	return func(b []byte) ([]byte, error) { return echoBytes.Call(ctx, h, b) }, err
}

func viaTask[T any](f *tasks.Func[T, T]) trip[T] {
	return func(ctx context.Context, c *cluster) (func(T) (T, error), error) {
		return func(v T) (T, error) {
			ref := f.Go(ctx, c, v)
			defer ref.Release()
			return ref.Get(ctx)
		}, nil
	}
}

func viaObject[T any](ctx context.Context, c *cluster) (func(T) (T, error), error) {
	return func(v T) (T, error) {
		ref, err := objects.Put(ctx, c, v)
		if err != nil {
			return v, err
		}
		defer ref.Release()
		return ref.Get(ctx)
	}, nil
}

// counter starts one on the first worker.
func (c *cluster) counter(ctx context.Context) (handle, error) {
	return counterType.Spawn(ctx, c, 0, actors.On("near"))
}

// trips makes one trip after another. One of n times the usual size counts as n.
func trips[T any](ctx context.Context, c *cluster, via trip[T], v T, check func(T) error) (measure.Result, error) {
	send, err := via(ctx, c)
	if err != nil {
		return measure.Result{}, err
	}
	return measure.Rate(c.env.Window, c.env.Size(1), func() error {
		got, err := send(v)
		if err != nil {
			return err
		}
		return check(got)
	})
}

// bytesRow counts trips or, for values of megabytes, the bytes that make one.
func bytesRow(name string, usual int, via trip[[]byte]) measure.Row {
	unit, each := "ops/s", 1.0
	if usual >= mib {
		unit, each = "GiB/s", float64(usual)/gib
	}
	return workerRow(name, unit, func(ctx context.Context, c *cluster) (measure.Result, error) {
		size := c.env.Size(usual)
		r, err := trips(ctx, c, via, ones[byte](size), expectOnes[byte](size))
		r.Value *= each
		return r, err
	})
}

func tableRow(name string, via trip[workload.Table]) measure.Row {
	return workerRow(name, "ops/s", func(ctx context.Context, c *cluster) (measure.Result, error) {
		table := workload.NewTable(c.env.Size(1000))
		want := table.Weight()
		return trips(ctx, c, via, table, func(got workload.Table) error { return expect(got.Weight(), want) })
	})
}
