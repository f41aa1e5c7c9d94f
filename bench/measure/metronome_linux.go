package measure

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// metronome is the kernel's timer. An idle Go process rounds its own timers up
// to a millisecond, which would hide the latencies that are being measured.
type metronome struct{ timer *os.File }

func newMetronome(every time.Duration) (metronome, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return metronome{}, err
	}
	period := unix.NsecToTimespec(every.Nanoseconds())
	if err := unix.TimerfdSettime(fd, 0, &unix.ItimerSpec{Interval: period, Value: period}, nil); err != nil {
		unix.Close(fd)
		return metronome{}, err
	}
	return metronome{os.NewFile(uintptr(fd), "timer")}, nil
}

func (m metronome) wait() error {
	var ticks [8]byte
	_, err := m.timer.Read(ticks[:])
	return err
}

func (m metronome) close() { m.timer.Close() }
