package vault

import (
	"bytes"
	"context"
	"errors"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/internal/natstest"
	"github.com/troupe-go/troupe/internal/run"
	"github.com/troupe-go/troupe/registry/internal/natscluster"
	"github.com/troupe-go/troupe/registry/kv"
	"github.com/troupe-go/troupe/transport/broker"
)

func start(t testing.TB, url string) *Vault {
	b := assert.Must(broker.Open(t.Context(), broker.Config{NATS: []string{url}}))
	t.Cleanup(b.Close)
	conn := assert.Must(kv.Dial(t.Context(), b.Connector(""), nil))
	t.Cleanup(conn.Close)
	return New(assert.Must(kv.Open(t.Context(), conn, kv.Config{Bucket: "b", Create: true, Timeout: time.Second, Patience: time.Minute})), "test")
}

func (v *Vault) info(t *testing.T) *jetstream.StreamInfo {
	return assert.Must(v.store.JetStream().Stream(t.Context(), "OBJ_"+v.name)).CachedInfo()
}

func (v *Vault) keeps(t *testing.T, name string, value []byte) {
	t.Helper()
	assert.OK(t, v.Put(t.Context(), t.Context(), name, value))
	if got := assert.Must(v.Get(t.Context(), name)); !bytes.Equal(got, value) {
		t.Fatalf("%d bytes came back as %d", len(value), len(got))
	}
}

// shrinksTo waits for what is removed in the background.
func (v *Vault) shrinksTo(t *testing.T, messages uint64) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	if !run.Until(ctx, func() bool { return v.info(t).State.Msgs == messages }) {
		t.Fatalf("%d messages are left, want %d", v.info(t).State.Msgs, messages)
	}
}

func TestDeleteLeavesNothing(t *testing.T) {
	t.Parallel()
	ctx, v := t.Context(), start(t, natstest.Start(t, true))
	v.keeps(t, "x", bytes.Repeat([]byte("abc"), 200_000))
	assert.OK(t, v.Delete(ctx, "x"))
	assert.OK(t, v.Delete(ctx, "x"))
	if _, err := v.Get(ctx, "x"); !errors.Is(err, ErrNotFound) || v.info(t).State.Msgs > 0 {
		t.Fatalf("got %v, with %d messages left", err, v.info(t).State.Msgs)
	}
}

func TestPutThatIsGivenUpLeavesNothing(t *testing.T) {
	t.Parallel()
	life, v, value := t.Context(), start(t, natstest.Start(t, true)), make([]byte, 600_000)
	began := time.Now()
	v.keeps(t, "x", value)
	whole, givenUp := time.Since(began), 0
	assert.OK(t, v.Delete(life, "x"))
	for i := range 40 {
		ctx, cancel := context.WithTimeout(life, whole*time.Duration(i*i)/1600)
		if name := strconv.Itoa(i); v.Put(ctx, life, name, value) == nil {
			assert.OK(t, v.Delete(life, name))
		} else {
			givenUp++
		}
		cancel()
	}
	t.Logf("%d writes were given up", givenUp)
	v.shrinksTo(t, 0)
}

func TestOnlyTheLeaderAnswersAndReplicasGrow(t *testing.T) {
	t.Parallel()
	ctx, v := t.Context(), start(t, natscluster.Start(t)[0].ClientURL())
	js := v.store.JetStream()
	made := assert.Must(js.CreateObjectStore(ctx, jetstream.ObjectStoreConfig{Bucket: v.name}))
	var err error
	run.Until(ctx, func() bool { // this server may not yet have heard where the bucket is
		_, err = made.PutString(ctx, "old", "value")
		return !errors.Is(err, nats.ErrNoResponders)
	})
	assert.OK(t, err)
	direct := assert.Must(js.Conn().SubscribeSync("$JS.API.DIRECT.>"))
	v.Prepare(ctx)
	if got := assert.Must(v.Get(ctx, "old")); string(got) != "value" {
		t.Fatalf("got %q", got)
	}
	before := v.info(t).State.LastSeq
	if _, err := v.Get(ctx, "missing"); !errors.Is(err, ErrNotFound) {
		t.Fatal(err)
	}
	info := v.info(t)
	if reads, _, _ := direct.Pending(); reads > 0 || info.Config.AllowDirect || info.Config.Replicas != 3 || info.State.LastSeq == before {
		t.Fatalf("%d direct reads, %d replicas, %d writes to confirm the miss", reads, info.Config.Replicas, info.State.LastSeq-before)
	}
}

func TestVaultOutlastsALoweredMaxPayload(t *testing.T) {
	t.Parallel()
	srv := natstest.Run(t, func(o *server.Options) { o.JetStream = true })
	v, value := start(t, srv.ClientURL()), bytes.Repeat([]byte("abc"), 100_000)
	v.keeps(t, "before", value)
	srv.Reload(func(o *server.Options) { o.MaxPayload = broker.MinPayload })
	if _, err := v.store.Swap(t.Context(), "k", value, 0); !errors.Is(err, kv.ErrTooLarge) { // it costs the connection
		t.Fatal(err)
	}
	v.keeps(t, "after", value)
	if got := assert.Must(v.Get(t.Context(), "before")); !bytes.Equal(got, value) {
		t.Fatal("the earlier value changed")
	}
}

// Each read of a large value takes a consumer, of which a stream may have only so many.
func TestReadsOutnumberTheConsumerLimit(t *testing.T) {
	t.Parallel()
	ctx, v, value := t.Context(), start(t, natstest.Start(t, true)), assert.Noise(300_000)
	assert.OK(t, v.Put(ctx, ctx, "x", value))
	cfg := v.info(t).Config
	cfg.MaxConsumers = 4
	assert.Must(v.store.JetStream().UpdateStream(ctx, cfg))
	var wg sync.WaitGroup
	for range 4 * cfg.MaxConsumers {
		wg.Go(func() {
			if got, err := v.Get(ctx, "x"); err != nil || !bytes.Equal(got, value) {
				t.Errorf("got %d bytes, and error %v", len(got), err)
			}
		})
	}
	wg.Wait()
}
