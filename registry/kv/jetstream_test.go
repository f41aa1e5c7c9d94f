package kv

// These tests pin what the store relies on in JetStream.

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/internal/natstest"
	"github.com/troupe-go/troupe/registry/internal/natscluster"
	"github.com/troupe-go/troupe/transport/broker"
)

func TestErrorCodesAreTheServers(t *testing.T) {
	for ours, theirs := range map[jetstream.ErrorCode]server.ErrorIdentifier{
		codeAccountFull: server.JSAccountResourcesExceededErr, codeNoPeers: server.JSClusterNoPeersErrF,
		codeServerFull: server.JSInsufficientResourcesErr, codeTooManyStreams: server.JSMaximumStreamsLimitErr,
		codeMemoryFull: server.JSMemoryResourcesExceededErr, codeNoMessage: server.JSNoMessageFoundErr,
		codeNoJetStreamForAccount: server.JSNotEnabledForAccountErr, codeDiskFull: server.JSStorageResourcesExceededErr,
		codeMessageTooLarge: server.JSStreamMessageExceedsMaximumErr, codeNameInUse: server.JSStreamNameExistErr,
		codeNoStream: server.JSStreamNotFoundErr, codeSubjectsInUse: server.JSStreamSubjectOverlapErr,
		codeWrongSequence: server.JSStreamWrongLastSequenceErrF, codeNotClustered: server.JSStreamReplicasNotSupportedErr,
		codeNoJetStream: server.JSNotEnabledErr, codeStoreFailed: server.JSStreamStoreFailedF,
		codeMaxBytesRequired: server.JSStreamMaxBytesRequired, codeWriteInFlight: server.JSStreamWrongLastSequenceConstantErr,
	} {
		if uint16(ours) != uint16(theirs) {
			t.Errorf("we have %d for the server's %d", ours, theirs)
		}
	}
}

// The test answers in the stream's place, which hears only the subjects that it is set to.
func TestSwapOutlasts503sAndAWriteInFlight(t *testing.T) {
	t.Parallel()
	ctx, c := t.Context(), connect(t, natstest.Start(t, true))
	var step atomic.Int32
	var s *Store
	var standIn *nats.Subscription
	listenOn := func(subject string) {
		cfg := assert.Must(s.info(ctx)).Config
		cfg.Subjects = []string{subject}
		assert.Must(s.JetStream().UpdateStream(ctx, cfg))
	}
	inFlight := fmt.Appendf(nil, `{"error":{"code":400,"err_code":%d}}`, codeWriteInFlight)
	afterFailure := func(context.Context) bool {
		switch step.Add(1) {
		case 5: // the client's own publish would have given up after three
			standIn = assert.Must(c.NATS().Subscribe(s.subjects+"k", func(m *nats.Msg) { _ = m.Respond(inFlight) }))
		case 7:
			assert.Is(t, standIn.Unsubscribe(), nil)
			listenOn(s.subjects + ">")
		}
		return false
	}
	s = assert.Must(Open(ctx, c, Config{Bucket: "b", Create: true, GiveUp: afterFailure}))
	first := assert.Must(s.Swap(ctx, "k", nil, 0))
	listenOn("elsewhere")
	w := s.NewWrite("k", []byte("new"), first)
	if _, err := w.Try(ctx); !errors.Is(err, ErrStoreUnavailable) || w.InDoubt() {
		t.Fatalf("a 503 gave %v, in doubt: %v", err, w.InDoubt())
	}
	if revision, err := w.Do(ctx); err != nil || revision != first+1 || step.Load() < 7 {
		t.Fatalf("revision %d and error %v after %d failures", revision, err, step.Load())
	}
}

func TestReadsUseNoReplicaAndNoConsumer(t *testing.T) {
	t.Parallel()
	ctx, c := t.Context(), connect(t, natstest.Start(t, true))
	s := assert.Must(Open(ctx, c, Config{Bucket: "b", Create: true, Announce: "a", AnnounceOn: "news"}))
	asked, changes := assert.Must(c.NATS().SubscribeSync("$JS.API.>")), make(chan Item, 1)
	defer assert.Must(s.Watch("a.*", func(it Item) { changes <- it }))()
	revision := assert.Must(s.Swap(ctx, "a.x", nil, 0))
	if it := <-changes; it.Revision != revision {
		t.Fatalf("announced %+v", it)
	}
	assert.Must(s.Item(ctx, "a.x"))
	assert.Must(s.Next(ctx, "a", 0))
	assert.Must(s.Keys(ctx, "a"))
	for range 3 {
		if m := assert.Must(asked.NextMsg(time.Minute)); !strings.HasPrefix(m.Subject, "$JS.API.STREAM.") {
			t.Errorf("asked %s", m.Subject)
		}
	}
	if info := assert.Must(s.info(ctx)); info.Config.AllowDirect || info.State.Consumers > 0 {
		t.Errorf("direct reads: %v, consumers: %d", info.Config.AllowDirect, info.State.Consumers)
	}
}

func TestReplicasGrowAndNeverShrink(t *testing.T) {
	t.Parallel()
	ctx, servers := t.Context(), natscluster.Start(t)
	s := open(t, connect(t, servers[0].ClientURL()))
	cfg := assert.Must(s.info(ctx)).Config
	cfg.Name, cfg.Subjects, cfg.Replicas = "KV_single", []string{"$KV.single.>"}, 1
	assert.Must(s.JetStream().CreateStream(ctx, cfg))
	grown := assert.Must(Open(ctx, connect(t, servers[0].ClientURL()), Config{Bucket: "single", Create: true, Patience: time.Minute}))
	// This node knows of one server, as one behind a load balancer does.
	lone := open(t, connect(t, servers[1].ClientURL(), nats.IgnoreDiscoveredServers()))
	if grown.Replicas() != 3 || lone.Replicas() != 3 || assert.Must(s.info(ctx)).Config.Replicas != 3 {
		t.Fatalf("%d and %d replicas", grown.Replicas(), lone.Replicas())
	}
}

func TestStoreOutlastsALoweredMaxPayload(t *testing.T) {
	t.Parallel()
	srv := natstest.Run(t, func(o *server.Options) { o.JetStream = true })
	ctx, c := t.Context(), connect(t, srv.ClientURL())
	s := assert.Must(Open(ctx, c, Config{Bucket: "b", Create: true, Announce: "a", AnnounceOn: "news"}))
	changes := make(chan Item, 1)
	defer assert.Must(s.Watch("a.*", func(it Item) { changes <- it }))()
	srv.Reload(func(o *server.Options) { o.MaxPayload = broker.MinPayload })
	w := s.NewWrite("a.x", make([]byte, s.MaxValue()), 0)
	_, err := w.Do(ctx)
	assert.Is(t, err, ErrTooLarge)
	revision := assert.Must(s.Swap(ctx, "a.x", make([]byte, s.MaxValue()), 0))
	if it := <-changes; it.Revision != revision || len(it.Value) != broker.MinPayload-envelopeRoom {
		t.Fatalf("announced revision %d, of %d bytes", it.Revision, len(it.Value))
	}
}

func TestLongestKeyFitsTheControlLine(t *testing.T) {
	t.Parallel()
	s := open(t, connect(t, natstest.Run(t, func(o *server.Options) { o.JetStream, o.MaxControlLine = true, 1024 }).ClientURL()))
	key := strings.Repeat("k", MaxKey)
	if revision := assert.Must(s.Swap(t.Context(), key, nil, 0)); assert.Must(s.Item(t.Context(), key)).Revision != revision {
		t.Fatal("another revision was read")
	}
}

// The server reports a refused publish apart from the request, which only times out.
func TestMissingPermissionIsNamed(t *testing.T) {
	t.Parallel()
	srv := natstest.Run(t, func(o *server.Options) {
		o.JetStream = true
		o.Users = []*server.User{{Username: "u", Password: "p", Permissions: &server.Permissions{Publish: &server.SubjectPermission{Deny: []string{"$KV.>"}}}}}
	})
	c := connect(t, srv.ClientURL(), nats.UserInfo("u", "p"))
	s := open(t, c)
	s.cfg.GiveUp = func(context.Context) bool { return c.refusal.Load() != nil }
	_, err := s.Swap(t.Context(), "k", nil, 0)
	if assert.Is(t, err, ErrStoreUnavailable); !strings.Contains(err.Error(), "$KV.b.k") {
		t.Fatalf("%q does not name the subject", err)
	}
}

func TestFullBucketRefusesAndDiscardsNothing(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), open(t, connect(t, natstest.Start(t, true)))
	cfg := assert.Must(s.info(ctx)).Config
	cfg.MaxBytes = 3000
	assert.Must(s.JetStream().UpdateStream(ctx, cfg))
	first := assert.Must(s.Swap(ctx, "first", make([]byte, 2000), 0))
	_, err := s.Swap(ctx, "second", make([]byte, 2000), 0)
	if assert.Is(t, err, ErrStoreUnavailable); !Full(err) || assert.Must(s.Item(ctx, "first")).Revision != first {
		t.Fatal(err)
	}
}
