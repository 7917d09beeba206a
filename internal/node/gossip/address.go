package gossip

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/hashicorp/memberlist"

	"github.com/latchkey-kv/latchkey/internal/node/link/names"
)

// bindTries bounds the search for a port that is free for both TCP and UDP.
const bindTries = 10

// An address is a host and port from the config. The host may be a DNS name.
type address struct {
	host string
	port uint16
}

func parseAddress(text string) (address, error) {
	host, port, err := net.SplitHostPort(strings.TrimSpace(text))
	if err != nil {
		return address{}, err
	}
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil {
		return address{}, fmt.Errorf("port %q is not a number up to 65535", port)
	}
	return address{host, uint16(number)}, nil
}

// CheckJoin returns the error that Listen would for Config.Join.
func CheckJoin(join []string) error {
	_, err := parseSeeds(join)
	return err
}

func parseSeeds(join []string) ([]address, error) {
	seeds := make([]address, len(join))
	for i, text := range join {
		seed, err := parseAddress(text)
		if err == nil && (seed.host == "" || seed.port == 0) {
			err = errors.New("the host or the port is missing")
		}
		if err != nil {
			return nil, fmt.Errorf("cluster.join %q: %w; write a node's gossip address as host:port", text, err)
		}
		seeds[i] = seed
	}
	return seeds, nil
}

func (a address) String() string { return net.JoinHostPort(a.host, strconv.Itoa(int(a.port))) }

func (a address) unspecified() bool { return a.host == "" || net.ParseIP(a.host).IsUnspecified() }

func (a address) isName() bool {
	_, err := netip.ParseAddr(a.host)
	return a.host != "" && err != nil
}

// sameName compares two addresses as DNS would, without asking it.
func (a address) sameName(b address) bool {
	return a.port == b.port && strings.EqualFold(strings.TrimSuffix(a.host, "."), strings.TrimSuffix(b.host, "."))
}

// resolve returns what the host last led to. IPv4 comes first, as in net.Listen.
func (a address) resolve(ctx context.Context, book *names.Book) ([]netip.AddrPort, error) {
	ips, err := book.Lookup(ctx, a.host)
	addrs := make([]netip.AddrPort, len(ips))
	for i, ip := range ips {
		addrs[i] = netip.AddrPortFrom(ip, a.port)
	}
	return addrs, err
}

// An endpoint is this node's gossip port, under all the names that it has.
type endpoint struct {
	transport                 *memberlist.NetTransport
	listenName, advertiseName address
	bound                     netip.AddrPort
	// advertised is nil until advertiseName has resolved, and then never changes.
	advertised atomic.Pointer[netip.AddrPort]
}

func (e *endpoint) bind(listen string, logger *log.Logger) (err error) {
	e.listenName, err = parseAddress(listen)
	if err != nil {
		return err
	}
	ip := netip.IPv4Unspecified() // Go binds this for IPv6 too.
	if !e.listenName.unspecified() {
		addr, err := net.ResolveTCPAddr("tcp", e.listenName.String())
		if err != nil {
			return err
		}
		ip = addr.AddrPort().Addr().Unmap()
	}
	config := &memberlist.NetTransportConfig{BindAddrs: []string{ip.String()}, BindPort: int(e.listenName.port), Logger: logger}
	for range bindTries {
		e.transport, err = memberlist.NewNetTransport(config)
		if err == nil || config.BindPort != 0 {
			break
		}
	}
	if err != nil {
		return err
	}
	e.bound = netip.AddrPortFrom(ip, uint16(e.transport.GetAutoBindPort()))
	return nil
}

// unbind closes a port that serf has not taken over. The transport waits until
// whatever it has received is taken, so that is taken here, and dropped.
func (e *endpoint) unbind() {
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		_ = e.transport.Shutdown() // It never fails.
	}()
	for {
		select {
		case conn := <-e.transport.StreamCh():
			_ = conn.Close()
		case <-e.transport.PacketCh():
		case <-closed:
			return
		}
	}
}

// advertise takes the setting gossip.advertise. A DNS name is left to resolve.
func (e *endpoint) advertise(advertise string) (err error) {
	if advertise != "" {
		e.advertiseName, err = parseAddress(advertise)
		if err != nil {
			return err
		}
	}
	e.advertiseName.port = cmp.Or(e.advertiseName.port, e.bound.Port())
	if e.advertiseName.unspecified() {
		// The bound address or, for a wildcard, one of the machine's private ones.
		ip, _, err := e.transport.FinalAdvertiseAddr("", 0)
		e.advertiseName.host = ip.String()
		return err
	}
	return nil
}

// resolve settles on one IP address to advertise, which is all that serf can announce.
func (e *endpoint) resolve(ctx context.Context, book *names.Book) error {
	addrs, err := e.advertiseName.resolve(ctx, book)
	if err != nil {
		return err
	}
	e.advertised.Store(&addrs[max(slices.IndexFunc(addrs, e.isAt), 0)])
	return nil
}

// isAt reports whether addr certainly leads to this node.
func (e *endpoint) isAt(addr netip.AddrPort) bool {
	if advertised := e.advertised.Load(); addr == e.bound || advertised != nil && addr == *advertised {
		return true
	}
	if !e.bound.Addr().IsUnspecified() || addr.Port() != e.bound.Port() {
		return false
	}
	interfaces, _ := net.InterfaceAddrs() // Without them, fewer addresses are certain.
	return addr.Addr().IsLoopback() || slices.ContainsFunc(interfaces, func(a net.Addr) bool {
		network, ok := a.(*net.IPNet)
		return ok && network.IP.Equal(addr.Addr().AsSlice())
	})
}

// isNamed reports whether a certainly means this node, whatever DNS says.
func (e *endpoint) isNamed(a address) bool {
	if ip, err := netip.ParseAddr(a.host); err == nil {
		return e.isAt(netip.AddrPortFrom(ip.Unmap(), a.port))
	}
	if a.sameName(address{"localhost", a.port}) {
		return e.isNamed(address{"127.0.0.1", a.port}) || e.isNamed(address{"::1", a.port})
	}
	hostname, _ := os.Hostname()
	return a.sameName(e.listenName) || a.sameName(e.advertiseName) ||
		e.bound.Addr().IsUnspecified() && a.sameName(address{hostname, e.bound.Port()})
}
