//go:build unix

package tasks_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/internal/nodetest"
	"github.com/troupe-go/troupe/internal/testproc"
	"github.com/troupe-go/troupe/tasks"
	"github.com/troupe-go/troupe/troupetest"
)

// child starts a worker in a process of its own.
func (w *world) child(name string, env ...string) *testproc.Process {
	w.Helper()
	p := testproc.Start(w.T, append(append(w.Env(), "TROUPE_NAME="+name), env...)...)
	troupetest.Eventually(w.T, "the child is known", func() bool { return slices.Contains(w.owner.Members(), name) })
	return p
}

// Crash leaves a file in a directory, and kills its process.
var Crash = tasks.Define("crash", func(ctx ctx, dir string) (value, error) {
	if err := os.WriteFile(filepath.Join(dir, troupe.From(ctx).Name()), nil, 0o600); err != nil {
		return value{}, err
	}
	_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	select {}
}, tasks.OnLabel("process", "child"))

func TestTaskThatKillsItsProcessKillsRetriesPlusOne(t *testing.T) {
	w := start(t, 0)
	for i := range 4 {
		w.child(fmt.Sprint("child", i), "TROUPE_LABELS=process=child")
	}
	dir := t.TempDir()
	who := w.wantFailure(Crash.Go(w.ctx, w.owner, dir, tasks.Retries(2)), "crash", tasks.ErrNodeLost)
	assert.Equal(w, "runs", len(must(os.ReadDir(dir))), 3)
	assert.OK(w, assert.ErrOf(os.Stat(filepath.Join(dir, who.Node))))
	w.want(w.make(1, large, tasks.OnLabel("process", "child")), 1)
}

func TestValuesSpilledByAKilledProcessAreRebuilt(t *testing.T) {
	w := start(t, 0, nodetest.Only(0, client))
	dir := t.TempDir()
	p := w.child("child", "TROUPE_OBJECT_MEMORY=1MiB", "TROUPE_SPILL_DIR="+dir)
	refs := w.chain(value{Size: large}, 12)
	w.settled(refs...)
	r := w.read(Count.Go(w.ctx, w.owner, value{N: 12, Size: large}, tasks.Window(3, mib))).take(4)
	var spilled int64
	_ = filepath.WalkDir(dir, func(_ string, d fs.DirEntry, _ error) error {
		if info, err := d.Info(); err == nil {
			spilled += info.Size()
		}
		return nil
	})
	assert.Equal(w, "most values are on disk", spilled > 8*large, true)
	p.Kill()
	w.Add()
	for i, r := range slices.Backward(refs) {
		w.want(r, i+1)
	}
	assert.OK(w, r.take(8).end())
}

func TestFrozenProcessIsWorkedAround(t *testing.T) {
	w := start(t, 0, nodetest.Only(0, func(cfg *troupe.Config) { cfg.Client, cfg.LinkTimeout = true, troupetest.LinkTimeout }))
	p := w.child("child")
	input := w.make(1, large)
	w.settled(input)
	p.Freeze()
	r := Next.Then(w.ctx, w.owner, input)
	w.Add(func(cfg *troupe.Config) { cfg.LinkTimeout = troupetest.LinkTimeout })
	w.want(r, 2)
	p.Thaw()
	w.want(Sum.Go(w.ctx, w.owner, job{Refs: []ref{input, r}}), 3)
}

func TestTerminatedWorkerLeavesItsResultsBehind(t *testing.T) {
	w := start(t, 0, nodetest.Only(0, client))
	p := w.child("child")
	r := w.make(1, large, tasks.NoRebuild())
	w.settled(r)
	p.Terminate()
	assert.OK(w, assert.ErrOf(p.Wait()))
	w.want(r, 1)
}
