package election

import (
	"fmt"
	"slices"

	"github.com/latchkey-kv/latchkey/internal/cluster"
)

// Explain says why this node is in no active view, and what would help.
func (e *Elector) Explain() string {
	c, self, latest := e.host.Condition(), e.self(), e.latestView()
	linked := append(slices.Collect(e.Linked()), self)
	holder, held := latest.Roster.Holder(self.ID)
	stranger := slices.IndexFunc(e.peers, func(p *peer) bool { return e.linked(p) && foreign(self, p.Node) })
	switch {
	case e.leaving:
		return "this node is shutting down"
	case e.Forming():
		return fmt.Sprintf("view %d is forming, because %s", e.view.Epoch, e.last.Cause)
	case c.DiskStalled:
		return "this node's disk is failing or stalled"
	case self.Cluster == 0 && stranger >= 0:
		p := e.peers[stranger]
		return fmt.Sprintf("this node holds a restored backup, but node %d belongs to cluster %s; "+
			"stop the old cluster's nodes, or empty this node's directory to join them", p.ID, p.Cluster)
	case e.Removed():
		return "this node has been removed from the cluster; to add it again, empty its data directory first"
	case c.Restoring:
		return "this node is copying a snapshot from another node"
	case !c.CaughtUp:
		return "this node is catching up"
	case e.founding(self):
		return e.explainFounding(linked)
	case !held:
		return fmt.Sprintf("this node is not on the roster %v; admit it with `latchkey member add %d`", latest.Roster.IDs(), self.ID)
	case !latest.Roster.Majority(among(linked)):
		return explainMinority(latest.Roster, linked)
	case holder != self.Voter:
		return "this node has lost its data directory, and has no vote until the others have put it back on the roster"
	}
	for _, m := range latest.Members {
		if m.ID != self.ID && !e.linked(e.peer(m.ID)) {
			return fmt.Sprintf("this node has no working link to node %d; check that node and the network between them", m.ID)
		}
	}
	return fmt.Sprintf("an election is due, because %s", e.last.Cause)
}

func (e *Elector) explainFounding(linked []Node) string {
	if e.Size == 1 && e.NamesOthers {
		return "cluster.join names other nodes, and none that has a cluster answers; " +
			"start them, or to found a cluster set cluster.size to the number of its nodes"
	}
	for _, n := range linked {
		if n.Size != e.Size {
			return fmt.Sprintf("cluster.size is %d here and %d on node %d; make them equal", e.Size, n.Size, n.ID)
		}
	}
	return fmt.Sprintf("founding the cluster takes all %d nodes of cluster.size, fully linked, and this node reaches %d; "+
		"start the others, and check cluster.join", e.Size, len(linked))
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
