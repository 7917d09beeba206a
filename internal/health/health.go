// Package health judges a node's peers, from their heartbeats and from serf.
// Whatever depends on health asks a [Monitor]: who may be in a view, when a view
// must end, and whether TTLs may run. Like its callers, it reads no clock.
package health

import (
	"cmp"
	"slices"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/wire"
)

const (
	// HeartbeatInterval is the longest time between two heartbeats of a node.
	HeartbeatInterval = 50 * time.Millisecond
	// linkTimeout is how long a link counts after a heartbeat has crossed it.
	linkTimeout = 300 * time.Millisecond
	// progressTimeout ends a view with a silent member that serf does not report.
	// Lowering it shortens that pause, and lets a busy machine pass for a dead one.
	progressTimeout = 750 * time.Millisecond
	// maxStretches is how often the timeouts of a forming view may double.
	maxStretches = 4
	// A node that ends a view by failing is shunned for minBackoff, and for twice
	// as long each time that it does so again within backoffMemory.
	minBackoff    = 200 * time.Millisecond
	maxBackoff    = 5 * time.Second
	backoffMemory = 10 * time.Second
)

// A Peer is all that is known of another node id. It outlasts connections.
type Peer struct {
	cluster.Member
	// Status is nil until the present connection has brought one.
	*wire.Status
	Connected bool
	RoundTrip time.Duration
	// answered is when the latest heartbeat that it has answered was sent.
	answered cluster.Instant
	// suspected is set from a serf failure event until its next answer.
	suspected   bool
	backoff     time.Duration
	shunnedTill cluster.Instant
}

// A Monitor is one node's judgement of the others. It blames no peer for a
// silence that this node's own pause explains, nor on serf's word alone. A wrong
// judgement costs time and never safety, which rests on promises and leases.
type Monitor struct {
	self        cluster.NodeID
	ownDiskSlow func() bool
	peers       []*Peer // In id order.
	// blameAfter is the earliest time at which silence counts against a peer.
	now, blameAfter cluster.Instant
	// stretches counts the proposals since the last view that ran out of time.
	stretches int
	// disksLag is set if the members whose disks keep up are no majority.
	disksLag bool
}

// NewMonitor returns the Monitor of a node that has heard from nobody yet.
func NewMonitor(self cluster.NodeID, ownDiskSlow func() bool, now cluster.Instant) *Monitor {
	return &Monitor{self: self, ownDiskSlow: ownDiskSlow, now: now}
}

// Advance sets the time. A leap means that this node itself stood still.
func (m *Monitor) Advance(now cluster.Instant) {
	if now.Since(m.now) > 4*HeartbeatInterval {
		m.blameAfter = now.Add(linkTimeout)
	}
	m.now = now
}

// peer returns the entry of an id, making it if need be.
func (m *Monitor) peer(id cluster.NodeID) *Peer {
	i, found := slices.BinarySearchFunc(m.peers, id, func(p *Peer, id cluster.NodeID) int { return cmp.Compare(p.ID, id) })
	if !found {
		p := &Peer{answered: cluster.LongAgo, shunnedTill: cluster.LongAgo}
		p.ID = id
		m.peers = slices.Insert(m.peers, i, p)
	}
	return m.peers[i]
}

// Peer returns a copy of what is known of an id.
func (m *Monitor) Peer(id cluster.NodeID) Peer { return *m.peer(id) }

// Peers yields a copy of each peer, in id order.
func (m *Monitor) Peers(yield func(Peer) bool) {
	for _, p := range m.peers {
		if !yield(*p) {
			return
		}
	}
}

// Connect notes a new connection.
func (m *Monitor) Connect(to cluster.Member) {
	p := m.peer(to.ID)
	p.Member, p.Status, p.Connected, p.suspected = to, nil, true, false
}

// Disconnect notes a broken connection.
func (m *Monitor) Disconnect(id cluster.NodeID) {
	p := m.peer(id)
	p.Connected, p.answered = false, cluster.LongAgo
}

// Heard notes what a peer says of itself.
func (m *Monitor) Heard(id cluster.NodeID, status *wire.Status) { m.peer(id).Status = status }

// Answered notes a peer's answer to a heartbeat.
func (m *Monitor) Answered(id cluster.NodeID, sentAt cluster.Instant) {
	p := m.peer(id)
	p.answered, p.RoundTrip, p.suspected = sentAt, m.now.Since(sentAt), false
}

// Suspect notes a serf failure event for a peer's present run.
func (m *Monitor) Suspect(id cluster.NodeID) { m.peer(id).suspected = true }

// Linked reports whether heartbeats have lately crossed a link both ways.
func (m *Monitor) Linked(id cluster.NodeID) bool {
	p := m.peer(id)
	return p.Connected && p.Status != nil && m.now.Since(p.answered) <= linkTimeout
}

// JustWoke reports that this node has lately stood still. What peers sent in
// that time may still be unread, so it cannot tell who was late.
func (m *Monitor) JustWoke() bool { return m.now < m.blameAfter }

// Judge says what is wrong, if anything, with a member of a view that this node
// promised at the given time.
func (m *Monitor) Judge(id cluster.NodeID, since cluster.Instant) (reason cluster.Reason, failed bool) {
	switch p := m.peer(id); {
	case m.JustWoke():
		return 0, false
	case p.suspected && m.now.Since(p.answered) > m.Stretch(linkTimeout):
		return cluster.GossipFailure, true
	case m.now.Since(max(p.answered, since)) > m.Stretch(progressTimeout):
		return cluster.NoProgress, true
	default:
		return cluster.DiskTrouble, p.SlowDisk && !p.Fit
	}
}

// DisksKeepUp reports whether the chosen voters are a majority even without
// those whose disks are slow. Each is this node, or has been heard from.
func (m *Monitor) DisksKeepUp(roster cluster.Roster, chosen func(cluster.Voter) bool) bool {
	return roster.Majority(func(v cluster.Voter) bool {
		if v.ID == m.self {
			return chosen(v) && !m.ownDiskSlow()
		}
		return chosen(v) && !m.peer(v.ID).SlowDisk
	})
}

// CheckDisks looks at the disks of a view, or of none, for ServingUntil.
func (m *Monitor) CheckDisks(v *cluster.View) {
	m.disksLag = v != nil && !m.DisksKeepUp(v.Roster, cluster.InView(v))
}

// ServingUntil returns how long a view may be taken to work, given when the
// latest heartbeat that all of its members answered was sent.
func (m *Monitor) ServingUntil(allAnswered cluster.Instant) cluster.Instant {
	if m.disksLag || allAnswered == cluster.LongAgo {
		return cluster.LongAgo
	}
	return allAnswered.Add(linkTimeout)
}

// Stretch lengthens a timeout after proposals that have run out of time. A long
// tail on a slow link holds up heartbeats, and is no shorter at the next try.
func (m *Monitor) Stretch(timeout time.Duration) time.Duration { return timeout << m.stretches }

// ViewBegan returns timeouts to their usual length.
func (m *Monitor) ViewBegan() { m.stretches = 0 }

// ViewEnded shuns the node that the cause blames, if it blames one.
func (m *Monitor) ViewEnded(cause cluster.Cause, wasActive bool) {
	r := cause.Reason
	late := r == cluster.NoProgress || r == cluster.GossipFailure || r == cluster.Timeout
	if late && !wasActive {
		m.stretches = min(m.stretches+1, maxStretches)
	}
	switch {
	case cause.Node == m.self:
	case r == cluster.Left:
		p := m.peer(cause.Node)
		p.shunnedTill = max(p.shunnedTill, m.now.Add(minBackoff))
	case late, r == cluster.LinkBroken, r == cluster.DiskTrouble, r == cluster.TooFarBehind:
		p := m.peer(cause.Node)
		if m.now.Since(p.shunnedTill) > backoffMemory {
			p.backoff = 0
		}
		p.backoff = NextBackoff(p.backoff)
		p.shunnedTill = m.now.Add(p.backoff)
	}
}

// Shuns reports whether a peer should stay out of views that can do without it.
func (m *Monitor) Shuns(id cluster.NodeID) bool { return m.now < m.peer(id).shunnedTill }

// NextBackoff doubles a wait, within bounds. The first follows a wait of zero.
func NextBackoff(last time.Duration) time.Duration { return min(max(2*last, minBackoff), maxBackoff) }
