package election

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/cluster/health"
	"github.com/latchkey-kv/latchkey/internal/cluster/readlease"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/wire"
)

// announce tells the peers of a change, at the next Settle.
func (e *Elector) announce() { e.nextBeat, e.changed = min(e.nextBeat, e.now), true }

func (e *Elector) beat() {
	e.nextBeat = e.now.Add(health.HeartbeatInterval)
	e.health.Beat()
	status := e.self().Status
	e.health.NoteDisk(status)
	e.ping(status, func(p *health.Peer) bool { return p.Connected })
	e.noteLaggards()
}

// ping sends a heartbeat to the chosen peers.
func (e *Elector) ping(status *wire.Status, chosen func(*health.Peer) bool) {
	e.lastPing = max(e.now, e.lastPing+1)
	ping := &wire.Ping{SentAt: e.lastPing, Asks: e.askReadLease(), Status: status}
	lean := withoutFeeds(ping)
	for p := range e.health.Peers {
		if !chosen(p) {
			continue
		}
		e.health.Asked(p.ID, ping.SentAt)
		if p.MayVote() {
			e.host.Send(p.ID, ping)
		} else {
			e.host.Send(p.ID, lean)
		}
	}
}

// withoutFeeds spares each follower the list of all the others, which only members read.
func withoutFeeds(ping *wire.Ping) *wire.Ping {
	if ping.Status == nil || len(ping.Status.Feeds) == 0 {
		return ping
	}
	lean, status := *ping, *ping.Status
	lean.Status, status.Feeds = &status, nil
	return &lean
}

// Probe sends an extra heartbeat, for a majority of the active view to vouch for. It asks only
// the quickest members that make one, unless something else waits or a lease is wanted. If one
// of them fails to answer, the requests stand still, which has all members probed.
func (e *Elector) Probe() {
	if e.load.Waiting || e.now < e.demand.readingUntil {
		e.probe(false)
		return
	}
	v := e.seat.view
	others := make([]*health.Peer, 0, cluster.MaxVoters)
	for _, m := range v.Members {
		if m != e.Self {
			others = append(others, e.health.Peer(m.ID))
		}
	}
	slices.SortStableFunc(others, func(p, q *health.Peer) int { return cmp.Compare(expectedTrip(p), expectedTrip(q)) })
	asked := others[:0]
	chosen := func(id cluster.NodeID) bool {
		return id == e.Self.ID || slices.ContainsFunc(asked, func(p *health.Peer) bool { return p.ID == id })
	}
	for len(asked) < len(others) && !v.Majority(func(rank int) bool { return chosen(v.Members[rank].ID) }) {
		asked = others[:len(asked)+1]
	}
	e.ping(nil, func(p *health.Peer) bool { return p.Connected && chosen(p.ID) })
}

// expectedTrip puts a peer that owes an answer behind those that do not.
func expectedTrip(p *health.Peer) time.Duration {
	if p.Owes() {
		return p.RoundTrip + time.Hour
	}
	return p.RoundTrip
}

// probe may ask the voters outside the view too, since they can make the majority
// that shows a member to be overdue. A slow one gets one probe at a time. A follower
// has no roster to go by, and asks all that may vote.
func (e *Elector) probe(outsiders bool) {
	e.ping(nil, func(p *health.Peer) bool {
		votes := e.health.Votes(p) || e.load.Following && p.Connected && p.MayVote()
		return p.Connected && e.seat.with(p.ID) || outsiders && votes && !p.Owes()
	})
}

// LastProbe returns the time on the latest heartbeat. Once Vouched exceeds it,
// a majority has answered one that was sent after this call.
func (e *Elector) LastProbe() cluster.Instant { return e.lastPing }

// self describes this node as its peers see it.
func (e *Elector) self() Node {
	c := e.host.Condition()
	s := &wire.Status{
		Cluster: c.Cluster, View: c.View, Promised: c.Promised, Applied: c.Applied,
		Fit:    c.CaughtUp && !c.Restoring && !c.DiskStalled && !e.leaving && !e.NeverVotes,
		Serves: c.Serves, Source: c.Source, NeverVotes: e.NeverVotes, Behind: c.Behind, Pace: c.Pace,
		SlowDisk: c.DiskSlow, SlowLog: e.load.SlowLog, Stalled: e.load.Stalled, Backlog: e.load.Backlog, SyncTime: e.load.SyncTime,
		Wish: e.wish, Settings: e.Settings, Size: e.Size, NamesOthers: e.NamesOthers,
		Knows: e.Knows, Offers: e.offeredRules(c.Applied),
		Links: make([]cluster.Member, 0, cluster.MaxVoters),
	}
	if e.seat.view != nil {
		s.Ballot = e.seat.view.Ballot
	}
	for p := range e.health.Peers {
		if e.health.Linked(p.ID) && p.MayVote() {
			s.Links = append(s.Links, p.Member)
		}
		if e.health.Linked(p.ID) && p.Status != nil && p.Source == e.Self.ID {
			s.Feeds = append(s.Feeds, p.Boot)
		}
		if e.health.Shuns(p.ID) {
			s.Shuns, s.ShunsFor = append(s.Shuns, p.ID), append(s.ShunsFor, p.ShunnedFor())
		}
	}
	return Node{e.Self, s}
}

func (e *Elector) onPing(from cluster.Member, epoch cluster.Epoch, ping *wire.Ping) {
	if ping.Status != nil {
		e.health.Heard(from.ID, ping.Status)
		e.noteSurrender(from.Voter, ping.Status)
		// A healthy view can wait for its next heartbeat to look at the news.
		e.changed = e.changed || !ping.Status.NeverVotes && (e.seat.phase != active || ping.Status.Backlog == wire.BacklogFull)
	} else if status := e.health.Peer(from.ID).Status; status != nil && status.Source != 0 && !e.seat.with(from.ID) {
		e.demand.prompt(e.now)
	}
	pong := &wire.Pong{SentAt: ping.SentAt, Clock: e.Clock.Read(time.Duration(e.now))}
	if v := e.seat.view; e.seat.phase == active && epoch == v.Epoch && v.Has(from) {
		pong.Vouches, pong.Grants = epoch, readlease.Allowed(v, ping.Asks)
	}
	if pong.Grants > 0 {
		e.granted.Grant(readlease.Lease{Holder: from.Voter, Epoch: epoch, Until: e.now.Add(pong.Grants)}, e.now)
	}
	e.host.Send(from.ID, pong)
}

func (e *Elector) onPong(from cluster.Member, pong *wire.Pong) {
	wasLinked := e.health.Linked(from.ID)
	e.health.Answered(from.ID, pong.SentAt)
	// A node that never votes has no part in plans, or in the members' common clock.
	if p := e.health.Peer(from.ID); p.Status != nil && p.NeverVotes {
		return
	}
	if !wasLinked && e.health.Linked(from.ID) {
		e.announce()
	}
	e.Clock.Observe(uint16(from.ID), time.Duration(pong.SentAt), time.Duration(e.now), pong.Clock)
	e.readLease.Answered(from, pong)
}

// Vouched returns the latest time at which this node is known to have been a
// member of the current view: when it sent a heartbeat that a majority answered.
func (e *Elector) Vouched() cluster.Instant { return e.readLease.Vouched() }

// ReadLeaseUntil returns a time before which no view without this node can serve.
func (e *Elector) ReadLeaseUntil() cluster.Instant { return e.readLease.Until() }

// ServingUntil returns how long the active view may be taken to work. TTLs do
// not run past it, since a silent member, a full backlog or a majority of slow logs
// holds up every renewal, and a stalled member those of its clients.
func (e *Elector) ServingUntil() cluster.Instant {
	if v := e.seat.view; v != nil && slices.ContainsFunc(v.Members, e.stalled) {
		return cluster.LongAgo
	}
	return e.health.Verdict().ServingUntil
}

func (e *Elector) stalled(m cluster.Member) bool {
	if m == e.Self {
		return false
	}
	p := e.health.Peer(m.ID)
	return p.Status != nil && p.Stalled
}

// FollowersLack reports whether a connected follower, silent or not, has yet to tell that it
// has applied a revision.
func (e *Elector) FollowersLack(r kv.Revision) bool {
	for p := range e.health.Peers {
		if p.Connected && p.Status != nil && p.Source != 0 && p.Applied < r {
			return true
		}
	}
	return false
}

// LongestTrip returns the longest round trip to a peer that could be in a view.
func (e *Elector) LongestTrip() time.Duration { return e.health.LongestTrip() }

// Backlog returns how far the slowest disk of the active view is behind.
func (e *Elector) Backlog() wire.Backlog { return e.health.Verdict().Backlog }

// Dispensable reports whether the linked nodes that can store a write are a majority
// without this one.
func (e *Elector) Dispensable() bool {
	return e.health.LogsKeepUp(e.seat.view.Roster, among(e.survey().peers))
}

// watchView ends a view, formed or not, that cannot make progress.
func (e *Elector) watchView() {
	for _, m := range e.seat.view.Members {
		if m == e.Self {
			continue
		}
		if reason, failed := e.health.Judge(m.ID, e.demand.waiting()); failed && e.betterWithout(m.ID, reason) {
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

// watchRivals stops waiting for a higher id that is overdue.
func (e *Elector) watchRivals() {
	for _, id := range e.bully.waitsFor() {
		if e.health.GiveUpOn(id) {
			e.bully.onCrash(id, e.now)
			e.announce()
		}
	}
}

// betterWithout reports whether a member's fault is worth an election. One that
// still works is dropped only if others can do better, or reads would stop too.
func (e *Elector) betterWithout(id cluster.NodeID, reason cluster.Reason) bool {
	if reason != cluster.DiskTrouble && !reason.Laggard() {
		return true
	}
	s := e.survey()
	if s.founding() {
		return reason == cluster.DiskTrouble
	}
	switch p := s.without(id).plan(allIDs); {
	case p == nil:
		return false
	case reason == cluster.DiskTrouble:
		return e.health.DisksKeepUp(p.roster, among(p.nodes))
	default:
		return reason == cluster.Overdue || !p.flawed() || e.soundWithoutLaggards(s)
	}
}

// soundWithoutLaggards reports whether a flawless view can be had without any member that
// lags. One at a time they may all stay, since each can object to those who would replace another.
func (e *Elector) soundWithoutLaggards(s *survey) bool {
	for _, m := range e.seat.view.Members {
		if m != e.Self && e.health.Lags(m.ID) {
			s = s.without(m.ID)
		}
	}
	p := s.plan(allIDs)
	return p != nil && !p.flawed()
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

// Trusted is Linked, and has the connected peers whose heartbeats are late too.
func (e *Elector) Trusted(yield func(Node) bool) {
	for p := range e.health.Peers {
		if e.Trusts(p.ID) && !yield(Node{p.Member, p.Status}) {
			return
		}
	}
}
