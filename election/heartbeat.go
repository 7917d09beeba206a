package election

import (
	"slices"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/wire"
)

const (
	heartbeatInterval = 50 * time.Millisecond
	// linkTimeout is how long a link counts after a heartbeat has crossed it.
	linkTimeout = 300 * time.Millisecond
	// progressTimeout ends a view with a silent member that serf does not report.
	// Lowering it shortens that pause, and lets a busy machine pass for a dead one.
	progressTimeout = 750 * time.Millisecond
)

type heartbeat struct {
	next cluster.Instant
	// due is set when the peers should hear of a change before next.
	due bool
	// sent is the SentAt of the latest heartbeat.
	sent cluster.Instant
	// blameAfter is the earliest time at which silence counts against a peer.
	blameAfter cluster.Instant
	// disksLag is set if the members whose disks keep up are no majority.
	disksLag bool
}

// announce tells the peers of a change, at the next Settle.
func (e *Elector) announce() { e.heartbeat.due, e.changed = true, true }

func (e *Elector) beat() {
	e.heartbeat.due, e.heartbeat.next = false, e.now.Add(heartbeatInterval)
	ping := e.newPing(e.self().Status)
	e.heartbeat.disksLag = e.view != nil && !e.view.Majority(func(rank int) bool {
		if m := e.view.Members[rank]; m != e.Self {
			return !e.peer(m.ID).SlowDisk
		}
		return !ping.Status.SlowDisk
	})
	for _, p := range e.peers {
		if p.connected {
			e.host.Send(p.ID, ping)
		}
	}
}

func (e *Elector) newPing(status *wire.Status) *wire.Ping {
	e.heartbeat.sent = max(e.now, e.heartbeat.sent+1)
	return &wire.Ping{SentAt: e.heartbeat.sent, Status: status}
}

// self describes this node as its peers see it.
func (e *Elector) self() Node {
	c := e.host.Condition()
	s := &wire.Status{
		Cluster: c.Cluster, View: c.View, Promised: c.Promised, Applied: c.Applied,
		Fit:      c.CaughtUp && !c.Restoring && !c.DiskStalled && !e.leaving,
		SlowDisk: c.DiskSlow, Wish: e.wish, Settings: e.Settings, Size: e.Size, NamesOthers: e.NamesOthers,
		Links: make([]cluster.Member, 0, len(e.peers)),
	}
	if e.view != nil {
		s.Ballot = e.view.Ballot
	}
	for _, p := range e.peers {
		if e.linked(p) {
			s.Links = append(s.Links, p.Member)
		}
		if e.now < p.shunnedTill {
			s.Shuns = append(s.Shuns, p.ID)
		}
	}
	return Node{e.Self, s}
}

func (e *Elector) onPing(p *peer, epoch cluster.Epoch, ping *wire.Ping) {
	if ping.Status != nil {
		p.Status = ping.Status
		p.surrender.noteStatus(p.Node)
		// A healthy view can wait for its next heartbeat to look at the news.
		e.changed = e.changed || e.phase != active
	}
	pong := &wire.Pong{SentAt: ping.SentAt, Clock: e.Clock.Read(time.Duration(e.now))}
	if e.phase == active && epoch == e.view.Epoch && e.view.Has(p.Member) {
		pong.Vouches = epoch
		e.grant(p.Voter, epoch, e.view.Lease)
	}
	e.host.Send(p.ID, pong)
}

func (e *Elector) onPong(p *peer, pong *wire.Pong) {
	wasLinked := e.linked(p)
	p.answered, p.roundTrip, p.suspected = pong.SentAt, e.now.Since(pong.SentAt), false
	if !wasLinked && e.linked(p) {
		e.announce()
	}
	e.Clock.Observe(uint16(p.ID), time.Duration(pong.SentAt), time.Duration(e.now), pong.Clock)
	if e.phase == active && pong.Vouches == e.view.Epoch && e.view.Has(p.Member) {
		e.vouch(e.view.Rank(p.ID), pong.SentAt)
	}
}

// watchView ends a view, formed or not, that cannot make progress.
func (e *Elector) watchView() {
	if e.view == nil || e.now < e.heartbeat.blameAfter {
		return
	}
	for _, m := range e.view.Members {
		if m == e.Self {
			continue
		}
		switch p := e.peer(m.ID); {
		case p.suspected && e.now.Since(p.answered) > e.stretch(linkTimeout):
			e.End(cluster.Cause{Reason: cluster.GossipFailure, Node: m.ID})
			return
		case e.now.Since(max(p.answered, e.since)) > e.stretch(progressTimeout):
			e.End(cluster.Cause{Reason: cluster.NoProgress, Node: m.ID})
			return
		case p.SlowDisk && !p.Fit && e.betterDisks():
			e.End(cluster.Cause{Reason: cluster.DiskTrouble, Node: m.ID})
			return
		}
	}
	if e.phase != active && e.now >= e.giveUpAt {
		e.End(cluster.Cause{Reason: cluster.Timeout, Node: e.laggard()})
	}
}

// betterDisks reports whether nodes whose disks keep up could form a view. If
// not, dropping a member for its disk would only stop the reads as well.
func (e *Elector) betterDisks() bool {
	p := e.plan(allIDs)
	return p != nil && p.roster.Majority(among(slices.DeleteFunc(p.nodes, func(n Node) bool { return n.SlowDisk })))
}

// Dispensable reports whether the linked nodes whose disks keep up are a majority
// without this one.
func (e *Elector) Dispensable() bool {
	return e.view.Roster.Majority(among(slices.DeleteFunc(slices.Collect(e.Linked()), func(n Node) bool { return n.SlowDisk })))
}

// ServingUntil returns how long the active view may be taken to work. TTLs do
// not run past it, since a silent member, or a majority of slow disks, holds up
// every renewal.
func (e *Elector) ServingUntil() cluster.Instant {
	if e.phase != active || e.heartbeat.disksLag {
		return cluster.LongAgo
	}
	return e.leases.allVouched.Add(linkTimeout)
}
