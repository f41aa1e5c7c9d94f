//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/troupe-go/troupe/internal/assert"
)

var hostNames = []string{"a", "b", "c"}

// lan is three hosts, a.test to c.test, each a network namespace. Their bridge
// is in a fourth, and none has a route out, so the machine's network is untouched.
type lan struct {
	shell
	prefix string
	etc    string         // has the hosts and nsswitch.conf that their processes see
	number map[string]int // the last byte of each one's address
}

func newLAN(t *testing.T) *lan {
	if _, err := exec.LookPath("ip"); err != nil || os.Geteuid() != 0 {
		t.Skip("network namespaces need root, and the ip and ss commands of iproute2")
	}
	l := &lan{shell: newShell(t), prefix: "troupe-" + rand.Text()[:8] + "-", etc: t.TempDir(), number: map[string]int{}}
	for i, name := range append([]string{"switch"}, hostNames...) {
		if out, err := exec.Command("ip", "netns", "add", l.prefix+name).CombinedOutput(); err != nil && i == 0 {
			t.Skipf("this system allows no network namespaces: %s", out)
		} else if err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		t.Cleanup(func() { l.ip(name, "netns delete %s", l.prefix+name) })
	}
	l.ip("switch", "link add name bridge0 up type bridge")
	for i, host := range hostNames {
		l.ip("switch", "link add name to-%s up master bridge0 type veth peer name eth0 netns %s", host, l.prefix+host)
		l.ip(host, "link set dev lo up")
		l.ip(host, "link set dev eth0 up")
		l.move(host, i+1)
	}
	l.write("nsswitch.conf", "hosts: files\n", 0o644)
	return l
}

func (l *lan) ip(host, format string, args ...any) {
	l.t.Helper()
	line := fmt.Sprintf(format, args...)
	if !strings.HasPrefix(line, "netns") {
		line = "-n " + l.prefix + host + " " + line
	}
	if out, err := exec.Command("ip", strings.Fields(line)...).CombinedOutput(); err != nil {
		l.t.Fatalf("ip %s: %v: %s", line, err, out)
	}
}

func (l *lan) write(name, text string, mode os.FileMode) {
	l.t.Helper()
	path := filepath.Join(l.etc, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), mode)); err != nil {
		l.t.Fatal(err)
	}
}

func (l *lan) addr(host string) string { return fmt.Sprint("192.0.2.", l.number[host]) }

// move gives a host, and its name, a new address.
func (l *lan) move(host string, number int) {
	l.number[host] = number
	l.ip(host, "address flush dev eth0")
	l.ip(host, "address add %s/24 dev eth0", l.addr(host))
	hosts := "127.0.0.1 localhost\n127.0.1.1 debian.test\n"
	for name := range l.number {
		hosts += l.addr(name) + " " + name + ".test\n"
	}
	l.write("hosts", hosts, 0o644)
}

// on returns a shell on a host. The mounts are private to each process that ip starts.
func (l *lan) on(host string) shell {
	s := l.with()
	s.via = []string{
		"ip", "netns", "exec", l.prefix + host, "sh", "-c",
		`mount --bind "$0/hosts" /etc/hosts && mount --bind "$0/nsswitch.conf" /etc/nsswitch.conf && exec "$@"`, l.etc,
	}
	return s
}

// listening lists a host's listening sockets of every kind, as in "tcp *:7400".
func (l *lan) listening(host string) (sockets []string) {
	out := assert.Must(exec.Command("ip", "netns", "exec", l.prefix+host, "ss", "-Hlntuwx").Output())
	for line := range strings.Lines(string(out)) {
		f := strings.Fields(line)
		sockets = append(sockets, f[0]+" "+strings.Replace(f[4], "0.0.0.0", "*", 1))
	}
	return sockets
}

// outlet opens sockets from a host. Addresses must be numeric.
type outlet struct{ namespace string }

func (l *lan) outlet(host string) outlet { return outlet{"/var/run/netns/" + l.prefix + host} }

func (o outlet) Dial(network, addr string) (net.Conn, error) {
	return o.DialContext(context.Background(), network, addr)
}

func (o outlet) DialContext(ctx context.Context, network, addr string) (conn net.Conn, err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread() // for good, so that the thread ends with the goroutine
		var f *os.File
		if f, err = os.Open(o.namespace); err != nil {
			return
		}
		defer f.Close()
		if err = unix.Setns(int(f.Fd()), unix.CLONE_NEWNET); err == nil {
			conn, err = new(net.Dialer).DialContext(ctx, network, addr)
		}
	}()
	<-done
	return conn, err
}
