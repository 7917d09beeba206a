package election

import (
	"cmp"
	"slices"

	"github.com/latchkey-kv/latchkey/internal/base/invariant"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/cluster/readlease"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/wire"
)

// A proposal is what the coordinator of a forming view has gathered. The history
// that it chooses holds every update that any node has applied, and the view does
// not start before all have installed it and no outsider holds a lease.
type proposal struct {
	view *cluster.View
	// basis is the log epoch whose roster the members were chosen to satisfy.
	basis cluster.Epoch
	// reports go by rank.
	reports []report
}

// A report is a member's promise, with its logged updates.
type report struct {
	*wire.Promise
	from      cluster.NodeID
	tail      []*kv.Update
	installed bool
	// leases are those that it granted to outsiders, on the coordinator's clock.
	leases []readlease.Lease
}

func (r report) missing() bool     { return r.Promise == nil }
func (r report) uninstalled() bool { return !r.installed }

func newProposal(v *cluster.View, basis cluster.Epoch) *proposal {
	if !v.Roster.Majority(cluster.InView(v)) {
		invariant.Broken("the members %v are no majority of the roster %+v", v.Members, v.Roster)
	}
	return &proposal{view: v, basis: basis, reports: make([]report, len(v.Members))}
}

// expects reports whether there is a proposal, and a reply belongs to it.
func (p *proposal) expects(from cluster.NodeID, b cluster.Ballot) bool {
	return p != nil && p.view.Ballot == b && p.view.Rank(from) >= 0
}

func (p *proposal) onPromise(from cluster.NodeID, m *wire.Promise, tail []*kv.Update, now cluster.Instant) {
	p.reports[p.view.Rank(from)] = report{Promise: m, from: from, tail: tail, leases: p.ofOutsiders(m.ReadLeases, now)}
}

func (p *proposal) onInstalled(from cluster.NodeID, leases []wire.ReadLease, now cluster.Instant) {
	r := &p.reports[p.view.Rank(from)]
	r.installed, r.leases = true, p.ofOutsiders(leases, now)
}

// ofOutsiders leaves out the members, which dropped their leases when they promised.
func (p *proposal) ofOutsiders(leases []wire.ReadLease, now cluster.Instant) (running []readlease.Lease) {
	for _, l := range leases {
		if !cluster.InView(p.view)(l.Holder) {
			running = append(running, readlease.Lease{Holder: l.Holder, Epoch: l.Epoch, Until: now.Add(l.Left)})
		}
	}
	return running
}

func (p *proposal) leases() (all []readlease.Lease) {
	for _, r := range p.reports {
		all = append(all, r.leases...)
	}
	return all
}

// latest returns the report of a member that installed a view most recently.
func (p *proposal) latest() report {
	return slices.MaxFunc(p.reports, func(a, b report) int { return cmp.Compare(a.LogEpoch, b.LogEpoch) })
}

// adopt chooses the longest applied history, and the updates that follow it.
// Those come only from members that installed the basis. Any other may have
// logged an update that a later view dropped, and has since gone on without.
func (p *proposal) adopt(now cluster.Instant) (m *wire.Install, tail []*kv.Update) {
	v := *p.view
	v.Grace = max(v.Grace, v.ReadLease)
	for _, g := range p.leases() {
		v.Grace = max(v.Grace, g.Until.Since(now))
	}
	longest := slices.MaxFunc(p.reports, func(a, b report) int { return cmp.Compare(a.Applied, b.Applied) })
	for _, r := range p.reports {
		for _, u := range r.tail {
			if r.LogEpoch == p.basis && u.Revision > longest.Applied {
				tail = append(tail, u)
			}
		}
	}
	slices.SortFunc(tail, func(a, b *kv.Update) int { return cmp.Compare(a.Revision, b.Revision) })
	tail = slices.CompactFunc(tail, func(a, b *kv.Update) bool { return a.Revision == b.Revision })
	return &wire.Install{View: &v, Base: longest.Applied, Source: longest.from}, tail
}

// startsAt returns when the view, if there is a proposal, may be activated.
func (p *proposal) startsAt(ledger *readlease.Ledger) cluster.Instant {
	if p == nil || slices.ContainsFunc(p.reports, report.uninstalled) {
		return cluster.Never
	}
	return ledger.Over(p.leases())
}

// holdout returns the member that the view waits for: the first that has not
// promised, or else the first that has not installed, or else the coordinator.
func (p *proposal) holdout() cluster.NodeID {
	for _, late := range []func(report) bool{report.missing, report.uninstalled} {
		if rank := slices.IndexFunc(p.reports, late); rank >= 0 {
			return p.view.Members[rank].ID
		}
	}
	return p.view.Coordinator
}
