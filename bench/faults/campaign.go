//go:build unix

package main

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/bench/faults/history"
	"github.com/troupe-go/troupe/bench/faults/proxy"
	"github.com/troupe-go/troupe/bench/faults/workload"
	"github.com/troupe-go/troupe/internal/freeport"
	"github.com/troupe-go/troupe/internal/run"
)

const (
	founders = 4 // nodes that start with the cluster
	spares   = 2 // that join and leave
	lasting  = 2 // founders that a soak spares
	// patience is how long anything may take once nothing is in its way.
	patience = 90 * time.Second
)

// campaign is one seed's cluster.
type campaign struct {
	options
	ctx     context.Context
	fail    context.CancelCauseFunc // for trouble that is not Troupe's
	dir     string
	network *proxy.Proxy
	nodes   []*member
	servers []*member
	gauge   *storeGauge
	journal journal

	began             atomic.Int64 // of the faults, by history.Now
	processes, faults atomic.Int64
	storeTurn         sync.Mutex
}

func runCampaign(ctx context.Context, o options) (r *report, err error) {
	c := &campaign{options: o}
	c.ctx, c.fail = context.WithCancelCause(ctx)
	defer c.fail(nil)
	if c.dir, err = os.MkdirTemp("", fmt.Sprint("troupe-faults-", o.seed, "-")); err != nil {
		return nil, err
	}
	r = &report{options: o, dir: c.dir}
	err = c.conduct(r)
	if err = cmp.Or(context.Cause(c.ctx), err); err != nil {
		os.RemoveAll(c.dir)
		return nil, err
	}
	r.began, r.faults = time.Duration(c.began.Load()), int(c.faults.Load())
	r.ops, r.violations = c.journal.contents()
	r.violations = append(history.Check(r.ops), r.violations...)
	return r, nil
}

func (c *campaign) conduct(r *report) (err error) {
	if c.network, err = proxy.Start(); err != nil {
		return err
	}
	defer c.network.Close()
	c.plan(c.network.Name, c.network.Addr())
	if err := c.route(); err != nil {
		return err
	}
	if c.gauge, err = openGauge(c.ctx, c.nodes[0].spec); err != nil {
		return err
	}
	defer c.gauge.Close()
	defer func() {
		for _, m := range slices.Concat(c.nodes, c.servers) {
			m.end(syscall.SIGKILL)
		}
	}()
	c.began.Store(int64(history.Now()))
	for _, m := range c.servers {
		m.start()
	}
	c.await("the NATS servers have started", c.servers, func(*status) bool { return true })
	for _, m := range c.nodes[:founders] {
		m.start()
	}
	if !c.awaitWork("at the start") {
		return nil
	}
	c.awaitStore()
	c.began.Store(int64(history.Now()))
	var wg sync.WaitGroup
	if c.soak {
		wg.Go(func() { r.trends = c.watchTrends() })
	}
	for _, e := range c.schedule() {
		c.sleep(e.at - c.elapsed())
		wg.Go(func() { c.strike(&e) })
	}
	c.sleep(c.duration - c.elapsed())
	wg.Wait()
	c.windDown()
	return nil
}

// plan gives each member its settings.
func (c *campaign) plan(listens func(addr, name string), proxy string) {
	add := func(name string) *member {
		m := &member{campaign: c, spec: spec{Name: name, Listen: freeport.Addr()}}
		listens(m.Listen, name)
		return m
	}
	var urls []string
	for i := 0; i < 3 && c.arrangement == external; i++ {
		m := add(fmt.Sprint("nats", i))
		m.Route, m.Nowhere, m.DataDir = freeport.Addr(), freeport.Addr(), filepath.Join(c.dir, "data", m.Name)
		listens(m.Route, m.Name)
		c.servers, urls = append(c.servers, m), append(urls, "nats://"+m.Listen)
	}
	secret := troupe.NewSecret()
	for i := range founders + spares {
		m := add(fmt.Sprint("n", i))
		m.Proxy, m.Secret, m.SpillDir, m.Lease, m.Seed = proxy, secret, filepath.Join(c.dir, "spill"), c.lease, c.seed
		m.Kinds = slices.DeleteFunc(workload.Kinds(), func(kind string) bool { return kind == workload.Keep && c.soak && i >= lasting })
		switch {
		case c.arrangement == external:
			m.Listen, m.NATS = "", urls
		case i == 0:
			m.DataDir = filepath.Join(c.dir, "data", m.Name)
		default:
			m.Join = []string{c.nodes[i-1].Listen, c.nodes[0].Listen}
		}
		c.nodes = append(c.nodes, m)
	}
}

// route leads the NATS servers to each other through the proxy.
func (c *campaign) route() error {
	for _, from := range c.servers {
		for _, to := range c.servers {
			if from == to {
				continue
			}
			door, err := c.network.Door(from.Name, to.Route)
			if err != nil {
				return err
			}
			from.Routes = append(from.Routes, door)
		}
	}
	return nil
}

// windDown checks, with every fault undone, that the cluster works again, that
// all that was started ends, and that nothing is left.
func (c *campaign) windDown() {
	nodes := c.nodes[:founders]
	tell := func(o order) {
		for _, m := range nodes {
			m.order(o)
		}
	}
	sweeper := c.nodes[founders] // a node sweeps the files of killed ones as it starts
	sweeper.start()
	if !c.awaitWork("after the last fault") || !c.await("a node has joined", []*member{sweeper}, func(*status) bool { return true }) {
		return
	}
	sweeper.end(syscall.SIGTERM)
	if tell(order{Rest: true}); !c.await("every operation has ended", nodes, func(s *status) bool { return s.Rested }) {
		return
	}
	if tell(order{Tidy: true}); !c.await("every table is empty", nodes, func(s *status) bool { return s.Tidied && len(s.Left) == 0 }) {
		return
	}
	for _, m := range slices.Backward(nodes) {
		m.end(syscall.SIGTERM)
	}
	_ = filepath.WalkDir(nodes[0].SpillDir, func(path string, _ fs.DirEntry, err error) error {
		if err == nil && path != nodes[0].SpillDir {
			c.journal.violation("the spill directory still has " + path)
		}
		return nil
	})
}

// until waits for a condition, for as long as is fair. A cluster that has been
// sabotaged may hang, and is not waited for once it has been caught.
func (c *campaign) until(done func() bool) bool {
	ctx, cancel := context.WithTimeout(c.ctx, patience)
	defer cancel()
	return run.Until(ctx, func() bool { return done() || c.without != "" && c.journal.sawWrong() })
}

// await waits for the members' statuses, and reports a violation if it waits in vain.
func (c *campaign) await(what string, members []*member, ok func(*status) bool) bool {
	behind := func(m *member) bool { return m.status() == nil || !ok(m.status()) }
	if c.until(func() bool { return !slices.ContainsFunc(members, behind) }) {
		return true
	}
	for _, m := range members {
		if behind(m) {
			c.journal.violation(fmt.Sprintf("waited %v in vain until %s: %s says %+v", patience, what, m.Name, m.status()), c.journal.open(m)...)
		}
	}
	c.dumpGoroutines()
	return false
}

// awaitWork waits until every founder has begun each kind of work, and succeeded.
func (c *campaign) awaitWork(when string) bool {
	since := history.Now()
	var missing []string
	if c.until(func() bool {
		missing = nil
		for _, m := range c.nodes[:founders] {
			for _, work := range m.Kinds {
				if c.journal.lastSuccess(m.Name, work) < since {
					missing = append(missing, work+" on "+m.Name)
				}
			}
		}
		return missing == nil
	}) {
		return true
	}
	c.journal.violation(fmt.Sprintf("%s, none of these succeeded in %v: %q", when, patience, missing), c.journal.open(c.nodes...)...)
	c.dumpGoroutines()
	return false
}

func (c *campaign) dumpGoroutines() {
	for _, m := range c.nodes {
		m.end(syscall.SIGQUIT)
	}
}

// awaitStore waits until all replicas are current, so that the next fault takes one of three.
func (c *campaign) awaitStore() {
	if c.arrangement == external && !c.until(func() bool { return c.gauge.read(c.ctx).whole }) {
		c.journal.violation(fmt.Sprintf("the store did not have three current replicas within %v", patience))
	}
}

func (c *campaign) effectiveLease() time.Duration {
	return cmp.Or(c.lease, map[string]time.Duration{embedded: 5 * time.Second, external: 10 * time.Second}[c.arrangement])
}

func (c *campaign) elapsed() time.Duration { return history.Now() - time.Duration(c.began.Load()) }

func (c *campaign) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-c.ctx.Done():
	}
}
