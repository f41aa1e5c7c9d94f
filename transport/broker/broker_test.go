package broker

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/goleak"

	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/internal/natstest"
)

const testSecret = "a secret only for these tests"

// patience bounds waits that should end at once.
const patience = 30 * time.Second

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// wantError checks that err matches target, if there is one, and mentions each of words.
func wantError(t *testing.T, err, target error, words ...string) {
	t.Helper()
	if err == nil || target != nil && !errors.Is(err, target) {
		t.Fatalf("got error %v, want %v %q", err, target, words)
	}
	for _, w := range words {
		if !strings.Contains(err.Error(), w) {
			t.Errorf("error %q does not mention %q", err, w)
		}
	}
}

func open(t testing.TB, cfg Config) *Broker {
	t.Helper()
	if cfg.Secret == "" {
		cfg.Secret = testSecret
	}
	b, err := Open(t.Context(), cfg)
	assert.OK(t, err)
	t.Cleanup(b.Close)
	return b
}

func connect(t testing.TB, b *Broker, addr string, opts ...nats.Option) *nats.Conn {
	t.Helper()
	nc, err := b.Connect(t.Context(), addr, opts...)
	assert.OK(t, err)
	return nc
}

func subscribe(t *testing.T, nc *nats.Conn, subject string) *nats.Subscription {
	t.Helper()
	sub, err := nc.SubscribeSync(subject)
	assert.OK(t, err)
	assert.OK(t, nc.Flush())
	return sub
}

func expect(t *testing.T, sub *nats.Subscription, want string) {
	t.Helper()
	m, err := sub.NextMsg(patience)
	assert.OK(t, err)
	if string(m.Data) != want {
		t.Fatalf("got %q, want %q", m.Data, want)
	}
}

// impostor listens on loopback, says greeting to each caller and then only reads.
// The channel tells of the first caller.
func impostor(t *testing.T, greeting string) (string, <-chan struct{}) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	assert.OK(t, err)
	t.Cleanup(func() { l.Close() })
	called := make(chan struct{}, 1)
	go func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				_, _ = io.WriteString(conn, greeting)
				_, _ = io.Copy(io.Discard, conn)
			}()
			select {
			case called <- struct{}{}:
			default:
			}
		}
	}()
	return l.Addr().String(), called
}

func bucket(t testing.TB, b *Broker, storage jetstream.StorageType) (jetstream.KeyValue, error) {
	js, err := jetstream.New(connect(t, b, ""))
	assert.OK(t, err)
	return js.CreateKeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: b.Namespace(), Storage: storage})
}

func TestArrangements(t *testing.T) {
	t.Parallel()
	for name, cfg := range map[string]Config{
		"tls":       {},
		"plaintext": {Plaintext: true},
		"store":     {Store: true},
		"host name": {Listen: "localhost:0"},
		"ipv6":      {Listen: "[::1]:0"},
		"external":  {NATS: []string{natstest.Start(t, false)}},
	} {
		t.Run(name, func(t *testing.T) {
			if name == "ipv6" {
				l, err := net.Listen("tcp", cfg.Listen)
				if err != nil {
					t.Skip("no IPv6 loopback")
				}
				l.Close()
			}
			a, b := open(t, cfg), open(t, cfg)
			if external := name == "external"; a.External() != external || (a.Addr() == "") != external {
				t.Errorf("External is %v and Addr is %q", a.External(), a.Addr())
			}
			subject := a.Subject("x")
			sub := subscribe(t, connect(t, a, ""), subject)
			nc := connect(t, b, a.Addr())
			if _, err := nc.TLSConnectionState(); (err != nil) != (cfg.Plaintext || a.External()) {
				t.Errorf("TLS state: %v", err)
			}
			assert.OK(t, nc.Publish(subject, []byte("sent")))
			expect(t, sub, "sent")
			data := []byte("posted")
			b.Post(a.Addr(), subject, data)
			clear(data)
			expect(t, sub, "posted")
			a.Post(a.Addr(), subject, []byte("to self"))
			expect(t, sub, "to self")

			b.Close()
			if !nc.IsClosed() {
				t.Error("Close left a connection open")
			}
			b.Post(a.Addr(), subject, nil)
			_, err := b.Connect(t.Context(), a.Addr())
			wantError(t, err, ErrClosed)
		})
	}
}

func TestNamespace(t *testing.T) {
	t.Parallel()
	seen := map[string]bool{}
	for _, cluster := range []string{"", "a", "A", "a.b *>\r\n", "日本", strings.Repeat("x", 1<<16)} {
		b := open(t, Config{Cluster: cluster})
		ns := b.Namespace()
		if seen[ns] || !regexp.MustCompile(`^[a-z0-9]{1,32}$`).MatchString(ns) || b.Subject("x", "y") != "troupe."+ns+".x.y" {
			t.Errorf("cluster %.20q has namespace %q and subject %q", cluster, ns, b.Subject("x", "y"))
		}
		seen[ns] = true
	}
}

func TestMemoryStoreLeavesNothingOnDisk(t *testing.T) {
	tmp := t.TempDir()
	t.Setenv("TMPDIR", tmp)
	b := open(t, Config{Store: true})
	if _, err := bucket(t, b, jetstream.FileStorage); err == nil || !b.HasStore() || b.Durable() {
		t.Error("a store in memory passes for one on disk")
	}
	kv, err := bucket(t, b, jetstream.MemoryStorage)
	assert.OK(t, err)
	_, err = kv.Create(t.Context(), "k", []byte("v"))
	assert.OK(t, err)
	keys, err := kv.Keys(t.Context()) // makes a consumer
	if err != nil || len(keys) != 1 {
		t.Fatalf("keys: %v, %v", keys, err)
	}
	if files, _ := os.ReadDir(tmp); len(files) > 0 {
		t.Errorf("a kill would leave %v", files)
	}
}

func TestDataDir(t *testing.T) {
	t.Parallel()
	cfg := Config{Store: true, DataDir: t.TempDir() + "/new dir", Secret: testSecret}
	b := open(t, cfg)
	if !b.Durable() || !b.server.nats.JetStreamConfig().SyncAlways {
		t.Error("the store does not sync")
	}
	kv, err := bucket(t, b, jetstream.FileStorage)
	assert.OK(t, err)
	_, err = kv.Create(t.Context(), "k", []byte("v"))
	assert.OK(t, err)
	_, err = Open(t.Context(), cfg)
	wantError(t, err, nil, cfg.DataDir, "in use")
	b.Close()

	busy := cfg
	busy.Listen, _ = impostor(t, "")
	_, err = Open(t.Context(), busy) // must give the lock back
	wantError(t, err, ErrPortInUse, busy.Listen, "Listen")

	cfg.Secret = NewSecret()
	kv, err = bucket(t, open(t, cfg), jetstream.FileStorage)
	assert.OK(t, err)
	if entry, err := kv.Get(t.Context(), "k"); err != nil || string(entry.Value()) != "v" {
		t.Fatalf("after a restart: %v, %v", entry, err)
	}

	cfg.DataDir += "/lock"
	_, err = Open(t.Context(), cfg)
	wantError(t, err, nil, "Config.DataDir")
}

func TestOpenObeysContext(t *testing.T) {
	t.Parallel()
	addr, called := impostor(t, "")
	ctx, cancel := context.WithCancel(t.Context())
	go func() { <-called; cancel() }()
	_, err := Open(ctx, Config{NATS: []string{addr}, Options: []nats.Option{nats.Timeout(time.Hour)}})
	wantError(t, err, context.Canceled, addr)
}

func BenchmarkOpenWithStore(b *testing.B) {
	for b.Loop() {
		broker := open(b, Config{Store: true})
		_, err := bucket(b, broker, jetstream.MemoryStorage)
		assert.OK(b, err)
		b.StopTimer()
		broker.Close()
		b.StartTimer()
	}
}
