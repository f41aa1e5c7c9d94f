package engine

import (
	"bytes"
	"strconv"
	"testing"

	"github.com/troupe-go/troupe/internal/run"
)

// A durable actor compares these bytes to tell whether its state has changed.
func TestFreezingAValueThatMayHoldRefsSortsItsMaps(t *testing.T) {
	state := map[string]Ref{}
	for i := range 100 {
		state[strconv.Itoa(i)] = Ref{}
	}
	typ := run.TypeOf[map[string]Ref]("state")
	first, err := Freeze(new(Engine), typ, state)
	if again, _ := Freeze(new(Engine), typ, state); err != nil || !bytes.Equal(first, again) {
		t.Errorf("got %v, and\n%x\n%x", err, first, again)
	}
}
