package broker

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"strings"
	"sync"
	"time"
	"weak"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats-server/v2/server"
)

// serverPrefix and the namespace make the name that a node's server greets with.
const serverPrefix = "troupe-"

// embedded is a node's own NATS server.
type embedded struct {
	nats      *server.Server
	addr      string
	loopback  bool // it listens there, and nothing says that others can reach it all the same
	plaintext bool
	log       *serverLog
	lock      *flock.Flock // on the data directory, if there is one
	accepted  sync.Map     // set of weak.Pointer[net.TCPConn]
}

func startEmbedded(cfg Config, name string, k *keys) (_ *embedded, err error) {
	listen, advertise, err := endpoints(cfg)
	if err != nil {
		return nil, err
	}
	opts, err := serverOptions(cfg, name, listen, k)
	if err != nil {
		return nil, err
	}
	e := &embedded{plaintext: cfg.Plaintext, log: &serverLog{log: cfg.Log.With().Str("part", "nats-server").Logger()}}
	defer func() {
		if err != nil {
			e.close()
		}
	}()
	if !cfg.Plaintext {
		opts.TLSConfig = k.tls.Clone()
		opts.TLSConfig.GetConfigForClient = e.noteSocket
		opts.TLSVerify = true
	}
	if cfg.Store && cfg.DataDir != "" {
		if e.lock, err = lockDataDir(cfg.DataDir); err != nil {
			return nil, err
		}
		opts.StoreDir, opts.SyncAlways = cfg.DataDir, true
	} else if cfg.Store {
		// JetStream wants a directory while it starts, but streams in memory
		// never use it. Removing it now leaves nothing behind a killed process.
		if opts.StoreDir, err = os.MkdirTemp("", "troupe-"); err != nil {
			return nil, fmt.Errorf("start the store: %w: set TMPDIR to a writable directory, or set Config.DataDir", err)
		}
		defer os.RemoveAll(opts.StoreDir)
	}
	if e.nats, err = server.NewServer(opts); err != nil {
		return nil, fmt.Errorf("configure the NATS server: %w", err)
	}
	e.nats.SetLoggerV2(e.log, false, false, false)
	e.nats.Start() // returns once the server listens or has failed
	bound, ok := e.nats.Addr().(*net.TCPAddr)
	if !ok {
		var op *net.OpError
		if err = e.log.failure(); errors.As(err, &op) {
			return nil, listenError(listen.String(), op.Err)
		}
		if e.lock != nil {
			return nil, badDataDir(err)
		}
		return nil, fmt.Errorf("start the NATS server: %w", err)
	}
	if e.lock != nil {
		if err := checkStreams(e.nats, cfg.DataDir); err != nil {
			return nil, err
		}
	}
	advertise.port = cmp.Or(advertise.port, bound.Port)
	e.addr, e.loopback = advertise.String(), bound.IP.IsLoopback() && cfg.Advertise == ""
	if e.loopback && net.ParseIP(listen.host) == nil && !strings.HasSuffix(listen.host, "localhost") {
		cfg.Log.Warn().Msgf("%s is %v here, which other machines cannot reach: listen on 0.0.0.0, and advertise the name", listen.host, bound.IP)
	}
	return e, nil
}

func serverOptions(cfg Config, name string, listen endpoint, k *keys) (*server.Options, error) {
	store := "disabled"
	if cfg.Store && cfg.DataDir != "" {
		store = "enabled"
	} else if cfg.Store {
		store = "{max_mem: -1, max_file: 0}"
	}
	// The account is named because the global one would admit anonymous clients.
	// Only the parser can give an account JetStream before the server starts.
	opts := new(server.Options)
	accounts := fmt.Sprintf("accounts {TROUPE {jetstream: %s, users: [{nkey: %q}]}}", store, k.userPublic)
	if err := opts.ProcessConfigString(accounts); err != nil {
		return nil, fmt.Errorf("configure the NATS server: %w", err)
	}
	opts.ServerName = name
	opts.Host, opts.Port = listen.host, cmp.Or(listen.port, server.RANDOM_PORT)
	opts.NoSigs = true
	opts.MaxClosedClients = 1 // it would remember 10,000, for monitoring that is off
	opts.JetStream, opts.NoSystemAccount = cfg.Store, !cfg.Store
	opts.DisableJetStreamBanner = true
	opts.TLSTimeout, opts.AuthTimeout = handshakeTimeout.Seconds(), handshakeTimeout.Seconds()
	// Links bound what is in flight, so these limits are only a backstop. They
	// are far above what a busy node queues, as reaching one loses messages.
	opts.MaxPending = 1 << 30
	opts.WriteDeadline = time.Minute
	opts.PingInterval, opts.MaxPingsOut = 30*time.Second, 4
	return opts, nil
}

// noteSocket remembers an accepted socket for as long as the server uses it.
// The TLS handshake is the only place where the server shows one.
func (e *embedded) noteSocket(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	if conn, ok := hello.Conn.(*net.TCPConn); ok {
		ref := weak.Make(conn)
		e.accepted.Store(ref, nil)
		runtime.AddCleanup(conn, e.accepted.Delete, any(ref))
	}
	return nil, nil
}

// close stops the server. Shutdown waits out the write deadline of a peer that
// has stopped reading, so sockets still open after the grace are cut.
func (e *embedded) close() {
	if e.lock != nil {
		defer e.lock.Close()
	}
	if e.nats == nil {
		return
	}
	e.log.quiet.Store(true)
	done := make(chan struct{})
	go func() {
		defer close(done)
		e.nats.Shutdown()
	}()
	for {
		select {
		case <-done:
			return
		case <-time.After(closeGrace):
		}
		if e.plaintext && e.nats.Addr() == nil {
			// There is no socket to cut. The store and the port are closed,
			// and the stuck write ends by itself at its deadline.
			return
		}
		for ref := range e.accepted.Range {
			if conn := ref.(weak.Pointer[net.TCPConn]).Value(); conn != nil {
				conn.Close()
			}
		}
	}
}
