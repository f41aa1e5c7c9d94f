package awake

import (
	"runtime"
	"testing"
	"time"
)

func TestPollingEndsWhenFramesCease(t *testing.T) {
	for !polling.Load() {
		Frame()
	}
	for deadline := time.Now().Add(time.Minute); polling.Load(); runtime.Gosched() {
		if time.Now().After(deadline) {
			t.Fatal("it still polls")
		}
	}
}

// Nothing reads the doorbell, so this holds only while Go's poller is edge-triggered.
func TestEachRingOfTheDoorbellWakesThePoller(t *testing.T) {
	laps := 0
	whileIdle(func() bool { laps++; return laps < 1000 })
	if laps != 1000 {
		t.Errorf("it ended after %d laps", laps)
	}
}
