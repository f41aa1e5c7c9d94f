package throttle

import "sync/atomic"

// Place is what one turn or task has in a line, if anything. Its goroutines may
// share it. The zero Place has nothing.
type Place struct{ line atomic.Pointer[Line] }

// Take waits for a place in l, or until the crowding ends or done is closed.
func (p *Place) Take(l *Line, done <-chan struct{}) {
	if p.Drop(); l.enter(done) {
		if other := p.line.Swap(l); other != nil {
			other.leave()
		}
	}
}

// Held reports whether there is a place.
func (p *Place) Held() bool { return p.line.Load() != nil }

// Drop gives up the place.
func (p *Place) Drop() {
	if p.Held() {
		p.drop()
	}
}

func (p *Place) drop() {
	if l := p.line.Swap(nil); l != nil {
		l.leave()
	}
}
