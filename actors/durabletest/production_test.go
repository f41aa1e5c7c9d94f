//go:build unix

package durabletest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/assert"
	"github.com/troupe-go/troupe/internal/freeport"
	"github.com/troupe-go/troupe/internal/testproc"
	"github.com/troupe-go/troupe/objects"
)

const password = "onlyForThisTest1"

func credentials(ca string) []nats.Option {
	if ca == "" {
		return nil
	}
	return []nats.Option{nats.UserInfo("troupe", password), nats.RootCAs(ca)}
}

type runningServer struct{ *server.Server }

func (s runningServer) Close() error {
	s.Shutdown()
	return nil
}

// runServer does what "nats-server -c nats.conf" would in dir.
func runServer(dir string) (io.Closer, error) {
	if err := os.Chdir(dir); err != nil {
		return nil, err
	}
	opts, err := server.ProcessConfigFile("nats.conf")
	if err != nil {
		return nil, err
	}
	if !opts.SyncAlways {
		return nil, errors.New("the configuration does not sync each write")
	}
	opts.NoSigs = true
	s, err := server.NewServer(opts)
	if err != nil {
		return nil, err
	}
	if s.Start(); !s.ReadyForConnections(time.Minute) {
		return nil, errors.New("the server did not start")
	}
	return runningServer{s}, nil
}

func writeCertificates(t *testing.T, dir string) {
	write := func(name, kind string, der []byte) {
		assert.OK(t, os.WriteFile(filepath.Join(dir, name), pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
	}
	caKey, key := assert.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), assert.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	expiry := time.Now().Add(time.Hour)
	ca := &x509.Certificate{Subject: pkix.Name{CommonName: "authority"}, NotAfter: expiry, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}
	leaf := &x509.Certificate{
		Subject: pkix.Name{CommonName: "server"}, NotAfter: expiry, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	write("ca.pem", "CERTIFICATE", assert.Must(x509.CreateCertificate(rand.Reader, ca, ca, &caKey.PublicKey, caKey)))
	write("server.pem", "CERTIFICATE", assert.Must(x509.CreateCertificate(rand.Reader, leaf, ca, &key.PublicKey, caKey)))
	write("server-key.pem", "PRIVATE KEY", assert.Must(x509.MarshalPKCS8PrivateKey(key)))
}

// production is a fleet on three NATS servers that have the manual's configuration.
type production struct {
	*fleet
	env     [3][]string
	servers [3]*testproc.Process
}

func startProduction(t *testing.T) *production {
	p := &production{fleet: newFleet(t, beginAtOnce(t))}
	_, conf, _ := strings.Cut(string(assert.Must(os.ReadFile("../../docs/production.md"))), "```conf\n")
	conf, _, _ = strings.Cut(conf, "```")
	assert.OK(t, os.WriteFile(filepath.Join(p.dir, "nats.conf"), []byte(conf), 0o600))
	writeCertificates(t, p.dir)
	p.ca, p.lease = filepath.Join(p.dir, "ca.pem"), 0
	routes := [3]string{freeport.Addr(), freeport.Addr(), freeport.Addr()}
	for i := range p.env {
		addr := freeport.Addr()
		p.urls = append(p.urls, "tls://"+addr)
		p.env[i] = []string{
			serverDirVariable + "=" + p.dir, fmt.Sprint("NATS_NAME=nats-", i), "NATS_LISTEN=" + addr, "NATS_ROUTE_LISTEN=" + routes[i],
			"NATS_ROUTE_1=nats://" + routes[0], "NATS_ROUTE_2=nats://" + routes[1], "NATS_ROUTE_3=nats://" + routes[2],
			"NATS_STORE=" + t.TempDir(), "NATS_TROUPE_PASSWORD=" + password, "NATS_ADMIN_PASSWORD=admin" + password,
		}
	}
	p.startServers()
	return p
}

func (p *production) startServers() {
	for i := range p.servers {
		p.servers[i] = testproc.Start(p.t, p.env[i]...)
	}
}

// leader returns the server that leads the bucket with a suffix, once all three replicas of every bucket are current.
func (p *production) leader(suffix string) int {
	nc := assert.Must(nats.Connect(strings.Join(p.urls, ","), credentials(p.ca)...))
	defer nc.Close()
	for js := assert.Must(jetstream.New(nc)); ; <-time.After(50 * time.Millisecond) {
		assert.OK(p.t, p.ctx.Err())
		leader, current, streams := "", true, js.ListStreams(p.ctx)
		for info := range streams.Info() {
			assert.Equal(p.t, "replicas of "+info.Config.Name, info.Config.Replicas, 3)
			c := info.Cluster
			if current = current && c != nil && len(c.Replicas) == 2 && c.Replicas[0].Current && c.Replicas[1].Current; current && strings.HasSuffix(info.Config.Name, suffix) {
				leader = c.Leader
			}
		}
		if current && leader != "" && streams.Err() == nil {
			return int(leader[len(leader)-1] - '0')
		}
	}
}

func TestLinearizableAcrossTheLossOfAnyNATSServer(t *testing.T) {
	t.Parallel()
	for offset, role := range []string{"the state's leader", "one follower", "the other follower"} {
		t.Run(role, func(t *testing.T) {
			p := startProduction(t)
			p.start("a", "b")
			client := p.client()
			l := startLoad(t, p.ctx, client, "a")
			lost := (p.leader("_data") + offset) % 3
			l.through(p.servers[lost].Kill)
			ref := assert.Must(objects.Put(p.ctx, client, "made with two servers", objects.Durable()))
			assert.Equal(t, "a durable object", assert.Must(ref.Get(p.ctx)), "made with two servers")
			if *long {
				p.servers[lost] = testproc.Start(t, p.env[lost]...)
				frozen := p.servers[(p.leader("_data")+offset)%3]
				l.through(frozen.Freeze)
				l.through(frozen.Thaw)
			}
			l.verify()
		})
	}
}

func TestLinearizableAcrossARestartOfEveryNATSServer(t *testing.T) {
	if !*long {
		t.Skip("it waits for an election and then a lease: run it with -long")
	}
	p := startProduction(t)
	p.start("a", "b")
	client := p.client()
	l := startLoad(t, p.ctx, client, "a")
	p.restartEverything(l, client, func() {
		for _, s := range p.servers {
			s.Kill()
		}
	}, p.startServers)
	l.verify()
}

func TestProductionServersRefuseStrangers(t *testing.T) {
	p := startProduction(t)
	for _, opts := range [][]nats.Option{
		{nats.RootCAs(p.ca)}, {nats.RootCAs(p.ca), nats.UserInfo("troupe", "wrong")}, {nats.UserInfo("troupe", password)},
	} {
		refused(t, assert.ErrOf(troupe.Start(p.ctx, troupe.Config{NATS: p.urls, NATSOptions: opts, Logger: quiet()})), nil, "check the credentials and TLS")
	}
}
