package ids

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestTableActsAsAMapAndKeepsNoEmptyPages(t *testing.T) {
	var table Table[int]
	model := map[ID]int{}
	dice := rand.New(rand.NewPCG(1, 2))
	for i := 1; i < 20_000; i++ {
		id := ID{Node(dice.IntN(2)), dice.Uint64N(40)}
		if table.Get(id) != model[id] || table.Len() != len(model) {
			t.Fatalf("step %d: %v is %d of %d, and should be %d of %d", i, id, table.Get(id), table.Len(), model[id], len(model))
		}
		if dice.IntN(4) == 0 {
			table.Set(id, i)
			model[id] = i
		} else {
			table.Delete(id)
			delete(model, id)
		}
	}
	if got, want := slices.Sorted(table.All()), slices.Sorted(maps.Values(model)); !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
	seen := 0
	for range table.All() {
		seen++
		for id := range model {
			table.Delete(id)
		}
	}
	if seen != 1 || len(table.pages) > 1 {
		t.Errorf("saw %d values as all were deleted, and %d pages are left", seen, len(table.pages))
	}
}
