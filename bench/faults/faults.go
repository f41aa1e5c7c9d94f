//go:build unix

package main

import (
	"math/rand/v2"
	"syscall"
	"time"

	"github.com/troupe-go/troupe/bench/faults/history"
	"github.com/troupe-go/troupe/bench/faults/proxy"
)

// target is what a kind of fault strikes.
type target int

const (
	anyNode target = iota // a founder's links or CPUs
	pair                  // the links between a founder and one node or server
	worker                // the process of a founder that has no store
	spare                 // a node that is not running
	store                 // the process of the store's node, or of one NATS server
	routes                // the links between one NATS server and the others
)

// fault is a kind of fault. Its function returns once it has been undone.
type fault struct {
	name   string
	target target
	inject func(*campaign, *event)
}

var faults = []fault{
	{"kill", worker, crash},
	{"freeze", worker, freeze},
	{"restart", worker, restart},
	{"join", spare, func(c *campaign, e *event) {
		e.target.start()
		c.sleep(time.Second + 2*e.length)
		e.target.end([]syscall.Signal{syscall.SIGTERM, syscall.SIGKILL}[e.seed%2])
	}},
	{"isolate", anyNode, impair(func(e *event) []proxy.Rule { return both(e.target.Name, "", proxy.Rule{Stall: true}) })},
	{"cut", pair, impair(func(e *event) []proxy.Rule { return both(e.target.Name, e.peer.Name, proxy.Rule{Stall: true}) })},
	{"one-way", anyNode, impair(func(e *event) []proxy.Rule {
		return both(e.target.Name, "", proxy.Rule{Stall: true})[e.seed%2:][:1]
	})},
	{"firewall", pair, func(c *campaign, e *event) {
		defer c.network.Impose(proxy.Rule{From: e.target.Name, To: e.peer.Name, NoDial: true})()
		c.network.Sever(e.target.Name)
		c.sleep(e.length)
	}},
	{"slow", anyNode, impair(func(e *event) []proxy.Rule {
		return both(e.target.Name, "", proxy.Rule{Delay: 10 * time.Millisecond << (e.seed % 7)})
	})},
	{"flap", anyNode, flap},
	{"saturate", anyNode, func(c *campaign, e *event) {
		e.target.order(order{Saturate: e.length})
		c.sleep(e.length)
	}},
	{"fill", worker, fill},
	{"kill-store", store, crash},
	{"freeze-store", store, freeze},
	{"restart-store", store, restart},
	{"fill-store", store, func(c *campaign, e *event) {
		fill(c, e)
		e.target.end(syscall.SIGKILL) // NATS takes no writes after a disk error until it is restarted
		e.target.start()
	}},
	{"split-store", routes, func(c *campaign, e *event) {
		var rules []proxy.Rule
		for _, other := range c.servers {
			pair := both(e.target.Name, other.Name, proxy.Rule{Stall: true})
			rules = append(rules, [][]proxy.Rule{pair, pair, pair[:1], pair[1:]}[e.seed%4]...)
		}
		defer c.network.Impose(rules...)()
		c.sleep(e.length)
	}},
}

// strike injects one fault, once no other is acting on the same process or on the store.
func (c *campaign) strike(e *event) {
	switch e.fault.target {
	case store, routes:
		c.storeTurn.Lock()
		defer c.storeTurn.Unlock()
		defer c.awaitStore()
	case worker, spare:
		e.target.turn.Lock()
		defer e.target.turn.Unlock()
	}
	if c.elapsed() > c.duration || c.ctx.Err() != nil {
		return
	}
	o := &history.Op{ID: c.faults.Add(1), Node: "-", Work: history.Fault, Key: e.String(), Began: history.Now()}
	e.fault.inject(c, e)
	o.Ended, o.Outcome = history.Now(), history.OK
	c.journal.note(o)
}

func crash(c *campaign, e *event) {
	e.target.end(syscall.SIGKILL)
	c.sleep(e.length)
	e.target.start()
}

func restart(c *campaign, e *event) {
	e.target.end(syscall.SIGTERM)
	c.sleep(e.length / 4)
	e.target.start()
}

func freeze(c *campaign, e *event) {
	e.target.signal(syscall.SIGSTOP)
	c.sleep(e.length)
	e.target.signal(syscall.SIGCONT)
}

func fill(c *campaign, e *event) {
	e.target.order(order{DiskFull: new(true)})
	c.sleep(e.length)
	e.target.order(order{DiskFull: new(false)})
}

func both(a, b string, r proxy.Rule) []proxy.Rule {
	back := r
	r.From, r.To, back.From, back.To = a, b, b, a
	return []proxy.Rule{r, back}
}

func impair(rules func(*event) []proxy.Rule) func(*campaign, *event) {
	return func(c *campaign, e *event) {
		defer c.network.Impose(rules(e)...)()
		c.sleep(e.length)
	}
}

// flap lets a node's requests out, holds back their answers, and breaks its sockets, over and over.
func flap(c *campaign, e *event) {
	random := rand.New(rand.NewPCG(e.seed, 0))
	moment := func() time.Duration { return time.Duration(random.Int64N(int64(400 * time.Millisecond))) }
	for end := c.elapsed() + e.length; c.elapsed() < end && c.ctx.Err() == nil; c.sleep(moment()) {
		lift := c.network.Impose(both(e.target.Name, "", proxy.Rule{Stall: true})[random.IntN(2)])
		c.sleep(moment())
		c.network.Sever(e.target.Name)
		lift()
	}
}
