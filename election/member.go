package election

import (
	"slices"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/wire"
)

// formingTimeout is how long a coordinator waits for all to promise, and again
// for all to install. Heartbeats reveal most failures sooner.
const formingTimeout = 2 * time.Second

// maxStretches is how often the timeouts of a forming view may double.
const maxStretches = 4

// stretch lengthens a timeout after proposals that have run out of time. A long
// tail on a slow link holds up heartbeats, and is no shorter at the next try.
func (e *Elector) stretch(timeout time.Duration) time.Duration { return timeout << e.stretches }

func (e *Elector) onPropose(from cluster.NodeID, m *wire.Propose) {
	e.onEnd(&m.After)
	c := e.host.Condition()
	// A member that proposes has given the view up. An outsider has no say in it.
	if e.view != nil && e.view.Rank(from) >= 0 && m.View.Epoch > c.Promised {
		e.End(cluster.Cause{Reason: cluster.Superseded, Node: from})
	}
	if e.view != nil || m.View.Epoch <= c.Promised || !e.canJoin(m.View, c) {
		e.send(from, &wire.Refuse{Ballot: m.View.Ballot, Promised: c.Promised})
		return
	}
	e.last.Cause = m.After.Cause
	e.promise(m.View)
	e.giveUpAt = e.jitter(e.stretch(2 * formingTimeout))
}

func (e *Elector) canJoin(v *cluster.View, c Condition) bool {
	// From here on a broken connection ends the view, so none loses a message
	// unnoticed.
	unreachable := func(m cluster.Member) bool {
		return m != e.Self && (e.peer(m.ID).Member != m || !e.Trusts(m.ID))
	}
	return v.Has(e.Self) && (c.Cluster == 0 || c.Cluster == v.Cluster) &&
		!c.Restoring && !c.DiskStalled && !e.leaving && !slices.ContainsFunc(v.Members, unreachable)
}

func (e *Elector) promise(v *cluster.View) {
	e.phase, e.view, e.since = promising, v, e.now
	e.bully = bully{compromiseAt: cluster.Never}
	e.host.Promise(v.Ballot)
	e.announce()
}

// at reports whether this node is in the given phase of the given view.
func (e *Elector) at(p phase, b cluster.Ballot) bool { return e.phase == p && e.view.Ballot == b }

// Promised reports that a promise is durable.
func (e *Elector) Promised(b cluster.Ballot) {
	if !e.at(promising, b) {
		return
	}
	e.phase = promised
	// The coordinator asks only now, so that its stalled disk holds up nobody else.
	if e.proposal != nil {
		e.sendOthers(&wire.Propose{View: e.view, After: e.last})
	}
	c := e.host.Condition()
	promise := &wire.Promise{Ballot: b, LogEpoch: c.View.Epoch, Applied: c.Applied, Leases: e.runningLeases()}
	e.send(b.Coordinator, promise, e.host.Tail()...)
}

func (e *Elector) onInstall(m *wire.Install, tail []*kv.Update) {
	if !e.at(promised, m.View.Ballot) {
		return
	}
	e.phase, e.view = installing, m.View
	e.giveUpAt = e.giveUpAt.Add(m.View.Grace)
	e.host.Install(m, tail)
}

// Installed reports that a view's starting history is durable.
func (e *Elector) Installed(b cluster.Ballot) {
	if e.at(installing, b) {
		e.phase = installed
		e.send(b.Coordinator, &wire.Installed{Ballot: b})
	}
}

func (e *Elector) activate() {
	e.steward.review(e.now, e.served, e.view)
	e.phase, e.served, e.proposal, e.stretches = active, e.view, nil, 0
	e.resetVouches()
	e.host.Notify(Event{Step: Activated, Cause: e.last.Cause, View: e.view})
	e.host.Activate(e.view)
	e.announce()
}

// End gives up the present view, formed or not, and tells its members.
func (e *Elector) End(cause cluster.Cause) {
	if e.view == nil {
		return
	}
	view, step := e.view, Abandoned
	e.sendOthers(&wire.End{Ballot: view.Ballot, Cause: cause})
	e.noteOver(view.Ballot)
	e.last.Ballot = view.Ballot
	if e.phase == active {
		step, e.last.Cause = Ended, cause
	} else {
		e.bully.until = e.jitter(retryDelay)
		if r := cause.Reason; r == cluster.NoProgress || r == cluster.GossipFailure || r == cluster.Timeout {
			e.stretches = min(e.stretches+1, maxStretches)
		}
	}
	e.phase, e.view, e.proposal = idle, nil, nil
	e.host.End()
	e.shun(cause)
	e.host.Notify(Event{Step: step, Cause: cause, View: view})
	e.announce()
}

func (e *Elector) onEnd(m *wire.End) {
	switch {
	case e.view != nil && e.view.Ballot == m.Ballot:
		e.End(m.Cause)
	case !slices.Contains(e.over, m.Ballot):
		if e.noteOver(m.Ballot); e.view == nil && m.Ballot.Epoch >= e.last.Ballot.Epoch && m.Ballot.Epoch > 0 {
			e.last = *m
		}
	}
}

func (e *Elector) noteOver(b cluster.Ballot) {
	e.over, e.changed = append(e.over[max(len(e.over)-cluster.MaxVoters, 0):], b), true
}

// free reports whether a node is in no view, or in one that it is about to hear
// the end of.
func (e *Elector) free(n Node) bool {
	return n.Ballot == cluster.Ballot{} || slices.Contains(e.over, n.Ballot)
}
