package kv

import (
	"os"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/internal/natstest"
)

// A copy of a running server's directory is what a crash leaves: no index is current.
func TestDeletedKeyStaysDeletedThroughACrash(t *testing.T) {
	t.Parallel()
	srv := natstest.Run(t, func(o *server.Options) { o.JetStream, o.SyncAlways = true, true })
	ctx, s := t.Context(), open(t, connect(t, srv.ClientURL()))
	assert.Must(s.Swap(ctx, "older", nil, 0)) // so that the file of the others is not simply removed
	var revision uint64
	for range 3 {
		revision = assert.Must(s.Swap(ctx, "gone", []byte("value"), revision))
	}
	assert.Is(t, s.Delete(ctx, "gone", revision), nil)
	kept := assert.Must(s.Swap(ctx, "kept", []byte("second"), assert.Must(s.Swap(ctx, "kept", []byte("first"), 0))))

	after := natstest.Run(t, func(o *server.Options) {
		o.JetStream, o.StoreDir = true, t.TempDir()
		assert.Is(t, os.CopyFS(o.StoreDir+"/jetstream", os.DirFS(srv.StoreDir())), nil)
	})
	s = open(t, connect(t, after.ClientURL()))
	_, _, err := s.Get(ctx, "gone")
	assert.Is(t, err, ErrNotFound)
	if it := assert.Must(s.Item(ctx, "kept")); it.Revision != kept || assert.Must(s.info(ctx)).State.Msgs != 2 {
		t.Fatalf("got %+v, among %d messages", it, assert.Must(s.info(ctx)).State.Msgs)
	}
}
