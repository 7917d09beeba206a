// Package readlease keeps both sides of read leases. A node that serves reads asks for
// one in its heartbeats. A member that answers records the grant first, and says so
// in the answer. The asker holds the lease once a majority has granted it. The next
// view has a member of that majority, learns of the grant from it, and does not serve
// before the lease is over.
package readlease

import (
	"slices"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/wire"
)

// margin is the share of a lease that its holder does not use. It covers clocks
// whose rates differ by several times clock.MaxDrift.
const margin = 0.1

const (
	// A lease spans tripsPerLease round trips, so that the next is there before it ends.
	tripsPerLease = 3
	// minBound leaves room for jitter. A restart takes about as long, so assuming
	// such a grant after one seldom delays a view. maxBound is for far nodes.
	minBound = 200 * time.Millisecond
	maxBound = 2 * time.Second
)

// Bound returns the longest lease to allow in a new view, given the longest round
// trip between its members.
func Bound(s cluster.Settings, roundTrip time.Duration) time.Duration {
	if s.ReadLease == 0 {
		return 0
	}
	return max(s.ReadLease, min(max((tripsPerLease+1)*roundTrip, minBound), maxBound))
}

// Length returns the lease to ask for, given the round trip to a majority and the
// jitter on it.
func Length(v *cluster.View, roundTrip, jitter time.Duration) time.Duration {
	return Allowed(v, max(v.ReadLease, tripsPerLease*roundTrip+jitter))
}

// Allowed returns how much of a lease a view lets its members grant.
func Allowed(v *cluster.View, asked time.Duration) time.Duration {
	if v.ReadLease == 0 {
		return 0
	}
	return min(asked, v.Grace)
}

// A Lease is timed on the clock of the node that keeps it.
type Lease struct {
	Holder cluster.Voter
	Epoch  cluster.Epoch
	Until  cluster.Instant
}

// A Ledger is the granter's side. It never takes a lease to end before its
// holder does, even across a restart.
type Ledger struct {
	// granted has the last lease that this node granted to each voter.
	granted     []Lease
	surrendered map[cluster.NodeID]surrender
}

// A surrender says that a voter is out of all views up to an epoch. No node
// returns to a view, so it will not use their leases again.
type surrender struct {
	voter   cluster.Voter
	through cluster.Epoch
}

// NewLedger returns the ledger of a node that has just started. It has forgotten
// its grants, so it assumes the longest that its last view allows, to everyone.
func NewLedger(last *cluster.View, now cluster.Instant) *Ledger {
	l := &Ledger{surrendered: make(map[cluster.NodeID]surrender)}
	for _, v := range slices.Concat(last.Roster.Voters, last.Roster.Next) {
		l.Grant(Lease{v, last.Epoch, now.Add(last.Grace)}, now)
	}
	return l
}

// Grant records a lease, before the answer that grants it is sent.
func (l *Ledger) Grant(g Lease, now cluster.Instant) {
	if i := slices.IndexFunc(l.granted, func(old Lease) bool { return old.Holder == g.Holder }); i >= 0 {
		l.granted[i] = Lease{g.Holder, g.Epoch, max(g.Until, l.granted[i].Until)}
		return
	}
	l.granted = append(slices.DeleteFunc(l.granted, func(old Lease) bool { return old.Until <= now }), g)
}

// Running lists the granted leases that may still run.
func (l *Ledger) Running(now cluster.Instant) (running []wire.ReadLease) {
	for _, g := range l.granted {
		if g.Until > now && !l.givenUp(g) {
			running = append(running, wire.ReadLease{Holder: g.Holder, Epoch: g.Epoch, Left: g.Until.Since(now)})
		}
	}
	return running
}

// Surrender notes that a voter has left all views up to an epoch.
func (l *Ledger) Surrender(v cluster.Voter, through cluster.Epoch) {
	if s := l.surrendered[v.ID]; s.voter != v || s.through < through {
		l.surrendered[v.ID] = surrender{v, through}
	}
}

// Heard notes which views a voter's status shows it to have left: all before the
// last that it installed, and that one too unless it is still in it.
func (l *Ledger) Heard(v cluster.Voter, status *wire.Status) {
	if installed := status.View.Epoch; status.Ballot.Epoch != installed {
		l.Surrender(v, installed)
	} else if installed > 0 {
		l.Surrender(v, installed-1)
	}
}

func (l *Ledger) givenUp(g Lease) bool {
	s := l.surrendered[g.Holder.ID]
	return s.voter == g.Holder && s.through >= g.Epoch
}

// Over returns when each of these leases has run out or been surrendered.
func (l *Ledger) Over(grants []Lease) cluster.Instant {
	end := cluster.LongAgo
	for _, g := range grants {
		if !l.givenUp(g) {
			end = max(end, g.Until)
		}
	}
	return end
}

// A Holder is the holder's side, in one view. It counts a lease from when the
// heartbeat was sent, which is before any granter began to count.
type Holder struct {
	view *cluster.View
	// vouched has when the latest heartbeat that each member vouched for was sent,
	// and granted when each member's grant ends.
	vouched, granted tally
	// departs is set if the view's change of roster removes this node.
	departs bool
}

// A tally has a time for each member, and the latest that a majority has reached.
type tally struct {
	byRank   []cluster.Instant
	majority cluster.Instant
}

func newTally(members int) tally {
	return tally{slices.Repeat([]cluster.Instant{cluster.LongAgo}, members), cluster.LongAgo}
}

func (t *tally) raise(v *cluster.View, rank int, to cluster.Instant) {
	t.byRank[rank] = max(t.byRank[rank], to)
	for _, at := range t.byRank {
		if at > t.majority && v.Majority(func(rank int) bool { return t.byRank[rank] >= at }) {
			t.majority = at
		}
	}
}

// None returns the Holder of a node that is in no active view.
func None() Holder {
	return Holder{view: new(cluster.View), vouched: newTally(0), granted: newTally(0)}
}

// NewHolder returns the Holder of a member. It needs no grant of its own, since it
// drops its lease before it promises another view. One that is leaving the roster
// takes no lease: a granter that restarted in the next view would not assume it.
func NewHolder(v *cluster.View, self cluster.Member) Holder {
	h := Holder{view: v, vouched: newTally(len(v.Members)), granted: newTally(len(v.Members))}
	h.departs = v.Roster.Joint() && !slices.Contains(v.Roster.Next, self.Voter)
	h.vouched.raise(v, v.Rank(self.ID), cluster.Never)
	h.granted.raise(v, v.Rank(self.ID), cluster.Never)
	return h
}

// Answered notes an answer to a heartbeat. Only a member's, in this view, counts.
func (h *Holder) Answered(by cluster.Member, pong *wire.Pong) {
	if pong.Vouches != h.view.Epoch || !h.view.Has(by) {
		return
	}
	rank := h.view.Rank(by.ID)
	h.vouched.raise(h.view, rank, pong.SentAt)
	if length := pong.Grants; length > 0 && !h.departs {
		h.granted.raise(h.view, rank, pong.SentAt.Add(time.Duration(float64(length)*(1-margin))))
	}
}

// Vouched returns when the latest heartbeat that a majority vouched for was sent.
func (h *Holder) Vouched() cluster.Instant { return h.vouched.majority }

// Until returns when the lease ends.
func (h *Holder) Until() cluster.Instant { return h.granted.majority }
