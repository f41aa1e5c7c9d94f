package broker

import (
	"crypto/tls"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/troupe-go/troupe/internal/assert"
)

// Every client that lacks part of the cluster's credentials is refused, with
// and without the system account that a store brings.
func TestClosedByDefault(t *testing.T) {
	t.Parallel()
	ours, err := deriveKeys(testSecret)
	assert.OK(t, err)
	theirs, err := deriveKeys(NewSecret())
	assert.OK(t, err)
	nkey := func(k *keys) nats.Option { return nats.Nkey(k.userPublic, k.user.Sign) }
	secure := func(change func(*tls.Config)) nats.Option {
		c := ours.tls.Clone()
		change(c)
		return nats.Secure(c)
	}
	good := nats.Secure(ours.tls)

	for _, store := range []bool{false, true} {
		encrypted, plain := open(t, Config{Store: store}), open(t, Config{Store: store, Plaintext: true})
		if !strings.HasPrefix(encrypted.server.nats.Addr().String(), "127.0.0.1:") {
			t.Errorf("listens on %v by default", encrypted.server.nats.Addr())
		}
		type options = []nats.Option
		for _, c := range []struct {
			name     string
			to       *Broker
			opts     options
			admitted bool
		}{
			{"everything", encrypted, options{good, nkey(ours)}, true},
			{"no certificate", encrypted, options{secure(func(c *tls.Config) { c.Certificates = nil }), nkey(ours)}, false},
			{"another certificate", encrypted, options{secure(func(c *tls.Config) { c.Certificates = theirs.tls.Certificates }), nkey(ours)}, false},
			{"TLS 1.2", encrypted, options{secure(func(c *tls.Config) { c.MinVersion, c.MaxVersion = tls.VersionTLS12, tls.VersionTLS12 }), nkey(ours)}, false},
			{"no nkey", encrypted, options{good}, false},
			{"another nkey", encrypted, options{good, nkey(theirs)}, false},
			{"in process", encrypted, options{nats.InProcessServer(encrypted.server.nats), nkey(ours)}, true},
			// A pipe has no buffer, so a refused client is stuck writing until it times out.
			{"in process with no nkey", encrypted, options{nats.InProcessServer(encrypted.server.nats), nats.FlusherTimeout(200 * time.Millisecond)}, false},
			{"plaintext", plain, options{nkey(ours)}, true},
			{"plaintext and anonymous", plain, nil, false},
			{"plaintext with a bad signature", plain, options{nats.Nkey(ours.userPublic, theirs.user.Sign)}, false},
		} {
			nc, err := nats.Connect(c.to.Addr(), c.opts...)
			if err == nil {
				nc.Close()
			}
			if (err == nil) != c.admitted {
				t.Errorf("%s, store %v: want admitted %v, got error %v", c.name, store, c.admitted, err)
			}
		}
	}
}

type logLines chan string

func (l logLines) Write(p []byte) (int, error) {
	l <- string(p)
	return len(p), nil
}

func TestLogsOnlyProblems(t *testing.T) {
	t.Parallel()
	lines := make(logLines, 100)
	cfg := Config{Store: true, Log: zerolog.New(lines).Level(zerolog.InfoLevel)}
	a, b := open(t, cfg), open(t, cfg)
	assert.OK(t, connect(t, b, a.Addr()).Flush())
	a.Close()
	if len(lines) > 0 {
		t.Errorf("routine work logged %s", <-lines)
	}
	_, err := open(t, Config{Secret: NewSecret()}).Connect(t.Context(), b.Addr())
	wantError(t, err, ErrWrongSecret)
	if line := <-lines; !strings.Contains(line, `"warn"`) || !strings.Contains(line, "TLS") {
		t.Errorf("a refused peer logged %s", line)
	}
}
