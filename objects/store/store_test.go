package store

import (
	"bytes"
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"
	"unsafe"

	"github.com/troupe-go/troupe/internal/assert"
)

func TestRandomUseAtTenTimesTheStore(t *testing.T) {
	t.Parallel()
	const memory, users = 8 * mib, 4
	r := newRig(t, Config{Memory: memory})
	var made, done sync.WaitGroup
	made.Add(users)
	for user := range users {
		done.Go(func() {
			random := rand.New(rand.NewPCG(1, uint64(user)))
			var blobs []*Blob
			for total := 0; total < 10*memory/users; {
				size := random.IntN(1 << (6 + random.IntN(16)))
				b, err := put(t.Context(), r.Store, size, random.IntN(1<<30), false)
				if err != nil {
					t.Error(err)
					break
				}
				blobs, total = append(blobs, b), total+size
			}
			made.Done()
			made.Wait()
			for len(blobs) > 0 {
				i := random.IntN(len(blobs))
				var err error
				switch b := blobs[i]; random.IntN(4) {
				case 0:
					err = verify(t.Context(), b)
				case 1:
					err = verifyChunks(b)
				default:
					b.Free()
					blobs = slices.Delete(blobs, i, i+1)
				}
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	done.Wait()
	if st := r.Stats(); st.Spills == 0 || st.Restores == 0 {
		t.Errorf("the disk was not used: %+v", st)
	}
	r.finish()
}

func TestLargerThanTheStore(t *testing.T) {
	t.Parallel()
	needsMappings(t)
	r := newRig(t, Config{Memory: mib})
	b := r.put(1, 9*mib+3, false)[0]
	if _, ok := b.TryPin(); ok || !b.Spilled() {
		t.Error("it is in memory")
	}
	r.verify(b)
	data, err := b.Pin(t.Context())
	assert.OK(t, err)
	b.Free()
	if st := r.idle(); st.Memory != 0 || !bytes.Equal(data, expected(b)) {
		t.Errorf("a pin did not outlast Free, or took memory: %+v", st)
	}
	b.Unpin()
	d, err := r.Create(t.Context(), 2*mib)
	assert.OK(t, err)
	d.Discard()
	d.Discard()
	r.finish()
}

func TestEverythingPinned(t *testing.T) {
	t.Parallel()
	needsMappings(t)
	r := newRig(t, Config{Memory: 2 * mib})
	var blobs []*Blob
	var views [][]byte
	pin := func(b *Blob) {
		data, err := b.Pin(t.Context())
		assert.OK(t, err)
		blobs, views = append(blobs, b), append(views, data)
	}
	for _, b := range r.put(60, 100*kib+1, false) {
		pin(b)
	}
	for _, size := range []int{0, 300, 200 * kib, mib} {
		pin(r.put(1, size, false)[0])
	}
	if st := r.Stats(); st.Memory > st.Limit+maxMapless {
		t.Errorf("over the limit: %+v", st)
	}
	for i, b := range blobs {
		if !bytes.Equal(views[i], expected(b)) {
			t.Errorf("blob %d has the wrong bytes", i)
		}
		b.Unpin()
	}
	r.finish(blobs...)
}

func TestCopiesGoFirstAndInOrderOfUse(t *testing.T) {
	t.Parallel()
	evicted, pressed := make(chan *Blob, 16), make(chan struct{}, 1024)
	r := newRig(t, Config{
		Memory:   10*mib + kib,
		Evicted:  func(b *Blob) { b.Free(); evicted <- b },
		Pressure: func() { pressed <- struct{}{} },
	})
	originals, copies := r.put(2, mib, false), r.put(8, mib, true)
	r.verify(copies[0])
	if !copies[1].Keep() {
		t.Fatal("Keep failed")
	}
	originals = append(originals, r.put(2, mib, false)...)
	<-pressed
	if <-evicted != copies[2] || <-evicted != copies[3] {
		t.Error("the wrong copies were evicted")
	}
	if st := r.idle(); st.Spills != 0 || st.Evictions != 2 {
		t.Errorf("got %+v", st)
	}
	assert.Is(t, verify(t.Context(), copies[2]), ErrGone)
	assert.Is(t, verifyChunks(copies[2]), ErrGone)
	if copies[2].Keep() {
		t.Error("kept a copy that is gone")
	}
	originals = slices.Concat(originals, r.put(20, mib, false), copies[1:2])
	r.verify(originals...)
	r.finish(append(originals, copies...)...)
}

func TestSpillsBeforeFullAndOnlyOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{Memory: 16 * mib})
	blobs := r.put(7, 2*mib, false)
	if st := r.idle(); st.Spills == 0 || !blobs[0].Spilled() || blobs[6].Spilled() {
		t.Fatalf("the oldest was not spilled: %+v", st)
	}
	r.flush()
	assert.OK(t, verifyChunks(blobs[0]))
	var readers sync.WaitGroup
	for range 8 {
		readers.Go(func() {
			if err := verify(t.Context(), blobs[0]); err != nil {
				t.Error(err)
			}
		})
	}
	readers.Wait()
	r.flush()
	if st := r.Stats(); st.Restores != 1 || st.Spills != 7 || !blobs[0].Spilled() {
		t.Errorf("got %+v", st)
	}
	r.finish(blobs...)
}

func TestSealPaysOnlyForTheValue(t *testing.T) {
	t.Parallel()
	for _, memory := range []int64{mib, 64 * mib} {
		r := newRig(t, Config{Memory: memory})
		for _, n := range []int{0, 300, 3 * mib} {
			d, err := r.Create(t.Context(), 16*mib)
			assert.OK(t, err)
			fill(d.Bytes()[:n], 0)
			b := d.Seal(n, false)
			d.Discard()
			if st := r.idle(); st.Memory+st.Disk > int64(n+n/4+minSlot) {
				t.Errorf("%d bytes cost %+v", n, st)
			}
			r.verify(b)
			r.finish(b)
		}
	}
}

func TestAddOvershootsWhileCreateWaits(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{Memory: mib})
	r.faults.gate = make(chan struct{})
	var blobs []*Blob
	for range 3000 {
		blobs = append(blobs, r.Add(fill(make([]byte, 1001), 0), false))
	}
	blobs[0].Free() // while it is being written
	r.verify(blobs[1])
	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan error)
	go func() {
		_, err := r.Create(ctx, kib)
		result <- err
	}()
	r.until(func() bool { return len(r.waiters) == 1 })
	cancel()
	assert.Is(t, <-result, context.Canceled)
	close(r.faults.gate)
	if st := r.idle(); st.Memory > st.Limit || st.Files > 10 {
		t.Errorf("got %+v", st)
	}
	r.verify(blobs[1:]...)
	r.finish(blobs...)
}

func TestClose(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{Memory: mib})
	blobs := r.put(30, 100*kib, false)
	data, err := blobs[0].Pin(t.Context())
	assert.OK(t, err)
	d, err := r.Create(t.Context(), 2*mib)
	assert.OK(t, err)
	r.Close()
	wantEmpty(t, r.dir)
	if !bytes.Equal(data, expected(blobs[0])) {
		t.Error("a pin did not outlast Close")
	}
	blobs[0].Unpin()
	for _, b := range append(blobs, d.Seal(len(fill(d.Bytes(), 0)), false), r.Add(data[:0], false)) {
		assert.Is(t, verify(t.Context(), b), ErrClosed)
		b.Free()
	}
	_, err = r.Create(t.Context(), 1)
	assert.Is(t, err, ErrClosed)
	if st := r.Stats(); st.Memory != 0 || st.Cached != 0 {
		t.Errorf("left over: %+v", st)
	}
}

func TestWarmMemoryIsReusedThenGivenBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, Config{Memory: 32 * mib})
		address := func(size int) *byte {
			d, err := r.Create(t.Context(), size)
			assert.OK(t, err)
			defer d.Discard()
			return &d.Bytes()[0]
		}
		if first := address(8 * mib); address(8*mib-100) != first {
			t.Error("the memory was not reused")
		}
		for size := 9; size < 24; size++ {
			address(size * mib)
			if st := r.Stats(); st.Cached == 0 || st.Cached > st.Limit {
				t.Errorf("got %+v", st)
			}
		}
		time.Sleep(3 * tickGap)
		if st := r.Stats(); st.Cached != 0 {
			t.Errorf("an idle store keeps %d bytes", st.Cached)
		}
	})
}

func TestSparseSlabsAreCompacted(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{Memory: 32 * mib})
	var kept []*Blob
	blobs := r.put(5000, 4*kib, false)
	pinned, _ := blobs[16].TryPin()
	for i, b := range blobs {
		if i%16 == 0 {
			kept = append(kept, b)
		} else {
			b.Free()
		}
	}
	r.until(func() bool { return !r.tidying && r.arena.held < 12*mib })
	if !bytes.Equal(pinned, expected(blobs[16])) {
		t.Error("a pinned blob was moved")
	}
	blobs[16].Unpin()
	r.flush()
	r.verify(kept...)
	r.finish(kept...)
}

func TestBadArguments(t *testing.T) {
	t.Parallel()
	if _, err := Open(Config{Memory: -1}); err == nil {
		t.Error("opened with negative memory")
	}
	r := newRig(t, Config{Memory: mib})
	if _, err := r.Create(t.Context(), -1); err == nil {
		t.Error("created a negative size")
	}
	b := r.put(1, 300*kib, false)[0]
	for _, c := range [][2]int{{ChunkSize, -ChunkSize}, {ChunkSize, 1}, {ChunkSize, 2 * ChunkSize}, {10, 0}} {
		if _, err := b.ReadChunk(make([]byte, c[0]), c[1]); err == nil {
			t.Errorf("read %d bytes at %d", c[0], c[1])
		}
	}
}

func TestBlobCost(t *testing.T) {
	if size := unsafe.Sizeof(Blob{}); size > blobCost {
		t.Errorf("a Blob takes %d bytes, and is charged %d", size, blobCost)
	}
}

func TestAllowedMemory(t *testing.T) {
	for name, c := range map[string]struct {
		groups, path, text string
		want               int64
	}{
		"no cgroups":     {"", "memory.max", "5", 1000},
		"v2":             {"0::/a/b\n", "a/b/memory.max", "500\n", 500},
		"v2 ancestor":    {"0::/a/b\n", "a/memory.max", "400\n", 400},
		"v2 unlimited":   {"0::/\n", "memory.max", "max\n", 1000},
		"v1 container":   {"3:cpu:/x\n2:blkio,memory:/docker/x\n", "memory/memory.limit_in_bytes", "300\n", 300},
		"v1 unlimited":   {"2:memory:/\n", "memory/memory.limit_in_bytes", "9223372036854771712\n", 1000},
		"outside the ns": {"nonsense\n0::/../..\n", "memory.max", "200", 200},
	} {
		root := fstest.MapFS{"proc/self/cgroup": {Data: []byte(c.groups)}, "sys/fs/cgroup/" + c.path: {Data: []byte(c.text)}}
		if got := allowedMemory(root, 1000); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}
