package store

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/troupe-go/troupe/internal/assert"
)

func TestFailingDisk(t *testing.T) {
	t.Parallel()
	needsMappings(t)
	for want, cause := range map[error]error{ErrDiskFull: syscall.ENOSPC, ErrUnwritable: syscall.EACCES} {
		r := newRig(t, Config{Memory: 2 * mib})
		blobs := r.put(10, 100*kib, false)
		r.flush()
		fault := map[error]*atomic.Pointer[error]{ErrDiskFull: &r.faults.writeErr, ErrUnwritable: &r.faults.createErr}[want]
		fault.Store(&cause)
		for {
			b, err := put(t.Context(), r.Store, 100*kib, len(blobs), false)
			if err != nil {
				assert.Is(t, err, want)
				break
			}
			blobs = append(blobs, b)
		}
		_, err := r.Create(t.Context(), 3*mib)
		assert.Is(t, err, want)
		r.verify(blobs...)
		if st := r.idle(); len(blobs) < 28 || st.Memory > st.Limit || len(filesIn(t, r.dir)) != st.Files {
			t.Errorf("after %d blobs: %+v", len(blobs), st)
		}
		fault.Store(nil)
		blobs = append(blobs, r.put(40, 100*kib, false)...)
		r.verify(blobs...)
		r.finish(blobs...)
	}
}

func TestValueLargerThanTheDisk(t *testing.T) {
	t.Parallel()
	needsMappings(t)
	if math.MaxInt == math.MaxInt32 {
		t.Skip("no int is larger than a disk")
	}
	r := newRig(t, Config{Memory: mib})
	_, err := r.Create(t.Context(), math.MaxInt)
	assert.Is(t, err, ErrDiskFull)
	r.finish()
}

func TestOpenNamesAnUnwritableDirectory(t *testing.T) {
	t.Parallel()
	plain := filepath.Join(t.TempDir(), "file")
	assert.OK(t, os.WriteFile(plain, nil, 0o600))
	_, err := Open(Config{Dir: filepath.Join(plain, "below")})
	assert.Is(t, err, ErrUnwritable)
	if !strings.Contains(err.Error(), "below") {
		t.Errorf("got %v", err)
	}
}

func TestDamage(t *testing.T) {
	t.Parallel()
	damages := map[string]func(path string, last int64) error{
		"missing":   func(path string, _ int64) error { return os.Remove(path) },
		"directory": func(path string, _ int64) error { return os.RemoveAll(filepath.Dir(path)) },
		"cut short": os.Truncate,
		"altered": func(path string, last int64) error {
			f, err := os.OpenFile(path, os.O_WRONLY, 0)
			if err != nil {
				return err
			}
			defer f.Close()
			_, err = f.WriteAt([]byte{0}, last)
			return err
		},
	}
	for name, damage := range damages {
		t.Run(name, func(t *testing.T) {
			for _, size := range []int{300, 600 * kib, 5 * mib, 9 * mib} {
				r := newRig(t, Config{Memory: 8 * mib})
				b := r.put(1, size, false)[0]
				r.flush()
				assert.OK(t, damage(filesIn(t, r.dir)[0], int64(size-1)))
				others := r.put(3, 300, false)
				r.flush()
				assert.Is(t, verify(t.Context(), b), ErrDamaged)
				assert.Is(t, verifyChunks(b), ErrDamaged)
				r.verify(others...)
				r.finish(append(others, b)...)
			}
		})
	}
}

func TestDamageSparesNeighboursInAFile(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{Memory: 8 * mib})
	blobs := r.put(3, 300*kib, false)
	r.flush()
	assert.OK(t, os.Truncate(filesIn(t, r.dir)[0], 700*kib))
	assert.Is(t, verify(t.Context(), blobs[2]), ErrDamaged)
	r.verify(blobs[:2]...)
	r.finish(blobs...)
}

func TestAroundTheCache(t *testing.T) {
	t.Parallel()
	for _, refused := range []bool{false, true} {
		r := newRig(t, Config{Memory: 32 * mib})
		r.faults.noDirect = refused
		r.route.cached, r.route.direct = 1e9, 1
		blobs := append(r.put(1, 9*mib+5, false), r.put(2, 2*mib, false)...)
		r.flush()
		if refused && blobs[0].segment.direct {
			t.Error("the write did not fall back")
		}
		assert.OK(t, os.Truncate(blobs[2].segment.name, mib))
		r.verify(blobs[:2]...)
		assert.Is(t, verify(t.Context(), blobs[2]), ErrDamaged)
		r.finish(blobs...)
	}
}

func TestRouteFollowsTheFasterWay(t *testing.T) {
	var r route
	for _, phase := range []struct {
		cached, direct float64 // nanoseconds a byte
		least, most    int     // of 1,000 writes that are direct
	}{{0.3, 0.1, 0, 0}, {3, 0.5, 950, 1000}, {0.3, 0.5, 0, 400}, {2, 10, 1, 20}} {
		count := 0
		for range 1000 {
			direct, cost := r.choose(mib), phase.cached
			if direct {
				count, cost = count+1, phase.direct
			}
			r.observe(direct, mib, time.Duration(cost*mib), nil)
		}
		if count < phase.least || count > phase.most {
			t.Errorf("%+v: %d were direct", phase, count)
		}
	}
}
