// Package awake keeps a process from falling asleep between the frames of a
// rapid exchange. Waking a thread, and the halted core under it, costs more than
// the rest of a call on loopback.
//
// One goroutine waits, over and over, for a descriptor that it has just made ready.
// So Go's scheduler, whenever it has nothing else to run, polls the sockets and does
// not sleep on them. That starts only when frames leave in quick succession, stops as
// soon as they cease, and rests when it has long not paid, as when frames are too
// far apart, or the peer keeps needing this very core.
package awake

import (
	"runtime"
	"sync/atomic"
	"time"
)

const (
	rapid = 250 * time.Microsecond // frames further apart start no polling
	tail  = 150 * time.Microsecond // how long it outlasts the last frame
	// A thread that was woken on the poller's core would wait milliseconds for its turn.
	offerEvery = 100 * time.Microsecond

	worthwhile = 4  // frames that must leave during a spell of polling for it to have paid
	patience   = 64 // spells in a row that may not pay, since both ends must poll for either to gain
	rest       = 50 * time.Millisecond

	// BatchFrom is the number of records that make a frame a Batch.
	BatchFrom = 128
	batchRest = 5 * time.Millisecond
)

var (
	start     = time.Now()
	lastFrame atomic.Int64
	restUntil atomic.Int64
	polling   atomic.Bool

	// Only the poller uses these.
	wasted int    // spells in a row
	home   uint32 // its core
)

func now() time.Duration { return time.Since(start) }

// Frame notes that a small frame has left, to which an answer is likely.
func Frame() {
	t := now()
	gap := t - time.Duration(lastFrame.Swap(int64(t)))
	if gap < rapid && !polling.Load() && int64(t) > restUntil.Load() && polling.CompareAndSwap(false, true) {
		go func() {
			if wasted++; poll() >= worthwhile {
				wasted = 0
			} else if wasted == patience {
				wasted = 0
				restUntil.Store(int64(now() + rest))
			}
			polling.Store(false)
		}()
	}
}

// Batch notes a frame with so many records that the peer has work for every core it can
// get, and waking a thread costs little beside that.
func Batch() { restUntil.Store(int64(now() + batchRest)) }

// poll returns how many frames it saw leave. A process that was given one core is left it.
func poll() (frames int) {
	if runtime.GOMAXPROCS(0) > 1 {
		seen, offered := lastFrame.Load(), now()
		whileIdle(func() bool {
			if last := lastFrame.Load(); last != seen {
				seen, frames = last, frames+1
			}
			// Go has passed the polling to a thread on another core, most likely the peer's.
			// Once it sleeps, the system wakes it on a free one.
			if here := core(); here != home {
				home = here
				return false
			}
			t := now()
			if t-offered > offerEvery {
				offered = t
				offerCore()
			}
			return t-time.Duration(seen) < tail && int64(t) > restUntil.Load()
		})
	}
	return frames
}
