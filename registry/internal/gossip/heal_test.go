package gossip

import (
	"flag"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe-go/troupe/internal/ids"
)

var long = flag.Bool("long", false, "keep nodes apart until memberlist has forgotten them")

// memberlist tries neither a node that it has never met nor one that it has forgotten.
func TestNodesMeetAfterAPartition(t *testing.T) {
	line, peers := startLine(t), []ids.Node{1, 2}
	var cut atomic.Bool
	var lost atomic.Int32
	cut.Store(true)
	var nodes []*Gossip
	for _, id := range peers {
		g, err := Start(Config{
			Self: id, Line: line, Subject: "gossip",
			Post: func(_, subject string, data []byte) {
				if cut.Load() {
					lost.Add(1)
				} else {
					_ = line.Conn().Publish(subject, data)
				}
			},
			Addr:  func(ids.Node) (string, bool) { return "", true },
			Peers: func() []ids.Node { return peers },
			Heard: func(ids.Node) {}, Suspect: func(ids.Node) bool { return false },
		})
		if err != nil {
			t.Fatal(err)
		}
		defer g.Close()
		nodes = append(nodes, g)
	}
	until := func(what string, ok func() bool) {
		t.Helper()
		for tick, end := time.Tick(10*time.Millisecond), time.Now().Add(time.Minute); !ok(); <-tick {
			if time.Now().After(end) {
				t.Fatalf("timed out waiting until %s", what)
			}
		}
	}
	eachSees := func(n int) func() bool {
		return func() bool { return nodes[0].list.NumMembers() == n && nodes[1].list.NumMembers() == n }
	}
	until("both have tried", func() bool { return lost.Load() >= 2 })
	cut.Store(false)
	until("they meet", eachSees(2))
	if meta := nodes[0].list.LocalNode().Meta; len(meta) > 0 {
		t.Errorf("%d bytes of metadata, and memberlist panics past 512", len(meta))
	}
	if *long {
		cut.Store(true)
		until("each takes the other for dead", eachSees(1))
		<-time.After(35 * time.Second) // memberlist gossips to the dead for 30 s, and gives no signal when it stops
		cut.Store(false)
		until("they meet again", eachSees(2))
	}
}
