//go:build unix

package workload

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/objects"
)

// recorder is a plain actor that notes the numbers of its messages.
type recorder struct {
	seen   []int
	damage error
}

var (
	recorderType = actors.Define("recorder", func(context.Context, struct{}) (*recorder, error) { return new(recorder), nil })
	note         = actors.Method(recorderType, "note", func(r *recorder, _ context.Context, c cargo) (cargo, error) {
		r.seen, r.damage = append(r.seen, int(c.N)), errors.Join(r.damage, c.check())
		return c, nil
	})
	noted = actors.Query(recorderType, "noted", func(r *recorder, _ context.Context) ([]int, error) { return r.seen, r.damage })
)

// DeadLetter is for troupe.Config.OnDeadLetter.
func (d *Driver) DeadLetter(l troupe.DeadLetter) {
	if count, ok := d.letters.Load(l.Actor); ok {
		count.(*atomic.Int64).Add(1)
	}
}

// sendInOrder sends numbers by Tell, Go and Call, and goes on through failures.
// Then it compares what ran with what it was told of each.
func sendInOrder(r *round) error {
	host := r.anyNode()
	r.start("on %s", host)
	h, err := spawn(r, recorderType, host)
	if err != nil {
		return err
	}
	var letters atomic.Int64
	r.letters.Store(h.String(), &letters)
	defer r.letters.Delete(h.String())

	const messages = 40
	var fates [messages]error
	told, refs := map[int]bool{}, map[int]objects.Ref[cargo]{}
	for n := range messages {
		switch c := r.cargo(int64(n)); r.IntN(8) {
		case 0:
			var echo cargo
			if echo, fates[n] = note.Call(r.ctx, h, c); fates[n] == nil && (echo.N != c.N || !bytes.Equal(echo.Data, c.Data)) {
				return wrong("message %d got the reply to %d, or other bytes", n, echo.N)
			}
			pause(r.ctx, r.upTo(40*time.Millisecond))
		case 1, 2, 3:
			refs[n] = note.Go(r.ctx, h, c)
		default:
			fates[n] = note.Tell(r.ctx, h, c)
			told[n] = fates[n] == nil
		}
	}
	seen, err := noted.Call(r.ctx, h)
	if err != nil {
		return fated(err)
	}
	if !slices.IsSorted(seen) || len(slices.Compact(slices.Clone(seen))) != len(seen) {
		return wrong("the messages ran out of order, or twice: %v", seen)
	}
	var missing int64
	for n, fate := range fates {
		if ref, ok := refs[n]; ok {
			_, fate = ref.Get(r.ctx)
		}
		switch ran := slices.Contains(seen, n); {
		case ran && errors.Is(fate, actors.ErrNotDelivered):
			return wrong("message %d ran, though: %v", n, fate)
		case !ran && told[n]:
			missing++
		case !ran && fate == nil:
			return wrong("message %d was answered, but is not among %v", n, seen)
		}
	}
	for range 500 { // a dead letter is reported by another goroutine
		if letters.Load() >= missing {
			return nil
		}
		time.Sleep(20 * time.Millisecond)
	}
	return wrong("%d Tells did not run, and there were %d dead letters", missing, letters.Load())
}
