package catchup

import (
	"slices"

	"github.com/latchkey-kv/latchkey/election"
	"github.com/latchkey-kv/latchkey/internal/cluster"
)

// ahead returns the linked peer that has come farthest without this node, if any has.
// Nodes of one log epoch differ by little, which the next view evens out.
func (l *Learner) ahead() (best election.Node, ok bool) {
	epoch := l.disk.View().Epoch
	for n := range l.elector.Linked() {
		if n.Applied > l.disk.Applied() && (n.View.Epoch > epoch || epoch == 0) && (!ok || n.Applied > best.Applied) {
			best, ok = n, true
		}
	}
	return best, ok
}

// member returns a linked member of the latest view that serves without this node.
// It prefers those that can store a write. Among them it keeps to the present source, and
// else spreads followers by their ids.
func (l *Learner) member() (election.Node, bool) {
	latest := l.disk.View()
	for n := range l.elector.Linked() {
		if n.Serves && n.View.Epoch > latest.Epoch {
			latest = n.View
		}
	}
	var members []election.Node
	for n := range l.elector.Linked() {
		// A member of that view may be a moment late in saying that it serves.
		if latest != l.disk.View() && latest.Has(n.Member) && (n.ID == l.subscription.source || n.Serves && n.View.Epoch == latest.Epoch) {
			members = append(members, n)
		}
	}
	if len(members) == 0 {
		return election.Node{}, false
	}
	if storing := slices.DeleteFunc(slices.Clone(members), func(n election.Node) bool { return n.SlowLog }); len(storing) > 0 {
		members = storing
	}
	i := slices.IndexFunc(members, func(n election.Node) bool { return n.ID == l.subscription.source })
	if i < 0 {
		i = int(l.self.ID) % len(members)
	}
	return members[i], true
}

// bearsWithSource reports whether the source, though unlinked, is a member of the
// latest view and may only be busy with this node's writes.
func (l *Learner) bearsWithSource(latest *cluster.View, now cluster.Instant) bool {
	s := &l.subscription
	return l.install == nil && latest.Rank(s.source) >= 0 && now.Since(s.heardAt) < l.allowance
}

// choose returns the linked peer to subscribe to, if there is one.
func (l *Learner) choose() (election.Node, bool) {
	find := func(id cluster.NodeID) (election.Node, bool) {
		for n := range l.elector.Linked() {
			if n.ID == id {
				return n, true
			}
		}
		return election.Node{}, false
	}
	if l.install != nil {
		return find(l.install.Source)
	}
	if n, ok := l.member(); ok {
		return n, true
	}
	best, ok := l.ahead()
	// Peers that go on applying pass each other all the time.
	if present, linked := find(l.subscription.source); linked && (!ok || present.Applied > l.disk.Applied()) {
		return present, true
	}
	return best, ok
}
