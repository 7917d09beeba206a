package node

import (
	"slices"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/node/gossip"
	"github.com/latchkey-kv/latchkey/internal/replica"
	"github.com/latchkey-kv/latchkey/store"
)

// Status is all that a node knows of itself and the others.
type Status struct {
	Self cluster.Member
	replica.Report
	Usage store.Usage
	// StoreBytes and LogBytes are the sizes of the files.
	StoreBytes, LogBytes int64
	// Addresses has the runs that gossip takes for alive, this one included.
	Addresses []gossip.Peer
	// LastEtcdAddrs has where the other voters last served etcd's API. It must not be changed.
	LastEtcdAddrs map[cluster.NodeID]string
	// Problems says what keeps gossip, links or an erasure from working.
	Problems []string
	// Elections has the latest ones, oldest first.
	Elections []Election
}

// Status describes the node as it is now.
func (n *Node) Status() Status {
	s := Status{Self: n.self, Report: replica.Report{View: new(cluster.View), Reason: "this node is shutting down"}}
	n.call(func() { s.Report, s.Elections = n.replica.Report(), slices.Clone(n.elections.recent) })
	s.Usage, s.StoreBytes, s.LogBytes = n.disk.store.Usage(), n.disk.storeBytes(), n.disk.log.Size()
	s.Addresses, s.LastEtcdAddrs = n.network.pool.Peers(), n.network.directory.addresses()
	s.Problems = slices.Concat(n.network.pool.Problems(), n.network.mesh.Problems(), n.care.problems())
	return s
}

// Coordinates returns the node's cluster if the node is the coordinator of an active view, and else zero.
func (n *Node) Coordinates() (id cluster.ID) {
	n.call(func() {
		if r := n.replica.Report(); r.Active && r.View.Coordinator == n.self.ID {
			id = r.Cluster
		}
	})
	return id
}

// Addrs returns the addresses at which the other nodes reach this one.
func (n *Node) Addrs() (peer, gossip string) {
	return n.network.mesh.Addr().String(), n.network.pool.Addr()
}
