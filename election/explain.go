package election

import (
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
	case s.founding():
		return explainFounding(self, linked)
	case !held:
		return fmt.Sprintf("this node is not on the roster %v; admit it with `latchkey member add %d`", latest.Roster.IDs(), self.ID)
	case !latest.Roster.Majority(among(linked)):
		return explainMinority(latest.Roster, linked)
	case holder != self.Voter:
		return "this node has lost its data directory, and has no vote until the others have put it back on the roster"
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

func explainMinority(roster cluster.Roster, linked []Node) string {
	var missing, wiped []cluster.NodeID
	for _, v := range slices.Concat(roster.Voters, roster.Next) {
		switch {
		case among(linked)(v) || slices.Contains(missing, v.ID):
		case slices.ContainsFunc(linked, func(n Node) bool { return n.ID == v.ID }):
			wiped = append(wiped, v.ID)
		default:
			missing = append(missing, v.ID)
		}
	}
	text := fmt.Sprintf("no majority of the roster %v is in reach", roster.IDs())
	if len(wiped) > 0 {
		text += fmt.Sprintf("; nodes %v have lost their data directories and cannot vote", wiped)
	}
	if len(missing) == 0 {
		return text + "; restore a backup"
	}
	return fmt.Sprintf("%s; start nodes %v, or mend the network to them", text, missing)
}
