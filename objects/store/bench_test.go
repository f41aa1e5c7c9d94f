package store

import (
	"testing"

	"github.com/troupe-go/troupe/internal/assert"
)

func (r *rig) copyIn(block []byte) *Blob {
	d, err := r.Create(r.t.Context(), len(block))
	if err != nil {
		r.t.Fatal(err)
	}
	return d.Seal(copy(d.Bytes(), block), false)
}

func BenchmarkOpen(b *testing.B) {
	dir := b.TempDir()
	for b.Loop() {
		s, err := Open(Config{Dir: dir})
		assert.OK(b, err)
		s.Close()
	}
}

func BenchmarkSmall(b *testing.B) {
	r, block := newRig(b, Config{Memory: 256 * mib}), make([]byte, kib)
	for b.Loop() {
		blob := r.Add(block, false)
		blob.TryPin()
		blob.Unpin()
		blob.Free()
	}
}

func BenchmarkLarge(b *testing.B) {
	r, block := newRig(b, Config{Memory: 256 * mib}), fill(make([]byte, 64*mib), 1)
	b.SetBytes(int64(len(block)))
	for b.Loop() {
		r.copyIn(block).Free()
	}
}

func BenchmarkSpill(b *testing.B) {
	r, block := newRig(b, Config{Memory: 256 * mib}), fill(make([]byte, 16*mib), 1)
	blobs := make([]*Blob, 128)
	b.SetBytes(int64(len(blobs) * len(block)))
	for b.Loop() {
		for i := range blobs {
			blobs[i] = r.copyIn(block)
		}
		for _, blob := range blobs {
			_, err := blob.Pin(b.Context())
			assert.OK(b, err)
			blob.Unpin()
		}
		b.StopTimer()
		r.finish(blobs...)
		b.StartTimer()
	}
}
