package workload

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe-go/troupe/bench/measure"
)

// fake counts in memory. With a surplus its counters count wrongly.
type fake struct{ surplus int }

type total = *atomic.Int64

func (fake) Remote(_ context.Context, _ *measure.Env, n int) (all []total, _ error) {
	for range n {
		all = append(all, new(atomic.Int64))
	}
	return all, nil
}

func (fake) Local(context.Context) error          { return nil }
func (fake) Close() error                         { return nil }
func (fake) Spawn(context.Context) (total, error) { return new(atomic.Int64), nil }

func (f fake) Add(_ context.Context, h total, n int) (int, error) {
	return int(h.Add(int64(n + f.surplus))), nil
}

func (f fake) Tell(ctx context.Context, h total, n int) error {
	_, err := f.Add(ctx, h, n)
	return err
}

func (f fake) AddRecord(ctx context.Context, h total, r Record) (int, error) {
	return f.Add(ctx, h, r.Weight())
}

func (f fake) AddBytes(ctx context.Context, h total, b []byte) (int, error) {
	return f.Add(ctx, h, BytesWeight(b))
}

func (f fake) adding(n int) Call[total] {
	return func(ctx context.Context, h total) (int, error) { return f.Add(ctx, h, n) }
}

func (f fake) Text(s string) Call[total]           { return f.adding(len(s)) }
func (f fake) Strings(s []string) Call[total]      { return f.adding(StringsWeight(s)) }
func (f fake) Map(m map[string]string) Call[total] { return f.adding(MapWeight(m)) }
func (f fake) Table(t Table) Call[total]           { return f.adding(t.Weight()) }

func (f fake) AddWithin(ctx context.Context, h total, n int, _ time.Duration) (int, error) {
	return f.Add(ctx, h, n)
}

func (f fake) SpawnNamed(ctx context.Context, _ string) (total, error) { return f.Spawn(ctx) }
func (fake) Relay(_ context.Context, next total) (total, error)        { return next, nil }
func (f fake) Tree(_ context.Context, n int) (int, error)              { return n*(n-1)/2 + f.surplus, nil }

func (f fake) Ring(_ context.Context, n int) (func(int) (int, error), error) {
	return func(hops int) (int, error) { return hops%n + f.surplus, nil }, nil
}

func TestEveryRowChecksItsAnswers(t *testing.T) {
	env := &measure.Env{Options: measure.Options{Window: time.Millisecond}}
	for _, surplus := range []int{0, 1, -1} {
		for _, row := range Actors[total](fake{surplus}) {
			r, err := row.Run(t.Context(), env)
			if (err == nil) != (surplus == 0) || err == nil && r.Value <= 0 {
				t.Errorf("%s with counters off by %d: %+v, %v", row.Name, surplus, r, err)
			}
		}
	}
}
