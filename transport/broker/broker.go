// Package broker gives a node its way to NATS: either a server embedded in the
// node and closed to everyone without the cluster secret, or the user's own cluster.
//
// Every method may be called from any goroutine. The broker runs one goroutine
// for each open connection, one for each Line, and one for each address that Post has used lately.
package broker

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"
)

// closeGrace is how long Close lets buffered writes drain before it cuts the sockets.
const closeGrace = 250 * time.Millisecond

// MinPayload is the least max_payload that an external server may have.
const MinPayload = 16 << 10

// Config says how a node reaches NATS. The zero value is an embedded server on
// a free loopback port. With NATS set, only Options, Cluster, Dial and Log apply.
type Config struct {
	// Listen is the embedded server's host:port, by default 127.0.0.1:0. Port 0 is a free port.
	// Advertise is what other nodes dial; without a port it takes the one listened on.
	// It defaults to Listen or, if that is a wildcard, to the machine's only outside address.
	Listen, Advertise string
	// NATS holds the URLs of an external cluster.
	NATS []string
	// Options apply to every connection to an external cluster.
	Options []nats.Option
	// Cluster is any text. It keeps apart clusters that share NATS or a secret.
	Cluster string
	// Secret defaults to TROUPE_SECRET, and then to a per-user file made on first use.
	Secret string
	// Plaintext turns off encryption, but not authentication.
	Plaintext bool
	// Store runs JetStream in the embedded server.
	Store bool
	// DataDir puts the store on disk, synced before each acknowledgement.
	// Without it the store accepts only streams in memory.
	DataDir string
	// Dial, if set, opens every outgoing socket.
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)
	// Log receives the logs of the NATS server and clients.
	Log zerolog.Logger
}

// Broker opens a node's connections to NATS and closes them when it closes.
type Broker struct {
	cfg       Config
	namespace string
	keys      *keys     // nil when external
	server    *embedded // nil when external
	posts     poster

	sockets context.Context // every outgoing socket is cut when it ends
	cut     context.CancelFunc

	mu        sync.Mutex // orders conns.Add before the close of closing
	closing   chan struct{}
	conns     sync.WaitGroup
	closeOnce sync.Once
}

// Open starts the embedded server, or makes a first connection to the external
// cluster. The context bounds only the opening.
func Open(ctx context.Context, cfg Config) (*Broker, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	sum := sha256.Sum256([]byte(cfg.Cluster))
	b := &Broker{cfg: cfg, namespace: hex.EncodeToString(sum[:10]), closing: make(chan struct{})}
	b.sockets, b.cut = context.WithCancel(context.Background())
	b.posts = poster{broker: b, idle: postIdle, spareIdle: spareIdle, lanes: map[string]*lane{}}
	if err := b.open(ctx); err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

func (b *Broker) open(ctx context.Context) (err error) {
	if b.External() {
		if b.posts.shared, err = b.Connect(ctx, ""); err == nil && b.posts.shared.MaxPayload() < MinPayload {
			err = fmt.Errorf("the NATS server's max_payload is %d bytes: raise it to at least %d", b.posts.shared.MaxPayload(), MinPayload)
		}
		return err
	}
	secret, err := findSecret(b.cfg.Secret)
	if err != nil {
		return err
	}
	if b.keys, err = deriveKeys(secret); err != nil {
		return err
	}
	b.server, err = startEmbedded(b.cfg, serverPrefix+b.namespace, b.keys)
	return err
}

// Addr returns the host:port that other nodes dial, or "" when external.
func (b *Broker) Addr() string {
	if b.External() {
		return ""
	}
	return b.server.addr
}

// External reports whether the node is a client of the user's NATS cluster.
func (b *Broker) External() bool { return len(b.cfg.NATS) > 0 }

// HasStore reports whether this node's embedded server runs JetStream. It is false when external.
func (b *Broker) HasStore() bool { return b.cfg.Store && !b.External() }

// Durable reports whether this node's embedded store is on disk.
func (b *Broker) Durable() bool { return b.HasStore() && b.cfg.DataDir != "" }

// Namespace returns a token for Config.Cluster that is safe in a subject or a bucket name.
func (b *Broker) Namespace() string { return b.namespace }

// Subject returns "troupe.<namespace>.<tokens...>". The tokens are not escaped.
func (b *Broker) Subject(tokens ...string) string {
	return strings.Join(append([]string{"troupe", b.namespace}, tokens...), ".")
}

// Close closes every connection that the broker made, and then the server.
// Peers that have stopped reading delay it by about half a second at most.
func (b *Broker) Close() {
	b.closeOnce.Do(func() {
		defer b.cut()
		defer time.AfterFunc(closeGrace, b.cut).Stop()
		b.posts.close()
		b.mu.Lock()
		close(b.closing)
		b.mu.Unlock()
		b.conns.Wait()
		if b.server != nil {
			b.server.close()
		}
	})
}
