package tasks_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/nodetest"
	"github.com/troupe-go/troupe/objects"
	"github.com/troupe-go/troupe/tasks"
	"github.com/troupe-go/troupe/troupetest"
)

var seeds = flag.Uint64("seeds", 4, "how many random graphs to run")

// vertex is the argument of a task in a random graph.
type vertex struct {
	Salt, Size int
	Inputs     []ref
	Nested     bool // it has a child do the work
}

func blend(salt int, inputs ...int) int {
	for _, n := range inputs {
		salt = (salt*31 + n) % 1_000_003
	}
	return salt
}

func (v vertex) blend(ctx ctx) (int, error) {
	values, err := objects.GetAll(ctx, v.Inputs)
	n := v.Salt
	for _, in := range values {
		n, err = blend(n, in.N), errors.Join(err, in.verify())
	}
	return n, err
}

var (
	Blend = tasks.Declare[vertex, value]("blend")
	// Fan yields three values from the blend on.
	Fan = tasks.DefineStream("fan", func(ctx ctx, v vertex, yield yield) error {
		n, err := v.blend(ctx)
		for i := 0; i < 3 && err == nil; i++ {
			err = yield(valueOf(n+i, v.Size))
		}
		return err
	})
	persistent = tasks.Retries(100)
)

func init() {
	Blend.Define(func(ctx ctx, v vertex) (value, error) {
		if v.Nested {
			v.Nested = false
			return Blend.Go(ctx, troupe.From(ctx), v, persistent).Get(ctx)
		}
		n, err := v.blend(ctx)
		return valueOf(n, v.Size), err
	})
}

// graph is the refs that are still held, and what a sequential run gives for each.
type graph struct {
	*world
	*rand.Rand
	refs []ref
	ns   []int
}

func (g *graph) add(r ref, n int) { g.refs, g.ns = append(g.refs, r), append(g.ns, n) }

// pick prefers recent refs, so that the graph is deep.
func (g *graph) pick() int { return max(g.IntN(len(g.refs)), g.IntN(len(g.refs))) }

func (g *graph) grow(ctx context.Context, owner *troupe.Node) {
	v := vertex{Salt: g.IntN(1000), Size: []int{tiny, small, 40 * kib, 40 * kib, large}[g.IntN(5)], Nested: g.IntN(6) == 0}
	n := v.Salt
	for range min(g.IntN(4), len(g.refs)) {
		i := g.pick()
		v.Inputs, n = append(v.Inputs, g.refs[i]), blend(n, g.ns[i])
	}
	switch kind := g.IntN(12); {
	case kind == 0:
		g.add(must(objects.Put(ctx, owner, valueOf(n, v.Size))), n)
	case kind == 1:
		for i, r := range Fan.Split(ctx, owner, v, 3, persistent) {
			g.add(r, n+i)
		}
	case kind == 2:
		for i, r := range g.world.refs(Fan.Go(ctx, owner, v, persistent, tasks.Window(1, mib)), 1+g.IntN(3)) {
			g.add(r, n+i)
		}
	case kind < 6 && len(g.refs) > 0:
		i := g.pick()
		for range 1 + g.IntN(3) {
			g.add(Next.Then(ctx, owner, g.refs[i], persistent), g.ns[i]+1)
			i = len(g.refs) - 1
		}
	default:
		g.add(Blend.Go(ctx, owner, v, persistent), n)
	}
}

func TestRandomGraphsSurviveRandomKills(t *testing.T) {
	t.Parallel()
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			opts := []troupetest.Option{mortal, nodetest.Only(1, func(cfg *troupe.Config) { cfg.Client, cfg.Lease = true, steady })}
			if seed%2 == 1 {
				opts = append(opts, nodetest.Each(func(cfg *troupe.Config) { cfg.ObjectMemory = 2 * mib }))
			}
			killEvery := 24
			if seed%4 == 2 { // where a crash closes no link, and takes seconds to notice
				opts, killEvery = append(opts, troupetest.External()), 70
			}
			w := start(t, 4, opts...)
			g, workers := &graph{world: w, Rand: rand.New(rand.NewPCG(seed, 0))}, w.Nodes()[2:]
			for step := 1; step <= 120; step++ {
				g.grow(w.ctx, w.Node(g.IntN(4)/3))
				switch i := g.IntN(len(g.refs)); g.IntN(10) {
				case 0:
					w.want(g.refs[i], g.ns[i])
				case 1, 2, 3, 4, 5:
					g.refs[i].Release()
					g.refs, g.ns = append(g.refs[:i], g.refs[i+1:]...), append(g.ns[:i], g.ns[i+1:]...)
				}
				if step%killEvery == 0 {
					victim := g.IntN(len(workers))
					w.Kill(workers[victim])
					workers[victim] = w.Add()
				}
			}
			for i, r := range g.refs {
				w.want(r, g.ns[i])
			}
			t.Logf("%+v", w.owner.Stats().Work.Counts)
		})
	}
}
