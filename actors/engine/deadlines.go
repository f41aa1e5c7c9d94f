package engine

import (
	"time"

	"github.com/troupe-go/troupe/internal/wire"
)

const (
	// maxRelated is how many deadlines in a row may count from the one before.
	maxRelated = 64
	// longestStep keeps the sum of two deadlines from overflowing.
	longestStep = 100 * 365 * 24 * time.Hour
)

// deadlines is one end's memory of those on a channel. A deadline travels as nanoseconds
// from now, or, to spare a busy sender the clock, from the one before. The two lowest
// bits say which, and in which direction.
type deadlines struct {
	last    time.Time
	related int // how many more may count from it; the sender's
}

const (
	fromNow uint64 = iota
	afterLast
	beforeLast
)

// append encodes a deadline. busy says that the one before may still be outstanding.
func (d *deadlines) append(dst []byte, deadline time.Time, busy bool) []byte {
	step, how := deadline.Sub(d.last), afterLast
	if d.related--; !busy || d.related < 0 || step.Abs() > time.Hour {
		step, how, d.related = min(max(time.Until(deadline), 0), longestStep), fromNow, maxRelated
	} else if step < 0 {
		step, how = -step, beforeLast
	}
	if d.last = deadline; how == fromNow && (step == 0 || step == longestStep) {
		d.related = 0 // the other end has another
	}
	return wire.AppendUint(dst, uint64(step)<<2|how)
}

func (d *deadlines) read(in *wire.Reader) time.Time {
	v := in.Uint()
	switch step := time.Duration(v >> 2); v & 3 {
	case fromNow:
		d.last = time.Now().Add(step)
	case afterLast:
		d.last = d.last.Add(step)
	default:
		d.last = d.last.Add(-step)
	}
	return d.last
}
