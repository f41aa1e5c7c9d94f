//go:build linux

package overload_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/objects"
)

// flood is Count items of Size bytes, sent as fast as they are accepted and taken at Rate a second.
type flood struct {
	Way               string
	Count, Size, Rate int
}

// producer is one flood at its sending end.
type producer struct {
	flood
	ctx  ctx
	node *troupe.Node
	sink actors.Handle[*sink]

	kept    []objects.Ref[int] // the n-th must give n
	callers sync.WaitGroup
	failure atomic.Pointer[error]
	next    func() (item, error, bool) // of a stream
}

// ways are the ways to send one item.
var ways = map[string]func(*producer, item) error{
	"tell":         (*producer).tell,
	"local-tell":   (*producer).tell,
	"durable-tell": (*producer).tell,
	"call":         (*producer).call,
	"durable-call": (*producer).call,
	"go":           func(p *producer, it item) error { return p.keep(Take.Go(p.ctx, p.sink, it)) },
	"go-dropped":   func(p *producer, it item) error { Take.Go(p.ctx, p.sink, it); return nil },
	"then": func(p *producer, it item) error {
		r, err := objects.Put(p.ctx, p.node, it)
		defer r.Release()
		Take.Then(p.ctx, p.sink, r).Release()
		return err
	},
	"task":         func(p *producer, it item) error { return p.keep(Consume.Go(p.ctx, p.node, it)) },
	"task-dropped": func(p *producer, it item) error { Echo.Go(p.ctx, p.node, it); return nil },
	"put": func(p *producer, it item) error {
		r, err := objects.Put(p.ctx, p.node, it) // and left to the collector
		return errors.Join(err, Fetch.Tell(p.ctx, p.sink, r))
	},
	"task-stream":  (*producer).read,
	"actor-stream": (*producer).read,
}

func (p *producer) tell(it item) error { return Take.Tell(p.ctx, p.sink, it) }

func (p *producer) keep(r objects.Ref[int]) error {
	p.kept = append(p.kept, r)
	return nil
}

// call starts one more caller.
func (p *producer) call(it item) error {
	started := make(chan struct{})
	p.callers.Go(func() {
		close(started)
		if n, err := Take.Call(p.ctx, p.sink, it); err != nil || n != it.N {
			err = errors.Join(fmt.Errorf("call %d gave %d", it.N, n), err)
			p.failure.Store(&err)
		}
	})
	<-started
	return nil
}

// read is the slow end of a stream.
func (p *producer) read(want item) error {
	it, err, ok := p.next()
	if err != nil || !ok || it.N != want.N {
		return errors.Join(fmt.Errorf("the stream gave item %d for %d", it.N, want.N), err)
	}
	return take(it)
}

// outcome is how a flood went.
type outcome struct {
	Backlog            int    // the most items that were seen to be accepted and not taken
	Producer, Consumer [4]int // peaks in MiB, after each quarter
	Took               time.Duration
}

// Flood runs in the producer's process, and returns when all has been taken.
var Flood = actors.Method(Agent, "flood", func(_ *agent, turn ctx, f flood) (out outcome, err error) {
	ctx, cancel := context.WithCancel(context.Background()) // as a program's main would have
	defer context.AfterFunc(turn, cancel)()
	p := &producer{flood: f, ctx: ctx, node: troupe.From(turn)}
	return out, p.run(&out)
})

func (p *producer) run(out *outcome) error {
	at := "consumer"
	if p.Way == "local-tell" {
		at = "producer"
	}
	durable := p.Way == "durable-tell" || p.Way == "durable-call"
	far := assert.Must(Agent.Lookup(p.ctx, p.node, at))
	p.sink = assert.Must(Sink.Spawn(p.ctx, p.node, durable, actors.On(at), actors.Named(fmt.Sprint(p.flood))))
	if p.Way == "task-stream" || p.Way == "actor-stream" {
		assert.Must(Progress.Call(p.ctx, far, true))
		var stream objects.Stream[item]
		if p.Way == "task-stream" {
			stream = Generate.Go(p.ctx, p.node, p.flood)
		} else {
			stream = Pour.Go(p.ctx, p.sink, p.flood)
		}
		var stop func()
		p.next, stop = iter.Pull2(stream.Values(p.ctx))
		defer stop()
	}

	began, send, load := time.Now(), ways[p.Way], make([]byte, p.Size)
	for n := 1; n <= p.Count; n++ {
		if err := send(p, item{n - 1, load}); err != nil {
			return err
		}
		if quarter := p.Count / 4; n%quarter == 0 {
			now := assert.Must(Progress.Call(p.ctx, far, n == p.Count))
			out.Backlog = max(out.Backlog, n-now.Taken, now.Taken-n)
			out.Producer[n/quarter-1], out.Consumer[n/quarter-1] = peak(), now.Peak
		}
	}
	out.Took = time.Since(began)
	return errors.Join(p.finish(far), p.sink.Stop(p.ctx))
}

// finish waits for all that was sent, and checks the answers.
func (p *producer) finish(far actors.Handle[*agent]) error {
	if p.callers.Wait(); p.failure.Load() != nil {
		return *p.failure.Load()
	}
	if p.next != nil {
		if _, err, more := p.next(); more {
			return errors.Join(errors.New("the stream did not end"), err)
		}
	}
	for want, r := range p.kept {
		if n, err := r.Get(p.ctx); err != nil || n != want {
			return errors.Join(fmt.Errorf("ref %d gave %d", want, n), err)
		}
		r.Release()
	}
	if n, err := Count.Call(p.ctx, p.sink); err != nil || n != 0 && n != p.Count {
		return errors.Join(fmt.Errorf("the actor counted %d", n), err)
	}
	// Nothing else tells of work whose refs were dropped. Stats is slow while there is much.
	for taken := -1; ; time.Sleep(5 * time.Millisecond) {
		before := taken
		if taken = assert.Must(Progress.Call(p.ctx, far, true)).Taken; taken == before && p.node.Stats().Work.Pending == 0 {
			break
		}
	}
	if s := p.node.Stats(); s.Work.Failed+s.Work.Retried > 0 || s.Actors.DeadLetters > 0 {
		return fmt.Errorf("work failed or was run again: %+v", s)
	}
	return nil
}
