package election

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
)

// A PeerReport describes a peer for an operator.
type PeerReport struct {
	Node
	Linked, Shunned bool
	RoundTrip       time.Duration
}

// Peers describes the peers that have been heard from, in id order.
func (e *Elector) Peers() (reports []PeerReport) {
	for p := range e.health.Peers {
		if p.Status != nil {
			reports = append(reports, PeerReport{Node{p.Member, p.Status}, e.health.Linked(p.ID), e.health.Shuns(p.ID), p.RoundTrip})
		}
	}
	return reports
}

// Patience returns how long after a majority a member may answer, while a request waits.
func (e *Elector) Patience() time.Duration { return e.health.Patience() }

// Laggards lists, in id order, the nodes that run but are kept out of the view for
// being slow, with the reason for each. This node may be one. It takes the word of
// the members in its reach, so all nodes tell the same.
func (e *Elector) Laggards() (laggards []cluster.Cause) {
	note := func(id cluster.NodeID, reason cluster.Reason) {
		running := id == e.Self.ID && e.seat.phase != active || id != e.Self.ID && e.health.Runs(id) && !e.seat.with(id)
		if running && reason.Laggard() && !slices.ContainsFunc(laggards, func(c cluster.Cause) bool { return c.Node == id }) {
			laggards = append(laggards, cluster.Cause{Reason: reason, Node: id})
		}
	}
	for p := range e.health.Peers {
		if e.seat.phase == active && e.health.Shuns(p.ID) {
			note(p.ID, p.ShunnedFor())
		}
	}
	for p := range e.health.Peers {
		if p.Status != nil && p.Serves && len(p.Shuns) > 0 && e.Trusts(p.ID) {
			for i, id := range p.Shuns {
				note(id, p.ShunsFor[i])
			}
		}
	}
	slices.SortFunc(laggards, func(a, b cluster.Cause) int { return cmp.Compare(a.Node, b.Node) })
	return laggards
}

// noteLaggards tells the host of each laggard and reason once in a view.
func (e *Elector) noteLaggards() {
	for _, cause := range e.Laggards() {
		if !slices.Contains(e.laggards, cause) {
			e.laggards = append(e.laggards, cause)
			e.host.Notify(Event{Step: Sidelined, Cause: cause, View: e.latestView()})
		}
	}
}

// Explain says why this node is in no active view, and what would help.
func (e *Elector) Explain() string {
	c, s, latest := e.host.Condition(), e.survey(), e.latestView()
	self, linked := s.self, append(s.peers, s.self)
	holder, held := latest.Roster.Holder(self.ID)
	switch {
	case e.leaving:
		return "this node is shutting down"
	case e.Forming():
		return fmt.Sprintf("view %d is forming, because %s", e.seat.view.Epoch, e.seat.last.Cause)
	case c.DiskStalled:
		return "this node's disk is failing or stalled"
	case self.Cluster == 0 && len(s.strangers) > 0:
		p := s.strangers[0]
		return fmt.Sprintf("this node holds a restored backup, but node %d belongs to cluster %s; "+
			"stop the old cluster's nodes, or empty this node's directory to join them", p.ID, p.Cluster)
	case e.Removed():
		return "this node has been removed from the cluster; to add it again, empty its data directory first"
	case c.Restoring:
		return "this node is copying a snapshot from another node"
	case !c.CaughtUp:
		return "this node is catching up"
	case e.NeverVotes:
		return "this node is a follower, and reaches no member that serves; check the other nodes, and cluster.join"
	case s.founding():
		return explainFounding(self, linked)
	case !held:
		return fmt.Sprintf("this node is not on the roster %v; admit it with `latchkey member add %d`", latest.Roster.IDs(), self.ID)
	case !latest.Roster.Majority(among(linked)):
		return e.explainMinority(latest.Roster, linked)
	case holder != self.Voter:
		return "this node has lost its data directory, and has no vote until the others have put it back on the roster"
	}
	for _, cause := range e.Laggards() {
		if cause.Node == self.ID {
			return fmt.Sprintf("this node is kept out of the view, because %s", cause)
		}
	}
	for _, m := range latest.Members {
		if m.ID != self.ID && !e.health.Linked(m.ID) {
			return fmt.Sprintf("this node has no working link to node %d; check that node and the network between them", m.ID)
		}
	}
	return fmt.Sprintf("an election is due, because %s", e.seat.last.Cause)
}

func explainFounding(self Node, linked []Node) string {
	if self.Size == 1 && self.NamesOthers {
		return "cluster.join names other nodes, and none that has a cluster answers; " +
			"start them, or to found a cluster set cluster.size to the number of its nodes"
	}
	for _, n := range linked {
		if n.Size != self.Size {
			return fmt.Sprintf("cluster.size is %d here and %d on node %d; make them equal", self.Size, n.Size, n.ID)
		}
	}
	return fmt.Sprintf("founding the cluster takes all %d nodes of cluster.size, fully linked, and this node reaches %d; "+
		"start the others, and check cluster.join", self.Size, len(linked))
}

func (e *Elector) explainMinority(roster cluster.Roster, linked []Node) string {
	var missing, silent, wiped []cluster.NodeID
	for _, v := range slices.Concat(roster.Voters, roster.Next) {
		switch {
		case among(linked)(v) || slices.Contains(slices.Concat(missing, silent), v.ID):
		case slices.ContainsFunc(linked, func(n Node) bool { return n.ID == v.ID }):
			wiped = append(wiped, v.ID)
		case e.health.Peer(v.ID).Connected && !e.health.Linked(v.ID):
			silent = append(silent, v.ID)
		default:
			missing = append(missing, v.ID)
		}
	}
	text := fmt.Sprintf("no majority of the roster %v is in reach", roster.IDs())
	if len(wiped) > 0 {
		text += fmt.Sprintf("; nodes %v have lost their data directories and cannot vote", wiped)
	}
	if len(silent) > 0 {
		text += fmt.Sprintf("; nodes %v are connected and do not answer, so check their load and the network to them", silent)
	}
	if len(missing) > 0 {
		text += fmt.Sprintf("; start nodes %v, or mend the network to them", missing)
	}
	if len(missing)+len(silent) == 0 {
		text += "; restore a backup"
	}
	return text
}
