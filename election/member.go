package election

import (
	"slices"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/invariant"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/lease"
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
	able := v.Has(e.Self) && (c.Cluster == 0 || c.Cluster == v.Cluster) && !c.Restoring && !c.DiskStalled && !e.leaving
	if e.seat.view != nil || v.Epoch <= c.Promised || !connected || !able {
		e.send(from, &wire.Refuse{Ballot: v.Ballot, Promised: c.Promised})
		return
	}
	e.promise(v, m.After.Cause, jitter(e.Rand, e.health.Stretch(2*formingTimeout)))
}

func (e *Elector) promise(v *cluster.View, why cluster.Cause, patience time.Duration) {
	if before := e.host.Condition().Promised; v.Epoch <= before {
		invariant.Broken("epoch %d is promised after epoch %d", v.Epoch, before)
	}
	e.seat.becomePromising(v, why, e.now, e.now.Add(patience))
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
	promise := &wire.Promise{Ballot: b, LogEpoch: c.View.Epoch, Applied: c.Applied, Leases: e.granted.Running(e.now)}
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
		e.send(b.Coordinator, &wire.Installed{Ballot: b})
	}
}

func (e *Elector) activate() {
	v := e.seat.view
	if stored := e.host.Condition().View; stored.Ballot != v.Ballot || stored.Grace < v.Lease {
		invariant.Broken("view %+v is activated, but the view on disk is %+v", v, stored)
	}
	e.steward.review(e.now, e.seat.served, v)
	e.seat.becomeActive()
	e.health.ViewBegan()
	e.proposal, e.lease = nil, lease.NewHolder(v, e.Self)
	e.host.Notify(Event{Step: Activated, Cause: e.seat.last.Cause, View: v})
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
		step = Ended
	}
	e.sendOthers(&wire.End{Ballot: v.Ballot, Cause: cause})
	e.seat.becomeIdle(cause)
	e.bully.onViewEnded(wasActive, e.now)
	e.health.ViewEnded(cause, wasActive)
	e.proposal, e.lease = nil, lease.None()
	e.host.End()
	e.host.Notify(Event{Step: step, Cause: cause, View: v})
	e.announce()
}

func (e *Elector) onEnd(m *wire.End) {
	if e.seat.in(m.Ballot) {
		e.End(m.Cause)
		return
	}
	news := e.seat.hearOf(m)
	e.changed = e.changed || news
}
