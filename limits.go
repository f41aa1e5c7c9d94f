package troupe

import (
	"cmp"

	"github.com/troupe-go/troupe/internal/credit"
	"github.com/troupe-go/troupe/objects/store"
)

const (
	mostPending = 1 << 21
	// pendingCost is the resident memory of one unfinished task and its ref, with
	// the garbage that Go's collector lets gather beside them.
	pendingCost                         = 2 << 10
	leastPendingBytes, mostPendingBytes = 64 << 20, 1 << 30
)

// pendingLimit bounds unfinished work so that a full queue fits in the machine.
// Arguments on Go's heap cost about three times their size.
func (c *Config) pendingLimit() credit.Limit {
	machine := store.DefaultMemory()
	return credit.Limit{
		Count: cmp.Or(c.MaxPending, int(min(machine/pendingCost+1, mostPending))),
		Bytes: int(min(max(cmp.Or(c.ObjectMemory, machine)/3, leastPendingBytes), mostPendingBytes)),
	}
}
