package engine

// The owner's side: which queue a task waits in, and which nodes can serve that.

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/internal/place"
	"github.com/troupe-go/troupe/internal/ring"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/lineage"
	objects "github.com/troupe-go/troupe/objects/engine"
	"github.com/troupe-go/troupe/registry"
	"github.com/troupe-go/troupe/transport"
)

const (
	// nearFrom is the size from which an argument draws its task to it.
	nearFrom = 256 << 10
	// idleTicks is how long an unused queue is kept.
	idleTicks = 20
)

type owner struct {
	queues    map[queueKey]*queue
	numbered  map[uint64]*queue
	backlog   []*queue // those with tasks, deepest first
	lastQueue uint64
	peers     map[ids.Node]*peer
	paces     map[*Func]*pace
	version   int // of the membership
	kicked    bool
	turn      int
}

type queueKey struct {
	fn          *Func
	where       string
	depth       int
	near        ids.Node
	dropUnknown bool
	remaking    bool // its tasks replace results that were lost
}

// queue is the tasks that are placed alike.
type queue struct {
	queueKey
	number      uint64
	place       *place.Where
	pace        *pace
	description []byte
	tasks       ring.Queue[*lineage.Task] // with stale entries, which are not Queued
	listed      bool                      // in the backlog
	out         int                       // tasks with workers
	idle        int

	version   int
	fit       []*peer
	unfit     error
	since     time.Time // from when no node could take it
	waitingAt map[*peer]int
	parkedAt  map[*peer]int // no more are sent to these
}

// variant is a function with the options of a call. It is a lineage.Runner.
type variant struct {
	engine *Engine
	spec   *lineage.Spec
	where  *place.Where
	key    queueKey
}

// Runner returns the runner for a call of f from code with ctx. o is nil for the
// function's own options.
func (e *Engine) Runner(ctx context.Context, f *Func, o *Options) lineage.Runner {
	v := &variant{engine: e, spec: &f.spec, where: &f.Options.Where, key: queueKey{fn: f, where: f.whereKey, dropUnknown: f.Options.DropUnknown}}
	if o != nil {
		v.spec, v.where = &lineage.Spec{Name: f.Name, Policy: o.Policy}, &o.Where
		v.key.where, v.key.dropUnknown = o.Where.Key(), o.DropUnknown
	}
	if parent := Current(ctx); parent != nil {
		v.key.depth = parent.line.depth + 1
	}
	return v
}

// Lenient reports whether the call that a runner was made for may drop unknown fields.
func Lenient(r lineage.Runner) bool { return r.(*variant).key.dropUnknown }

// Spec implements lineage.Runner.
func (v *variant) Spec() *lineage.Spec { return v.spec }

// Start implements lineage.Runner.
func (v *variant) Start(t *lineage.Task) {
	e := v.engine
	q := v.queue(largest(t), t.Remaking())
	t.Sent.Queued = q.number
	if q.tasks.Push(t); !q.listed {
		q.listed = true
		at, _ := slices.BinarySearchFunc(e.backlog, q.depth, func(other *queue, depth int) int { return cmp.Compare(depth, other.depth) })
		e.backlog = slices.Insert(e.backlog, at, q)
	}
	e.kick()
}

// largest returns where a task's largest argument is, if that is worth going to.
func largest(t *lineage.Task) (near ids.Node) {
	if p := objects.ParcelOf(t.Arg); p != nil {
		most := nearFrom - 1
		for i, o := range p.Refs {
			if size := objects.Size(o); size > most && p.Deps[i] {
				most, near = size, objects.Location(o)
			}
		}
	}
	return near
}

func (v *variant) queue(near ids.Node, remaking bool) *queue {
	e, key := v.engine, v.key
	key.near, key.remaking = near, remaking
	q := e.queues[key]
	if q == nil {
		if e.paces[key.fn] == nil {
			e.paces[key.fn] = &pace{depth: 1}
		}
		e.lastQueue++
		q = &queue{queueKey: key, number: e.lastQueue, place: v.where, pace: e.paces[key.fn], version: -1}
		q.waitingAt, q.parkedAt = map[*peer]int{}, map[*peer]int{}
		q.description = wire.AppendBool(wire.AppendUint(wire.AppendBytes(nil, key.fn.Name), uint64(key.depth)), key.dropUnknown)
		q.description = v.where.Demand.Append(wire.AppendBool(q.description, remaking))
		e.queues[key], e.numbered[q.number] = q, q
		e.wind()
	}
	q.idle = 0
	return q
}

// front returns the queue's first task that still waits there, or nil.
func (q *queue) front() *lineage.Task {
	for q.tasks.Len() > 0 {
		if t := *q.tasks.At(0); t.Sent.Queued == q.number {
			return t
		}
		q.tasks.Drop()
	}
	return nil
}

// survey brings the list of nodes that fit a queue up to date.
func (e *Engine) survey(q *queue) {
	if q.version == e.version {
		return
	}
	q.version, q.fit = e.version, nil
	nodes := e.cfg.Registry.Snapshot(func(m *registry.Member) bool {
		if m.ID == e.self {
			return q.fn.Code.On(e.cfg.Served) != nil
		}
		return slices.Contains(m.Tasks, q.fn.Name)
	})
	for i := range nodes {
		// A closing node still runs its own tasks.
		n, p := &nodes[i], e.peers[nodes[i].ID]
		n.Leaving = n.ID != e.self && (n.Leaving || p != nil && p.closing)
	}
	nodes, q.unfit = place.Fit(nodes, "it", q.place)
	for _, n := range nodes {
		if e.objects.Doubted(n.ID) {
			q.unfit = fmt.Errorf("%w: %q could, but: %w", place.ErrNoNode, n.Name, transport.ErrUnreachable)
			if err := e.cfg.Registry.Hidden(); err != nil {
				q.unfit = fmt.Errorf("%w: %w", q.unfit, err)
			}
			continue
		}
		if e.peers[n.ID] == nil {
			e.peers[n.ID] = &peer{id: n.ID, total: n.Total, other: map[string]float64{}}
		}
		q.fit = append(q.fit, e.peers[n.ID])
	}
	if len(q.fit) > 0 {
		q.since = time.Time{}
	}
}

// MembersChanged has the queues look at the nodes again. It takes the lock.
func (e *Engine) MembersChanged() {
	e.objects.Lock()
	defer e.objects.Unlock()
	e.resurvey()
}

func (e *Engine) resurvey() {
	e.version++
	e.kick()
}

// Doubt implements objects.Observer.
func (e *Engine) Doubt(ids.Node, bool) { e.resurvey() }

// Died implements objects.Observer.
func (e *Engine) Died(node ids.Node) {
	delete(e.peers, node)
	delete(e.toldBusy, node)
	e.resurvey()
}

// review is the owner's tick.
func (e *Engine) review() {
	for key, q := range e.queues {
		switch e.survey(q); {
		case q.front() != nil && len(q.fit) == 0:
			e.refuseAfterGrace(q)
		case q.front() != nil || q.out > 0:
			e.rebalance(q)
		default:
			if q.idle, q.since = q.idle+1, (time.Time{}); q.idle > idleTicks && !q.listed {
				delete(e.queues, key)
				delete(e.numbered, q.number)
			}
		}
	}
}

func (e *Engine) refuseAfterGrace(q *queue) {
	if q.since.IsZero() {
		q.since = time.Now()
		go func() { _ = e.cfg.Registry.Refresh(e.objects.Context()) }() // a node that it finds comes as an event
	}
	if time.Since(q.since) >= e.cfg.Grace {
		for t := q.front(); t != nil; t = q.front() {
			e.table.Fail(t, q.unfit)
		}
		q.since = time.Time{}
	}
}
