//go:build linux

package faulttest

import (
	"fmt"
	"os/exec"
	"sync/atomic"
	"testing"

	"github.com/latchkey-kv/latchkey/internal/cli/localcluster"
)

// A network puts each node in a namespace of its own, on one bridge. Clients sit
// on the bridge itself, and so reach even a node that is cut off from the rest.
type network struct {
	t      testing.TB
	subnet uint32
	nodes  []*localcluster.Node
}

var subnets atomic.Uint32

// noNetwork says why no network can be built here, if that is so.
func noNetwork() error {
	if noSandbox != nil {
		return fmt.Errorf("network faults need root and iproute2: %w", noSandbox)
	}
	_, err := exec.LookPath("nft")
	return err
}

// newNetwork moves nodes that have not started onto a new network.
func newNetwork(t testing.TB, nodes []*localcluster.Node) *network {
	t.Helper()
	lacking(t, noNetwork())
	net := &network{t: t, subnet: subnets.Add(1), nodes: nodes}
	bridge := fmt.Sprintf("bridge%d", net.subnet)
	mustExecute(t, fmt.Sprintf("link add %[1]s type bridge\naddress add %[2]s/24 dev %[1]s\nlink set %[1]s up\n",
		bridge, net.host(254)), "ip", "-batch", "-")
	for _, n := range nodes {
		name := net.namespace(n)
		mustExecute(t, fmt.Sprintf("netns add %[1]s\nlink add %[1]s type veth peer name eth0 netns %[1]s\nlink set %[1]s master %[2]s up\n",
			name, bridge), "ip", "-batch", "-")
		mustExecute(t, fmt.Sprintf("address add %s/24 dev eth0\nlink set eth0 up\nlink set lo up\n", net.host(n.ID)),
			"ip", "-netns", name, "-batch", "-")
		n.Addrs = localcluster.FixedAddrs(net.host(n.ID), 7001)
		n.Prefix = []string{"ip", "netns", "exec", name}
		n.Settings["insecure"] = true
		net.nft(n, `table ip faults {
			set unheard { type ipv4_addr; }
			chain input { type filter hook input priority 0; ip saddr @unheard drop; }
		}`)
	}
	return net
}

func (net *network) host(id int) string {
	return fmt.Sprintf("10.%d.%d.%d", net.subnet>>8, net.subnet&0xff, id)
}

func (net *network) namespace(n *localcluster.Node) string {
	return fmt.Sprintf("net%dnode%d", net.subnet, n.ID)
}

func (net *network) nft(n *localcluster.Node, script string) {
	net.t.Helper()
	mustExecute(net.t, script+"\n", "ip", "netns", "exec", net.namespace(n), "nft", "-f", "-")
}

// drop loses every packet from one node to another. It does so on arrival, so
// the sender gets no error.
func (net *network) drop(from, to *localcluster.Node) {
	net.nft(to, fmt.Sprintf("add element ip faults unheard { %s }", net.host(from.ID)))
}

func (net *network) cut(a, b *localcluster.Node) {
	net.drop(a, b)
	net.drop(b, a)
}

func (net *network) heal() {
	for _, n := range net.nodes {
		net.nft(n, "flush set ip faults unheard")
	}
}
