package localcluster

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
)

const loopback = "127.0.0.1"

// Free ports are drawn from below the range that kernels use for outgoing
// connections, one of which could take a node's port while it restarts.
const (
	lowestFreePort  = 10000
	highestFreePort = 32000
	freePortTries   = 100
)

// PortSpan is how far above its HTTP port a node's last port lies.
const PortSpan = 300

// Addrs are the addresses on which a node listens, each as host:port.
type Addrs struct{ HTTP, Peer, Gossip, Etcd string }

// FixedAddrs puts the peer and gossip ports 100 and 200 above the HTTP port, as
// the default config does, and that for etcd's API 300 above.
func FixedAddrs(host string, httpPort int) Addrs {
	at := func(port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }
	return Addrs{HTTP: at(httpPort), Peer: at(httpPort + 100), Gossip: at(httpPort + 200), Etcd: at(httpPort + PortSpan)}
}

// drawn has every address that FreeAddrs has considered. Their nodes may not be
// running, so being free does not make them available.
var drawn sync.Map

// FreeAddrs returns loopback addresses on which nothing listens.
func FreeAddrs() (Addrs, error) {
	var err error
	for range freePortTries {
		a := FixedAddrs(loopback, lowestFreePort+rand.N(highestFreePort-lowestFreePort))
		if draw(a.HTTP) && draw(a.Peer) && draw(a.Gossip) && draw(a.Etcd) {
			err = a.checkFree()
			if err == nil {
				return a, nil
			}
		}
	}
	return Addrs{}, fmt.Errorf("found no free port in %d tries: %w", freePortTries, err)
}

func draw(addr string) (fresh bool) {
	_, taken := drawn.LoadOrStore(addr, struct{}{})
	return !taken
}

// checkFree also keeps another cluster's answers from passing for this one's.
func (a Addrs) checkFree() error {
	for _, addr := range []string{a.HTTP, a.Peer, a.Gossip, a.Etcd} {
		listener, err := net.Listen("tcp", addr)
		if err != nil {
			return err
		}
		_ = listener.Close()
	}
	socket, err := net.ListenPacket("udp", a.Gossip)
	if err != nil {
		return err
	}
	return socket.Close()
}
