//go:build unix

package main

import (
	"context"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/troupe-go/troupe/transport/broker"
)

// storeGauge looks at the control store from outside the cluster and its proxy.
type storeGauge struct {
	*broker.Broker // for its credentials
	first          spec
}

type storeReading struct {
	streams map[string]jetstream.StreamState // by the last word of their names
	whole   bool                             // it answered, and every replica is current
}

func openGauge(ctx context.Context, first spec) (*storeGauge, error) {
	b, err := broker.Open(ctx, broker.Config{Secret: first.Secret})
	return &storeGauge{b, first}, err
}

func (g *storeGauge) connect(ctx context.Context) (*nats.Conn, error) {
	if len(g.first.NATS) == 0 {
		return g.Connect(ctx, g.first.Listen)
	}
	o := nats.GetDefaultOptions()
	o.Servers = g.first.NATS
	return o.Connect()
}

func (g *storeGauge) read(ctx context.Context) (r storeReading) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	nc, err := g.connect(ctx)
	if err != nil {
		return r
	}
	defer nc.Close()
	js, err := jetstream.New(nc)
	if err != nil {
		return r
	}
	streams, behind := js.ListStreams(ctx), false
	r.streams = map[string]jetstream.StreamState{}
	for s := range streams.Info() {
		r.streams[s.Config.Name[strings.LastIndexAny(s.Config.Name, "_-")+1:]] = s.State
		if c := s.Cluster; len(g.first.NATS) > 0 {
			behind = behind || c == nil || c.Leader == "" || len(c.Replicas) != 2 || !c.Replicas[0].Current || !c.Replicas[1].Current
		}
	}
	r.whole = streams.Err() == nil && len(r.streams) > 0 && !behind
	return r
}
