// Package lease keeps both sides of read leases. A member that answers another's
// heartbeat vouches for it, and so grants it a lease. The sender holds the lease
// once a majority has. The next view has a member of that majority, learns of
// the grant from it, and does not serve before the lease is over.
package lease

import (
	"slices"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/wire"
)

// margin is the share of a lease that its holder does not use. It covers clocks
// whose rates differ by several times clock.MaxDrift.
const margin = 0.1

// A Grant is a lease, timed on the clock of the node that keeps the Grant.
type Grant struct {
	Holder cluster.Voter
	Epoch  cluster.Epoch
	Until  cluster.Instant
}

// A Ledger is the granter's side. It never takes a lease to end before its
// holder does, even across a restart.
type Ledger struct {
	// granted has the last lease that this node granted to each voter.
	granted     []Grant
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
		l.Grant(Grant{v, last.Epoch, now.Add(last.Grace)}, now)
	}
	return l
}

// Grant records a lease, before the answer that grants it is sent.
func (l *Ledger) Grant(g Grant, now cluster.Instant) {
	if i := slices.IndexFunc(l.granted, func(old Grant) bool { return old.Holder == g.Holder }); i >= 0 {
		l.granted[i] = Grant{g.Holder, g.Epoch, max(g.Until, l.granted[i].Until)}
		return
	}
	l.granted = append(slices.DeleteFunc(l.granted, func(old Grant) bool { return old.Until <= now }), g)
}

// Running lists the granted leases that may still run.
func (l *Ledger) Running(now cluster.Instant) (running []wire.Lease) {
	for _, g := range l.granted {
		if g.Until > now {
			running = append(running, wire.Lease{Holder: g.Holder, Epoch: g.Epoch, Left: g.Until.Since(now)})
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

// Over returns when each of these leases has run out or been surrendered.
func (l *Ledger) Over(grants []Grant) cluster.Instant {
	end := cluster.LongAgo
	for _, g := range grants {
		if s := l.surrendered[g.Holder.ID]; s.voter != g.Holder || s.through < g.Epoch {
			end = max(end, g.Until)
		}
	}
	return end
}

// A Holder is the holder's side, in one view. It counts a lease from when the
// heartbeat was sent, which is before any granter began to count.
type Holder struct {
	view *cluster.View
	// vouchedBy holds, by rank, when the latest heartbeat that each member has
	// vouched for was sent.
	vouchedBy []cluster.Instant
	// majority is the latest such time for a majority, and all for all.
	majority, all cluster.Instant
}

// None returns the Holder of a node that is in no active view.
func None() Holder {
	return Holder{view: new(cluster.View), majority: cluster.LongAgo, all: cluster.LongAgo}
}

// NewHolder returns the Holder of a member, which always vouches for itself.
func NewHolder(v *cluster.View, self cluster.Member) Holder {
	h := None()
	h.view, h.vouchedBy = v, slices.Repeat([]cluster.Instant{cluster.LongAgo}, len(v.Members))
	h.Vouch(self, v.Epoch, cluster.Never)
	return h
}

// Vouch notes an answer to a heartbeat. Only a member's, in this view, counts.
func (h *Holder) Vouch(by cluster.Member, epoch cluster.Epoch, sentAt cluster.Instant) {
	if epoch != h.view.Epoch || !h.view.Has(by) {
		return
	}
	h.vouchedBy[h.view.Rank(by.ID)] = sentAt
	h.all = slices.Min(h.vouchedBy)
	for _, t := range h.vouchedBy {
		if t > h.majority && h.view.Majority(func(rank int) bool { return h.vouchedBy[rank] >= t }) {
			h.majority = t
		}
	}
}

// ByMajority returns when the latest heartbeat that a majority vouched for was sent.
func (h *Holder) ByMajority() cluster.Instant { return h.majority }

// ByAll returns when the latest heartbeat that all vouched for was sent.
func (h *Holder) ByAll() cluster.Instant { return h.all }

// Until returns when the lease ends.
func (h *Holder) Until() cluster.Instant {
	return h.majority.Add(time.Duration(float64(h.view.Lease) * (1 - margin)))
}
