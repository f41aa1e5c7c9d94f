package vault

import (
	"bytes"
	"context"
	"io"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/iotest"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/internal/natstest"
	"github.com/troupe-go/troupe/registry/internal/natscluster"
	"github.com/troupe-go/troupe/registry/kv"
)

// A server that has just started says 503 until its routes tell it where the stream is.
func TestValueIsWholeAfterA503ForItsChunks(t *testing.T) {
	t.Parallel()
	ctx, v, value := t.Context(), start(t, natstest.Start(t, true)), assert.Noise(300_000)
	b := assert.Must(v.open(ctx, true))
	whole := v.info(t).Config
	deaf := whole
	deaf.Subjects = []string{"$O." + v.name + ".M.>"}
	assert.Must(b.js.UpdateStream(ctx, deaf))
	var refused atomic.Int32
	standIn := assert.Must(b.js.Conn().Subscribe("$O."+v.name+".C.>", func(m *nats.Msg) {
		if refused.Add(1) == 2 {
			assert.Must(b.js.UpdateStream(ctx, whole))
		}
		_ = m.RespondMsg(&nats.Msg{Header: nats.Header{"Status": {"503"}}})
	}))
	assert.OK(t, standIn.AutoUnsubscribe(2))
	v.keeps(t, "x", value)
	assert.Equal(t, "refused chunks", refused.Load(), 2)
}

func TestRefusedPutLeavesNoChunks(t *testing.T) {
	t.Parallel()
	ctx, v := t.Context(), start(t, natstest.Start(t, true))
	b := assert.Must(v.open(ctx, true))
	full := v.info(t).Config
	full.MaxMsgs = 1
	assert.Must(b.js.UpdateStream(ctx, full))
	assert.Is(t, v.Put(ctx, ctx, "x", assert.Noise(600_000)), kv.ErrStoreUnavailable)
	assert.Equal(t, "chunks that were stored", v.info(t).State.LastSeq, 1)
	v.shrinksTo(t, 0)
}

func TestLeaderIsReadWhenAReplicaFallsShort(t *testing.T) {
	t.Parallel()
	ctx, v, value := t.Context(), start(t, natstest.Start(t, true)), assert.Noise(600_000)
	v.keeps(t, "x", value)
	b := v.bucket.Load()
	b.ObjectStore = lagging{b.ObjectStore}
	if got := assert.Must(v.Get(ctx, "x")); !bytes.Equal(got, value) {
		t.Fatalf("%d bytes came back as %d others", len(value), len(got))
	}
}

// lagging reads as the client does from a replica that has only a value's first chunk.
type lagging struct{ jetstream.ObjectStore }

func (l lagging) Get(ctx context.Context, name string, opts ...jetstream.GetObjectOpt) (jetstream.ObjectResult, error) {
	r, err := l.ObjectStore.Get(ctx, name, opts...)
	return cutShort{r, io.MultiReader(io.LimitReader(r, maxChunk), iotest.ErrReader(jetstream.ErrDigestMismatch))}, err
}

type cutShort struct {
	jetstream.ObjectResult
	start io.Reader
}

func (c cutShort) Read(p []byte) (int, error) { return c.start.Read(p) }

func TestDamageIsReported(t *testing.T) {
	t.Parallel()
	ctx, v := t.Context(), start(t, natstest.Start(t, true))
	v.keeps(t, "x", assert.Noise(600_000))
	b := v.bucket.Load()
	assert.OK(t, b.stream.DeleteMsg(ctx, 2))
	_, err := v.Get(ctx, "x")
	assert.Is(t, err, kv.ErrDamaged)
	assert.Says(t, err, "a chunk is missing")

	assert.Must(b.js.Publish(ctx, b.chunks(assert.Must(b.find(ctx, "x")).NUID), assert.Noise(maxChunk)))
	_, err = v.Get(ctx, "x")
	assert.Is(t, err, kv.ErrDamaged)
	assert.Says(t, err, "checksum")
}

func BenchmarkVault(b *testing.B) {
	for _, servers := range []int{1, 3} {
		for _, size := range []int{100, 1 << 20, 64 << 20} {
			b.Run(strconv.Itoa(servers)+"/"+strconv.Itoa(size), func(b *testing.B) {
				url := natstest.Start(b, true)
				if servers == 3 {
					url = natscluster.Start(b)[0].ClientURL()
				}
				ctx, v, value := b.Context(), start(b, url), assert.Noise(size)
				assert.OK(b, v.Put(ctx, ctx, "x", value))
				b.Run("put", func(b *testing.B) {
					b.SetBytes(int64(size))
					for i := 0; b.Loop(); i++ {
						assert.OK(b, v.Put(ctx, ctx, strconv.Itoa(i), value))
					}
				})
				b.Run("get", func(b *testing.B) {
					b.SetBytes(int64(size))
					for b.Loop() {
						if !bytes.Equal(assert.Must(v.Get(ctx, "x")), value) {
							b.Fatal("the value changed")
						}
					}
				})
			})
		}
	}
}
