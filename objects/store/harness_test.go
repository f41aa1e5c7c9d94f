package store

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"go.uber.org/goleak"

	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/internal/testproc"
)

const (
	kib = 1 << 10
	mib = 1 << 20
)

func TestMain(m *testing.M) {
	testproc.Main(child)
	goleak.VerifyTestMain(m)
}

// faultyDisk is a real directory whose writes can be failed or held up.
type faultyDisk struct {
	disk
	createErr, writeErr atomic.Pointer[error]
	noDirect            bool
	gate                chan struct{} // if set, writes wait for it to close
}

type faultyFile struct {
	file
	disk *faultyDisk
}

func (d *faultyDisk) create() (file, error) {
	if err := d.createErr.Load(); err != nil {
		return nil, *err
	}
	f, err := d.disk.create()
	return faultyFile{f, d}, err
}

func (f faultyFile) Write(p []byte) (int, error) {
	if f.disk.gate != nil {
		<-f.disk.gate
	}
	if err := f.disk.writeErr.Load(); err != nil {
		n, _ := f.file.Write(p[:len(p)/2])
		return n, *err
	}
	return f.file.Write(p)
}

func (f faultyFile) setDirect(on bool) error {
	if f.disk.noDirect {
		return errors.ErrUnsupported
	}
	return f.file.setDirect(on)
}

func (f faultyFile) reserve(size int64) error {
	if err := f.disk.writeErr.Load(); err != nil {
		return *err
	}
	return f.file.reserve(size)
}

type rig struct {
	*Store
	t      testing.TB
	dir    string
	faults *faultyDisk
}

func newRig(t testing.TB, cfg Config) *rig {
	r := &rig{t: t, dir: t.TempDir()}
	d, err := newDirectory(r.dir)
	assert.OK(t, err)
	r.faults = &faultyDisk{disk: d}
	r.Store = newStore(cfg, r.faults)
	t.Cleanup(r.Close)
	return r
}

func needsMappings(t testing.TB) {
	if !offHeap {
		t.Skip("this system keeps values on the heap")
	}
}

// fill gives every 256 bytes a mark that depends on the seed and on their place.
func fill(buf []byte, seed int) []byte {
	clear(buf)
	for i := 0; i+8 <= len(buf); i += 256 {
		binary.LittleEndian.PutUint64(buf[i:], uint64(seed)<<32+uint64(i)+1)
	}
	if len(buf) > 0 {
		buf[len(buf)-1] = byte(seed) | 1
	}
	return buf
}

// put stores a value whose seed is in its Tag.
func put(ctx context.Context, s *Store, size, seed int, isCopy bool) (*Blob, error) {
	d, err := s.Create(ctx, size)
	if err != nil {
		return nil, err
	}
	fill(d.Bytes(), seed)
	b := d.Seal(size, isCopy)
	b.Tag.Seq = uint64(seed)
	return b, nil
}

func expected(b *Blob) []byte { return fill(make([]byte, b.Size()), int(b.Tag.Seq)) }

func verify(ctx context.Context, b *Blob) error {
	data, err := b.Pin(ctx)
	if err != nil {
		return err
	}
	defer b.Unpin()
	if !bytes.Equal(data, expected(b)) || uintptr(unsafe.Pointer(unsafe.SliceData(data)))%8 != 0 {
		return errors.New("wrong or misaligned bytes")
	}
	return nil
}

func verifyChunks(b *Blob) error {
	buf, want := scratch.Get().(*[ChunkSize]byte), expected(b)
	defer scratch.Put(buf)
	for i := 0; i < len(want); i += ChunkSize {
		n, err := b.ReadChunk(buf[:], i)
		if err != nil {
			return err
		}
		if !bytes.Equal(buf[:n], want[i:min(i+ChunkSize, len(want))]) {
			return errors.New("wrong chunk")
		}
	}
	return nil
}

func (r *rig) put(count, size int, isCopy bool) (blobs []*Blob) {
	r.t.Helper()
	for i := range count {
		b, err := put(r.t.Context(), r.Store, size, i+size, isCopy)
		assert.OK(r.t, err)
		blobs = append(blobs, b)
	}
	return blobs
}

func (r *rig) verify(blobs ...*Blob) {
	r.t.Helper()
	for _, b := range blobs {
		assert.OK(r.t, verifyChunks(b))
		assert.OK(r.t, verify(r.t.Context(), b))
	}
}

// until yields to the store's goroutines until done, called with the lock held, is true.
func (r *rig) until(done func() bool) {
	r.t.Helper()
	for start := time.Now(); time.Since(start) < time.Minute; runtime.Gosched() {
		r.mu.Lock()
		ok := done()
		r.mu.Unlock()
		if ok {
			return
		}
	}
	r.t.Fatalf("the store is stuck at %+v", r.Stats())
}

func (r *rig) idle() Stats {
	r.t.Helper()
	r.until(func() bool { return r.writers == 0 && !r.tidying && !r.telling })
	return r.Stats()
}

// flush pushes every unpinned blob out of memory.
func (r *rig) flush() {
	r.t.Helper()
	r.mu.Lock()
	r.wanted += r.cfg.Memory
	for r.dirty.oldest != nil {
		batch := r.nextBatch()
		r.writers++
		r.work.Go(func() { r.write(batch) })
	}
	r.unlock()
	r.idle()
	r.mu.Lock()
	r.wanted -= r.cfg.Memory
	r.unlock()
}

// finish frees the blobs and checks that nothing is left.
func (r *rig) finish(blobs ...*Blob) {
	r.t.Helper()
	for _, b := range blobs {
		b.Free()
	}
	if st := r.idle(); st.Blobs != 0 || st.Memory != 0 || st.Spilled != 0 || st.Disk != 0 || st.Files != 0 {
		r.t.Errorf("left over: %+v", st)
	}
	wantEmpty(r.t, r.dir)
}

func wantEmpty(t testing.TB, dir string) {
	t.Helper()
	if entries, err := os.ReadDir(dir); err != nil || len(entries) > 0 {
		t.Errorf("the directory holds %v (%v)", entries, err)
	}
}

func filesIn(t testing.TB, dir string) (paths []string) {
	assert.OK(t, filepath.WalkDir(dir, func(path string, e fs.DirEntry, err error) error {
		if err == nil && !e.IsDir() {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}
