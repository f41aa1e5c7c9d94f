package throttle

import (
	"testing"
	"time"
)

// crowd begins a spell in which n pieces of work wait in a line. No probe runs.
func crowd(t *testing.T, n int) (*Line, []*waiter) {
	l, all := new(Line), make([]*waiter, n)
	crowded.Store(true)
	t.Cleanup(func() { crowded.Store(false); clear(lines) })
	for i := range all {
		all[i] = &waiter{wake: make(chan struct{})}
		l.waiting.Push(all[i])
	}
	lines[l] = true
	l.fill()
	return l, all
}

func TestWorkThatComputesGetsFewPlacesAndThenOneAtATime(t *testing.T) {
	l, _ := crowd(t, 1000*cores)
	var s spell
	trip := func() time.Duration { return 2*slow + slice*time.Duration(l.taken)/time.Duration(cores) }
	for range 10_000 {
		s.adjust(trip())
	}
	before := l.taken
	if trip() > 10*slow {
		t.Errorf("%d places make a trip take %v", l.taken, trip())
	}
	for range 10_000 {
		s.adjust(trip())
	}
	if l.taken != before+1 {
		t.Errorf("the places went from %d to %d, want one more", before, l.taken)
	}
}

func TestWorkThatBlocksIsNotHeldBackByOthersLoad(t *testing.T) {
	l, _ := crowd(t, 10_000)
	var s spell
	s.adjust(slow)
	for range 30 {
		s.adjust(4 * slow)
	}
	if l.waiting.Len() > 0 {
		t.Errorf("%d still wait, behind %d places", l.waiting.Len(), l.taken)
	}
}

func TestPlacesPassOnInOrderAndEachLineHasItsOwn(t *testing.T) {
	l, all := crowd(t, cores+3)
	var other, late Place
	if other.Take(new(Line), nil); other.line.Load() == nil {
		t.Error("work in an empty line got no place")
	}
	other.Drop()
	done := make(chan struct{})
	close(done)
	if late.Take(l, done); late.line.Load() != nil {
		t.Error("work that gave up got a place")
	}
	if l.leave(); !all[cores].placed || all[cores+1].placed {
		t.Error("the place did not go to the first in line alone")
	}
	if open() || l.waiting.Len() != 2 {
		t.Errorf("%d wait after the crowding, want one to have gone", l.waiting.Len())
	}
}
