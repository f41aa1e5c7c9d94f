package transport

import (
	"bytes"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/internal/natstest"
	"github.com/troupe-go/troupe/transport/broker"
)

// brisk shortens the tick, at which a loss is noticed.
func brisk(_ *node, c *Config) { c.Deadline = patience / 3 }

func external(t *testing.T, change func(*server.Options)) (*network, *natstest.Server) {
	t.Parallel()
	srv := natstest.Run(t, change)
	return &network{t: t, nats: []string{srv.ClientURL()}}, srv
}

func carries(t *testing.T, link *Link, to *node, size int) {
	t.Helper()
	data := assert.Noise(size)
	link.Send(KindActor, nil, data)
	if got := assert.Receive(t, to.records); !bytes.Equal(got, data) {
		t.Fatalf("a record of %d bytes arrived changed, with %d", size, len(got))
	}
}

func TestFramesFitASmallMaxPayload(t *testing.T) {
	w, _ := external(t, func(o *server.Options) { o.MaxPayload = broker.MinPayload })
	a, b := w.start(), w.start()
	carries(t, a.Link(b.id, Bulk), b, 1<<20)
}

// The server does not tell its clients. It ends the connection of one that sends
// too much, with an error at which the client does not reconnect.
func TestLinkOutlastsALoweredMaxPayload(t *testing.T) {
	w, srv := external(t, func(*server.Options) {})
	a, b := w.start(brisk), w.start(brisk)
	assert.OK(t, a.call(t, b, "hello"))
	link := a.Link(b.id, Main)
	srv.Reload(func(o *server.Options) { o.MaxPayload = broker.MinPayload })
	carries(t, link, b, 1<<20)
	assert.OK(t, a.call(t, b, string(assert.Noise(100_000))))
}

func TestLinkOutlastsBeingCutAsASlowConsumer(t *testing.T) {
	w, srv := external(t, func(o *server.Options) { o.MaxPayload, o.MaxPending = 64<<10, 256<<10 })
	a, b := w.start(brisk), w.start(brisk)
	assert.OK(t, a.call(t, b, "hello"))
	// The server queues what it cannot write, as it would for many links' windows.
	flood, err := a.cfg.Broker.Connect(t.Context(), "")
	assert.OK(t, err)
	link, junk := a.Link(b.id, Main), assert.Noise(60<<10)
	b.deaf.Lock()
	link.Send(KindActor, []byte("first"), nil)
	for srv.NumSlowConsumers() == 0 {
		assert.OK(t, flood.Publish(link.subject, junk))
	}
	link.Send(KindActor, []byte("second"), nil)
	b.deaf.Unlock()
	if first, second := assert.Receive(t, b.records), assert.Receive(t, b.records); string(first) != "first" || string(second) != "second" {
		t.Fatalf("got %q and %q", first, second)
	}
}

// NATS drops what nobody has subscribed to yet, and never says when a subscription has spread.
func TestLinkWaitsForItsPeersSubscription(t *testing.T) {
	w, _ := external(t, func(*server.Options) {})
	a, late := w.start(brisk), ids.NewNode()
	w.addrs.Store(late, "")
	spy, err := a.cfg.Broker.Connect(t.Context(), "")
	assert.OK(t, err)
	hellos, err := spy.SubscribeSync(a.subject(late.String(), Main, false))
	assert.OK(t, err)
	a.Link(late, Main).Send(KindActor, []byte("early"), nil)
	_, err = hellos.NextMsg(patience)
	assert.OK(t, err)
	b := w.start(func(n *node, c *Config) { n.id, c.Self = late, late })
	if got := assert.Receive(t, b.records); string(got) != "early" {
		t.Fatalf("got %q", got)
	}
}

func TestFailedLinkSaysWhyItCouldNotDial(t *testing.T) {
	t.Parallel()
	w := &network{t: t}
	a, b := w.start(func(_ *node, c *Config) { c.Deadline = patience / 20 }), &node{id: ids.NewNode()}
	w.addrs.Store(b.id, "no port")
	wantError(t, a.call(t, b, "hello"), `"no port" is not an address`, ErrNotDelivered, ErrUnreachable)
}
