package election

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/wire"
)

const (
	// A node that ends a view by failing is shunned for minBackoff, and for twice
	// as long each time that it does so again within backoffMemory.
	minBackoff    = 200 * time.Millisecond
	maxBackoff    = 5 * time.Second
	backoffMemory = 10 * time.Second
)

// A Node is one run of a node, and what it last said of itself.
type Node struct {
	cluster.Member
	*wire.Status
}

// peer is all that is known of another node id. It outlasts connections.
type peer struct {
	// Node.Status is nil until the present connection has brought one.
	Node
	connected bool
	// answered is when the latest heartbeat that it has answered was sent.
	answered  cluster.Instant
	roundTrip time.Duration
	// suspected is set from a serf failure event until its next answer.
	suspected bool
	// tail gathers the updates that come before a Promise or an Install.
	tail      []*kv.Update
	surrender surrender

	backoff     time.Duration
	shunnedTill cluster.Instant
}

// peer returns the entry of an id, making it if need be.
func (e *Elector) peer(id cluster.NodeID) *peer {
	i, found := slices.BinarySearchFunc(e.peers, id, func(p *peer, id cluster.NodeID) int { return cmp.Compare(p.ID, id) })
	if !found {
		p := &peer{answered: cluster.LongAgo, shunnedTill: cluster.LongAgo}
		p.ID = id
		e.peers = slices.Insert(e.peers, i, p)
	}
	return e.peers[i]
}

// Connect reports a new connection. The last one to that id has been reported
// broken.
func (e *Elector) Connect(m cluster.Member) {
	p := e.peer(m.ID)
	p.Node, p.connected, p.suspected = Node{Member: m}, true, false
	e.announce()
}

// Disconnect reports a broken connection. Messages may have been lost with it,
// so a view that needs it is over.
func (e *Elector) Disconnect(id cluster.NodeID) {
	p := e.peer(id)
	p.connected, p.answered, p.tail = false, cluster.LongAgo, nil
	if e.view != nil && e.view.Rank(id) >= 0 {
		e.End(cluster.Cause{Reason: cluster.LinkBroken, Node: id})
	}
	e.bully.forget(id)
	e.announce()
}

// Suspect reports a serf failure event. It is a hint, which a live link overrules.
func (e *Elector) Suspect(m cluster.Member) {
	if p := e.peer(m.ID); p.Member == m {
		p.suspected, e.changed = true, true
	}
}

// Departed reports a serf leave event. Only the node itself causes one, after it
// has dropped its lease.
func (e *Elector) Departed(m cluster.Member) {
	if e.served.Has(m) {
		e.peer(m.ID).surrender.note(m.Voter, e.served.Epoch)
		e.changed = true
	}
	if e.view != nil && e.view.Has(m) {
		e.End(cluster.Cause{Reason: cluster.Left, Node: m.ID})
	}
}

// linked reports whether heartbeats have lately crossed the link both ways.
func (e *Elector) linked(p *peer) bool {
	return p.connected && p.Status != nil && e.now.Since(p.answered) <= linkTimeout
}

// Trusts reports whether a connected peer may share data and views with this node.
func (e *Elector) Trusts(id cluster.NodeID) bool {
	p := e.peer(id)
	return p.connected && p.Status != nil && !foreign(e.identity(), p.Node)
}

// identity returns as much of this node's status as foreign needs.
func (e *Elector) identity() Node {
	c := e.host.Condition()
	return Node{e.Self, &wire.Status{Cluster: c.Cluster, View: c.View, Applied: c.Applied}}
}

// foreign reports whether two nodes hold data of different clusters. Data with
// no cluster comes from a backup. It belongs only to a cluster that was founded
// on it, and so has its holder on the roster.
func foreign(a, b Node) bool {
	if a.Cluster == 0 {
		a, b = b, a
	}
	if b.Cluster != 0 {
		return a.Cluster != b.Cluster
	}
	return a.Cluster != 0 && b.Applied > 0 && !a.View.Roster.Has(b.Voter)
}

// Linked yields the linked peers that this node trusts, in id order.
func (e *Elector) Linked() iter.Seq[Node] {
	return func(yield func(Node) bool) {
		self := e.identity()
		for _, p := range e.peers {
			if e.linked(p) && !foreign(self, p.Node) && !yield(p.Node) {
				return
			}
		}
	}
}

// shun keeps the node that a cause blames out of views for a while, unless it
// is needed for a majority.
func (e *Elector) shun(cause cluster.Cause) {
	if cause.Node == e.Self.ID {
		return
	}
	switch cause.Reason {
	case cluster.Left:
		p := e.peer(cause.Node)
		p.shunnedTill = max(p.shunnedTill, e.now.Add(minBackoff))
	case cluster.GossipFailure, cluster.LinkBroken, cluster.NoProgress, cluster.DiskTrouble, cluster.Timeout, cluster.TooFarBehind:
		p := e.peer(cause.Node)
		if e.now.Since(p.shunnedTill) > backoffMemory {
			p.backoff = 0
		}
		p.backoff = min(max(2*p.backoff, minBackoff), maxBackoff)
		p.shunnedTill = e.now.Add(p.backoff)
	default: // Nobody is at fault.
	}
}

// A PeerReport describes a peer for an operator.
type PeerReport struct {
	Node
	Linked, Shunned bool
	RoundTrip       time.Duration
}

// Peers describes the peers that have been heard from, in id order.
func (e *Elector) Peers() (reports []PeerReport) {
	for _, p := range e.peers {
		if p.Status != nil {
			reports = append(reports, PeerReport{p.Node, e.linked(p), e.now < p.shunnedTill, p.roundTrip})
		}
	}
	return reports
}
