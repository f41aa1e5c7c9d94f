package run

// Waiting on a channel and a context at once costs twice as much as on the channel
// alone, and most waits end long before their context. So a bell that is in constant
// use waits on its channel alone, and one timer for the process tells those that have
// waited for a whole tick to watch their contexts too.

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// A tick is longer when there are many bells, whose waits are then longer too.
	bellTick, tickPerBell, longestTick = time.Millisecond, 2 * time.Microsecond, 5 * time.Millisecond
	// warmAfter is how many waits make a bell worth the timer's attention.
	warmAfter = 16
)

// Bell wakes one goroutine, once for each Wait. It may be used again.
type Bell struct {
	wake   chan bool // true from Ring, and false from the timer
	waits  atomic.Uint32
	listed atomic.Bool
	cold   int    // waits since it was last listed; the waiter's
	seen   uint32 // waits at the last tick; the timer's
}

var bells struct {
	sync.Mutex
	listed []*Bell
	timer  *time.Timer
}

// Init readies a new Bell.
func (b *Bell) Init() { b.wake = make(chan bool, 2) }

// Ring never blocks.
func (b *Bell) Ring() { b.wake <- true }

// Wait reports whether the bell rang before ctx ended, which it may notice two ticks late.
func (b *Bell) Wait(ctx context.Context) bool {
	if b.waits.Add(1); b.listed.Load() || b.warm() {
		if <-b.wake {
			return true
		}
	}
	for done := ctx.Done(); ; {
		select {
		case rung := <-b.wake:
			if rung {
				return true
			}
		case <-done:
			return false
		}
	}
}

// Await waits for a Ring that is certain to come.
func (b *Bell) Await() {
	for !<-b.wake {
	}
}

func (b *Bell) warm() bool {
	if b.cold++; b.cold < warmAfter {
		return false
	}
	b.cold = 0
	bells.Lock()
	defer bells.Unlock()
	b.listed.Store(true)
	if bells.listed = append(bells.listed, b); bells.timer == nil {
		bells.timer = time.AfterFunc(bellTick, nudgeBells)
	}
	return true
}

// nudgeBells drops from the list those that have begun no wait for a tick, and tells them.
func nudgeBells() {
	bells.Lock()
	defer bells.Unlock()
	kept := bells.listed[:0]
	for _, b := range bells.listed {
		if waits := b.waits.Load(); waits != b.seen {
			b.seen, kept = waits, append(kept, b)
			continue
		}
		// A Wait that saw it listed will get this, or else a Ring that is there already.
		if b.listed.Store(false); len(b.wake) == 0 {
			b.wake <- false
		}
	}
	clear(bells.listed[len(kept):])
	if bells.listed = kept; len(kept) == 0 {
		bells.listed, bells.timer = nil, nil
	} else {
		bells.timer.Reset(min(bellTick+tickPerBell*time.Duration(len(kept)), longestTick))
	}
}
