package cluster

import (
	"slices"
	"time"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
)

// Epoch numbers views. A later view has a higher epoch.
type Epoch uint64

// A Ballot names one proposal. Rivals may propose the same epoch, but at most
// one of them gathers the promises to install it.
type Ballot struct {
	Epoch       Epoch
	Coordinator NodeID
}

// Code lays the ballot out for package codec.
func (b *Ballot) Code(c *codec.Coder) {
	codec.Uint(c, &b.Epoch)
	codec.Uint(c, &b.Coordinator)
}

// A View is an agreed set of members, between which no message is lost. The
// zero View stands for none. Views are shared, and never changed in place.
type View struct {
	Ballot
	Cluster ID
	// Members are a majority of Roster, in id order. The last coordinates.
	Members []Member
	Roster  Roster
	Settings
	// Grace bounds every lease that a member grants in this view, and what is left
	// of earlier ones. A restarted node assumes that it granted one this long.
	Grace time.Duration
}

// Settings are what all members of a view must have in common.
type Settings struct {
	// Strategy names the lock algorithm.
	Strategy string
	// MaxDelay is the bound on message delay and skew that the
	// synchronized-clocks strategy waits out.
	MaxDelay time.Duration
	// ReadLease is how long a read lease runs where round trips are short. Zero turns
	// leases off.
	ReadLease time.Duration
}

// Code lays the settings out for package codec.
func (s *Settings) Code(c *codec.Coder) {
	codec.String(c, &s.Strategy)
	codec.Int(c, &s.MaxDelay)
	codec.Int(c, &s.ReadLease)
}

// Rank returns a node's place among the members, or -1 if it is not one.
func (v *View) Rank(id NodeID) int {
	for rank, m := range v.Members {
		if m.ID == id {
			return rank
		}
	}
	return -1
}

// Has reports whether this very run of a node is a member.
func (v *View) Has(m Member) bool { return slices.Contains(v.Members, m) }

// InView returns a test of whether some run of a voter is a member.
func InView(v *View) func(Voter) bool {
	return func(voter Voter) bool {
		return slices.ContainsFunc(v.Members, func(m Member) bool { return m.Voter == voter })
	}
}

// Majority reports whether the members that agree, given by rank, are a
// majority of the roster.
func (v *View) Majority(agrees func(rank int) bool) bool {
	return v.Roster.Majority(func(voter Voter) bool {
		rank := v.Rank(voter.ID)
		return rank >= 0 && v.Members[rank].Voter == voter && agrees(rank)
	})
}

// IDs returns the ids of the members.
func (v *View) IDs() []NodeID {
	ids := make([]NodeID, len(v.Members))
	for i, m := range v.Members {
		ids[i] = m.ID
	}
	return ids
}

// CodeView lays a view out for package codec.
func CodeView(c *codec.Coder, view **View) {
	if c.Decoding() {
		*view = new(View)
	}
	v := *view
	v.Ballot.Code(c)
	codec.Uint(c, &v.Cluster)
	for i := range codec.Len(c, &v.Members) {
		v.Members[i].Code(c)
	}
	v.Roster.Code(c)
	v.Settings.Code(c)
	codec.Int(c, &v.Grace)
}
