//go:build unix

package history

import (
	"time"

	"golang.org/x/sys/unix"
)

// Now reads the machine's monotonic clock. Go's own reading counts from the
// start of each process, so it cannot order the operations of two.
func Now() time.Duration {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &t) // this clock is always there
	return time.Duration(t.Nano())
}
