package engine

import (
	"iter"

	"github.com/troupe-go/troupe/internal/ids"
)

// pageSize is how many consecutive IDs share an entry in a table's map.
const pageSize = 8

// table is actors by ID. Those spawned together are numbered together, and a map of a
// million entries would cost more than the rest of a spawn.
type table struct {
	pages map[ids.ID]*page
	last  *page  // that was added to
	first ids.ID // of that
}

type page [pageSize]*actor

func pageOf(id ids.ID) (first ids.ID, slot uint64) {
	return ids.ID{Node: id.Node, Seq: id.Seq - id.Seq%pageSize}, id.Seq % pageSize
}

func (t *table) get(id ids.ID) *actor {
	first, slot := pageOf(id)
	if p := t.pages[first]; p != nil {
		return p[slot]
	}
	return nil
}

func (t *table) add(a *actor) {
	first, slot := pageOf(a.id)
	if t.last == nil || t.first != first {
		if t.first, t.last = first, t.pages[first]; t.last == nil {
			if t.last = new(page); t.pages == nil {
				t.pages = map[ids.ID]*page{}
			}
			t.pages[first] = t.last
		}
	}
	t.last[slot] = a
}

func (t *table) remove(id ids.ID) {
	first, slot := pageOf(id)
	if p := t.pages[first]; p != nil {
		if p[slot] = nil; *p == (page{}) {
			delete(t.pages, first)
			t.last = nil
		}
	}
}

func (t *table) empty() bool { return len(t.pages) == 0 }

func (t *table) all() iter.Seq[*actor] {
	return func(yield func(*actor) bool) {
		for _, p := range t.pages {
			for _, a := range p {
				if a != nil && !yield(a) {
					return
				}
			}
		}
	}
}
