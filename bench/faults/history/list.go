package history

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// list checks that the operations on one list are linearizable. Every answer
// shows the list's last items, so the only order that could be right is known,
// and there is nothing to search for.
func (c *checker) list(ops []*Op) {
	byID := map[int64]*Op{}
	for _, o := range ops {
		byID[o.ID] = o
	}
	type sighting struct {
		item int64
		by   *Op
	}
	items := map[int]sighting{} // by position, from 1
	var order []ranked
	for _, o := range ops {
		if o.Outcome != OK {
			continue
		}
		l := o.List
		if !l.Append {
			order = append(order, ranked{o, 2*l.Length + 1})
		} else if len(l.Tail) == 0 || l.Tail[len(l.Tail)-1] != o.ID {
			c.report("an append was answered with another's reply", o)
		}
		for i, item := range l.Tail {
			at := l.Length - len(l.Tail) + i + 1
			if first, seen := items[at]; !seen {
				items[at] = sighting{item, o}
			} else if first.item != item {
				c.report(fmt.Sprintf("item %d of a durable list was seen with two values", at), first.by, o)
				return // everything after it would differ too
			}
		}
	}
	places, latest := map[int64]int{}, map[int64]*Op{}
	for _, at := range slices.Sorted(maps.Keys(items)) {
		seen := items[at]
		o := byID[seen.item]
		switch first, again := places[seen.item]; {
		case o == nil || !o.List.Append:
			c.report("a durable list has an item that nobody appended", seen.by)
			continue
		case again:
			c.report(fmt.Sprintf("one append took effect twice, as items %d and %d", first, at), o, items[first].by, seen.by)
			continue
		case o.Outcome == Refused:
			c.report("an append that was not delivered took effect", o, seen.by)
		}
		if before := latest[o.List.Caller]; before != nil && before.ID > o.ID {
			c.report("one goroutine's appends took effect out of order", o, before, seen.by)
		}
		places[seen.item], latest[o.List.Caller] = at, o
		order = append(order, ranked{o, 2 * at})
	}
	c.realTime(order)
}

// ranked is an operation and its place in the list's order. A read ranks between
// the appends on either side of it.
type ranked struct {
	*Op
	rank int
}

// realTime checks that nothing ranks after an operation that began once it had ended.
func (c *checker) realTime(order []ranked) {
	slices.SortFunc(order, func(a, b ranked) int { return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.Began, b.Began)) })
	var last *Op // to begin, of those so far
	for _, o := range order {
		if last != nil && o.Outcome == OK && o.Ended < last.Began {
			c.report("a durable list is not linearizable: the second operation missed the first, which had ended", o.Op, last)
			return
		}
		if last == nil || o.Began > last.Began {
			last = o.Op
		}
	}
}
