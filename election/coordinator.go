package election

import (
	"slices"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/wire"
)

// rivals leaves out the shunned, unless no view is possible without them.
func (e *Elector) rivals() (higher []cluster.NodeID, ok bool) {
	s := e.survey()
	p := s.plan(allIDs)
	e.steward.consider(p, e.now.Add(2*e.bully.roundTrip))
	if !e.steward.accepts(p, e.now) {
		e.stall(s)
		return nil, false
	}
	e.stopwatch.resume(e.now)
	for _, n := range s.peers {
		if n.ID > e.Self.ID && (!e.health.Shuns(n.ID) || p.flawed() && among(p.nodes)(n.Voter)) {
			higher = append(higher, n.ID)
		}
	}
	return higher, true
}

// stall notes that no election could succeed. Once that has long been for want of a majority,
// what ended the last view no longer explains the next one.
func (e *Elector) stall(s *survey) {
	e.stopwatch.stall(e.now)
	if e.seat.served.Epoch > 0 && e.stopwatch.stalledLong(e.now) && !e.latestView().Roster.Majority(among(append(s.peers, s.self))) {
		e.seat.explain(cluster.Cause{Reason: cluster.Majority, Node: e.Self.ID})
	}
}

func (e *Elector) sendElection(to cluster.NodeID) { e.send(to, &wire.Election{After: e.seat.last}) }

func (e *Elector) sendAnswer(to cluster.NodeID) {
	takesOver := e.proposal != nil && e.seat.with(to)
	if e.seat.phase == idle {
		takesOver, e.changed = e.steward.accepts(e.survey().plan(lowerIDs), e.now), true
	}
	e.send(to, &wire.Answer{OK: takesOver})
}

// sendCoordinator begins with this node's own promise. Promised sends the message.
func (e *Elector) sendCoordinator() {
	if p := e.survey().plan(lowerIDs); e.steward.accepts(p, e.now) {
		v := p.view(e.Rand, e.health.LongestTrip())
		e.proposal = newProposal(v, p.basis.Epoch)
		e.host.Notify(Event{Step: Proposed, Cause: e.seat.last.Cause, View: v})
		e.promise(v, e.seat.last.Cause, e.health.Stretch(formingTimeout))
	}
}

// onRefuse notes the epoch that the next proposal must exceed.
func (e *Elector) onRefuse(from cluster.NodeID, m *wire.Refuse) {
	if e.proposal.expects(from, m.Ballot) {
		status := *e.health.Peer(from).Status
		status.Promised = max(status.Promised, m.Promised)
		e.health.Heard(from, &status)
		e.End(cluster.Cause{Reason: cluster.Refused, Node: from})
	}
}

func (e *Elector) onPromise(from cluster.NodeID, m *wire.Promise, tail []*kv.Update) {
	p := e.proposal
	if !p.expects(from, m.Ballot) {
		return
	}
	p.onPromise(from, m, tail, e.now)
	if slices.ContainsFunc(p.reports, report.missing) {
		return
	}
	// A view that the plan did not know of may have changed the roster.
	if latest := p.latest(); latest.LogEpoch != p.basis {
		e.End(cluster.Cause{Reason: cluster.Superseded, Node: latest.from})
		return
	}
	install, adopted := p.adopt(e.now)
	e.seat.waitUntil(e.now.Add(e.health.Stretch(formingTimeout)))
	e.sendOthers(install, adopted...)
	e.send(e.Self.ID, install, adopted...)
}
