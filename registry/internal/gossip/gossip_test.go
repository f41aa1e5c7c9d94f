package gossip

import (
	"bytes"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/internal/natstest"
	"github.com/troupe-go/troupe/transport/broker"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func startLine(t *testing.T) *broker.Line {
	b, err := broker.Open(t.Context(), broker.Config{NATS: []string{natstest.Start(t, false)}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(b.Close)
	line, err := broker.Hold(t.Context(), b.Connector(""), broker.Hooks{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(line.Close)
	return line
}

// The test ends in the middle of a probe that nobody answers, which must leave no goroutine behind.
func TestRumorsSpreadAndCloseEndsProbes(t *testing.T) {
	line := startLine(t)
	const suspect = ids.Node(99)
	peers := []ids.Node{1, 2, 3}
	told, unanswered := make(chan ids.Node, len(peers)), make(chan struct{}, 1)
	var cut atomic.Bool
	var nodes []*Gossip
	for _, id := range peers {
		var once sync.Once
		g, err := Start(Config{
			Self: id, Line: line, Subject: "gossip",
			Post: func(_, subject string, data []byte) {
				if !cut.Load() {
					_ = line.Conn().Publish(subject, data)
				} else if _, ok := pingIn(data[frameHeader:]); ok {
					select {
					case unanswered <- struct{}{}:
					default:
					}
				}
			},
			Addr:  func(ids.Node) (string, bool) { return "", true },
			Peers: func() []ids.Node { return peers },
			Heard: func(ids.Node) {},
			Suspect: func(who ids.Node) (news bool) {
				if who == suspect {
					once.Do(func() { news = true; told <- id })
				}
				return news
			},
		})
		if err != nil {
			t.Fatal(err)
		}
		defer g.Close()
		nodes = append(nodes, g)
	}
	timeout, again := time.After(30*time.Second), time.Tick(100*time.Millisecond)
	for heard := 0; heard < len(peers); {
		select {
		case <-told:
			heard++
		case <-again: // a rumor may die out before everyone has met
			nodes[0].Spread(suspect)
		case <-timeout:
			t.Fatalf("only %d nodes heard", heard)
		}
	}
	cut.Store(true)
	select {
	case <-unanswered:
	case <-timeout:
		t.Fatal("no ping was recognised: has memberlist's packet format changed?")
	}
}

func FuzzFrame(f *testing.F) {
	f.Add(frame{from: 1, stream: 3, seq: 2, data: []byte{checksumMsg, 0, 0, 0, 0, compoundMsg, 1, 0, 1, pingMsg, 0x80}}.encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		if fr, ok := parseFrame(data); ok && !bytes.Equal(fr.encode(), data) {
			t.Fatalf("%x came back as %x", data, fr.encode())
		}
	})
}
