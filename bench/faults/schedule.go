//go:build unix

package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// event is one fault in a schedule.
type event struct {
	fault        *fault
	at, length   time.Duration
	target, peer *member
	seed         uint64 // for choices within the fault
}

func (e *event) String() string {
	if e.fault.target == pair {
		return fmt.Sprintf("%s %s %s", e.fault.name, e.target.Name, e.peer.Name)
	}
	return e.fault.name + " " + e.target.Name
}

// meanGap is the time from one fault's start to the next. Most overlap another.
const meanGap = 3 * time.Second

// schedule returns the faults of a run. It depends only on the options.
func (c *campaign) schedule() (events []event) {
	random := rand.New(rand.NewPCG(c.seed, 0))
	between := func(least, most time.Duration) time.Duration {
		return least + time.Duration(random.Int64N(int64(most-least)))
	}
	pick := func(ms []*member) *member { return ms[random.IntN(len(ms))] }
	kinds := slices.DeleteFunc(slices.Clone(faults), func(f fault) bool {
		return c.only != nil && !slices.Contains(c.only, f.name) || len(c.targets(f.target)) == 0
	})
	gap, lease := min(meanGap, c.duration/12), c.effectiveLease()
	var deck []int // so that every kind comes up before any does again
	for at := between(0, gap); at < c.duration && len(kinds) > 0; at += between(0, 2*gap) {
		if len(deck) == 0 {
			deck = random.Perm(len(kinds))
		}
		e := event{fault: &kinds[deck[0]], at: at, seed: random.Uint64()}
		deck = deck[1:]
		// Too short for a link to notice, too short to cost the lease, or longer.
		e.length = [...]time.Duration{between(50*time.Millisecond, time.Second), between(lease/3, lease), between(lease, lease*8/5)}[random.IntN(3)]
		e.target = pick(c.targets(e.fault.target))
		peers := c.nodes[:founders]
		if c.arrangement == external {
			peers = c.servers
		}
		e.peer = pick(slices.DeleteFunc(slices.Clone(peers), func(m *member) bool { return m == e.target }))
		events = append(events, e)
	}
	return events
}

// targets returns the members that a kind of fault may strike.
func (c *campaign) targets(t target) []*member {
	first := 0
	switch {
	case c.soak:
		first = lasting
	case c.arrangement == embedded && t == worker:
		first = 1
	}
	switch {
	case t == spare:
		return c.nodes[founders:]
	case t == routes:
		return c.servers
	case t != store:
		return c.nodes[first:founders]
	case c.arrangement == external:
		return c.servers
	}
	return c.nodes[first:max(first, 1)]
}

func faultNames() (names []string) {
	for _, f := range faults {
		names = append(names, f.name)
	}
	return names
}

func checkFaultNames(names []string) error {
	for _, name := range names {
		if !slices.Contains(faultNames(), name) {
			return fmt.Errorf("-faults has %q, which is none of %s", name, strings.Join(faultNames(), ", "))
		}
	}
	return nil
}
