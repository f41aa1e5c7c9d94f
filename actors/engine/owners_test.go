package engine

import (
	"slices"
	"testing"

	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/objects/refcount"
	"github.com/troupe-go/troupe/registry"
	"github.com/troupe-go/troupe/registry/kv"
)

func TestOwnersInASpec(t *testing.T) {
	entry := func(format int) *registry.Entry {
		refs := []refcount.Entry{{ID: ids.ID{Node: 1, Seq: 1}, Owner: 7}, {ID: ids.ID{Node: 1, Seq: 2}, Owner: 9}}
		return &registry.Entry{Name: "x", Spec: assert.Must(specType.Append(nil, spec{Format: format, Refs: refs}, nil))}
	}
	if got := assert.Must(OwnersIn(entry(specFormat))); !slices.Equal(got, []ids.Node{7, 9}) {
		t.Errorf("got %v", got)
	}
	assert.Is(t, assert.ErrOf(OwnersIn(entry(specFormat+1))), kv.ErrNewerFormat)
}
