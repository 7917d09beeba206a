package election

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/latchkey-kv/latchkey/internal/cluster"
)

// nextRoster returns the roster to propose for nodes that are a majority of the
// basis. They are a majority of the result too.
func (s *survey) nextRoster(basis *cluster.View, nodes []Node) cluster.Roster {
	roster := basis.Roster
	if roster.Joint() {
		// A joint view that was active is on the disks of a majority of the old roster,
		// which can then no longer elect a view alone. Until then both rosters count.
		if s.served == basis.Ballot {
			return cluster.Roster{Voters: roster.Next}
		}
		return roster
	}
	for _, n := range nodes {
		// A node that has lost its directory takes its own former place.
		if holder, held := roster.Holder(n.ID); held && holder != n.Voter {
			return cluster.Roster{Voters: roster.Voters, Next: with(without(roster.Voters, n.ID), n.Voter)}
		}
	}
	for _, n := range nodes {
		if n.Wish.ID != 0 && !Fulfils(roster, n.Wish) {
			if joint, err := change(roster, n.Wish, nodes); err == nil {
				return joint
			}
		}
	}
	return roster
}

// Fulfils reports whether a roster is what a change asks for.
func Fulfils(roster cluster.Roster, c cluster.Change) bool {
	_, held := roster.Holder(c.ID)
	return !roster.Joint() && held != c.Remove
}

// change returns the joint roster that begins a change, if nodes can carry it out.
func change(roster cluster.Roster, c cluster.Change, nodes []Node) (joint cluster.Roster, err error) {
	joint.Voters = roster.Voters
	if c.Remove {
		joint.Next = without(roster.Voters, c.ID)
		switch {
		case len(joint.Next) == 0:
			return joint, fmt.Errorf("node %d is the last one on the roster; add another first", c.ID)
		case !joint.Majority(among(nodes)):
			return joint, fmt.Errorf("without node %d, the nodes that are up would be no majority of the other %d; "+
				"start the nodes that are down, or remove them first", c.ID, len(joint.Next))
		}
		return joint, nil
	}
	newcomer := slices.IndexFunc(nodes, func(n Node) bool { return n.ID == c.ID })
	loner := slices.IndexFunc(nodes, func(n Node) bool { return !n.NamesOthers })
	switch {
	case len(roster.Voters) >= cluster.MaxVoters:
		return joint, fmt.Errorf("the roster has %d nodes, which is the most; remove one first", cluster.MaxVoters)
	case newcomer < 0:
		return joint, fmt.Errorf("node %d is %w; start it with a cluster.join that names this cluster, and see its status", c.ID, ErrAbsent)
	case loner >= 0:
		return joint, fmt.Errorf("the cluster.join of node %d names no other node, so after losing its directory it would found "+
			"a second cluster; list the other nodes there and restart it", nodes[loner].ID)
	}
	joint.Next = with(roster.Voters, nodes[newcomer].Voter)
	return joint, nil
}

// ErrAbsent refuses to add a node that cannot vote yet. It may in a moment.
var ErrAbsent = errors.New("not running, not linked to every member, or not caught up")

func with(voters []cluster.Voter, v cluster.Voter) []cluster.Voter {
	return slices.SortedFunc(slices.Values(append(slices.Clone(voters), v)), func(a, b cluster.Voter) int { return cmp.Compare(a.ID, b.ID) })
}

func without(voters []cluster.Voter, id cluster.NodeID) []cluster.Voter {
	return slices.DeleteFunc(slices.Clone(voters), func(v cluster.Voter) bool { return v.ID == id })
}

// Vet says why the active view cannot make a change, if it cannot.
func (e *Elector) Vet(c cluster.Change) error {
	nodes := []Node{e.self()}
	var newcomer []Node
	for n := range e.Linked() {
		switch {
		case e.seat.view.Has(n.Member):
			nodes = append(nodes, n)
		case n.ID == c.ID && n.NeverVotes && !c.Remove:
			return fmt.Errorf("node %d is a follower, which needs no place on the roster; to have it vote, change its node.role and restart it", n.ID)
		case n.ID == c.ID && n.Fit:
			newcomer = []Node{n}
		}
	}
	if len(newcomer) > 0 && !slices.ContainsFunc(nodes, func(n Node) bool { return !mutual(n, newcomer[0]) }) {
		nodes = append(nodes, newcomer...)
	}
	_, err := change(e.seat.view.Roster, c, nodes)
	return err
}

// Wish asks whoever proposes next for a change of roster. The zero Change
// withdraws the wish.
func (e *Elector) Wish(c cluster.Change) {
	if e.wish != c {
		e.wish = c
		e.announce()
	}
}

// latestView returns the latest view that this node or a linked peer has installed.
func (e *Elector) latestView() *cluster.View {
	latest := e.host.Condition().View
	for n := range e.Linked() {
		if n.View.Epoch > latest.Epoch {
			latest = n.View
		}
	}
	return latest
}

// Removed reports whether this node has been taken off the roster.
func (e *Elector) Removed() bool {
	own, latest := e.host.Condition().View, e.latestView()
	newcomer := own.Epoch == 0 || own.Roster.Joint() && !slices.Contains(own.Roster.Voters, e.Self.Voter)
	_, held := latest.Roster.Holder(e.Self.ID)
	return !newcomer && !held && latest.Rank(e.Self.ID) < 0
}
