package natstest

import (
	"net"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
)

// Server is a stand-alone NATS server on loopback whose settings a test may change.
type Server struct {
	*server.Server
	t    testing.TB
	opts *server.Options
}

// Run is like Start, with the settings that change makes.
func Run(t testing.TB, change func(*server.Options)) *Server {
	t.Helper()
	s := &Server{t: t, opts: &server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, NoLog: true}}
	if change(s.opts); s.opts.JetStream && s.opts.StoreDir == "" {
		s.opts.StoreDir = t.TempDir()
	}
	t.Cleanup(s.stop)
	s.start()
	return s
}

func (s *Server) start() {
	s.t.Helper()
	var err error
	if s.Server, err = server.NewServer(s.opts.Clone()); err != nil {
		s.t.Fatalf("configure a NATS server: %v", err)
	}
	s.Start() // returns once the server listens or has failed
	addr, ok := s.Addr().(*net.TCPAddr)
	if !ok {
		s.t.Fatal("the NATS server did not start")
	}
	s.opts.Port = addr.Port
}

func (s *Server) stop() {
	if s.Server != nil {
		s.Shutdown()
	}
}

// Reload changes settings under the server's clients, as an operator's SIGHUP does.
func (s *Server) Reload(change func(*server.Options)) {
	s.t.Helper()
	change(s.opts)
	if err := s.ReloadOptions(s.opts.Clone()); err != nil {
		s.t.Fatalf("reload the NATS server: %v", err)
	}
}
