//go:build unix

package durabletest

import (
	"archive/zip"
	"bytes"
	"context"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/objects"
	"github.com/troupe-go/troupe/transport/broker"
	"github.com/troupe-go/troupe/troupetest"
)

var writeFixture = flag.String("write-fixture", "", "write a data directory to this new zip file")

func onDisk(t *testing.T, dir string) troupe.Config {
	return troupe.Config{DataDir: dir, Secret: troupe.NewSecret(), SpillDir: t.TempDir(), Lease: steady, LinkTimeout: linkTimeout(), Logger: quiet()}
}

var fixtureBlob = bytes.Repeat([]byte("troupe"), 1<<18)

// fill stores one of everything. The fixtures were made by it, so only add to it.
func fill(t *testing.T, ctx context.Context, node *troupe.Node) {
	t.Helper()
	ref := assert.Must(objects.Put(ctx, node, []byte("a durable object"), objects.Durable()))
	h := assert.Must(Account.Spawn(ctx, node, 0, actors.Named("named")))
	assert.OK(t, named.Write.Call(ctx, h, books{Total: 41, Tags: map[string]int{"a": 1}, Ref: ref}))
	assert.OK(t, keyed.Write.Call(ctx, actors.Keyed(Keyed, node, "large"), books{Blob: fixtureBlob}))
	assert.Must(Plain.Spawn(ctx, node, 9, actors.Named("restartable")))
	// A call from another node leaves a session.
	cfg := onDisk(t, "")
	cfg.Secret, cfg.Join, cfg.Client = secret, []string{node.Addr()}, true
	client := startNode(t, ctx, cfg)
	assert.Must(keyed.Add.Call(ctx, actors.Keyed(Keyed, client, "small"), 7))
	assert.OK(t, client.Close())
}

var secret = troupe.NewSecret()

func filled(t *testing.T, ctx context.Context) (troupe.Config, *troupe.Node) {
	t.Helper()
	cfg := onDisk(t, t.TempDir())
	cfg.Secret = secret
	node := startNode(t, ctx, cfg)
	fill(t, ctx, node)
	return cfg, node
}

func expectFilled(t *testing.T, ctx context.Context, node *troupe.Node) {
	t.Helper()
	h := assert.Must(Account.Lookup(ctx, node, "named"))
	b := assert.Must(named.Read.Call(ctx, h))
	assert.Equal(t, "the named state", fmt.Sprint(b.Total, b.Tags), "41 map[a:1]")
	assert.Equal(t, "the durable object", string(assert.Must(b.Ref.Get(ctx))), "a durable object")
	assert.Equal(t, "the large state is the same", bytes.Equal(assert.Must(keyed.Read.Call(ctx, actors.Keyed(Keyed, node, "large"))).Blob, fixtureBlob), true)
	assert.Equal(t, "the keyed state", assert.Must(keyed.Add.Call(ctx, actors.Keyed(Keyed, node, "small"), 1)), 8)
	assert.Equal(t, "the restartable actor's argument", assert.Must(plain.Add.Call(ctx, assert.Must(Plain.Lookup(ctx, node, "restartable")), 0)), 9)
}

func TestNodeResumesOnItsDataDir(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*troupe.Node){"closed": func(n *troupe.Node) { _ = n.Close() }, "killed": (*troupe.Node).Kill} {
		t.Run(name, func(t *testing.T) {
			ctx := begin(t)
			cfg, node := filled(t, ctx)
			end(node)
			expectFilled(t, ctx, startNode(t, ctx, cfg))
		})
	}
}

func TestDataDirsOfEarlierVersionsOpen(t *testing.T) {
	ctx := begin(t)
	if *writeFixture != "" {
		cfg, node := filled(t, ctx)
		assert.OK(t, node.Close())
		file := assert.Must(os.OpenFile(*writeFixture, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644))
		archive := zip.NewWriter(file)
		assert.OK(t, archive.AddFS(os.DirFS(cfg.DataDir)))
		assert.OK(t, archive.Close())
		assert.OK(t, file.Close())
	}
	fixtures := assert.Must(filepath.Glob("testdata/*.zip"))
	assert.Equal(t, "there are fixtures", len(fixtures) > 0, true)
	for _, name := range fixtures {
		archive, dir := assert.Must(zip.OpenReader(name)), t.TempDir()
		assert.OK(t, os.CopyFS(dir, archive))
		assert.OK(t, archive.Close())
		expectFilled(t, ctx, startNode(t, ctx, onDisk(t, dir)))
	}
}

func TestStoreInMemoryRefusesWhatIsDurable(t *testing.T) {
	w := newWorld(t)
	refused(t, assert.ErrOf(Account.Spawn(w.ctx, w.here, 0, actors.Named("x"), actors.On("n1"))), troupe.ErrNotDurable, "Config.DataDir")
	refused(t, assert.ErrOf(keyed.Add.Call(w.ctx, actors.Keyed(Keyed, w.here, "k"), 1)), troupe.ErrNotDurable, "Config.DataDir")
	refused(t, assert.ErrOf(objects.Put(w.ctx, w.Node(1), 1, objects.Durable())), troupe.ErrNotDurable, "Config.DataDir")
	assert.Equal(t, "stored states", w.store().count("state"), 0)
}

func TestMisusedPersistIsRefused(t *testing.T) {
	ctx := begin(t)
	node := startNode(t, ctx, onDisk(t, t.TempDir()))
	refused(t, actors.Persist(ctx, new(int)), nil, "actors.Persist")
	refused(t, assert.ErrOf(Account.Spawn(ctx, node, 0)), nil, "actors.Named")
	refused(t, assert.ErrOf(Account.Spawn(ctx, node, 0, actors.Named("x"), actors.Concurrent(2))), nil, "leave out actors.Concurrent")
	for text, persist := range map[string]func(context.Context) error{
		"only once": func(ctx context.Context) error {
			_ = actors.Persist(ctx, new(int))
			return actors.Persist(ctx, new(int))
		},
		"nil pointer": func(ctx context.Context) error { return actors.Persist[int](ctx, nil) },
		"Events":      func(ctx context.Context) error { return actors.Persist(ctx, new(struct{ Events chan int })) },
	} {
		_, err := Versioned.SpawnLocal(ctx, node, func(ctx context.Context) (*account, error) { return new(account), persist(ctx) }, actors.Named("v"))
		refused(t, err, nil, text)
	}
}

func TestDataDirInUseIsRefused(t *testing.T) {
	ctx := begin(t)
	cfg, node := filled(t, ctx)
	refused(t, assert.ErrOf(troupe.Start(ctx, cfg)), nil, cfg.DataDir, "in use", "stop that node")
	assert.OK(t, node.Close())
	expectFilled(t, ctx, startNode(t, ctx, cfg))
}

func TestUnwritableDataDirIsRefused(t *testing.T) {
	ctx := begin(t)
	file := filepath.Join(t.TempDir(), "file")
	assert.OK(t, os.WriteFile(file, []byte("mine"), 0o600))
	dirs := []string{file, filepath.Join(file, "below"), t.TempDir()}
	assert.OK(t, os.WriteFile(filepath.Join(dirs[2], "jetstream"), nil, 0o600))
	if os.Getuid() != 0 {
		dirs = append(dirs, t.TempDir())
		assert.OK(t, os.Chmod(dirs[3], 0o500))
	}
	for _, dir := range dirs {
		refused(t, assert.ErrOf(troupe.Start(ctx, onDisk(t, dir))), nil, "DataDir", "that this user can write")
	}
	assert.Equal(t, "the file", string(assert.Must(os.ReadFile(file))), "mine")
}

func TestDataDirOfANewerVersionIsLeftAlone(t *testing.T) {
	ctx := begin(t)
	cfg, node := filled(t, ctx)
	assert.OK(t, node.Close())
	s := openStore(t, ctx, cfg)
	before, js := s.revisions(""), s.JetStream()
	var data string
	for name := range js.StreamNames(ctx).Name() {
		if strings.HasSuffix(name, "_data") {
			data = name
		}
	}
	stream := assert.Must(js.Stream(ctx, data)).CachedInfo().Config
	stream.Metadata["troupe.format"] = "2"
	assert.Must(js.UpdateStream(ctx, stream))
	s.close()

	refused(t, assert.ErrOf(troupe.Start(ctx, cfg)), troupe.ErrNewerFormat, "upgrade this program")

	b := assert.Must(broker.Open(ctx, broker.Config{Secret: secret, Store: true, DataDir: cfg.DataDir}))
	defer b.Close()
	stream.Metadata["troupe.format"] = "1"
	assert.Must(assert.Must(jetstream.New(assert.Must(b.Connect(ctx, "")))).UpdateStream(ctx, stream))
	b.Close()
	assert.Equal(t, "the store is untouched", maps.Equal(openStore(t, ctx, cfg).revisions(""), before), true)
}

func TestDataDirThatNATSCannotOpenIsLeftAlone(t *testing.T) {
	ctx := begin(t)
	cfg, node := filled(t, ctx)
	assert.OK(t, node.Close())
	meta := assert.Must(filepath.Glob(filepath.Join(cfg.DataDir, "jetstream/*/streams/*_data/meta.inf")))[0]
	intact := assert.Must(os.ReadFile(meta))
	assert.OK(t, os.WriteFile(meta, intact[:10], 0o600))
	refused(t, assert.ErrOf(troupe.Start(ctx, cfg)), nil, filepath.Dir(meta), "restore the directory")
	assert.OK(t, os.WriteFile(meta, intact, 0o600))
	expectFilled(t, ctx, startNode(t, ctx, cfg))
}

func TestDamagedOrNewerStateIsLeftAlone(t *testing.T) {
	w := newWorld(t, troupetest.Durable())
	h, s := w.spawn("n1"), w.store()
	assert.OK(t, named.Write.Call(w.ctx, h, books{Blob: []byte("intact")}))
	assert.OK(t, h.Stop(w.ctx))
	key := assert.Must(s.Keys(w.ctx, "state"))[0]
	item := assert.Must(s.Item(w.ctx, key))
	for _, c := range []struct{ old, new, remedy string }{
		{"intact", "broken", "restore the store"}, {"Format\x01", "Format\x02", "upgrade this program"},
	} {
		item.Revision = assert.Must(s.Swap(w.ctx, key, bytes.Replace(item.Value, []byte(c.old), []byte(c.new), 1), item.Revision))
		refused(t, assert.ErrOf(Account.Spawn(w.ctx, w.here, 0, actors.Named("x"))), nil, c.remedy, key)
		assert.Equal(t, "its revision", assert.Must(s.Item(w.ctx, key)).Revision, item.Revision)
	}
}

const smallDisk = 2 << 20

func TestFullDiskLosesNothingAcknowledged(t *testing.T) {
	t.Parallel()
	// overflow writes until that fails, and starts the store's node again with room.
	overflow := func(t *testing.T, f *fleet, crowd, makeRoom func(), env ...string) {
		f.startWith("a", env...)
		crowd()
		client := f.client()
		h, saved := assert.Must(Account.Spawn(f.ctx, client, 0, actors.Named("x"), actors.On("a"))), 0
		for ; ; saved++ {
			err := named.Write.Call(f.ctx, h, books{Total: saved + 1, Blob: noise((saved+1)*300<<10, 1)})
			if err != nil {
				refused(t, err, troupe.ErrStoreUnavailable, "free some disk")
				break
			}
		}
		assert.Equal(t, "some writes fitted", saved > 0, true)
		refused(t, assert.ErrOf(objects.Put(f.ctx, client, noise(2*smallDisk, 1), objects.Durable())), nil, "disk")
		f.nodes["a"].Kill()
		client.Kill()
		makeRoom()
		f.start("a")
		b := assert.Must(named.Read.Call(f.ctx, assert.Must(Account.Lookup(f.ctx, f.client(), "x"))))
		assert.Equal(t, "the last acknowledged write", b.Total, saved)
		assert.Equal(t, "its bytes are the same", bytes.Equal(b.Blob, noise(saved*300<<10, 1)), true)
	}
	t.Run("file size limit", func(t *testing.T) { overflow(t, newFleet(t, beginAtOnce(t)), func() {}, func() {}, limitVariable+"=1") })
	t.Run("tmpfs", func(t *testing.T) {
		if !*long {
			t.Skip("it mounts a file system: run it with -long")
		}
		f := newFleet(t, beginAtOnce(t))
		if out, err := exec.Command("mount", "-t", "tmpfs", "-o", fmt.Sprint("size=", 4*smallDisk), "tmpfs", f.dir).CombinedOutput(); err != nil {
			t.Skipf("cannot mount a small disk: %v: %s", err, out)
		}
		t.Cleanup(func() { assert.OK(t, exec.Command("umount", f.dir).Run()) })
		// Something else takes most of the disk after the node has measured it.
		other := filepath.Join(f.dir, "other")
		crowd := func() { assert.OK(t, os.WriteFile(other, make([]byte, 3*smallDisk), 0o600)) }
		overflow(t, f, crowd, func() {
			_ = os.WriteFile(other, make([]byte, 4*smallDisk), 0o600) // it takes every last block
			cfg := onDisk(t, f.dir)
			cfg.Lease = brief
			refused(t, assert.ErrOf(troupe.Start(f.ctx, cfg)), nil, "disk")
			assert.OK(t, os.Remove(other))
		})
	})
}
