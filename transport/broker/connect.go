package broker

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	greetTimeout     = 2 * time.Second // for a socket to open and its peer to speak
	handshakeTimeout = 5 * time.Second // for TLS and authentication after that
)

// Connect opens a new connection: to the embedded server at addr or, with addr ""
// (and always when external), to this node's own server in process or to the
// external cluster. The context bounds only the connecting.
//
// By default the connection reconnects for ever and buffers nothing meanwhile.
// The options come last and may override that. The caller may close the
// connection; if not, Close does.
func (b *Broker) Connect(ctx context.Context, addr string, opts ...nats.Option) (*nats.Conn, error) {
	o, target, err := b.clientOptions(addr, opts)
	if err != nil {
		return nil, err
	}
	if err := b.admit(ctx); err != nil {
		return nil, b.connectError(target, err)
	}
	d := b.newDialer(&o)
	unwatch := context.AfterFunc(ctx, d.cut)
	nc, err := o.Connect()
	switch {
	case !unwatch():
		err = ctx.Err()
	case b.sockets.Err() != nil:
		err = ErrClosed
	case errors.Is(err, nats.ErrNoServers):
		err = cmp.Or(d.lastError(), err) // the client hides why a dial failed
	}
	if err != nil {
		d.cut()
		if nc != nil {
			nc.Close()
		}
		b.conns.Done()
		return nil, b.connectError(target, err)
	}
	go b.keep(nc, d, nc.StatusChanged(nats.CLOSED))
	return nc, nil
}

// Drop closes a connection from Connect at once, losing what it has not sent.
// Unlike the connection's own Close it does not wait behind a write or a
// reconnection that a silent peer is holding up.
func (b *Broker) Drop(nc *nats.Conn) { drop(nc) }

func drop(nc *nats.Conn) {
	if d, ok := nc.Opts.CustomDialer.(*dialer); ok {
		d.cut()
	}
	nc.Close()
}

// admit counts a new connection for Close to wait on.
func (b *Broker) admit(ctx context.Context) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	select {
	case <-b.closing:
		return ErrClosed
	case <-ctx.Done():
		return ctx.Err()
	default:
		b.conns.Add(1)
		return nil
	}
}

// keep runs until nc is closed, by its user or because the broker is closing.
func (b *Broker) keep(nc *nats.Conn, d *dialer, closed <-chan nats.Status) {
	defer b.conns.Done()
	defer d.cut()
	if nc.IsClosed() {
		return
	}
	select {
	case <-closed:
	case <-b.closing:
	}
	nc.Close()
}

// clientOptions returns the options for a connection, and a name for its target.
func (b *Broker) clientOptions(addr string, extra []nats.Option) (o nats.Options, target string, err error) {
	o = nats.GetDefaultOptions()
	o.Name = "troupe"
	o.Timeout = handshakeTimeout
	o.MaxReconnect, o.IgnoreAuthErrorAbort = -1, true
	o.ReconnectWait, o.ReconnectJitter, o.ReconnectJitterTLS = 50*time.Millisecond, 25*time.Millisecond, 25*time.Millisecond
	o.ReconnectBufSize = -1
	o.PingInterval, o.MaxPingsOut = time.Second, 5
	o.FlusherTimeout, o.ReconnectOnFlusherError = 10*time.Second, true
	o.SkipHostLookup = true // the dialer looks names up, under a context

	switch {
	case b.External():
		if o.Servers, target, err = parseServers(b.cfg.NATS); err != nil {
			return o, "", err
		}
		extra = slices.Concat(b.cfg.Options, extra)
	case addr == "":
		target = "this node's own server"
		o.InProcessServer = b.server.nats
		// A pipe cannot go silent, only slow, and deadlines on it cost a timer a write.
		o.PingInterval, o.FlusherTimeout = 0, 0
	default:
		if _, err = parseEndpoint(addr); err != nil {
			return o, "", err
		}
		target = addr
		o.Servers = []string{(&url.URL{Scheme: "nats", Host: addr}).String()}
		if !b.cfg.Plaintext {
			o.Secure, o.TLSConfig = true, b.keys.tls
		}
	}
	if !b.External() {
		o.Nkey, o.SignatureCB = b.keys.userPublic, b.keys.user.Sign
	}
	b.logEvents(&o, target)
	for _, opt := range extra {
		if opt == nil {
			continue
		}
		if err = opt(&o); err != nil {
			return o, "", b.connectError(target, err)
		}
	}
	return o, target, nil
}

func (b *Broker) logEvents(o *nats.Options, target string) {
	log := b.cfg.Log.With().Str("part", "nats").Str("peer", target).Logger()
	o.AsyncErrorCB = func(_ *nats.Conn, _ *nats.Subscription, err error) {
		event := log.Debug
		if errors.Is(err, nats.ErrSlowConsumer) || errors.Is(err, errGaveUp) || Refusal(err) {
			event = log.Warn
		}
		event().Err(err).Msg("connection error")
	}
	o.DisconnectedErrCB = func(_ *nats.Conn, err error) {
		if err != nil {
			log.Debug().Err(err).Msg("disconnected")
		}
	}
	o.ReconnectedCB = func(*nats.Conn) { log.Debug().Msg("reconnected") }
}
