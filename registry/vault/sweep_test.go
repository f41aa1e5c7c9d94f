package vault

import (
	"bytes"
	"context"
	"encoding/json"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/internal/natstest"
)

func TestSweepRemovesOnlyWhatCrashesLeft(t *testing.T) {
	ctx, v, value := t.Context(), start(t, natstest.Start(t, true)), bytes.Repeat([]byte("value"), 100_000)
	assert.Must(v.sweep(ctx, 0, 0)) // before there is a bucket
	for _, name := range []string{"first", "deleted", "last"} {
		assert.OK(t, v.Put(ctx, ctx, name, value))
	}
	b := assert.Must(v.open(ctx, false))
	messages := func() uint64 { return v.info(t).State.Msgs }
	each := messages() / 3

	// A Delete that has only marked its value, and a Put that has sent two chunks.
	marker := assert.Must(assert.Must(b.js.Stream(ctx, "OBJ_"+v.name)).GetMsg(ctx, 2*each))
	var info jetstream.ObjectInfo
	assert.OK(t, json.Unmarshal(marker.Data, &info))
	info.Deleted = true
	data := assert.Must(json.Marshal(info))
	assert.Must(b.js.PublishMsg(ctx, &nats.Msg{Subject: marker.Subject, Data: data, Header: nats.Header{jetstream.MsgRollup: {jetstream.MsgRollupSubject}}}))
	for range 2 {
		assert.Must(b.js.Publish(ctx, "$O."+v.name+".C.unfinished", value[:100]))
	}

	// The node's own sweep takes the marker, and spares chunks that a Put may yet name.
	tidying, stop := context.WithCancel(ctx)
	defer stop()
	go v.Tidy(tidying, 0, func() bool { return true }, func(err error) { t.Error(err) })
	v.shrinksTo(t, 3*each+1)
	stop()
	if clean, err := v.sweep(ctx, abandoned, 0); err != nil || clean != 0 || messages() != 3*each+1 {
		t.Fatalf("with young chunks: clean up to %d, with %d messages and error %v", clean, messages(), err)
	}
	if clean, err := v.sweep(ctx, 0, 0); err != nil || clean == 0 || messages() != 2*each {
		t.Fatalf("with old chunks: clean up to %d, with %d messages and error %v", clean, messages(), err)
	}
	for _, name := range []string{"first", "last"} {
		if got, err := v.Get(ctx, name); err != nil || !bytes.Equal(got, value) {
			t.Errorf("%s has %d bytes, and error %v", name, len(got), err)
		}
	}
}
