package main

import (
	"context"
	"net/rpc"
	"os"
	"slices"
	"time"

	"github.com/troupe-go/troupe"
)

// names is how many are claimed and freed, to find the cost of one.
const names = 200

type report struct {
	size                 int
	joinMedian, joinLast time.Duration
	node, store          load
	idle                 traffic // for each node and second
	name                 traffic
	join, leave, crash   change
}

// load is what an idle process uses. Cores and dials are rates.
type load struct{ cores, resident, private, sockets, dials float64 }

// A change's cost is the traffic beyond what idle nodes would have made.
type change struct {
	cost  traffic
	known time.Duration
}

// trial is one run.
type trial struct {
	options
	cluster
	report
	stayers  []*rpc.Client // the nodes that are there throughout
	lastName string
}

func run(ctx context.Context, o options) (*report, error) {
	if err := o.check(); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "troupe-scale-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	t := &trial{options: o, cluster: cluster{dir: dir, spec: Spec{Secret: troupe.NewSecret(), Lease: o.lease}}, report: report{size: o.nodes}}
	defer t.close()
	storeAddr, err := t.grow(ctx)
	if err != nil {
		return nil, err
	}
	closeMeter, err := t.connectMeter(ctx, storeAddr)
	if err != nil {
		return nil, err
	}
	defer closeMeter()
	for _, step := range []func(context.Context) error{t.rest, t.claimNames, t.joinAndLeave, t.crashOne} {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	return &t.report, nil
}

// grow starts the nodes one after another.
func (t *trial) grow(ctx context.Context) (storeAddr string, err error) {
	if t.external {
		var s Started
		p, err := t.start(ctx)
		if err == nil {
			err = p.Call("Process.ServeNATS", t.dir, &s)
		}
		if err != nil {
			return "", err
		}
		t.spec.NATS = []string{s.Addr}
	}
	var took []time.Duration
	for range t.nodes {
		p, err := t.start(ctx)
		if err != nil {
			return "", err
		}
		name, s, err := t.add(p)
		if err != nil {
			return "", err
		}
		if !t.external && storeAddr == "" {
			storeAddr, t.spec.Join = s.Addr, []string{s.Addr}
		}
		took, t.stayers = append(took, s.Took), append(t.stayers, p)
		t.lastName, t.joinLast = name, s.Took
	}
	slices.Sort(took)
	t.joinMedian = took[len(took)/2]
	return storeAddr, nil
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}

func (t *trial) rest(ctx context.Context) error {
	if err := pause(ctx, t.settle); err != nil {
		return err
	}
	var before, after []Usage
	total, seconds, err := t.during(func() (err error) {
		if before, err = t.usages(); err != nil {
			return err
		}
		if err = pause(ctx, t.window); err == nil {
			after, err = t.usages()
		}
		return err
	})
	if err != nil {
		return err
	}
	t.idle = total.over(seconds * float64(t.nodes))
	t.store, t.node = meanLoad(before[:1], after[:1]), meanLoad(before[1:], after[1:])
	return nil
}

func meanLoad(before, after []Usage) (l load) {
	n := float64(len(after))
	for i, u := range after {
		seconds := u.At.Sub(before[i].At).Seconds()
		l.cores += (u.CPU - before[i].CPU).Seconds() / seconds / n
		l.dials += float64(u.Dials-before[i].Dials) / seconds / n
		l.resident += float64(u.Resident) / n
		l.private += float64(u.Private) / n
		l.sockets += float64(u.Sockets) / n
	}
	return l
}

// beyondIdle returns the traffic that do added to that of the nodes that stay.
func (t *trial) beyondIdle(do func() error) (traffic, error) {
	total, seconds, err := t.during(do)
	return total.plus(-seconds*float64(len(t.stayers)), t.idle), err
}

func (t *trial) claimNames(context.Context) error {
	cost, err := t.beyondIdle(func() error { return t.stayers[1].Call("Process.Name", names, new(bool)) })
	t.name = cost.over(names)
	return err
}

// time measures a change, from its start until the last node has the news.
func (t *trial) time(do func() (News, error)) (c change, err error) {
	c.cost, err = t.beyondIdle(func() error {
		began := time.Now()
		news, err := do()
		if err != nil {
			return err
		}
		for _, p := range t.stayers {
			var at time.Time
			if err := p.Call("Process.Heard", news, &at); err != nil {
				return err
			}
			c.known = max(c.known, at.Sub(began))
		}
		return nil
	})
	return c, err
}

func (t *trial) joinAndLeave(ctx context.Context) error {
	p, err := t.start(ctx)
	if err != nil {
		return err
	}
	var name string
	t.join, err = t.time(func() (_ News, err error) {
		name, _, err = t.add(p)
		return News{Node: name}, err
	})
	if err != nil {
		return err
	}
	t.leave, err = t.time(func() (News, error) { return News{name, true}, p.Call("Process.Leave", true, new(bool)) })
	if err != nil {
		return err
	}
	return t.killLast()
}

func (t *trial) crashOne(context.Context) (err error) {
	t.stayers = t.stayers[:len(t.stayers)-1]
	t.crash, err = t.time(func() (News, error) { return News{t.lastName, true}, t.killLast() })
	return err
}
