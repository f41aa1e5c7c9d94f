// Package backstop lets Go's collector release what a program forgot to.
//
// Registering a cleanup costs more than most holds do in their whole life, so a
// Nursery registers one only for those that are still held a moment later.
package backstop

import (
	"runtime"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"time"
)

const (
	youth = 25 * time.Millisecond
	// maxQueued is how many cleanups may wait to run before new holds make way for them.
	maxQueued = 16 << 10
)

// Guard is the part of a hold that makes its release happen once.
type Guard struct {
	state atomic.Uint32
	// Mark is the embedder's own. It is here because it fits in the padding.
	Mark    bool
	cleanup runtime.Cleanup
}

const (
	young uint32 = iota
	armed
	released
)

// Guarded is a hold that embeds a Guard.
type Guarded interface {
	// Arm registers the cleanup that releases the hold.
	Arm() runtime.Cleanup
	guard() *Guard
}

func (g *Guard) guard() *Guard { return g }

// Released reports whether Disarm has been called.
func (g *Guard) Released() bool { return g.state.Load() == released }

// Disarm reports whether the caller is the one to release the hold.
func (g *Guard) Disarm() bool {
	was := g.state.Swap(released)
	if was == armed {
		g.cleanup.Stop()
		runtime.KeepAlive(g)
	}
	return was != released
}

// Nursery keeps new holds until they are released or armed. The zero Nursery is ready.
type Nursery struct {
	mu           sync.Mutex
	newer, older []Guarded
	timer        *time.Timer
	behind       bool // cleanups were waiting when it last looked
}

// Add takes a new hold. Go runs cleanups on few goroutines, which many that drop
// holds would outrun, so it yields while they are behind.
func (n *Nursery) Add(h Guarded) {
	n.mu.Lock()
	if last := len(n.newer) - 1; last >= 0 && n.newer[last].guard().Released() {
		n.newer[last] = h
	} else {
		n.newer = append(n.newer, h)
	}
	if n.timer == nil {
		n.timer = time.AfterFunc(youth, n.age)
	}
	behind := n.behind
	if n.mu.Unlock(); behind {
		runtime.Gosched()
	}
}

func queued() int {
	s := [...]metrics.Sample{{Name: "/gc/cleanups/executed:cleanups"}, {Name: "/gc/cleanups/queued:cleanups"}}
	metrics.Read(s[:])
	return int(s[1].Value.Uint64() - s[0].Value.Uint64())
}

func (n *Nursery) age() {
	behind := queued() > maxQueued
	n.mu.Lock()
	grown := n.older
	n.behind = behind
	n.older, n.newer = n.newer, nil
	if len(n.older) == 0 {
		n.timer = nil
	} else {
		n.timer.Reset(youth)
	}
	n.mu.Unlock()
	arm(grown)
}

// Flush arms every hold now, so that the next collection finds those dropped.
func (n *Nursery) Flush() {
	n.mu.Lock()
	older, newer := n.older, n.newer
	n.older, n.newer = nil, nil
	n.mu.Unlock()
	arm(older)
	arm(newer)
}

func arm(holds []Guarded) {
	for _, h := range holds {
		if g := h.guard(); !g.Released() {
			if g.cleanup = h.Arm(); !g.state.CompareAndSwap(young, armed) {
				g.cleanup.Stop()
				runtime.KeepAlive(h)
			}
		}
	}
}
