package election

import (
	"cmp"
	"slices"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/wire"
)

// A proposal is what the coordinator of a forming view has gathered.
type proposal struct {
	// basis is the log epoch whose roster the members were chosen to satisfy.
	basis cluster.Epoch
	// reports and installed go by rank.
	reports   []report
	installed []bool
	// leases are those of outsiders, on the coordinator's clock.
	leases []grant
}

// A report is a member's promise, with its logged updates.
type report struct {
	*wire.Promise
	from cluster.NodeID
	tail []*kv.Update
}

func (p *proposal) allInstalled() bool { return !slices.Contains(p.installed, false) }

func (e *Elector) propose(p *plan) {
	v := &cluster.View{Cluster: p.basis.Cluster, Roster: p.roster, Settings: p.settings()}
	for v.Cluster == 0 {
		v.Cluster = cluster.ID(e.Rand.Uint64())
	}
	v.Coordinator = e.Self.ID
	for _, n := range p.nodes {
		v.Members, v.Epoch = append(v.Members, n.Member), max(v.Epoch, n.Promised+1)
	}
	e.proposal = &proposal{basis: p.basis.Epoch, reports: make([]report, len(p.nodes)), installed: make([]bool, len(p.nodes))}
	e.host.Notify(Event{Step: Proposed, Cause: e.last.Cause, View: v})
	e.promise(v)
	e.giveUpAt = e.now.Add(e.stretch(formingTimeout))
}

// coordinates reports whether this node is forming the given view.
func (e *Elector) coordinates(b cluster.Ballot) bool { return e.proposal != nil && e.view.Ballot == b }

func (e *Elector) onRefuse(from cluster.NodeID, m *wire.Refuse) {
	if e.coordinates(m.Ballot) {
		status := *e.peer(from).Status
		status.Promised = max(status.Promised, m.Promised)
		e.peer(from).Status = &status
		e.End(cluster.Cause{Reason: cluster.Refused, Node: from})
	}
}

func (e *Elector) onPromise(from cluster.NodeID, m *wire.Promise, tail []*kv.Update) {
	if !e.coordinates(m.Ballot) {
		return
	}
	p := e.proposal
	p.reports[e.view.Rank(from)] = report{Promise: m, from: from, tail: tail}
	for _, lease := range m.Leases {
		// A member dropped its own lease when it promised.
		if rank := e.view.Rank(lease.Holder.ID); rank < 0 || e.view.Members[rank].Voter != lease.Holder {
			p.leases = append(p.leases, grant{lease.Holder, lease.Epoch, e.now.Add(lease.Left)})
		}
	}
	if !slices.ContainsFunc(p.reports, func(r report) bool { return r.Promise == nil }) {
		e.install(p)
	}
}

func (e *Elector) install(p *proposal) {
	latest := slices.MaxFunc(p.reports, func(a, b report) int { return cmp.Compare(a.LogEpoch, b.LogEpoch) })
	if latest.LogEpoch != p.basis { // Then the roster may be another, too.
		e.End(cluster.Cause{Reason: cluster.Superseded, Node: latest.from})
		return
	}
	v := *e.view
	v.Grace = v.Lease
	for _, g := range p.leases {
		v.Grace = max(v.Grace, g.until.Since(e.now))
	}
	longest, tail := adopt(p.reports, latest.LogEpoch)
	m := &wire.Install{View: &v, Base: longest.Applied, Source: longest.from}
	e.giveUpAt = e.now.Add(e.stretch(formingTimeout))
	e.sendOthers(m, tail...)
	e.send(e.Self.ID, m, tail...)
}

// adopt returns the longest applied history, and the updates that follow it.
// A member with a lower log epoch may have logged updates that a later view
// dropped, and that others have since been applied without.
func adopt(reports []report, logEpoch cluster.Epoch) (longest report, tail []*kv.Update) {
	longest = slices.MaxFunc(reports, func(a, b report) int { return cmp.Compare(a.Applied, b.Applied) })
	for _, r := range reports {
		for _, u := range r.tail {
			if r.LogEpoch == logEpoch && u.Revision > longest.Applied {
				tail = append(tail, u)
			}
		}
	}
	slices.SortFunc(tail, func(a, b *kv.Update) int { return cmp.Compare(a.Revision, b.Revision) })
	return longest, slices.CompactFunc(tail, func(a, b *kv.Update) bool { return a.Revision == b.Revision })
}

func (e *Elector) onInstalled(from cluster.NodeID, m *wire.Installed) {
	if e.coordinates(m.Ballot) {
		e.proposal.installed[e.view.Rank(from)], e.changed = true, true
	}
}

// leasesEnd returns when no outsider can answer a read from an earlier view.
func (e *Elector) leasesEnd() cluster.Instant {
	end := cluster.LongAgo
	for _, g := range e.proposal.leases {
		if !e.surrendered(g) {
			end = max(end, g.until)
		}
	}
	return end
}

func (e *Elector) tryActivate() {
	if e.proposal != nil && e.proposal.allInstalled() && e.now >= e.leasesEnd() {
		e.activate()
		e.sendOthers(new(wire.Activate))
	}
}

// laggard returns the node that keeps the view from forming.
func (e *Elector) laggard() cluster.NodeID {
	if p := e.proposal; p != nil && e.phase != promising {
		for rank, m := range e.view.Members {
			if p.reports[rank].Promise == nil || e.phase != promised && !p.installed[rank] {
				return m.ID
			}
		}
	}
	return e.view.Coordinator
}
