//go:build linux

package store

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/troupe-go/troupe/internal/assert"
)

var residentMiB = flag.Int("resident", 32, "the store's size in MiB, in the test of resident memory")

func TestResidentMemory(t *testing.T) {
	t.Parallel()
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector's memory would be counted")
	}
	memory := *residentMiB * mib
	for _, size := range []int{kib, 100 * kib, 16 * mib} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			p := startChild(t, t.TempDir(), memory, size)
			p.Kill()
			out, _ := p.Wait()
			peak, err := strconv.Atoi(strings.TrimSpace(out))
			assert.OK(t, err)
			if peak*kib > 2*memory+100*mib {
				t.Errorf("a store of %d MiB peaked at %d MiB", memory/mib, peak/kib)
			}
		})
	}
}

func TestMostlyDeadFileGivesBackItsSpace(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{Memory: 16 * mib})
	blobs := r.put(4000, 1001, false)
	r.flush()
	path := filesIn(t, r.dir)[0]
	if _, err := r.punch(path, []span{{8 * mib, 9 * mib}}); err != nil {
		t.Skipf("this file system has no holes: %v", err)
	}
	var kept []*Blob
	for i, b := range blobs {
		if i%200 == 7 {
			kept = append(kept, b)
		} else {
			b.Free()
		}
	}
	st := r.idle()
	var onDisk syscall.Stat_t
	assert.OK(t, syscall.Stat(path, &onDisk))
	if st.Files != 1 || st.Disk > 256*kib || onDisk.Blocks*512 > 512*kib {
		t.Errorf("%d blocks for %+v", onDisk.Blocks, st)
	}
	r.verify(kept...)
	r.finish(kept...)
}

func TestDefaultDirectoryIsLateAndPrivate(t *testing.T) {
	cache := t.TempDir()
	if inMemory(cache) {
		t.Skip("the temporary directory is not on a disk")
	}
	t.Setenv("XDG_CACHE_HOME", cache)
	d, err := newDirectory("")
	assert.OK(t, err)
	s := newStore(Config{Memory: mib}, d)
	defer s.Close()
	s.Add([]byte("small"), false)
	wantEmpty(t, cache)
	_, err = put(t.Context(), s, 2*mib, 0, false)
	assert.OK(t, err)
	path := filesIn(t, cache)[0]
	for path, want := range map[string]os.FileMode{path: 0o600, filepath.Dir(path): 0o700} {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s: got %v, %v", path, info, err)
		}
	}
}
