package backstop

import (
	"runtime"
	"testing"
	"time"
)

func TestNurseryYieldsOnlyWhileCleanupsAreBehind(t *testing.T) {
	var n Nursery
	await := func(want bool) {
		t.Helper()
		for start := time.Now(); time.Since(start) < time.Minute; runtime.GC() {
			if n.age(); n.behind == want {
				return
			}
		}
		t.Fatalf("behind never became %v", want)
	}
	gate := make(chan struct{})
	for range 2 * maxQueued {
		runtime.AddCleanup(new(hold), func(gate chan struct{}) { <-gate }, gate)
	}
	await(true)
	close(gate)
	await(false)
}
