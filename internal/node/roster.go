package node

import (
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/latchkey-kv/latchkey/election"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/replica"
)

// majorityGrace is how long a node may be without a view before it looks for a
// lost majority, and how often it looks. Links that merely broke are back by then.
const majorityGrace = time.Second

// A rosterLog tells the operator who joins and leaves the roster, and when a
// majority of it is lost and back. Only the loop uses it.
type rosterLog struct {
	log *slog.Logger
	// voters are those of the last view that was active, or found on the disk.
	voters []cluster.Voter
	// lostAt is when the last view ended, once that has been logged as a lost majority.
	lostAt time.Time
}

// served reports that the node takes requests again.
func (l *rosterLog) served() {
	if !l.lostAt.IsZero() {
		l.log.Info("the majority is back", "after", time.Since(l.lostAt).Round(time.Millisecond))
		l.lostAt = time.Time{}
	}
}

// activated takes each view that becomes active.
func (l *rosterLog) activated(view *cluster.View) {
	l.served()
	before, after := cluster.Roster{Voters: l.voters}, cluster.Roster{Voters: view.Roster.Voters}
	l.voters = after.Voters
	if len(before.Voters) == 0 {
		return // This node is new, so it has seen no change.
	}
	for _, v := range before.Voters {
		if _, held := after.Holder(v.ID); !held {
			l.log.Info(fmt.Sprintf("node %d has left the roster", v.ID), "roster", after.IDs())
		}
	}
	for _, v := range after.Voters {
		switch holder, held := before.Holder(v.ID); {
		case !held:
			l.log.Info(fmt.Sprintf("node %d has joined the roster", v.ID), "roster", after.IDs())
		case holder != v:
			l.log.Info(fmt.Sprintf("node %d has rejoined the roster with a new data directory", v.ID), "roster", after.IDs())
		}
	}
}

// checkMajority logs one error for each outage in which a voter reaches no
// majority. since is when its last view ended.
func (l *rosterLog) checkMajority(self cluster.Voter, report replica.Report, since time.Time) {
	roster := report.View.Roster
	if report.Active || report.Removed || !roster.Has(self) || !l.lostAt.IsZero() || time.Since(since) < majorityGrace {
		return
	}
	reached := func(v cluster.Voter) bool {
		return v == self || slices.ContainsFunc(report.Peers, func(p election.PeerReport) bool { return p.Linked && p.Voter == v })
	}
	if roster.Majority(reached) {
		return
	}
	l.lostAt = since
	missing := cluster.Roster{Voters: slices.DeleteFunc(slices.Clone(roster.Voters), reached)}
	l.log.Error("the majority is lost, so this node serves only stale reads; start the missing nodes, or mend the network to them",
		"roster", roster.IDs(), "missing", missing.IDs())
}

// watchMajority has a clock of its own, since a node that is alone sees no events.
func (n *Node) watchMajority() {
	for {
		select {
		case <-n.life.Done():
			return
		case <-time.After(majorityGrace):
		}
		if n.Ready() {
			continue
		}
		n.call(func() {
			if !n.leaving {
				n.rosterLog.checkMajority(n.self.Voter, n.replica.Report(), n.elections.since)
			}
		})
	}
}
