// Package gossip runs memberlist over an unreliable lane, to spread news of
// joins and suspicions. Everything that it reports is a hint.
//
// memberlist runs its own goroutines and calls the hooks from them. One more
// goroutine introduces it to peers that it does not know.
package gossip

import (
	"bytes"
	"context"
	"encoding/binary"
	"log"
	"math/rand/v2"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
	"github.com/rs/zerolog"

	"github.com/troupe-go/troupe/internal/ids"
	"github.com/troupe-go/troupe/transport/broker"
)

const (
	firstMeeting = 250 * time.Millisecond // a node that stops sooner never gossips
	meetEvery    = 10 * time.Second
)

// Config connects gossip to a node. The functions must not block.
type Config struct {
	Self ids.Node
	// A node receives on Line, under Subject and its id, what others Post to its address.
	Line    *broker.Line
	Subject string
	Post    func(addr, subject string, data []byte)
	// Addr and Peers give the live nodes.
	Addr  func(ids.Node) (addr string, ok bool)
	Peers func() []ids.Node
	// Heard is told of a node that seems to be running.
	Heard func(ids.Node)
	// Suspect is told of a node that seems not to be, and reports whether that is news.
	Suspect func(ids.Node) bool
	Log     zerolog.Logger
}

// Gossip is a running memberlist.
type Gossip struct {
	cfg    Config
	ctx    context.Context
	cancel context.CancelFunc
	wg     sync.WaitGroup
	lane   *lane
	list   *memberlist.Memberlist
	rumors memberlist.TransmitLimitedQueue
	known  sync.Map // the ids.Node that memberlist takes to be alive
}

// Start returns without waiting for any peer.
func Start(cfg Config) (*Gossip, error) {
	g := &Gossip{cfg: cfg}
	g.ctx, g.cancel = context.WithCancel(context.Background())
	g.rumors.RetransmitMult, g.rumors.NumNodes = 3, func() int { return len(cfg.Peers()) }
	var err error
	if g.lane, err = newLane(g.ctx, cfg); err != nil {
		g.cancel()
		return nil, err
	}
	c := memberlist.DefaultLANConfig()
	c.Name, c.Transport = cfg.Self.String(), g.lane
	c.Delegate, c.Events, c.Logger = hooks{g}, hooks{g}, log.New(hooks{g}, "", 0)
	c.GossipInterval, c.ProbeInterval, c.TCPTimeout = 500*time.Millisecond, 2*time.Second, 2*time.Second
	c.DisableTcpPings, c.EnableCompression = true, false
	if g.list, err = memberlist.Create(c); err != nil {
		g.cancel()
		return nil, err
	}
	g.wg.Go(g.meet)
	return g, nil
}

// meet joins memberlist to a live node that it lacks, which also heals it after a long partition.
func (g *Gossip) meet() {
	for wait := firstMeeting; ; wait = min(2*wait, meetEvery) {
		select {
		case <-g.ctx.Done():
			return
		case <-time.After(wait):
		}
		peers := g.cfg.Peers()
		for _, i := range rand.Perm(len(peers)) {
			if _, ok := g.known.Load(peers[i]); !ok {
				_, _ = g.list.Join([]string{peers[i].String() + "/" + addrOf(peers[i]).String()}) // it logs a failure
				break
			}
		}
	}
}

// Spread tells the others that a node is suspected. It never blocks.
func (g *Gossip) Spread(id ids.Node) { g.rumors.QueueBroadcast(rumor(id)) }

// Close stops at once, without a word to anyone.
func (g *Gossip) Close() {
	g.lane.settleProbes()
	g.cancel()
	_ = g.list.Shutdown() // never fails
	g.wg.Wait()
}

// A rumor says that a node is suspected.
type rumor ids.Node

func (r rumor) Name() string                            { return ids.Node(r).String() }
func (r rumor) Message() []byte                         { return binary.BigEndian.AppendUint64(nil, uint64(r)) }
func (r rumor) Invalidates(o memberlist.Broadcast) bool { return o == memberlist.Broadcast(r) }
func (rumor) Finished()                                 {}

// hooks is what memberlist calls, often with its lock held.
type hooks struct{ *Gossip }

func (hooks) NodeMeta(int) []byte           { return nil }
func (hooks) LocalState(bool) []byte        { return nil }
func (hooks) MergeRemoteState([]byte, bool) {}
func (hooks) NotifyUpdate(*memberlist.Node) {}

func (h hooks) GetBroadcasts(overhead, limit int) [][]byte {
	return h.rumors.GetBroadcasts(overhead, limit)
}

func (h hooks) NotifyMsg(msg []byte) {
	if len(msg) != 8 {
		return
	}
	if id := ids.Node(binary.BigEndian.Uint64(msg)); h.cfg.Suspect(id) {
		h.Spread(id)
	}
}

func (h hooks) NotifyJoin(n *memberlist.Node) {
	h.known.Store(nodeAt(n.Addr), true)
	h.cfg.Heard(nodeAt(n.Addr))
}

func (h hooks) NotifyLeave(n *memberlist.Node) {
	h.known.Delete(nodeAt(n.Addr))
	h.cfg.Suspect(nodeAt(n.Addr))
}

// Write takes memberlist's log. Its timers can fire after Close.
func (h hooks) Write(line []byte) (int, error) {
	if h.ctx.Err() == nil {
		h.cfg.Log.Debug().Bytes("line", bytes.TrimSpace(line)).Msg("memberlist")
	}
	return len(line), nil
}

// addrOf wraps a node's id in a private IPv6 address, because memberlist
// insists on IP addresses. Nothing is ever sent to it.
func addrOf(id ids.Node) *net.UDPAddr {
	ip := make(net.IP, net.IPv6len)
	ip[0] = 0xfd
	binary.BigEndian.PutUint64(ip[8:], uint64(id))
	return &net.UDPAddr{IP: ip, Port: 1}
}

func nodeAt(ip net.IP) ids.Node {
	if len(ip) != net.IPv6len {
		return 0
	}
	return ids.Node(binary.BigEndian.Uint64(ip[8:]))
}
