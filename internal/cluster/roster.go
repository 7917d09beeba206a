package cluster

import (
	"slices"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
)

const (
	// MaxVoters is the largest roster.
	MaxVoters = 9
	// MaxFollowers bounds the nodes that never vote, each of which links to every voter.
	MaxFollowers = 32
)

// A Roster lists the nodes that vote, in id order.
type Roster struct {
	Voters []Voter
	// Next is set while the roster changes. Such a roster is joint: a majority
	// then means a majority of Voters and a majority of Next.
	Next []Voter
}

// Joint reports whether the roster is changing.
func (r Roster) Joint() bool { return len(r.Next) > 0 }

// Has reports whether v votes, on either side of a change.
func (r Roster) Has(v Voter) bool {
	return slices.Contains(r.Voters, v) || slices.Contains(r.Next, v)
}

// Holder returns the voter that holds an id, if any does.
func (r Roster) Holder(id NodeID) (Voter, bool) {
	for _, v := range slices.Concat(r.Next, r.Voters) {
		if v.ID == id {
			return v, true
		}
	}
	return Voter{}, false
}

// Majority reports whether the voters that agree are a majority.
func (r Roster) Majority(agrees func(Voter) bool) bool {
	return majority(r.Voters, agrees) && (!r.Joint() || majority(r.Next, agrees))
}

func majority(voters []Voter, agrees func(Voter) bool) bool {
	votes := 0
	for _, v := range voters {
		if agrees(v) {
			votes++
		}
	}
	return votes > len(voters)/2
}

// IDs returns the ids of the voters, without those that a change would add.
func (r Roster) IDs() []NodeID {
	ids := make([]NodeID, len(r.Voters))
	for i, v := range r.Voters {
		ids[i] = v.ID
	}
	return ids
}

// Code lays the roster out for package codec.
func (r *Roster) Code(c *codec.Coder) {
	for i := range codec.Len(c, &r.Voters) {
		r.Voters[i].Code(c)
	}
	for i := range codec.Len(c, &r.Next) {
		r.Next[i].Code(c)
	}
}

// A Change adds one node to the roster, or removes one. The zero Change is none.
type Change struct {
	ID     NodeID
	Remove bool
}

// Code lays the change out for package codec.
func (ch *Change) Code(c *codec.Coder) {
	codec.Uint(c, &ch.ID)
	codec.Bool(c, &ch.Remove)
}
