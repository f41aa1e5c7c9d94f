package store

// This file decides who gets memory and who loses it. It does no I/O, and all of it needs the
// store's lock, except for the callbacks' goroutines.

import (
	"context"
	"slices"
	"time"
)

const (
	// Spilling starts when originals fill highMark percent of the budget, and stops at lowMark.
	highMark, lowMark = 80, 70
	// A value this small is restored even with no room, since a mapping would cost as much.
	maxMapless  = 16 << 10
	pressureGap = time.Second
)

// A waiter is in line for memory. With neither a cell nor an error, the answer is to use a file.
type waiter struct {
	size int
	cell *cell
	err  error
	done chan struct{}
}

func (w *waiter) cost() int64 { return int64(slotFor(w.size)) }

// budget is the limit less the charge and the Blob structs themselves, which may take up to half of it.
func (s *Store) budget() int64 {
	return s.cfg.Memory - min(s.charge+int64(s.stats.Blobs)*blobCost, s.cfg.Memory/2)
}

// reserve returns a cell, or nil if no room can be made. It releases the lock while it waits.
func (s *Store) reserve(ctx context.Context, size int) (*cell, error) {
	switch {
	case s.closed:
		return nil, ErrClosed
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case int64(size) > s.budget():
		return nil, nil
	case s.arena.live+s.wanted+int64(slotFor(size)) <= s.budget():
		return s.arena.take(size, false), nil
	}
	w := &waiter{size: size, done: make(chan struct{})}
	s.waiters = append(s.waiters, w)
	s.wanted += w.cost()
	s.broken = nil // nobody is refused on old news
	if err := s.await(ctx, w.done); err != nil {
		if i := slices.Index(s.waiters, w); i >= 0 {
			s.waiters = slices.Delete(s.waiters, i, i+1)
			s.wanted -= w.cost()
			return nil, err
		}
	}
	return w.cell, w.err
}

// answer ends the wait of the first in line.
func (s *Store) answer(c *cell, err error) {
	w := s.waiters[0]
	s.waiters[0], s.waiters = nil, s.waiters[1:]
	s.wanted -= w.cost()
	w.cell, w.err = c, err
	close(w.done)
}

// balance serves the line in order, frees the memory that needs no I/O, and starts a writer.
func (s *Store) balance() {
	for len(s.waiters) > 0 {
		w := s.waiters[0]
		short := s.arena.live + w.cost() - s.budget()
		if short <= 0 {
			s.answer(s.arena.take(w.size, false), nil)
		} else if short > s.copies.bytes+s.clean.bytes+s.dirty.bytes+s.writing {
			s.press()
			s.answer(nil, nil)
		} else if s.copies.oldest != nil {
			s.evict()
		} else if s.cleanIsNext() {
			s.drop(s.clean.oldest.blob)
		} else if s.broken != nil && s.writing == 0 {
			s.answer(nil, s.broken)
		} else {
			break
		}
	}
	for s.copies.oldest != nil && s.arena.live-s.writing > s.budget() {
		s.evict()
	}
	// With most of the store pinned, a file for each small blob would free next to nothing.
	worthwhile := len(s.waiters) > 0 || s.dirty.bytes >= min(s.budget()/16, maxBatch)
	if s.mustWrite() && worthwhile && s.writers < maxWriters {
		s.writers++
		batch := s.nextBatch()
		s.work.Go(func() { s.write(batch) })
	}
}

// mustWrite frees memory ahead of need, and reports whether the next step is to write an original.
func (s *Store) mustWrite() bool {
	for s.crowded() {
		switch c := s.copies.oldest; {
		case c != nil && c.blob.read: // one that was just fetched gets its chance to be read
			s.evict()
		case s.cleanIsNext():
			s.drop(s.clean.oldest.blob)
		default:
			return s.dirty.oldest != nil && s.broken == nil
		}
	}
	return false
}

// crowded reports whether originals should leave memory. Copies can go at once, so they count as room.
func (s *Store) crowded() bool {
	mark := int64(highMark)
	if s.draining {
		mark = lowMark
	}
	s.draining = (s.arena.live-s.copies.bytes-s.writing+s.wanted)*100/mark > s.budget()
	return s.draining
}

// cleanIsNext reports whether the next original to leave memory is already in a file.
func (s *Store) cleanIsNext() bool {
	c, d := s.clean.oldest, s.dirty.oldest
	return c != nil && (d == nil || s.broken != nil || c.stamp < d.stamp)
}

// evict drops the copy that was used longest ago.
func (s *Store) evict() {
	b := s.copies.oldest.blob
	b.free()
	s.stats.Evictions++
	s.press()
	if s.cfg.Evicted == nil {
		return
	}
	s.evicted = append(s.evicted, b)
	if !s.telling {
		s.telling = true
		go s.tell()
	}
}

func (s *Store) tell() {
	for {
		s.mu.Lock()
		blobs := s.evicted
		s.evicted, s.telling = nil, len(blobs) > 0
		s.mu.Unlock()
		if len(blobs) == 0 {
			return
		}
		for _, b := range blobs {
			s.cfg.Evicted(b)
		}
	}
}

func (s *Store) press() {
	if s.cfg.Pressure == nil || s.pressing || time.Since(s.pressed) < pressureGap {
		return
	}
	s.pressing, s.pressed = true, time.Now()
	go func() {
		s.cfg.Pressure()
		s.mu.Lock()
		defer s.mu.Unlock()
		s.pressing = false
	}()
}
