package run

import (
	"sync"
	"time"

	"github.com/troupe-go/troupe/internal/ring"
)

const (
	maxParked = 256
	// maxStarting is how many new goroutines may be waiting for a core.
	maxStarting = 32
	linger      = 250 * time.Millisecond
)

// Job is work for a goroutine of its own.
type Job interface{ Run() }

// Workers runs each job at once, as a go statement does, but on a goroutine
// that has just finished another if there is one. A new goroutine starts with a
// small stack, and growing it costs more than a whole short turn. So a burst does
// not get one for each job: the rest wait for a goroutine that finishes or that
// starts, and one is always starting while any wait. The zero Workers is ready,
// and has no goroutines soon after its last job.
type Workers struct {
	mu     sync.Mutex
	parked []chan Job
	unused int // the fewest that were parked since the last reaping
	reaper *time.Timer
	closed bool

	starting int // goroutines that have yet to run
	backlog  ring.Queue[Job]
}

// Go runs a job.
func (w *Workers) Go(job Job) {
	w.mu.Lock()
	last := len(w.parked) - 1
	if last < 0 {
		fresh := w.starting < maxStarting
		if fresh {
			w.starting++
		} else {
			w.backlog.Push(job)
		}
		if w.mu.Unlock(); fresh {
			go w.work(job)
		}
		return
	}
	worker := w.parked[last]
	w.parked, w.unused = w.parked[:last], min(w.unused, last)
	w.mu.Unlock()
	worker <- job
}

func (w *Workers) work(job Job) {
	w.mu.Lock()
	heir := w.overdue()
	if heir == nil {
		w.starting--
	}
	if w.mu.Unlock(); heir != nil {
		go w.work(heir) // this one's job may block
	}
	var next chan Job
	for job != nil {
		job.Run()
		job = w.await(&next)
	}
}

// overdue takes the oldest job of the backlog, or nil. Hold the lock.
func (w *Workers) overdue() Job {
	if w.backlog.Len() == 0 {
		return nil
	}
	job := w.backlog.Pop()
	if w.backlog.Len() == 0 {
		w.backlog = ring.Queue[Job]{}
	}
	return job
}

// await returns a worker's next job, or nil if it is not needed.
func (w *Workers) await(worker *chan Job) Job {
	w.mu.Lock()
	if job := w.overdue(); job != nil || w.closed || len(w.parked) == maxParked {
		w.mu.Unlock()
		return job
	}
	if *worker == nil {
		*worker = make(chan Job, 1)
	}
	w.parked = append(w.parked, *worker)
	if w.reaper == nil {
		w.reaper = time.AfterFunc(linger, w.reap)
	}
	w.mu.Unlock()
	return <-*worker
}

func (w *Workers) reap() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.dismiss(w.unused)
	if len(w.parked) == 0 {
		w.reaper = nil
	} else {
		w.reaper.Reset(linger)
	}
}

func (w *Workers) dismiss(n int) {
	for _, worker := range w.parked[:n] {
		close(worker)
	}
	w.parked = append(w.parked[:0], w.parked[n:]...)
	w.unused = len(w.parked)
}

// Close ends the parked goroutines. Later jobs still run.
func (w *Workers) Close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = true
	w.dismiss(len(w.parked))
}
