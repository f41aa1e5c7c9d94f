package transport

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/transport/broker"
	"github.com/troupe-go/troupe/transport/protocol"
)

func TestRecordsOfEverySize(t *testing.T) {
	bothWays(t, func(t *testing.T, w *network) {
		a, b, data := w.start(), w.start(), assert.Noise(2*protocol.Window+1)
		sizes := []int{0, 1, protocol.CopyBelow - 1, protocol.CopyBelow, ChunkSize, 1<<20 + 1, len(data), 1}
		for lane := range lanes {
			released := make(chan bool, len(sizes))
			for _, size := range sizes {
				a.Link(b.id, lane).Lend(KindActor, nil, data[:size], func() { released <- true })
			}
			for _, size := range sizes {
				if got := assert.Receive(t, b.records); !bytes.Equal(got, data[:size]) {
					t.Fatalf("a record of %d bytes arrived changed, with %d", size, len(got))
				}
			}
			assert.OK(t, a.Flush(t.Context()))
			for range sizes {
				assert.Receive(t, released)
			}
		}
	})
}

func TestOrderHoldsThroughCutConnections(t *testing.T) {
	bothWays(t, func(t *testing.T, w *network) {
		a, b, body := w.start(brisk), w.start(brisk), assert.Noise(4000)
		link := a.Link(b.id, Main)
		const each = 500
		for round := range 3 {
			for i := range each {
				link.Send(KindActor, fmt.Append(nil, round, i), body)
			}
			for i := range each {
				if got := assert.Receive(t, b.records); !bytes.Equal(got, append(fmt.Append(nil, round, i), body...)) {
					t.Fatalf("record %d of round %d is wrong: %.12q", i, round, got)
				}
				if i == 0 && round < 2 {
					[]*node{a, b}[round].cut()
				}
			}
		}
		assert.OK(t, a.call(t, b, "last"))
		if link.Err() != nil || len(b.records) > 0 {
			t.Errorf("the link gave %v, and %d repeats", link.Err(), len(b.records))
		}
	})
}

func TestSilenceFailsALink(t *testing.T) {
	bothWays(t, func(t *testing.T, w *network) {
		a, b := w.start(func(_ *node, c *Config) { c.Deadline = 2 * time.Second }), w.start()
		assert.OK(t, a.call(t, b, "hello"))
		assert.OK(t, b.Flush(t.Context())) // or b would go on asking about its reply
		link := a.Link(b.id, Main)
		a.muted.Store(true)
		link.Send(KindActor, []byte("lost"), nil)
		wantError(t, a.call(t, b, "anyone?"), "", ErrUnreachable, ErrOutcomeUnknown, protocol.ErrSilent)
		if lost := assert.Receive(t, a.downs); lost != 1 || assert.Receive(t, a.suspects) != b.id {
			t.Errorf("%d records were reported lost, or the wrong peer suspected", lost)
		}
		wantError(t, link.Outcome(link.Send(KindActor, nil, nil)), "", ErrNotDelivered)
		if a.Link(b.id, Main) == link {
			t.Error("the failed link is still given out")
		}
	})
}

func TestDeadPeerDelaysNoOther(t *testing.T) {
	bothWays(t, func(t *testing.T, w *network) {
		a, b, dead := w.start(), w.start(), w.start()
		assert.OK(t, a.call(t, dead, "hello"))
		dead.Close(ErrClosed, false) // its server stays up, so only silence shows it
		stuck := a.Link(dead.id, Main)
		stuck.Send(KindActor, nil, assert.Noise(2*protocol.Window))
		for range 100 {
			assert.OK(t, a.call(t, b, "hello"))
		}
		if stuck.Err() != nil {
			t.Errorf("the calls finished only after the other link failed: %v", stuck.Err())
		}
	})
}

func TestRefusedPort(t *testing.T) {
	w := &network{t: t} // not parallel, so that no other test takes the port
	a, b := w.start(), w.start()
	b.Close(ErrClosed, false)
	b.cfg.Broker.Close()
	wantError(t, a.call(t, b, "hello"), "", ErrNotDelivered, ErrUnreachable, broker.ErrRefused)
}

func TestAnotherNodeAtTheAddress(t *testing.T) {
	t.Parallel()
	w := &network{t: t}
	a, b, gone := w.start(), w.start(), &node{id: ids.NewNode()}
	w.addrs.Store(gone.id, b.cfg.Broker.Addr())
	wantError(t, a.call(t, gone, "hello"), "another node", ErrNotDelivered)
}

func TestRefusedHandshakes(t *testing.T) {
	bothWays(t, func(t *testing.T, w *network) {
		a := w.start()
		for text, option := range map[string]func(*node, *Config){
			"another control store": func(_ *node, c *Config) { c.Generation++ },
			"declared dead":         func(_ *node, c *Config) { c.Dead = func(ids.Node) bool { return true } },
		} {
			wantError(t, a.call(t, w.start(option), "hello"), text, ErrNotDelivered, ErrUnreachable)
		}
	})
}

func TestDamagedFramesAndOtherVersions(t *testing.T) {
	bothWays(t, func(t *testing.T, w *network) {
		a, b, stranger := w.start(), w.start(), ids.NewNode()
		nc, err := a.cfg.Broker.Connect(t.Context(), b.cfg.Broker.Addr())
		assert.OK(t, err)
		answers, err := nc.SubscribeSync(b.subject(stranger.String(), Main, true))
		assert.OK(t, err)
		h := protocol.Header{Type: protocol.Hello, From: stranger, To: b.id, Epoch: 1, Seq: 1}
		hello, inbox := protocol.Seal(h.Append(nil)), b.subject(b.id.String(), Main, false)
		for i := range hello {
			flipped := bytes.Clone(hello)
			flipped[i]++
			assert.OK(t, nc.Publish(inbox, flipped))
			assert.OK(t, nc.Publish(inbox, hello[:i]))
		}
		hello[4] = protocol.Version + 1
		assert.OK(t, nc.Publish(inbox, protocol.Seal(hello)))
		answer, err := answers.NextMsg(patience)
		assert.OK(t, err)
		h, why, err := protocol.Parse(answer.Data)
		if err != nil || h.Type != protocol.Reset || !bytes.Contains(why, []byte("wire version")) || b.Links() != 0 {
			t.Fatalf("the first answer is %+v %q (%v), with %d links", h, why, err, b.Links())
		}
		assert.OK(t, a.call(t, b, "still there"))
	})
}

func TestDamagedRecordEndsOnlyItsLink(t *testing.T) {
	bothWays(t, func(t *testing.T, w *network) {
		a, b := w.start(), w.start()
		link := a.Link(b.id, Main)
		link.Send(kindRequest, []byte{opAsk, 1, 200}, nil)
		assert.Receive(t, link.Context().Done())
		wantError(t, link.Err(), "damaged", ErrUnreachable)
		assert.OK(t, a.call(t, b, "on a new link"))
	})
}
