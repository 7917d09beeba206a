// Package health judges a node's peers, from their heartbeats and from serf.
// Whatever depends on health asks a [Monitor]: who may be in a view, when a view
// must end, which writes must wait, and whether TTLs may run. Like its callers, it
// reads no clock.
//
// This file keeps what is known of each peer and its link. pace.go measures how
// late a peer is, stall.go how often, and disk.go how slow its disk. verdict.go draws
// the conclusions, and probation.go remembers them.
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
	// linkTimeout is how long a link counts after an answer has come over it. A
	// link with a long round trip gets twice that round trip more.
	linkTimeout = 300 * time.Millisecond
	// maxRoundTrip is the longest at which a request can still finish in time. No
	// timeout allows for more.
	maxRoundTrip = 1500 * time.Millisecond
)

// A Peer is all that is known of another node id. It outlasts connections.
type Peer struct {
	cluster.Member
	// Status is nil until the present connection has brought one.
	*wire.Status
	Connected bool
	RoundTrip time.Duration
	// asked and answered are when the latest heartbeat to it, and the latest that it
	// has answered, were sent. That answer came at heardAt.
	asked, answered, heardAt cluster.Instant
	// spokeAt is when its latest Status came.
	spokeAt cluster.Instant
	// doubted is when it was last found overdue. Earlier heartbeats prove no link.
	doubted cluster.Instant
	// suspected is set from a serf failure event until its next answer.
	suspected bool
	debt      debt
	lag       lag
	stalls    stalls
	delays    delays
	disk      disk
	probation probation
}

// MayVote reports whether the peer has been heard from, and has not said that it never votes.
func (p *Peer) MayVote() bool { return p.Status != nil && !p.NeverVotes }

// A Monitor is one node's judgement of the others. It blames no peer for a
// silence that this node's own pause explains, nor on serf's word alone. A wrong
// judgement costs time and never safety, which rests on promises and leases.
type Monitor struct {
	self       cluster.Voter
	neverVotes bool
	ownDisk    disk
	peers      []*Peer // In id order.
	// view is the one that this node has promised, since viewSince, or else nil.
	// roster is that of the last such view.
	view      *cluster.View
	viewSince cluster.Instant
	active    bool
	roster    cluster.Roster

	// blameAfter is the earliest time at which a long silence counts against a peer.
	now, blameAfter cluster.Instant
	pace            pace
	// stretches counts the proposals since the last view that ran out of time.
	stretches int
	verdict   Verdict
}

// NewMonitor returns the Monitor of a node that has heard from nobody yet.
func NewMonitor(self cluster.Voter, neverVotes bool, roster cluster.Roster, now cluster.Instant) *Monitor {
	return &Monitor{
		self: self, neverVotes: neverVotes, ownDisk: soundDisk, roster: roster, now: now,
		pace: pace{mark: cluster.LongAgo, fadedAt: now}, verdict: noView,
	}
}

// Advance sets the time. This node meant to look at its clock by due, so for any
// time beyond that it has stood still.
func (m *Monitor) Advance(now, due cluster.Instant) {
	if now.Since(m.now) > 4*HeartbeatInterval {
		m.blameAfter = now.Add(linkTimeout)
	}
	m.pace.pass(now.Since(m.now), now.Since(max(due, m.now)))
	m.now = now
}

// peer returns the entry of an id, making it if need be.
func (m *Monitor) peer(id cluster.NodeID) *Peer {
	i, found := slices.BinarySearchFunc(m.peers, id, func(p *Peer, id cluster.NodeID) int { return cmp.Compare(p.ID, id) })
	if !found {
		p := &Peer{probation: probation{until: cluster.LongAgo}}
		p.ID = id
		p.forgetLink()
		m.peers = slices.Insert(m.peers, i, p)
	}
	return m.peers[i]
}

func (p *Peer) forgetLink() {
	p.asked, p.answered, p.heardAt, p.doubted = cluster.LongAgo, cluster.LongAgo, cluster.LongAgo, cluster.LongAgo
	p.Connected, p.disk = false, soundDisk
	p.forgetPace()
}

func (p *Peer) forgetPace() { p.debt, p.lag, p.stalls, p.disk.lag = debt{}, lag{}, stalls{}, lag{} }

// Peer returns what is known of an id. Only the Monitor changes it.
func (m *Monitor) Peer(id cluster.NodeID) *Peer { return m.peer(id) }

// Peers yields each peer, in id order.
func (m *Monitor) Peers(yield func(*Peer) bool) {
	for _, p := range m.peers {
		if !yield(p) {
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
func (m *Monitor) Disconnect(id cluster.NodeID) { m.peer(id).forgetLink() }

// Heard notes what a peer says of itself.
func (m *Monitor) Heard(id cluster.NodeID, status *wire.Status) {
	p := m.peer(id)
	p.Status, p.spokeAt = status, m.now
	if p.disk.note(status, m.now) {
		m.conclude()
	}
}

// Asked notes a heartbeat to a peer.
func (m *Monitor) Asked(id cluster.NodeID, sentAt cluster.Instant) { m.peer(id).asked = sentAt }

// Answered notes a peer's answer to a heartbeat.
func (m *Monitor) Answered(id cluster.NodeID, sentAt cluster.Instant) {
	p := m.peer(id)
	silence := m.now.Since(p.heardAt)
	p.answered, p.heardAt, p.RoundTrip, p.suspected = sentAt, m.now, m.now.Since(sentAt), false
	if m.Votes(p) {
		m.measure(p, silence)
	} else {
		p.forgetPace() // Only later measurements could acquit it, and there will be none.
	}
	if m.member(p) {
		m.conclude()
	}
}

// Suspect notes a serf failure event for a peer's present run.
func (m *Monitor) Suspect(id cluster.NodeID) { m.peer(id).suspected = true }

// Linked reports whether answers keep coming over a link, however long they take.
func (m *Monitor) Linked(id cluster.NodeID) bool {
	p := m.peer(id)
	return p.Connected && p.Status != nil && p.answered >= p.doubted && m.now.Since(p.heardAt) <= linkTimeout+2*p.usualTrip()
}

// Runs reports whether a peer has lately sent a heartbeat, and did so since this node
// last promised a view. That needs no working link in the other direction.
func (m *Monitor) Runs(id cluster.NodeID) bool {
	p := m.peer(id)
	return p.Connected && p.Status != nil && p.spokeAt > m.viewSince && m.now.Since(p.spokeAt) <= progressTimeout
}

func (p *Peer) usualTrip() time.Duration { return min(p.RoundTrip, maxRoundTrip) }

// LongestTrip returns the longest round trip to a peer that could be in the next view.
func (m *Monitor) LongestTrip() (longest time.Duration) {
	for _, p := range m.peers {
		if p.MayVote() && m.Linked(p.ID) && !m.Shuns(p.ID) {
			longest = max(longest, p.usualTrip())
		}
	}
	return max(longest, min(m.pace.need, maxRoundTrip))
}

// JustWoke reports that this node has lately stood still for long. What peers sent
// in that time may still be unread, so it cannot tell who was late.
func (m *Monitor) JustWoke() bool { return m.now < m.blameAfter }

func (m *Monitor) member(p *Peer) bool { return m.view != nil && m.view.Has(p.Member) }

// Votes reports whether a connected peer counts towards a majority.
func (m *Monitor) Votes(p *Peer) bool { return p.Connected && p.MayVote() && m.roster.Has(p.Voter) }

// majority reports whether this node, if it agrees, and the peers that agree are a
// majority of the roster.
func (m *Monitor) majority(selfAgrees bool, agrees func(*Peer) bool) bool {
	return m.roster.Majority(func(v cluster.Voter) bool {
		if v.ID == m.self.ID {
			return v == m.self && selfAgrees && !m.neverVotes
		}
		p := m.peer(v.ID)
		return p.Voter == v && p.Connected && p.MayVote() && agrees(p)
	})
}
