package awake

import (
	"encoding/binary"
	"os"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// doorbell is an eventfd that is never read. Each write is a new event to Go's poller.
var doorbell = sync.OnceValues(func() (syscall.RawConn, error) {
	fd, err := unix.Eventfd(0, unix.EFD_NONBLOCK|unix.EFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), "doorbell").SyscallConn()
})

var one = binary.NativeEndian.AppendUint64(nil, 1)

// whileIdle calls again, each time that the scheduler has polled the network, until it returns false.
func whileIdle(again func() bool) {
	if conn, err := doorbell(); err == nil {
		_ = conn.Read(func(fd uintptr) (done bool) { // a failure only ends the polling
			if !again() {
				return true
			}
			_, err := syscall.Write(int(fd), one)
			return err != nil
		})
	}
}

// core returns the number of the one that this thread is on.
func core() (n uint32) {
	_, _, _ = unix.RawSyscall(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&n)), 0, 0) // if it fails, the core never seems to change
	return n
}

// offerCore lets a thread that waits for this core have it.
func offerCore() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) } // it cannot fail
