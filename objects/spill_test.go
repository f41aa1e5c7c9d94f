package objects_test

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/internal/nodetest"
	"github.com/troupe-go/troupe/objects"
	"github.com/troupe-go/troupe/troupetest"
)

func (w *world) spillFiles() (paths []string) {
	_ = filepath.WalkDir(w.Config().SpillDir, func(path string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() { // files come and go meanwhile
			paths = append(paths, path)
		}
		return nil
	})
	return paths
}

func (w *world) emptyOnDisk() {
	w.Helper()
	w.empty()
	troupetest.Eventually(w.T, "the spill directory is empty", func() bool { return len(must(os.ReadDir(w.Config().SpillDir))) == 0 })
}

func TestTenTimesTheStoreIsReadAndReleasedAtRandom(t *testing.T) {
	everywhere(t, func(w *world) {
		random := rand.New(rand.NewPCG(3, 4))
		type entry struct {
			ref
			spec
		}
		var live []entry
		for total := 0; total < 10*mib; total += live[len(live)-1].Size {
			s := spec{300 + random.IntN([]int{small, 50 * kib, 300 * kib}[random.IntN(3)]), len(live)}
			r := w.put(w.a, s.Size, s.Seed)
			if s.Seed%2 == 0 {
				r = w.move(r, w.a, w.b)
			}
			live = append(live, entry{r, s})
		}
		if s := w.a.Stats().Objects.Store; s.Memory > mib || s.Spilled < 8*mib || int64(s.Files) >= s.Spills {
			w.Errorf("the store has %+v", s)
		}
		for _, path := range w.spillFiles() {
			if info, err := os.Stat(path); err == nil && info.Mode().Perm()&0o077 != 0 {
				w.Errorf("%s has mode %v", path, info.Mode())
			}
		}
		for len(live) > 0 {
			i := random.IntN(len(live))
			if w.read(live[i].ref, live[i].Size, live[i].Seed); random.IntN(2) == 0 {
				live[i].Release()
				live = append(live[:i], live[i+1:]...)
			}
		}
		w.emptyOnDisk()
	}, memory(mib))
}

func TestObjectLargerThanTheStore(t *testing.T) {
	everywhere(t, func(w *world) {
		const size = 5 * mib
		r := w.put(w.a, size, 1)
		refs := []ref{r, w.pass(r, w.a, w.b), Make.Go(w.ctx, w.worker(w.a, w.c.Name()), spec{size, 1})}
		for _, r := range refs {
			w.read(r, size, 1)
			assert.OK(w, r.View(w.ctx, func(v box) error { return spec{size, 1}.verify(v.Data) }))
		}
		release(refs...)
		w.emptyOnDisk()
	}, memory(mib))
}

func TestCopiesAreEvictedAndRemoteReadersServedFromDisk(t *testing.T) {
	playOn(t, nodetest.Embedded, func(w *world) {
		var refs []ref
		for i := range 12 {
			refs = append(refs, w.move(w.put(w.a, large, i), w.a, w.b))
		}
		for i, r := range append(refs, refs...) {
			w.read(r, large, i%12)
		}
		if owner, reader := w.a.Stats().Objects.Store, w.b.Stats().Objects.Store; owner.Restores > 0 || reader.Spills > 0 || reader.Evictions == 0 {
			w.Errorf("the owner has %+v, and the reader %+v", owner, reader)
		}
	}, memory(2*mib))
}

func TestDamagedSpillFileLosesOnlyItsOwnObjects(t *testing.T) {
	damages := []func(path string) error{
		os.Remove,
		func(path string) error { return os.Truncate(path, mib) },
		func(path string) error {
			data := must(os.ReadFile(path))
			data[len(data)/2] ^= 1
			return os.WriteFile(path, data, 0o600)
		},
	}
	playOn(t, nodetest.Embedded, func(w *world) {
		const size = 2 * mib // each has a file to itself
		for _, damage := range damages {
			for _, reader := range []*troupe.Node{w.a, w.b} {
				victim := w.move(w.put(w.a, size, 1), w.a, reader)
				files := w.spillFiles()
				assert.Equal(w, "spill files", len(files), 1)
				bystander := w.move(w.put(w.a, size, 2), w.a, reader)
				assert.OK(w, damage(files[0]))
				for range 2 {
					assert.Is(w, assert.ErrOf(victim.Get(w.ctx)), objects.ErrLost, objects.ErrDamaged)
				}
				w.read(bystander, size, 2)
				release(victim, bystander)
				w.emptyOnDisk()
			}
		}
	}, memory(mib))
}

func TestUnwritableSpillDirectory(t *testing.T) {
	playOn(t, nodetest.Embedded, func(w *world) {
		cfg := w.Config()
		plain := filepath.Join(w.TempDir(), "file")
		assert.OK(w, os.WriteFile(plain, nil, 0o600))
		cfg.SpillDir = filepath.Join(plain, "below")
		assert.Is(w, assert.ErrOf(troupe.Start(w.ctx, cfg)), objects.ErrSpillDir)

		dir := filepath.Join(w.TempDir(), "spill")
		node := w.Add(func(cfg *troupe.Config) { cfg.SpillDir = dir })
		assert.OK(w, errors.Join(os.RemoveAll(dir), os.WriteFile(dir, nil, 0o600)))
		assert.Is(w, assert.ErrOf(objects.Put(w.ctx, node, make([]byte, 2*mib))), objects.ErrSpillDir)

		// Small results arrive unasked, and must not fill the memory instead.
		h := w.worker(node, w.b.Name())
		var refs []ref
		troupetest.Eventually(w.T, "a result is refused", func() bool {
			r := Make.Go(w.ctx, h, spec{30 * kib, len(refs)})
			if err := assert.ErrOf(r.Get(w.ctx)); err != nil {
				assert.Is(w, err, objects.ErrSpillDir)
				r.Release()
				return true
			}
			refs = append(refs, r)
			return false
		})
		assert.OK(w, os.Remove(dir))
		refs = append(refs, w.put(node, 30*kib, len(refs)))
		for i, r := range refs {
			w.read(r, 30*kib, i)
		}
		troupetest.Eventually(w.T, "results are taken again", func() bool { return assert.ErrOf(Make.Go(w.ctx, h, spec{30 * kib, 0}).Get(w.ctx)) == nil })
	}, memory(mib))
}

func TestSmallResultsWaitForTheirOwnersMemory(t *testing.T) {
	everywhere(t, func(w *world) {
		h := w.worker(w.a, w.b.Name())
		refs := make([]ref, 600)
		for i := range refs {
			refs[i] = Make.Go(w.ctx, h, spec{30 * kib, i})
		}
		w.settled(refs...)
		w.Await(w.a, "it is within its limit", func(s troupe.Stats) bool { return s.Objects.Store.Memory <= mib })
		for i, r := range refs {
			w.read(r, 30*kib, i)
			r.Release()
		}
		w.emptyOnDisk()
	}, memory(mib))
}

func TestNextStartSweepsTheFilesOfAKilledProcess(t *testing.T) {
	playOn(t, nodetest.Alone, func(w *world) {
		dead, live := w.child("dead", "TROUPE_OBJECT_MEMORY=1MiB"), w.child("live", "TROUPE_OBJECT_MEMORY=1MiB")
		workers := []handle{w.worker(w.a, "dead"), w.worker(w.a, "live")}
		for _, h := range workers {
			must(Own.Call(w.ctx, h, spec{2 * mib, 1})).Release()
		}
		own := w.put(w.a, 2*mib, 2)
		has := func(pid int) bool {
			return strings.Contains(fmt.Sprint(w.spillFiles()), fmt.Sprint("spill-", pid, "-"))
		}
		dead.Kill()
		assert.Equal(w, "it left files", has(dead.ID()), true)
		w.Add()
		troupetest.Eventually(w.T, "they are swept", func() bool { return !has(dead.ID()) })
		assert.Equal(w, "the live process has files", has(live.ID()), true)
		assert.OK(w, Check.Call(w.ctx, workers[1], spec{2 * mib, 1}))
		w.read(own, 2*mib, 2)
	}, memory(mib))
}
