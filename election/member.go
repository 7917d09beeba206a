package election

import (
	"slices"
	"time"

	"github.com/latchkey-kv/latchkey/internal/base/invariant"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/cluster/readlease"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/wire"
)

// formingTimeout is how long a coordinator waits for all to promise, and again
// for all to install. Heartbeats reveal most failures sooner.
const formingTimeout = 2 * time.Second

func (e *Elector) onPropose(from cluster.NodeID, m *wire.Propose) {
	e.onEnd(&m.After)
	c, v := e.host.Condition(), m.View
	// A member that proposes has given the view up. An outsider has no say in it.
	if e.seat.with(from) && v.Epoch > c.Promised {
		e.End(cluster.Cause{Reason: cluster.Superseded, Node: from})
	}
	// Once a view is promised a broken connection ends it. So if all are connected
	// now, none loses a message unnoticed.
	connected := !slices.ContainsFunc(v.Members, func(m cluster.Member) bool {
		return m != e.Self && (e.health.Peer(m.ID).Member != m || !e.Trusts(m.ID))
	})
	able := v.Has(e.Self) && (c.Cluster == 0 || c.Cluster == v.Cluster) && !c.Restoring && !c.DiskStalled && !e.leaving && !e.NeverVotes
	// A node that is being let in would only cost the others a second election by objecting.
	invited := m.After.Cause.Reason == cluster.Joining && m.After.Ballot != e.seat.served.Ballot
	if e.seat.view != nil || v.Epoch <= c.Promised || !connected || !able || !invited && e.doesBetterWithout(from) {
		e.send(from, &wire.Refuse{Ballot: v.Ballot, Promised: c.Promised})
		return
	}
	e.promise(v, m.After.Cause, jitter(e.Rand, e.health.Stretch(2*formingTimeout)))
}

// doesBetterWithout reports whether a node is on probation, and a sound view can be
// had without it. Its proposal may have been long on its way.
func (e *Elector) doesBetterWithout(id cluster.NodeID) bool {
	if !e.health.Shuns(id) {
		return false
	}
	p := e.survey().plan(allIDs)
	return p != nil && !p.flawed()
}

func (e *Elector) promise(v *cluster.View, why cluster.Cause, patience time.Duration) {
	if before := e.host.Condition().Promised; v.Epoch <= before {
		invariant.Broken("epoch %d is promised after epoch %d", v.Epoch, before)
	}
	e.seat.becomePromising(v, why, e.now.Add(patience))
	e.stopwatch.resume(e.now)
	e.health.ViewPromised(v)
	e.bully.onCoordinator()
	e.steward.stopCompromising()
	e.host.Promise(v.Ballot)
	e.announce()
}

// Promised reports that a promise is durable.
func (e *Elector) Promised(b cluster.Ballot) {
	if !e.seat.at(promising, b) {
		return
	}
	e.seat.become(promised)
	// The coordinator asks only now, so that its stalled disk holds up nobody else.
	if e.proposal != nil {
		e.sendOthers(&wire.Propose{View: e.seat.view, After: e.seat.last})
	}
	c := e.host.Condition()
	promise := &wire.Promise{Ballot: b, LogEpoch: c.View.Epoch, Applied: c.Applied, ReadLeases: e.granted.Running(e.now)}
	e.send(b.Coordinator, promise, e.host.Tail()...)
}

func (e *Elector) onInstall(m *wire.Install, tail []*kv.Update) {
	if !e.seat.at(promised, m.View.Ballot) {
		return
	}
	// The coordinator chose the base from what this node reported with its promise.
	if c := e.host.Condition(); c.Promised != m.View.Epoch || c.Applied > m.Base {
		invariant.Broken("view %d starts from revision %d, but epoch %d is promised and revision %d applied", m.View.Epoch, m.Base, c.Promised, c.Applied)
	}
	e.seat.becomeInstalling(m.View)
	e.host.Install(m, tail)
}

// Installed reports that a view's starting history is durable.
func (e *Elector) Installed(b cluster.Ballot) {
	if e.seat.at(installing, b) {
		e.seat.become(installed)
		e.sendInstalled()
	}
}

func (e *Elector) sendInstalled() {
	b := e.seat.view.Ballot
	e.send(b.Coordinator, &wire.Installed{Ballot: b, ReadLeases: e.granted.Running(e.now)})
}

// noteSurrender passes on that a holder has given up a lease which the view waits for.
func (e *Elector) noteSurrender(holder cluster.Voter, status *wire.Status) {
	if e.seat.phase != installed {
		e.granted.Heard(holder, status)
		return
	}
	before := len(e.granted.Running(e.now))
	e.granted.Heard(holder, status)
	if len(e.granted.Running(e.now)) < before {
		e.sendInstalled()
	}
}

func (e *Elector) activate() {
	v := e.seat.view
	if stored := e.host.Condition().View; stored.Ballot != v.Ballot || stored.Grace < v.ReadLease {
		invariant.Broken("view %+v is activated, but the view on disk is %+v", v, stored)
	}
	e.steward.review(e.now, e.seat.served, v)
	e.seat.becomeActive()
	e.health.ViewBegan()
	e.demand.viewChanged()
	e.laggards = nil
	e.proposal, e.readLease = nil, readlease.NewHolder(v, e.Self)
	e.host.Notify(Event{Step: Activated, Cause: e.seat.last.Cause, View: v, Took: e.stopwatch.elapsed(e.now)})
	e.host.Activate(v)
	e.announce()
}

// End gives up the present view, formed or not, and tells its members.
func (e *Elector) End(cause cluster.Cause) {
	v, wasActive, step := e.seat.view, e.seat.phase == active, Abandoned
	if v == nil {
		return
	}
	if wasActive {
		step, e.stopwatch = Ended, startedAt(e.now)
	}
	cause = e.health.Review(cause)
	end := &wire.End{Ballot: v.Ballot, Cause: cause}
	e.sendOthers(end)
	for p := range e.health.Peers {
		// A voter outside the view may be needed now, and has no way to find a member overdue.
		if cause.Reason == cluster.Overdue && e.health.Votes(p) && !e.seat.with(p.ID) {
			e.send(p.ID, end)
		}
	}
	e.seat.becomeIdle(cause)
	e.bully.onViewEnded(wasActive, e.now)
	e.health.ViewEnded(cause)
	e.demand.viewChanged()
	e.proposal, e.readLease = nil, readlease.None()
	e.host.End()
	e.host.Notify(Event{Step: step, Cause: cause, View: v})
	e.announce()
}

func (e *Elector) onEnd(m *wire.End) {
	if e.seat.in(m.Ballot) {
		e.End(m.Cause)
		return
	}
	if !e.seat.hearOf(m) {
		return
	}
	e.changed = true
	if e.seat.view == nil && m.Cause.Reason == cluster.Overdue && m.Cause.Node != e.Self.ID {
		e.health.Doubt(m.Cause.Node)
		e.announce()
	}
}
