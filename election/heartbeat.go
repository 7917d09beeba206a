package election

import (
	"iter"
	"slices"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/health"
	"github.com/latchkey-kv/latchkey/internal/lease"
	"github.com/latchkey-kv/latchkey/internal/wire"
)

// announce tells the peers of a change, at the next Settle.
func (e *Elector) announce() { e.nextBeat, e.changed = min(e.nextBeat, e.now), true }

func (e *Elector) beat() {
	e.nextBeat = e.now.Add(health.HeartbeatInterval)
	e.health.CheckDisks(e.seat.view)
	ping := e.newPing(e.self().Status)
	for p := range e.health.Peers {
		if p.Connected {
			e.host.Send(p.ID, ping)
		}
	}
}

func (e *Elector) newPing(status *wire.Status) *wire.Ping {
	e.lastPing = max(e.now, e.lastPing+1)
	return &wire.Ping{SentAt: e.lastPing, Status: status}
}

// Probe sends the members of the active view an extra heartbeat.
func (e *Elector) Probe() { e.sendOthers(e.newPing(nil)) }

// LastProbe returns the time on the latest heartbeat. Once Vouched exceeds it,
// a majority has answered one that was sent after this call.
func (e *Elector) LastProbe() cluster.Instant { return e.lastPing }

// self describes this node as its peers see it.
func (e *Elector) self() Node {
	c := e.host.Condition()
	s := &wire.Status{
		Cluster: c.Cluster, View: c.View, Promised: c.Promised, Applied: c.Applied,
		Fit:    c.CaughtUp && !c.Restoring && !c.DiskStalled && !e.leaving && !e.NeverVotes,
		Serves: c.Serves, Source: c.Source, NeverVotes: e.NeverVotes,
		SlowDisk: c.DiskSlow, Wish: e.wish, Settings: e.Settings, Size: e.Size, NamesOthers: e.NamesOthers,
		Links: make([]cluster.Member, 0, cluster.MaxVoters),
	}
	if e.seat.view != nil {
		s.Ballot = e.seat.view.Ballot
	}
	for p := range e.health.Peers {
		if e.health.Linked(p.ID) {
			s.Links = append(s.Links, p.Member)
		}
		if e.health.Linked(p.ID) && p.Status != nil && p.Source == e.Self.ID {
			s.Feeds = append(s.Feeds, p.Boot)
		}
		if e.health.Shuns(p.ID) {
			s.Shuns = append(s.Shuns, p.ID)
		}
	}
	return Node{e.Self, s}
}

func (e *Elector) onPing(from cluster.Member, epoch cluster.Epoch, ping *wire.Ping) {
	if ping.Status != nil {
		e.health.Heard(from.ID, ping.Status)
		e.granted.Heard(from.Voter, ping.Status)
		// A healthy view can wait for its next heartbeat to look at the news.
		e.changed = e.changed || e.seat.phase != active
	}
	pong := &wire.Pong{SentAt: ping.SentAt, Clock: e.Clock.Read(time.Duration(e.now))}
	if v := e.seat.view; e.seat.phase == active && epoch == v.Epoch && v.Has(from) {
		pong.Vouches = epoch
		e.granted.Grant(lease.Grant{Holder: from.Voter, Epoch: epoch, Until: e.now.Add(v.Lease)}, e.now)
	}
	e.host.Send(from.ID, pong)
}

func (e *Elector) onPong(from cluster.Member, pong *wire.Pong) {
	wasLinked := e.health.Linked(from.ID)
	e.health.Answered(from.ID, pong.SentAt)
	if !wasLinked && e.health.Linked(from.ID) {
		e.announce()
	}
	e.Clock.Observe(uint16(from.ID), time.Duration(pong.SentAt), time.Duration(e.now), pong.Clock)
	e.lease.Vouch(from, pong.Vouches, pong.SentAt)
}

// Vouched returns the latest time at which this node is known to have been a
// member of the current view: when it sent a heartbeat that a majority answered.
func (e *Elector) Vouched() cluster.Instant { return e.lease.ByMajority() }

// LeaseUntil returns a time before which no view without this node can serve.
func (e *Elector) LeaseUntil() cluster.Instant { return e.lease.Until() }

// ServingUntil returns how long the active view may be taken to work. TTLs do
// not run past it, since a silent member, or a majority of slow disks, holds up
// every renewal.
func (e *Elector) ServingUntil() cluster.Instant { return e.health.ServingUntil(e.lease.ByAll()) }

// Dispensable reports whether the linked nodes whose disks keep up are a majority
// without this one.
func (e *Elector) Dispensable() bool {
	return e.health.DisksKeepUp(e.seat.view.Roster, among(slices.Collect(e.Linked())))
}

// watchView ends a view, formed or not, that cannot make progress.
func (e *Elector) watchView() {
	for _, m := range e.seat.view.Members {
		if m == e.Self {
			continue
		}
		reason, failed := e.health.Judge(m.ID, e.seat.since)
		// Unless better disks can form a view, dropping this one only stops reads too.
		if failed && reason == cluster.DiskTrouble {
			p := e.survey().plan(allIDs)
			failed = p != nil && e.health.DisksKeepUp(p.roster, among(p.nodes))
		}
		if failed {
			e.End(cluster.Cause{Reason: reason, Node: m.ID})
			return
		}
	}
	if e.Forming() && e.now >= e.seat.giveUpAt && !e.health.JustWoke() {
		late := e.seat.view.Coordinator
		if e.proposal != nil && e.seat.phase != promising {
			late = e.proposal.holdout()
		}
		e.End(cluster.Cause{Reason: cluster.Timeout, Node: late})
	}
}

// Trusts reports whether a connected peer may share data and views with this node.
func (e *Elector) Trusts(id cluster.NodeID) bool {
	p, c := e.health.Peer(id), e.host.Condition()
	self := Node{e.Self, &wire.Status{Cluster: c.Cluster, View: c.View, Applied: c.Applied}}
	return p.Connected && p.Status != nil && !foreign(self, Node{p.Member, p.Status})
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
		for p := range e.health.Peers {
			if e.health.Linked(p.ID) && e.Trusts(p.ID) && !yield(Node{p.Member, p.Status}) {
				return
			}
		}
	}
}
