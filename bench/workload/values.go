package workload

// The rows whose subject is the argument.

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/troupe-go/troupe/bench/measure"
)

// Call adds a value's weight to a counter, and returns the total.
type Call[H any] func(context.Context, H) (int, error)

// Values is a framework that sends many kinds of argument. Each method puts its
// value in the framework's own form, once, outside of what is timed.
type Values[H any] interface {
	Text(string) Call[H]           // weighs its length
	Strings([]string) Call[H]      // StringsWeight
	Map(map[string]string) Call[H] // MapWeight
	Table(Table) Call[H]           // Table.Weight
}

// Table is a struct with others inside.
type Table struct {
	Name    string
	Records []Record
	Tags    []string
	Source  *Source
}

// Source is where a Table came from.
type Source struct{ File string }

// NewTable returns a table of n records.
func NewTable(n int) Table {
	return Table{"requests", slices.Repeat([]Record{record}, n), newStrings(3), &Source{text[:24]}}
}

// Weight depends on every field.
func (t Table) Weight() int {
	n := len(t.Name) + StringsWeight(t.Tags) + len(t.Source.File)
	for i := range t.Records {
		n += t.Records[i].Weight()
	}
	return n
}

// StringsWeight is the strings' length.
func StringsWeight(all []string) (n int) {
	for _, s := range all {
		n += len(s)
	}
	return n
}

// MapWeight is the length of the keys and the values.
func MapWeight(m map[string]string) (n int) {
	for k, v := range m {
		n += len(k) + len(v)
	}
	return n
}

// newStrings returns n different strings of 24 bytes.
func newStrings(n int) []string {
	all := make([]string, n)
	for i := range all {
		all[i] = fmt.Sprintf("%08x-%015d", uint32(i)*2654435761, i)
	}
	return all
}

func (a actorRows[H]) valueRows() []measure.Row {
	// A call of n times the usual size counts as n calls.
	row := func(name string, callers, usual int, of func(n int) message[H]) measure.Row {
		return a.row(name, "ops/s", 1, func(ctx context.Context, env *measure.Env, counters []H) (measure.Result, error) {
			r, err := a.calls(callers, of(env.Size(usual)))(ctx, env, counters)
			r.Value *= float64(env.Size(1))
			return r, err
		})
	}
	table := func(n int) message[H] { t := NewTable(n); return message[H]{t.Weight(), a.Table(t)} }
	return measure.Sized(
		row("value-16b", 64, 16, a.bytes),
		row("value-text", 64, 4096, func(n int) message[H] { return message[H]{n, a.Text(strings.Repeat("x", n))} }),
		row("value-nested", 64, 3, table),
		row("value-map", 16, 100, func(n int) message[H] {
			m := map[string]string{}
			for _, s := range newStrings(n) {
				m[s[:12]] = s
			}
			return message[H]{MapWeight(m), a.Map(m)}
		}),
		row("value-strings", 16, 1000, func(n int) message[H] {
			all := newStrings(n)
			return message[H]{StringsWeight(all), a.Strings(all)}
		}),
		row("value-structs", 16, 1000, table),
		row("value-1m", 3, 1<<20, a.bytes), // a batch of four would pass gRPC's limit
	)
}

func (a actorRows[H]) bytes(n int) message[H] {
	blob := []byte(strings.Repeat(text, n/len(text)+1)[:n])
	return message[H]{BytesWeight(blob), func(ctx context.Context, h H) (int, error) { return a.AddBytes(ctx, h, blob) }}
}
