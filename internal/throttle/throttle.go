// Package throttle keeps users' code from filling Go's run queue. Go has no
// priorities and gives each busy goroutine 10 ms, so behind hundreds of them a
// heartbeat would wait for seconds, and a healthy node would look dead.
//
// A probe times a trip through the run queue. While that is quick, nothing is
// held back. While it is slow the process is crowded, and each method or function
// gets a few places, for which its work lines up. Work that blocks takes a place
// and no CPU, so places are added for as long as they make the trip no slower.
package throttle

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe/internal/ring"
)

const (
	slow       = 60 * time.Millisecond // a trip through a crowded run queue
	dangerous  = 5 * slow              // a few such trips would outlast a link's timeout
	probeEvery = 10 * time.Millisecond
	slice      = 20 * time.Millisecond // the longest that Go lets a goroutine run
)

var (
	start   = time.Now()
	due     atomic.Int64 // of the next probe, or when the one under way becomes slow
	crowded atomic.Bool

	mu      sync.Mutex // guards the rest, and every Line
	probing bool
	cores   = runtime.GOMAXPROCS(0)
	lines   = map[*Line]bool{} // those that have had work since the crowding began
)

func now() time.Duration { return time.Since(start) }

// Line is the work of one method or function. The zero Line is ready.
type Line struct {
	taken, extra int // places, and how many it has besides one for each core
	waiting      ring.Queue[*waiter]
}

type waiter struct {
	wake          chan struct{}
	placed, ended bool
}

// Crowded reports whether the process was crowded when last looked at. It costs
// less than Look, and will do for a goroutine that has been running.
func Crowded() bool { return crowded.Load() }

// Look reports whether work that is about to run should Take a place.
func Look() bool { return crowded.Load() || int64(now()) >= due.Load() && look() }

func look() bool {
	mu.Lock()
	defer mu.Unlock()
	if t := now(); !probing {
		probing = true
		due.Store(int64(t + slow))
		go watch(t)
	} else if int64(t) >= due.Load() {
		crowded.Store(true)
	}
	return crowded.Load()
}

// enter reports whether the caller has a place, and so must leave.
func (l *Line) enter(done <-chan struct{}) (placed bool) {
	mu.Lock()
	defer mu.Unlock()
	if !crowded.Load() {
		return false
	}
	w := &waiter{wake: make(chan struct{})}
	l.waiting.Push(w)
	lines[l] = true
	if l.fill(); w.placed {
		return true
	}
	mu.Unlock()
	select {
	case <-w.wake:
	case <-done:
	}
	Look()
	mu.Lock()
	w.ended = true
	l.fill()
	return w.placed
}

func (l *Line) leave() {
	mu.Lock()
	defer mu.Unlock()
	l.taken--
	l.fill()
}

// fill gives out the free places. Once the crowding is over it lets one waiter
// go, which lets the next go when it runs, so that they stop if it comes back.
func (l *Line) fill() {
	for l.waiting.Len() > 0 && (!crowded.Load() || l.taken < cores+l.extra) {
		if w := l.waiting.Pop(); !w.ended {
			w.placed = crowded.Load()
			if close(w.wake); !w.placed {
				return
			}
			l.taken++
		}
	}
}

// watch probes, and goes on for as long as any work waits.
func watch(sent time.Duration) {
	var s spell
	for {
		runtime.Gosched()
		mu.Lock()
		if trip := now() - sent; trip >= slow {
			crowded.Store(true)
			s.adjust(trip)
		} else if s = (spell{}); open() {
			probing = false
			due.Store(int64(sent + probeEvery))
			mu.Unlock()
			return
		}
		sent = now() + probeEvery
		due.Store(int64(sent + slow))
		mu.Unlock()
		time.Sleep(probeEvery)
	}
}

// open ends the crowding, and reports whether nothing waits.
func open() bool {
	crowded.Store(false)
	for l := range lines {
		l.extra = 0
		if l.fill(); l.waiting.Len() == 0 {
			delete(lines, l)
		}
	}
	return len(lines) == 0
}

// spell is an unbroken run of slow trips.
type spell struct {
	trips int
	base  time.Duration // what a trip takes without the places that were added
}

// adjust adds places while that makes trips no slower, as when the work blocks.
// It also adds one ever more rarely, since work that spins may wait for work in line.
func (s *spell) adjust(trip time.Duration) {
	cores = runtime.GOMAXPROCS(0)
	taken := 0
	for l := range lines {
		taken += l.taken
	}
	if s.trips++; s.trips == 1 || trip < s.base || 4*slice*time.Duration(taken) < trip*time.Duration(cores) {
		s.base = trip // the last case is of too few places to be the cause
	}
	for l := range lines {
		switch {
		case l.waiting.Len() == 0 || s.trips == 1:
		case trip <= s.base+s.base/4 && trip < dangerous:
			l.extra += 1 + l.extra/2
		case s.trips&(s.trips-1) == 0:
			l.extra = max(l.extra, l.taken-cores) + 1
		case trip > 2*s.base:
			l.extra /= 2
		}
		l.fill()
	}
}
