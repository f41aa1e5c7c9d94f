package broker

import (
	"context"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/internal/natstest"
)

// unheard returns an address that refuses connections: the port of a client
// socket, which nothing can listen on while the test holds it.
func unheard(t *testing.T) string {
	addr, _ := impostor(t, "")
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}}
	conn, err := dialer.Dial("tcp", addr)
	assert.OK(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn.LocalAddr().String()
}

func TestConnectErrors(t *testing.T) {
	t.Parallel()
	node := func(cfg Config) string { return open(t, cfg).Addr() }
	saying := func(s string) string { addr, _ := impostor(t, s); return addr }
	plain := Config{Plaintext: true}
	for name, c := range map[string]struct {
		from   Config
		addr   string
		want   error
		remedy string
	}{
		"nothing listens":        {Config{}, unheard(t), ErrRefused, "has started"},
		"wrong secret":           {Config{}, node(Config{Secret: NewSecret()}), ErrWrongSecret, secretEnv},
		"wrong secret plaintext": {plain, node(Config{Secret: NewSecret(), Plaintext: true}), ErrWrongSecret, secretEnv},
		"TLS to plaintext":       {Config{}, node(plain), ErrMismatch, "Config.Plaintext"},
		"plaintext to TLS":       {plain, node(Config{}), ErrMismatch, "Config.Plaintext"},
		"another cluster":        {Config{}, node(Config{Cluster: "other"}), ErrMismatch, "Config.Cluster"},
		"plain NATS":             {plain, strings.TrimPrefix(natstest.Start(t, false), "nats://"), ErrMismatch, "Config.NATS"},
		"another protocol":       {Config{}, saying("SSH-2.0"), ErrMismatch, "not a Troupe node"},
		"endless greeting":       {Config{}, saying("INFO " + strings.Repeat("[", 2*maxGreeting)), ErrMismatch, "not a Troupe node"},
		"silence":                {Config{}, saying(""), nil, "not a Troupe node"},
		"no port":                {Config{}, "localhost", nil, "host:port"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := open(t, c.from).Connect(t.Context(), c.addr)
			wantError(t, err, c.want, c.addr, c.remedy)
		})
	}
}

func TestExternalErrorsHidePasswords(t *testing.T) {
	t.Parallel()
	dead, locked := unheard(t), open(t, Config{Plaintext: true}).Addr()
	for host, want := range map[string]error{dead: ErrRefused, locked: nats.ErrAuthorization, "%zz": nil} {
		_, err := Open(t.Context(), Config{NATS: []string{"nats://user:hunter2@" + host}})
		wantError(t, err, want, "NATS")
		if strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the error shows the password: %v", err)
		}
	}
}

type countingDialer struct{ atomic.Int32 }

func (d *countingDialer) Dial(network, addr string) (net.Conn, error) {
	d.Add(1)
	return net.Dial(network, addr)
}

func TestExternalUsesTheUsersOptions(t *testing.T) {
	t.Parallel()
	server := open(t, Config{})
	var dials countingDialer
	b := open(t, Config{NATS: []string{unheard(t) + ", " + server.Addr()}, Options: []nats.Option{
		nats.Secure(server.keys.tls), nats.Nkey(server.keys.userPublic, server.keys.user.Sign),
		nats.SetCustomDialer(&dials), nats.Name("user's"),
	}})
	if nc := connect(t, b, "ignored", nats.Name("caller's")); nc.Opts.Name != "caller's" || dials.Load() < 2 {
		t.Errorf("name %q after %d dials", nc.Opts.Name, dials.Load())
	}
}

func TestHandshakeIsInterrupted(t *testing.T) {
	t.Parallel()
	for _, byClose := range []bool{false, true} {
		b := open(t, Config{})
		addr, called := impostor(t, `INFO {"tls_required":true,"nonce":"n","server_name":"`+serverPrefix+b.Namespace()+"\"}\r\n")
		ctx, interrupt := context.WithCancel(t.Context())
		defer interrupt()
		want, stop := context.Canceled, interrupt
		if byClose {
			want, stop = ErrClosed, b.Close
		}
		go func() { <-called; stop() }()
		_, err := b.Connect(ctx, addr, nats.Timeout(time.Hour))
		wantError(t, err, want)
	}
}

func TestReconnectsThroughDial(t *testing.T) {
	t.Parallel()
	sockets := make(chan net.Conn, 100)
	a := open(t, Config{})
	b := open(t, Config{Dial: func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		sockets <- conn
		return conn, err
	}})
	ctx, cancel := context.WithCancel(t.Context())
	back := make(chan struct{}, 1)
	nc, err := b.Connect(ctx, a.Addr(), nats.ReconnectHandler(func(*nats.Conn) { back <- struct{}{} }))
	cancel() // the connection outlives it
	assert.OK(t, err)
	sub := subscribe(t, nc, "x")
	(<-sockets).Close()
	<-back
	assert.OK(t, nc.Publish("x", []byte("again")))
	expect(t, sub, "again")
}

// deafened stops reading once deaf is set, as a frozen process does.
type deafened struct {
	net.Conn
	deaf *atomic.Bool
	wake <-chan struct{}
}

func (c deafened) Read(p []byte) (int, error) {
	if c.deaf.Load() {
		<-c.wake
	}
	return c.Conn.Read(p)
}

// A reader that stalls with more queued than NATS allows by default is not cut
// off, and does not hold up Close.
func TestStalledReader(t *testing.T) {
	t.Parallel()
	for _, plaintext := range []bool{false, true} {
		var deaf atomic.Bool
		a := open(t, Config{Plaintext: plaintext})
		b := open(t, Config{Plaintext: plaintext, Dial: func(_ context.Context, network, addr string) (net.Conn, error) {
			conn, err := net.Dial(network, addr)
			return deafened{conn, &deaf, t.Context().Done()}, err
		}})
		subscribe(t, connect(t, b, a.Addr(), nats.PingInterval(time.Hour)), "x")
		deaf.Store(true)
		nc, data := connect(t, a, ""), make([]byte, 512<<10)
		for range 160 {
			assert.OK(t, nc.Publish("x", data))
		}
		assert.OK(t, nc.FlushTimeout(patience))
		if n := a.server.nats.NumSlowConsumers(); n > 0 {
			t.Errorf("the server cut off %d clients", n)
		}
		within(t, a.Close)
	}
}

// jammed blocks writes once jam is set, until it is closed.
type jammed struct {
	net.Conn
	jam     *atomic.Bool
	blocked chan<- struct{}
	pipe    net.Conn
}

func (c jammed) Write(p []byte) (int, error) {
	if !c.jam.Load() {
		return c.Conn.Write(p)
	}
	c.blocked <- struct{}{}
	return c.pipe.Write(p)
}

func (c jammed) Close() error {
	c.pipe.Close()
	return c.Conn.Close()
}

func TestBlockedWriteIsCut(t *testing.T) {
	t.Parallel()
	for _, drop := range []bool{false, true} {
		var jam atomic.Bool
		blocked := make(chan struct{}, 100)
		b := open(t, Config{Dial: func(_ context.Context, network, addr string) (net.Conn, error) {
			conn, err := net.Dial(network, addr)
			pipe, _ := net.Pipe()
			return jammed{conn, &jam, blocked, pipe}, err
		}})
		nc := connect(t, b, open(t, Config{}).Addr())
		jam.Store(true)
		_ = nc.Publish("x", nil)
		<-blocked
		if drop {
			within(t, func() { b.Drop(nc) })
		} else {
			within(t, b.Close)
		}
		if !nc.IsClosed() {
			t.Error("the connection is still open")
		}
	}
}

func within(t *testing.T, f func()) {
	t.Helper()
	done := make(chan struct{})
	go func() { defer close(done); f() }()
	select {
	case <-done:
	case <-time.After(patience):
		t.Fatal("blocked")
	}
}

func FuzzGreeting(f *testing.F) {
	b := &Broker{namespace: "n"}
	f.Add([]byte(`INFO {"server_name":"troupe-n","tls_required":true}` + "\r\n"))
	f.Add([]byte("INFO null"))
	f.Fuzz(func(t *testing.T, greeting []byte) {
		if err := b.checkGreeting(greeting); err != nil {
			wantError(t, err, ErrMismatch)
		} else if !strings.HasPrefix(string(greeting), "INFO ") || !strings.Contains(string(greeting), "true") {
			t.Errorf("accepted %q", greeting)
		}
	})
}
