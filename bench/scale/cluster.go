package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/rpc"
	"path/filepath"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/troupe-go/troupe/bench/measure"
	"github.com/troupe-go/troupe/transport/broker"
)

// cluster is the driver's hold on the processes. The first has the store.
type cluster struct {
	dir       string
	spec      Spec
	env       measure.Env
	processes []*rpc.Client
	started   int
	meter     *nats.Conn // to the store's server
}

func (c *cluster) start(ctx context.Context) (*rpc.Client, error) {
	c.started++
	socket, err := c.env.StartWorker(ctx, "process", filepath.Join(c.dir, fmt.Sprint(c.started)))
	if err != nil {
		return nil, err
	}
	p, err := rpc.Dial("unix", socket)
	if err == nil {
		c.processes = append(c.processes, p)
	}
	return p, err
}

// add has a process that was just started join, and returns its node's name.
func (c *cluster) add(p *rpc.Client) (name string, s Started, err error) {
	c.spec.Name = fmt.Sprint("n", c.started)
	err = p.Call("Process.Join", c.spec, &s)
	return c.spec.Name, s, err
}

func (c *cluster) killLast() error {
	last := len(c.processes) - 1
	defer c.processes[last].Close()
	c.processes = c.processes[:last]
	return c.env.KillWorker(last)
}

func (c *cluster) close() {
	for len(c.processes) > 0 {
		_ = c.killLast() // it has ended already
	}
}

// connectMeter returns what closes the meter.
func (c *cluster) connectMeter(ctx context.Context, addr string) (func(), error) {
	b, err := broker.Open(ctx, broker.Config{NATS: c.spec.NATS, Secret: c.spec.Secret})
	if err != nil {
		return nil, err
	}
	if c.meter, err = b.Connect(ctx, addr, nats.Name(meterName)); err != nil {
		b.Close()
		return nil, err
	}
	return b.Close, nil
}

const meterName = "meter"

// traffic is what the store's server has taken from its clients and sent them.
// Bytes are those of headers and payloads, without subjects, framing or TLS.
type traffic struct{ MsgsIn, MsgsOut, BytesIn, BytesOut float64 }

// plus returns t + k×u.
func (t traffic) plus(k float64, u traffic) traffic {
	return traffic{t.MsgsIn + k*u.MsgsIn, t.MsgsOut + k*u.MsgsOut, t.BytesIn + k*u.BytesIn, t.BytesOut + k*u.BytesOut}
}

func (t traffic) over(n float64) traffic { return traffic{}.plus(1/n, t) }

// counted asks the server for its own counts, of open and closed connections.
func (c *cluster) counted() (sum traffic, at time.Time, err error) {
	ask, err := json.Marshal(server.ConnzOptions{State: server.ConnAll, Limit: 1 << 20})
	if err != nil {
		return sum, at, err
	}
	m, err := c.meter.Request("$SYS.REQ.ACCOUNT.PING.CONNZ", ask, 10*time.Second)
	if err != nil {
		return sum, at, fmt.Errorf("asking the store's server for its counts: %w", err)
	}
	var reply server.ServerAPIConnzResponse
	if err := json.Unmarshal(m.Data, &reply); err != nil || reply.Data == nil {
		return sum, at, fmt.Errorf("the store's server gave no counts: %.200s", m.Data)
	}
	for _, conn := range reply.Data.Conns {
		if conn.Name != meterName {
			sum = sum.plus(1, traffic{float64(conn.InMsgs), float64(conn.OutMsgs), float64(conn.InBytes), float64(conn.OutBytes)})
		}
	}
	return sum, reply.Data.Now, nil
}

// during returns the traffic while do ran, and for how many seconds it was counted.
func (c *cluster) during(do func() error) (traffic, float64, error) {
	before, began, err := c.counted()
	if err == nil {
		err = do()
	}
	if err != nil {
		return traffic{}, 0, err
	}
	after, ended, err := c.counted()
	return after.plus(-1, before), ended.Sub(began).Seconds(), err
}

func (c *cluster) usages() ([]Usage, error) {
	all := make([]Usage, len(c.processes))
	for i, p := range c.processes {
		if err := p.Call("Process.Usage", true, &all[i]); err != nil {
			return nil, err
		}
	}
	return all, nil
}
