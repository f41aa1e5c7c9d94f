package objects_test

import (
	"context"
	"net"
	"sync/atomic"

	"github.com/troupe-go/troupe"
)

// meter counts the bytes that a node reads from the sockets that it opens.
type meter struct {
	total  atomic.Int64
	onRead func(total int64)
}

func (m *meter) attach(cfg *troupe.Config) {
	cfg.Dial = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return metered{conn, m}, nil
	}
}

type metered struct {
	net.Conn
	meter *meter
}

func (c metered) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if total := c.meter.total.Add(int64(n)); c.meter.onRead != nil {
		c.meter.onRead(total)
	}
	return n, err
}
