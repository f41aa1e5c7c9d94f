package broker

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"syscall"

	"github.com/nats-io/nats.go"
)

// Errors to match with errors.Is. Those returned add the address and the remedy.
var (
	ErrRefused     = errors.New("nothing listens there")
	ErrWrongSecret = errors.New("wrong cluster secret")
	ErrPortInUse   = errors.New("port in use")
	// ErrMismatch means that what answered is not a Troupe node, or is one
	// with another Cluster or Plaintext setting.
	ErrMismatch = errors.New("not a node of this cluster")
	ErrClosed   = errors.New("the node is closed")
)

// Windows reports socket errors under its own numbers.
const (
	wsaAddrInUse   = syscall.Errno(10048)
	wsaConnRefused = syscall.Errno(10061)
)

// Refusal reports whether err is a server's objection to a user's credentials,
// permissions or number of subscriptions.
func Refusal(err error) bool {
	return slices.ContainsFunc([]error{
		nats.ErrAuthorization, nats.ErrAuthExpired, nats.ErrAuthRevoked, nats.ErrAccountAuthExpired,
		nats.ErrPermissionViolation, nats.ErrMaxSubscriptionsExceeded,
	}, func(target error) bool { return errors.Is(err, target) })
}

func listenError(addr string, err error) error {
	if errors.Is(err, syscall.EADDRINUSE) || errors.Is(err, wsaAddrInUse) {
		return fmt.Errorf("listen on %s: %w: stop the program that has it, or set Listen to another port (0 picks a free one)", addr, ErrPortInUse)
	}
	return fmt.Errorf("listen on %s: %w: set Listen to an address of this machine and a port that this user may open", addr, err)
}

func dialError(err error) error {
	if errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, wsaConnRefused) {
		return fmt.Errorf("%w: check the address, and that the process there has started", ErrRefused)
	}
	return fmt.Errorf("%w: check the address and the network", err)
}

// connectError names the target of a failed Connect, and explains a refused credential.
func (b *Broker) connectError(addr string, err error) error {
	var badCertificate *tls.CertificateVerificationError
	denied := errors.Is(err, nats.ErrAuthorization) || errors.As(err, &badCertificate)
	switch {
	case b.External() && denied:
		return fmt.Errorf("connect to NATS at %s: %w: check the credentials and TLS settings in the URL and the NATS options", addr, err)
	case b.External():
		return fmt.Errorf("connect to NATS at %s: %w", addr, err)
	case denied:
		return fmt.Errorf("connect to %s: %w: give every node the same Config.Secret or %s", addr, ErrWrongSecret, secretEnv)
	}
	return fmt.Errorf("connect to %s: %w", addr, err)
}

// parseServers splits NATS URLs at commas, and returns them along with a
// description that holds no password or token.
func parseServers(list []string) (urls []string, hosts string, err error) {
	var names []string
	for raw := range strings.SplitSeq(strings.Join(list, ","), ",") {
		raw = strings.TrimSpace(raw)
		full := raw
		if !strings.Contains(raw, "://") {
			full = "nats://" + raw
		}
		u, err := url.Parse(full)
		if err != nil || u.Hostname() == "" {
			// The parser's error would quote the password.
			return nil, "", fmt.Errorf("entry %d of Config.NATS is not a URL: use the form nats://host:4222", len(urls)+1)
		}
		urls, names = append(urls, raw), append(names, u.Host)
	}
	return urls, strings.Join(names, ", "), nil
}
