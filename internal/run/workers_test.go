package run

import (
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// A bubble fails if a goroutine outlives it, so each test also shows that none leaks.

// together runs n jobs that each wait for all to have started, and returns how
// many goroutines were parked meanwhile and afterwards.
func together(w *Workers, n int) (during, after int) {
	var started sync.WaitGroup
	started.Add(n)
	finish := make(chan struct{})
	for range n {
		w.Go(job(func() { started.Done(); <-finish }))
	}
	started.Wait()
	during = parked(w)
	close(finish)
	return during, parked(w)
}

func parked(w *Workers) int {
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.parked)
}

func TestWorkersRunEveryJobAtOnceAndAreReused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var w Workers
		defer w.Close()
		if _, after := together(&w, 2*maxParked); after != maxParked {
			t.Errorf("%d goroutines are parked", after)
		}
		if during, after := together(&w, 10); during != maxParked-10 || after != maxParked {
			t.Errorf("%d were parked during 10 jobs, and %d after", during, after)
		}
	})
}

func TestBurstOfJobsSharesGoroutines(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	var w Workers
	defer w.Close()
	var ran sync.WaitGroup
	const jobs = 100_000
	before := runtime.NumGoroutine()
	ran.Add(jobs)
	for range jobs {
		w.Go(job(ran.Done))
	}
	if n := runtime.NumGoroutine() - before; n > maxParked+2*maxStarting {
		t.Errorf("%d goroutines wait to run %d short jobs", n, jobs)
	}
	ran.Wait()
}

func TestWorkersShrinkToTheLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var w Workers
		for range 2 { // the reaper stops between rounds
			together(&w, 50)
			for range 12 {
				time.Sleep(linger / 4)
				together(&w, 3)
			}
			if n := parked(&w); n != 3 {
				t.Errorf("%d goroutines are kept for 3 jobs at a time", n)
			}
			time.Sleep(3 * linger)
			if n := parked(&w); n != 0 || w.reaper != nil {
				t.Errorf("%d goroutines are kept for no jobs, and the reaper is %v", n, w.reaper)
			}
		}
	})
}

func TestClosedWorkersStillRunJobs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var w Workers
		together(&w, 5)
		w.Close()
		if during, after := together(&w, 5); during+after != 0 {
			t.Errorf("%d and then %d goroutines are parked", during, after)
		}
	})
}
