package kv

import (
	"fmt"
	"slices"
	"testing"

	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/internal/natstest"
)

func TestSinceYieldsEveryItemOnceAndInOrder(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), open(t, connect(t, natstest.Start(t, true)))
	var all []uint64
	var other uint64
	for i := range 100 {
		all = append(all, assert.Must(s.Swap(ctx, fmt.Sprint("a.", i), nil, 0)))
		for range map[int]int{9: 1, 30: 100, 31: 7, 99: 60}[i] { // gaps, within stretches and across them
			other = assert.Must(s.Swap(ctx, "b.x", nil, other))
		}
	}
	for skip := range all {
		var got []uint64
		for it, err := range s.Since(ctx, "a", all[skip]) {
			assert.Is(t, err, nil)
			got = append(got, it.Revision)
		}
		if !slices.Equal(got, all[skip+1:]) {
			t.Fatalf("since %d: got %v, want %v", all[skip], got, all[skip+1:])
		}
	}

	var last Item
	for it, err := range s.Since(ctx, "a", 0) {
		if assert.Is(t, err, nil); it.Key == "a.20" {
			assert.Must(s.Swap(ctx, "a.50", []byte("changed"), all[50]))
		}
		last = it
	}
	if string(last.Value) != "changed" {
		t.Errorf("ended at %+v, before a change made meanwhile", last)
	}
}
