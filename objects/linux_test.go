//go:build linux

package objects_test

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/internal/nodetest"
	"github.com/troupe-go/troupe/objects"
)

// load is a number of values of a size.
type load struct{ Count, Size int }

func resident(field string) int {
	_, rest, _ := strings.Cut(string(must(os.ReadFile("/proc/self/status"))), field+":")
	return must(strconv.Atoi(strings.Fields(rest)[0])) * kib
}

// These run in a child process.
var (
	LimitFiles = actors.Command(Worker, "limit-files", func(_ *worker, _ context.Context, bytes uint64) error {
		var limit syscall.Rlimit
		if err := syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit); err != nil {
			return err
		}
		limit.Cur = min(bytes, limit.Max)
		return syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit)
	})
	// Peak puts a load, reads a sample back, and returns the most memory that the process has had.
	Peak = actors.Method(Worker, "peak", func(_ *worker, ctx context.Context, l load) (int, error) {
		data, refs := pattern(l.Size, 0), make([]objects.Ref[[]byte], l.Count)
		defer func() { release(refs...) }()
		for i := range refs {
			data[0] = byte(i)
			refs[i] = must(objects.Put(ctx, troupe.From(ctx), data))
		}
		for i := 0; i < len(refs); i += 7 {
			if data[0] = byte(i); !slices.Equal(must(refs[i].Get(ctx)), data) {
				return 0, fmt.Errorf("value %d is wrong", i)
			}
		}
		return resident("VmHWM"), nil
	})
	// Cost returns the resident bytes that each of n small refs takes.
	Cost = actors.Method(Worker, "cost", func(_ *worker, ctx context.Context, n int) (int, error) {
		node := troupe.From(ctx)
		debug.FreeOSMemory()
		before, refs := resident("VmRSS"), make([]objects.Ref[int], n)
		for i := range refs {
			refs[i] = must(objects.Put(ctx, node, i))
		}
		node.ObjectEngine().Nursery.Flush()
		debug.FreeOSMemory()
		defer runtime.KeepAlive(refs)
		return (resident("VmRSS") - before) / n, nil
	})
)

func TestFullDiskFailsOnlyNewValues(t *testing.T) {
	playOn(t, nodetest.Alone, func(w *world) {
		w.child("full", "TROUPE_OBJECT_MEMORY=2MiB")
		h := w.worker(w.a, "full")
		var refs []ref
		add := func() error {
			r, err := Own.Call(w.ctx, h, spec{100 * kib, len(refs)})
			if err == nil {
				refs = append(refs, r)
			}
			return err
		}
		for range 40 {
			assert.OK(w, add())
		}
		assert.OK(w, LimitFiles.Call(w.ctx, h, 0))
		err := add()
		for err == nil && len(refs) < 100 {
			err = add()
		}
		assert.Is(w, err, objects.ErrDiskFull)
		assert.Is(w, assert.ErrOf(Make.Go(w.ctx, h, spec{3 * mib, 0}).Get(w.ctx)), objects.ErrDiskFull)
		for i, r := range refs {
			w.read(r, 100*kib, i)
		}
		assert.OK(w, LimitFiles.Call(w.ctx, h, 1<<40))
		assert.OK(w, add())
		release(refs...)
	})
}

func skipUnderRace(t *testing.T) {
	info, _ := debug.ReadBuildInfo()
	if slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector multiplies memory")
	}
}

// Not parallel, like the next: they would starve the tests beside them.
func TestResidentMemoryStaysBounded(t *testing.T) {
	skipUnderRace(t)
	const limit = 32 * mib
	for _, size := range []int{8 * kib, 4 * mib} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			w := newWorld(t, nodetest.Alone)
			w.child("loaded", fmt.Sprint("TROUPE_OBJECT_MEMORY=", limit))
			peak := must(Peak.Call(w.ctx, w.worker(w.a, "loaded"), load{10 * limit / size, size}))
			if t.Logf("peak: %d MiB", peak/mib); peak > 2*limit+100*mib {
				t.Error("that is over twice ObjectMemory plus 100 MiB")
			}
		})
	}
}

func TestMillionSmallRefsAreCheap(t *testing.T) {
	skipUnderRace(t)
	w := newWorld(t, nodetest.Alone)
	w.child("loaded")
	cost := must(Cost.Call(w.ctx, w.worker(w.a, "loaded"), 1_000_000))
	if t.Logf("%d bytes each", cost); cost >= 300 {
		t.Error("want under 300")
	}
}
