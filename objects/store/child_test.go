package store

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/internal/testproc"
)

// child fills a store to ten times its memory, reads a sample back, and prints its peak resident KiB.
func child(ctx context.Context) (closer, error) {
	memory, _ := strconv.Atoi(os.Getenv("STORE_MEMORY"))
	size, _ := strconv.Atoi(os.Getenv("STORE_SIZE"))
	s, err := Open(Config{Memory: int64(memory), Dir: os.Getenv("STORE_DIR")})
	blobs := make([]*Blob, 10*memory/size)
	for i := 0; i < len(blobs) && err == nil; i++ {
		blobs[i], err = put(ctx, s, size, i, false)
	}
	for i := 0; i < len(blobs) && err == nil; i += 5 {
		if _, err = blobs[i].Pin(ctx); err == nil {
			blobs[i].Unpin()
		}
	}
	status, _ := os.ReadFile("/proc/self/status")
	if _, rest, ok := strings.Cut(string(status), "VmHWM:"); ok {
		fmt.Println(strings.Fields(rest)[0])
	}
	return closer{s}, err
}

type closer struct{ store *Store }

func (c closer) Close() error {
	c.store.Close()
	return nil
}

func startChild(t *testing.T, dir string, memory, size int) *testproc.Process {
	return testproc.Start(t, "STORE_DIR="+dir, fmt.Sprint("STORE_MEMORY=", memory), fmt.Sprint("STORE_SIZE=", size))
}

func TestSweepTakesOnlyTheDead(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{Memory: mib})
	blobs := r.put(30, 100*kib, false)
	r.idle()
	assert.OK(t, os.Mkdir(r.dir+"/"+dirPrefix+"notes", 0o700))
	live, dead := startChild(t, r.dir, mib, 100*kib), startChild(t, r.dir, mib, 100*kib)
	dead.Kill()
	sweep := func() string {
		s, err := Open(Config{Dir: r.dir})
		assert.OK(t, err)
		s.Close()
		return r.names()
	}
	of := func(p *testproc.Process) string { return fmt.Sprint(dirPrefix, p.ID(), "-") }
	if !strings.Contains(r.names(), of(dead)) {
		t.Fatal("the child left nothing to sweep")
	}
	if left := sweep(); strings.Contains(left, of(dead)) || !strings.Contains(left, of(live)) || !strings.Contains(left, "notes") {
		t.Errorf("the sweep left %s", left)
	}
	r.verify(blobs...)
}

func (r *rig) names() string {
	entries, err := os.ReadDir(r.dir)
	assert.OK(r.t, err)
	return fmt.Sprint(entries)
}
