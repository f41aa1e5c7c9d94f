// Protoactor runs the actor rows on Proto.Actor with its default settings, which
// leave remote traffic unencrypted. It takes the same arguments as Troupe's bench.
package main

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/remote"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/troupe-go/troupe/bench/compare"
	"github.com/troupe-go/troupe/bench/measure"
	"github.com/troupe-go/troupe/bench/workload"
)

const (
	countersWorker = "counters"
	callTimeout    = time.Minute
)

func main() {
	compare.Main(measure.Suite{
		Peer:    "protoactor",
		Rows:    workload.Actors[*actor.PID](new(counters)),
		Workers: map[string]measure.Worker{countersWorker: serveCounters},
	}, nil)
}

type counter struct{ total int }

var counterProps = actor.PropsFromProducer(func() actor.Actor { return new(counter) })

// Receive takes plain integers from its own process, and protocol buffers from others.
func (c *counter) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case int:
		if c.total += m; ctx.Sender() != nil {
			ctx.Respond(c.total)
		}
		return
	case *wrapperspb.Int64Value:
		c.total += int(m.Value)
	case *wrapperspb.BytesValue:
		c.total += workload.BytesWeight(m.Value)
	case *record:
		c.total += recordWeight(m)
	case *wrapperspb.StringValue:
		c.total += len(m.Value)
	case *stringList:
		c.total += workload.StringsWeight(m.Paths)
	case *stringMap:
		c.total += workload.MapWeight(m.Metadata)
	case *table:
		c.total += tableWeight(m)
	default:
		return
	}
	if ctx.Sender() != nil {
		ctx.Respond(wrapperspb.Int64(int64(c.total)))
	}
}

func newSystem() *actor.ActorSystem {
	return actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger {
		return slog.New(slog.DiscardHandler)
	}))
}

func newRemoteSystem() *actor.ActorSystem {
	system := newSystem()
	remote.NewRemote(system, remote.Configure("127.0.0.1", 0)).Start()
	return system
}

// serveCounters hosts as many named counters as arg says.
func serveCounters(_ context.Context, arg string, serve func(addr string)) error {
	n, err := strconv.Atoi(arg)
	system := newRemoteSystem()
	for i := 0; i < n && err == nil; i++ {
		_, err = system.Root.SpawnNamed(counterProps, workload.CounterName(i))
	}
	if err == nil {
		serve(system.Address())
	}
	return err
}

// counters is the driver's side of the rows.
type counters struct {
	root  *actor.RootContext
	local bool
}

func (c *counters) Remote(ctx context.Context, env *measure.Env, n int) ([]*actor.PID, error) {
	addr, err := env.StartWorker(ctx, countersWorker, strconv.Itoa(n))
	if err != nil {
		return nil, err
	}
	c.root = newRemoteSystem().Root
	pids := make([]*actor.PID, n)
	for i := range pids {
		pids[i] = actor.NewPID(addr, workload.CounterName(i))
	}
	return pids, nil
}

func (c *counters) Local(context.Context) error {
	c.root, c.local = newSystem().Root, true
	return nil
}

func (c *counters) Spawn(context.Context) (*actor.PID, error) { return c.root.Spawn(counterProps), nil }

func (c *counters) number(n int) any {
	if c.local {
		return n
	}
	return wrapperspb.Int64(int64(n))
}

func (c *counters) call(pid *actor.PID, message any) (int, error) {
	return await(c.root.RequestFuture(pid, message, callTimeout))
}

func await(answer *actor.Future) (int, error) {
	reply, err := answer.Result()
	if err != nil {
		return 0, err
	}
	switch total := reply.(type) {
	case int:
		return total, nil
	case *wrapperspb.Int64Value:
		return int(total.Value), nil
	}
	return 0, fmt.Errorf("a counter answered with a %T", reply)
}

func (c *counters) Add(_ context.Context, pid *actor.PID, n int) (int, error) {
	return c.call(pid, c.number(n))
}

func (c *counters) Tell(_ context.Context, pid *actor.PID, n int) error {
	c.root.Send(pid, c.number(n))
	return nil
}

func (c *counters) AddRecord(_ context.Context, pid *actor.PID, r workload.Record) (int, error) {
	return c.call(pid, newRecord(r))
}

func (c *counters) AddBytes(_ context.Context, pid *actor.PID, b []byte) (int, error) {
	return c.call(pid, wrapperspb.Bytes(b))
}

// Close leaves the actor system to end with the process.
func (*counters) Close() error { return nil }
