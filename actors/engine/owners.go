package engine

import (
	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/registry"
)

// OwnersIn returns the nodes that an entry's spec gives as the owners of its
// refs. A restart may have to ask who their heirs are.
func OwnersIn(entry *registry.Entry) ([]ids.Node, error) {
	s, err := readSpec(entry)
	owners := make([]ids.Node, len(s.Refs))
	for i, ref := range s.Refs {
		owners[i] = ref.Owner
	}
	return owners, err
}
