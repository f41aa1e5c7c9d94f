package history

import (
	"cmp"
	"slices"
)

// name checks that the holders of one name acknowledged one after another: no
// turn that was answered ran after a later holder had been made.
func (c *checker) name(ops []*Op) {
	slices.SortFunc(ops, func(a, b *Op) int {
		return cmp.Or(cmp.Compare(a.Holder.Born, b.Holder.Born), cmp.Compare(a.Holder.Turn, b.Holder.Turn))
	})
	for i := 1; i < len(ops); i++ {
		switch old, next := ops[i-1].Holder, ops[i].Holder; {
		case old.Born == next.Born:
		case old.Turn > next.Born:
			c.report("two holders of a name acknowledged at once", ops[i-1], ops[i])
		case old.Epoch > next.Epoch:
			c.report("a later holder of a name has a lower epoch", ops[i-1], ops[i])
		}
	}
}
