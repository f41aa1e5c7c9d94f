package engine

// A small result arrives in a message, and a receiver cannot wait for memory. So
// an owner whose store is over its limit tells the nodes that work for it, and
// their producers wait until it has spilled. A goroutine of the owner's watches
// for that; the rest runs under the lock, or on a producer's goroutine.

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/objects/store"
)

const (
	// The resident memory of a record with its ref, and what a stored value adds.
	recordCost, replicaCost = 280, 240
	chargeStep              = 256 << 10
)

type room struct {
	charged int // what the store was last told that the records take

	crowded bool  // this node's producers have been told to wait
	broken  error // why no room could be made, the last time

	stalls  map[ids.Node]chan struct{} // by owner; closed when it has room
	stalled atomic.Bool                // there are some
}

// chargeRecords has the store make room for the records, which cannot spill.
func (e *Engine) chargeRecords() {
	cost := e.table.Len()*recordCost + len(e.copies)*replicaCost
	if change := cost - e.room.charged; change > chargeStep || change < -chargeStep {
		e.room.charged = cost
		e.store.Charge(int64(cost))
	}
}

func (e *Engine) overfull() bool {
	s := e.store.Stats()
	return s.Memory > s.Limit
}

// checkRoom follows the storing of a value that could not wait.
func (e *Engine) checkRoom() {
	if e.room.crowded || !e.overfull() {
		return
	}
	e.room.crowded = true
	told := []ids.Node{e.self}
	for node, p := range e.peers {
		if p.awaited > 0 {
			told = append(told, node)
		}
	}
	tell := func(crowded bool) {
		for _, node := range told {
			e.Send(node, wire.AppendBool([]byte{opCrowded}, crowded), nil)
		}
	}
	tell(true)
	go func() {
		draft, err := e.store.Create(e.ctx, Inline)
		if err == nil {
			draft.Discard()
		}
		e.Lock()
		defer e.Unlock()
		e.room.crowded, e.room.broken = false, nil
		if errors.Is(err, store.ErrDiskFull) || errors.Is(err, store.ErrUnwritable) {
			e.room.broken = err
		}
		tell(false)
	}()
}

// refuse returns why a result of size bytes fits neither in memory nor on disk, or nil.
func (e *Engine) refuse(size int) error {
	if size <= tiny || e.room.broken == nil {
		return nil
	}
	if !e.overfull() {
		e.room.broken = nil
	}
	e.checkRoom() // the disk may have recovered
	return e.room.broken
}

func (e *Engine) onCrowded(from ids.Node, in *wire.Reader) {
	if !in.Bool() {
		e.resume(from)
	} else if e.room.stalls[from] == nil && !e.Doubted(from) {
		if e.room.stalls == nil {
			e.room.stalls = map[ids.Node]chan struct{}{}
		}
		e.room.stalls[from] = make(chan struct{})
		e.room.stalled.Store(true)
		e.Await(from, 1)
	}
}

// resume lets go those who wait for an owner that has room, or is out of reach.
func (e *Engine) resume(owner ids.Node) {
	if stall := e.room.stalls[owner]; stall != nil {
		close(stall)
		delete(e.room.stalls, owner)
		e.room.stalled.Store(len(e.room.stalls) > 0)
		e.Await(owner, -1)
	}
}

// awaitRoom waits until an owner can take a small result. Do not hold the lock.
func (e *Engine) awaitRoom(ctx context.Context, owner ids.Node) error {
	if !e.room.stalled.Load() {
		return nil
	}
	e.Lock()
	stall := e.room.stalls[owner]
	if e.Unlock(); stall == nil {
		return nil
	}
	select {
	case <-stall:
		return nil
	case <-e.ctx.Done():
		return e.closed()
	case <-ctx.Done():
		return ctx.Err()
	}
}
