package engine

import (
	"fmt"
	"slices"

	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/internal/run"
	"github.com/troupe-go/troupe/objects/store"
)

// Staged is a result that has arrived, and that may yet turn out not to count.
// Its bytes wait in the store, where they can spill. It ends with Commit or Unstage.
type Staged struct {
	Value run.Value // without the bytes that are in the store
	blob  *store.Blob
}

// Stage takes over a result and its holds. Hold the lock.
func (e *Engine) Stage(id ids.ID, v run.Value) (Staged, error) {
	data, s := v.Data(), Staged{}
	if err := e.refuse(len(data)); err != nil {
		e.Discard(id, v)
		return s, fmt.Errorf("object %v cannot be stored: %w", id, err)
	}
	if len(data) <= tiny {
		s.Value = run.Encoded(slices.Clone(data)) // or it would keep its whole frame
	} else {
		s.blob = e.store.Add(data, false)
		e.checkRoom()
	}
	s.Value.Box = v.Box
	return s, nil
}

// Commit is Fulfil for a staged result. Hold the lock.
func (e *Engine) Commit(id ids.ID, s Staged) {
	if o := e.awaiting(id); o != nil {
		e.fulfil(o, s)
	} else {
		e.Unstage(id, s)
	}
}

// Unstage is Discard for a staged result. Hold the lock.
func (e *Engine) Unstage(id ids.ID, s Staged) {
	if e.Discard(id, s.Value); s.blob != nil {
		s.blob.Free()
	}
}
