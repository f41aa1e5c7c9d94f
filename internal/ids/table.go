package ids

import "iter"

// pageSize is how many consecutive IDs share an entry in a Table's map.
const pageSize = 8

// Table maps IDs to values that are not zero. What is made together is numbered
// together, so it misses the cache several times less than a large map would.
// The zero Table is ready. Get, Len and All do not write to it.
type Table[V comparable] struct {
	pages map[ID]*[pageSize]V
	last  *[pageSize]V // that was added to; it stays while it is empty
	first ID           // of that
	len   int
}

func pageOf(id ID) (first ID, slot uint64) {
	return ID{id.Node, id.Seq - id.Seq%pageSize}, id.Seq % pageSize
}

func (t *Table[V]) page(first ID) *[pageSize]V {
	if first == t.first {
		return t.last
	}
	return t.pages[first]
}

// Get returns an ID's value, or zero.
func (t *Table[V]) Get(id ID) (v V) {
	first, slot := pageOf(id)
	if p := t.page(first); p != nil {
		v = p[slot]
	}
	return v
}

// Set gives an ID a value, which must not be zero.
func (t *Table[V]) Set(id ID, v V) {
	first, slot := pageOf(id)
	if t.last == nil || t.first != first {
		t.turnTo(first)
	}
	var zero V
	if t.last[slot] == zero {
		t.len++
	}
	t.last[slot] = v
}

func (t *Table[V]) turnTo(first ID) {
	if t.last == nil {
		t.pages = map[ID]*[pageSize]V{}
	} else if *t.last == [pageSize]V{} {
		delete(t.pages, t.first)
	}
	if t.first, t.last = first, t.pages[first]; t.last == nil {
		t.last = new([pageSize]V)
		t.pages[first] = t.last
	}
}

// Delete removes an ID, if it is there.
func (t *Table[V]) Delete(id ID) {
	var zero V
	first, slot := pageOf(id)
	p := t.page(first)
	if p == nil || p[slot] == zero {
		return
	}
	t.len--
	if p[slot] = zero; p != t.last && *p == [pageSize]V{} {
		delete(t.pages, first)
	}
}

// Len returns the number of IDs.
func (t *Table[V]) Len() int { return t.len }

// All yields the values. As with a map, the table may be changed meanwhile.
func (t *Table[V]) All() iter.Seq[V] {
	return func(yield func(V) bool) {
		var zero V
		for _, p := range t.pages {
			for i := range p {
				if v := p[i]; v != zero && !yield(v) {
					return
				}
			}
		}
	}
}
