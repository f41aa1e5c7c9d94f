package broker

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
)

var hostName = regexp.MustCompile(`^[\w.-]{0,253}$`)

// endpoint is a host and a port. An empty host is a wildcard.
type endpoint struct {
	host string
	port int
}

func (e endpoint) String() string { return net.JoinHostPort(e.host, strconv.Itoa(e.port)) }

func (e endpoint) wildcard() bool { return e.host == "" || net.ParseIP(e.host).IsUnspecified() }

func validHost(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil || hostName.MatchString(host)
}

func parseEndpoint(addr string) (endpoint, error) {
	host, port, splitErr := net.SplitHostPort(addr)
	n, portErr := strconv.ParseUint(port, 10, 16)
	if splitErr != nil || portErr != nil || !validHost(host) {
		return endpoint{}, fmt.Errorf("%q is not an address: use host:port, such as 127.0.0.1:7400 or [::1]:7400", addr)
	}
	return endpoint{host, int(n)}, nil
}

// endpoints returns where to listen and what to advertise. An advertised port
// of 0 stands for the port listened on.
func endpoints(cfg Config) (listen, advertise endpoint, err error) {
	if listen, err = parseEndpoint(cmp.Or(cfg.Listen, "127.0.0.1:0")); err != nil {
		return listen, advertise, fmt.Errorf("bad Config.Listen: %w", err)
	}
	switch {
	case cfg.Advertise != "":
		advertise, err = parseAdvertise(cfg.Advertise)
	case listen.wildcard():
		advertise.host, err = chooseHost(outsideAddrs())
	default:
		advertise.host = listen.host
	}
	return listen, advertise, err
}

func parseAdvertise(addr string) (e endpoint, err error) {
	if e, err = parseEndpoint(addr); err != nil {
		if e.host = strings.Trim(addr, "[]"); !validHost(e.host) {
			return e, fmt.Errorf("bad Config.Advertise: %w", err)
		}
	}
	if e.wildcard() {
		return e, fmt.Errorf("bad Config.Advertise: other nodes cannot dial the wildcard %q: give this machine's name or address", addr)
	}
	return e, nil
}

// Hidden returns an error if nc leads to another machine, whose nodes cannot
// dial this one because it listens on loopback.
func (b *Broker) Hidden(nc *nats.Conn) error {
	if b.External() || !b.server.loopback {
		return nil
	}
	peer, err := netip.ParseAddrPort(nc.ConnectedAddr())
	if ip := net.IP(peer.Addr().AsSlice()); err != nil || ip.IsLoopback() || isOwn(ip) {
		return nil //nolint:nilerr // it is in this process, or not connected
	}
	return fmt.Errorf("the cluster is on another machine (%v), which cannot dial this node at %s: set Listen (--listen) to an address that it can reach, such as 0.0.0.0:0",
		peer.Addr(), b.Addr())
}

func isOwn(ip net.IP) bool {
	addrs, err := net.InterfaceAddrs()
	return err != nil || slices.ContainsFunc(addrs, func(a net.Addr) bool {
		n, ok := a.(*net.IPNet)
		return ok && n.IP.Equal(ip)
	})
}

// outsideAddrs lists the addresses at which other machines might reach this one.
func outsideAddrs() (ips []net.IP) {
	interfaces, _ := net.Interfaces() // with none, chooseHost asks for Advertise
	for _, i := range interfaces {
		if i.Flags&net.FlagRunning == 0 || i.Flags&net.FlagLoopback != 0 {
			continue
		}
		addrs, _ := i.Addrs()
		for _, a := range addrs {
			if n, ok := a.(*net.IPNet); ok && n.IP.IsGlobalUnicast() {
				ips = append(ips, n.IP)
			}
		}
	}
	return ips
}

// chooseHost picks the only IPv4 address, or else the only address. It does not
// guess among several, since a wrong guess would show only on other machines.
func chooseHost(ips []net.IP) (string, error) {
	var v4 []net.IP
	for _, ip := range ips {
		if ip.To4() != nil {
			v4 = append(v4, ip)
		}
	}
	if len(v4) > 0 {
		ips = v4
	}
	if len(ips) != 1 {
		return "", fmt.Errorf("the host in Config.Listen is a wildcard, and this machine has %d outside addresses %v: set Config.Advertise to the one that other nodes should dial", len(ips), ips)
	}
	return ips[0].String(), nil
}
