package election

import (
	"cmp"
	"math/bits"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/cluster/readlease"
)

// A survey is what the heartbeats tell at one moment. Plans are worked out from
// it alone, and change nothing.
type survey struct {
	self Node
	// peers are the linked nodes that this one trusts and that may vote. strangers
	// are those that it does not trust.
	peers, strangers []Node
	// clusterKnown is set if any node in reach knows of a cluster.
	clusterKnown bool
	// served is the last view that was active in this run, and over has some that ended.
	served cluster.Ballot
	over   []cluster.Ballot
}

func (e *Elector) survey() *survey {
	s := &survey{self: e.self(), served: e.seat.served.Ballot, over: e.seat.over}
	s.clusterKnown = s.self.Cluster != 0
	for p := range e.health.Peers {
		if !e.health.Linked(p.ID) {
			continue
		}
		s.clusterKnown = s.clusterKnown || p.Cluster != 0
		switch n := (Node{p.Member, p.Status}); {
		case foreign(s.self, n):
			s.strangers = append(s.strangers, n)
		case p.MayVote():
			s.peers = append(s.peers, n)
		}
	}
	return s
}

// without returns the survey as it would be if a peer were gone.
func (s *survey) without(id cluster.NodeID) *survey {
	rest := *s
	rest.peers = slices.DeleteFunc(slices.Clone(s.peers), func(n Node) bool { return n.ID == id })
	return &rest
}

// free reports whether a node is in no view, or in one that it is about to hear
// the end of.
func (s *survey) free(n Node) bool {
	return n.Ballot == cluster.Ballot{} || slices.Contains(s.over, n.Ballot)
}

// A plan is a view that this node could be a member of, as far as the
// heartbeats tell. The promises have the last word.
type plan struct {
	nodes []Node
	// basis is the latest view that any of the nodes has installed.
	basis  *cluster.View
	roster cluster.Roster
	// voters counts the nodes that are on roster.
	voters int
	// flaws counts the nodes that are shunned, or that are not on roster.
	flaws int
}

// flawed reports that the plan is for when there is no other majority.
func (p *plan) flawed() bool { return p.flaws > 0 }

// unrivalled reports that no other majority could form a view: the plan needs each
// of its nodes, and none of them has a link to another voter.
func (p *plan) unrivalled() bool {
	in := among(p.nodes)
	return !slices.ContainsFunc(p.nodes, func(n Node) bool {
		return p.basis.Roster.Majority(func(v cluster.Voter) bool { return v != n.Voter && in(v) }) ||
			slices.ContainsFunc(n.Links, func(m cluster.Member) bool { return p.basis.Roster.Has(m.Voter) && !in(m.Voter) })
	})
}

// reach says which peers a plan may include.
type reach bool

const (
	allIDs   reach = true
	lowerIDs reach = false
)

// maxCandidates bounds the search: a whole roster, and a few that would join it.
const maxCandidates = cluster.MaxVoters + 3

// plan returns the best fully linked set of free nodes that includes this one.
func (s *survey) plan(r reach) *plan {
	if !s.self.Fit {
		return nil
	}
	if s.founding() {
		return s.planFounding(r)
	}
	candidates := s.candidates(r)
	links := make([]uint, len(candidates))
	for i, a := range candidates {
		for j, b := range candidates {
			if i == j || mutual(a, b) {
				links[i] |= 1 << j
			}
		}
	}
	var best *plan
	own, nodes := uint(1)<<slices.Index(candidates, s.self), make([]Node, 0, len(candidates))
	// Counting down favours higher ids on a tie, and meets the whole set first.
	for set := uint(1)<<len(candidates) - 1; set > 0; set-- {
		if set&own == 0 || best != nil && !best.flawed() && bits.OnesCount(set) <= best.voters {
			continue
		}
		nodes = nodes[:0]
		for i, n := range candidates {
			if set&(1<<i) != 0 && links[i]&set == set {
				nodes = append(nodes, n)
			}
		}
		if len(nodes) < bits.OnesCount(set) {
			continue
		}
		if p, ok := s.draft(nodes); ok && p.beats(best) {
			p.nodes = slices.Clone(nodes)
			best = &p
		}
	}
	return best
}

func (p *plan) beats(other *plan) bool {
	if other == nil || p.flaws != other.flaws {
		return other == nil || p.flaws < other.flaws
	}
	return p.voters > other.voters
}

func mutual(a, b Node) bool {
	return slices.Contains(a.Links, b.Member) && slices.Contains(b.Links, a.Member)
}

func byID(a, b Node) int { return cmp.Compare(a.ID, b.ID) }

// candidates lists, in id order, this node and the peers that are free to join it.
func (s *survey) candidates(r reach) []Node {
	self, nodes := s.self, []Node{s.self}
	for _, n := range s.peers {
		if n.Fit && (s.free(n) || n.Ballot == self.Ballot) && (r == allIDs || n.ID < self.ID) {
			nodes = append(nodes, n)
		}
	}
	// A node that no roster, view or wish names cannot be in the next view.
	known := slices.Clone(nodes)
	nodes = slices.DeleteFunc(nodes, func(n Node) bool {
		return n != self && !slices.ContainsFunc(known, func(other Node) bool {
			_, held := other.View.Roster.Holder(n.ID)
			return held || other.View.Rank(n.ID) >= 0 || other.Wish.ID == n.ID
		})
	})
	nodes = nodes[:min(len(nodes), maxCandidates)]
	slices.SortFunc(nodes, byID)
	return nodes
}

// draft makes a plan of fully linked nodes, if they are enough for a view.
func (s *survey) draft(nodes []Node) (p plan, ok bool) {
	p.basis = slices.MaxFunc(nodes, func(a, b Node) int { return cmp.Compare(a.View.Epoch, b.View.Epoch) }).View
	if !p.basis.Roster.Majority(among(nodes)) {
		return p, false
	}
	p.roster = s.nextRoster(p.basis, nodes)
	for _, n := range nodes {
		switch {
		case p.roster.Has(n.Voter):
			p.voters++
		// A node that a change removes may be needed to finish that change.
		case p.basis.Roster.Has(n.Voter), cluster.InView(p.basis)(n.Voter):
			p.flaws++
		default:
			return p, false
		}
		if shunned(n, nodes) || !p.basis.Has(n.Member) && s.shunnedByMember(n, p.basis) {
			p.flaws++
		}
	}
	return p, true
}

func shunned(n Node, by []Node) bool {
	return slices.ContainsFunc(by, func(other Node) bool { return slices.Contains(other.Shuns, n.ID) })
}

// shunnedByMember keeps an outsider from getting in by leaving out a member that objects to it,
// unless another member objects to that one. An objection needs a link to have been measured on.
func (s *survey) shunnedByMember(outsider Node, v *cluster.View) bool {
	members := slices.DeleteFunc(append(slices.Clone(s.peers), s.self), func(n Node) bool { return !n.Fit || !v.Has(n.Member) })
	return slices.ContainsFunc(members, func(n Node) bool {
		return slices.Contains(n.Shuns, outsider.ID) && mutual(n, outsider) && !shunned(n, members)
	})
}

func among(nodes []Node) func(cluster.Voter) bool {
	return func(v cluster.Voter) bool {
		return slices.ContainsFunc(nodes, func(n Node) bool { return n.Voter == v })
	}
}

func (s *survey) founding() bool { return !s.clusterKnown }

// planFounding returns the first view, which needs all of the founders. If more
// nodes than that have started, the founders are those with the lowest ids.
func (s *survey) planFounding(r reach) *plan {
	self, nodes := s.self, append(slices.Clone(s.peers), s.self)
	// A lone node whose join list names others may be a member with a wiped disk.
	if len(nodes) < self.Size || self.Size == 1 && self.NamesOthers {
		return nil
	}
	slices.SortFunc(nodes, byID)
	nodes = nodes[:self.Size]
	if !slices.Contains(nodes, self) || r == lowerIDs && nodes[self.Size-1] != self {
		return nil
	}
	p := &plan{nodes: nodes, basis: self.View, voters: self.Size}
	for i, n := range nodes {
		if !n.Fit || !s.free(n) || n.Size != self.Size || slices.ContainsFunc(nodes[:i], func(other Node) bool { return !mutual(n, other) }) {
			return nil
		}
		p.roster.Voters = append(p.roster.Voters, n.Voter)
	}
	return p
}

// view returns the view to propose. Its epoch is above all that its members have
// promised, and the last of them coordinates. The first view draws the cluster's id.
func (p *plan) view(r *rand.Rand, roundTrip time.Duration) *cluster.View {
	v := &cluster.View{Cluster: p.basis.Cluster, Roster: p.roster, Settings: p.settings()}
	v.Grace = readlease.Bound(v.Settings, roundTrip)
	for v.Cluster == 0 {
		v.Cluster = cluster.ID(r.Uint64())
	}
	for _, n := range p.nodes {
		v.Members, v.Epoch, v.Coordinator = append(v.Members, n.Member), max(v.Epoch, n.Promised+1), n.ID
	}
	return v
}

// settings returns, field by field, what most of the nodes' configs name.
func (p *plan) settings() cluster.Settings {
	present := p.basis.Settings
	if p.basis.Epoch == 0 {
		present = p.nodes[len(p.nodes)-1].Settings
	}
	return cluster.Settings{
		Strategy:  plurality(p.nodes, present.Strategy, func(n Node) string { return n.Settings.Strategy }),
		MaxDelay:  plurality(p.nodes, present.MaxDelay, func(n Node) time.Duration { return n.Settings.MaxDelay }),
		ReadLease: plurality(p.nodes, present.ReadLease, func(n Node) time.Duration { return n.Settings.ReadLease }),
	}
}

// plurality returns the choice with the most votes, or present on a tie.
func plurality[T comparable](nodes []Node, present T, vote func(Node) T) T {
	winner, most := present, 0
	for i, n := range nodes {
		votes := 0
		for _, later := range nodes[i:] {
			if vote(later) == vote(n) {
				votes++
			}
		}
		switch {
		case votes > most:
			winner, most = vote(n), votes
		case votes == most:
			winner = present
		}
	}
	return winner
}
