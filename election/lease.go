package election

import (
	"slices"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/wire"
)

// leaseMargin is the share of a lease that its holder does not use. It covers
// clocks whose rates differ by several times clock.MaxDrift.
const leaseMargin = 0.1

type leases struct {
	// granted has the last lease that this node helped each voter to.
	granted []grant
	// vouchedBy holds, by rank, when the latest heartbeat that each member has
	// answered in the active view was sent.
	vouchedBy []cluster.Instant
	// vouched is the latest such time for a majority, and allVouched for all.
	vouched, allVouched cluster.Instant
}

// A grant is a lease on the clock of the node that keeps it.
type grant struct {
	holder cluster.Voter
	epoch  cluster.Epoch
	until  cluster.Instant
}

func (e *Elector) grant(holder cluster.Voter, epoch cluster.Epoch, length time.Duration) {
	granted := e.leases.granted
	i := slices.IndexFunc(granted, func(g grant) bool { return g.holder == holder })
	if i < 0 {
		granted = slices.DeleteFunc(granted, func(g grant) bool { return g.until <= e.now })
		e.leases.granted = append(granted, grant{holder, epoch, e.now.Add(length)})
		return
	}
	granted[i].epoch, granted[i].until = epoch, max(granted[i].until, e.now.Add(length))
}

// assumeGrants stands in for the grants that a restart has forgotten.
func (e *Elector) assumeGrants(last *cluster.View) {
	for _, v := range slices.Concat(last.Roster.Voters, last.Roster.Next) {
		e.grant(v, last.Epoch, last.Grace)
	}
}

// runningLeases lists the granted leases that may still run.
func (e *Elector) runningLeases() (running []wire.Lease) {
	for _, g := range e.leases.granted {
		if g.until > e.now {
			running = append(running, wire.Lease{Holder: g.holder, Epoch: g.epoch, Left: g.until.Since(e.now)})
		}
	}
	return running
}

// A surrender says that a voter is out of all views up to an epoch. No node
// returns to a view, so it will not use their leases again.
type surrender struct {
	voter   cluster.Voter
	through cluster.Epoch
}

func (s *surrender) note(v cluster.Voter, through cluster.Epoch) {
	if s.voter != v || s.through < through {
		*s = surrender{v, through}
	}
}

func (s *surrender) noteStatus(n Node) {
	if installed := n.View.Epoch; n.Ballot.Epoch != installed {
		s.note(n.Voter, installed)
	} else if installed > 0 {
		s.note(n.Voter, installed-1)
	}
}

func (e *Elector) surrendered(g grant) bool {
	s := e.peer(g.holder.ID).surrender
	return s.voter == g.holder && s.through >= g.epoch
}

func (e *Elector) resetVouches() {
	e.leases.vouchedBy = slices.Repeat([]cluster.Instant{cluster.LongAgo}, len(e.view.Members))
	e.leases.vouched = cluster.LongAgo
	e.vouch(e.view.Rank(e.Self.ID), cluster.Never)
}

func (e *Elector) vouch(rank int, sentAt cluster.Instant) {
	l := &e.leases
	l.vouchedBy[rank] = sentAt
	l.allVouched = slices.Min(l.vouchedBy)
	for _, t := range l.vouchedBy {
		if t > l.vouched && e.view.Majority(func(rank int) bool { return l.vouchedBy[rank] >= t }) {
			l.vouched = t
		}
	}
}

// Vouched returns the latest time at which this node is known to have been a
// member of the current view: when it sent a heartbeat that a majority answered.
func (e *Elector) Vouched() cluster.Instant {
	if e.phase != active {
		return cluster.LongAgo
	}
	return e.leases.vouched
}

// LeaseUntil returns a time before which no view without this node can serve.
func (e *Elector) LeaseUntil() cluster.Instant {
	if e.phase != active {
		return cluster.LongAgo
	}
	return e.leases.vouched.Add(time.Duration(float64(e.view.Lease) * (1 - leaseMargin)))
}

// LastProbe returns the time on the latest heartbeat. Once Vouched exceeds it,
// a majority has answered one that was sent after this call.
func (e *Elector) LastProbe() cluster.Instant { return e.heartbeat.sent }

// Probe sends the members of the active view an extra heartbeat.
func (e *Elector) Probe() { e.sendOthers(e.newPing(nil)) }
