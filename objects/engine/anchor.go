package engine

import (
	"errors"

	"github.com/troupe-go/troupe/internal/ids"
)

// Anchor is the Producer of an object with no value, which stands for something
// else that lives as long as anyone holds it. The function is called under the
// lock when the object is freed.
type Anchor func(*Object)

// The top bits of an anchor's ID are 01, so that every node can tell it from a value.
const anchorBit = 1 << 62

func isAnchor(id ids.ID) bool { return id.Seq/anchorBit == 1 }

// NewAnchor makes such an object, with one hold. Hold the lock.
func (e *Engine) NewAnchor(freed Anchor) *Object {
	id := e.NewIDs(1)
	id.Seq |= anchorBit
	o := e.Promise(id, freed, 0)
	e.fulfil(o, Staged{})
	return o
}

// Freed implements Producer.
func (a Anchor) Freed(o *Object, _ bool) { a(o) }

// Rebuildable implements Producer.
func (Anchor) Rebuildable() error { return errors.New("it has no value") }

// Rebuild implements Producer.
func (Anchor) Rebuild(*Object) {}

// Cancel implements Producer.
func (Anchor) Cancel() {}

// Blame implements Producer.
func (Anchor) Blame(cause error) error { return cause }

// Unread implements Producer.
func (Anchor) Unread() {}
