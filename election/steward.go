package election

import (
	"slices"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
)

// steward paces the elections that the coordinator of a healthy view calls.
type steward struct {
	// called is set from such a call until the next view.
	called bool
	// calm doubles whenever a call leads to the same view again.
	calm      time.Duration
	calmUntil cluster.Instant
}

// improveView has the coordinator end its view if a better one is possible.
func (e *Elector) improveView() {
	if e.phase != active || e.view.Coordinator != e.Self.ID || e.now < e.steward.calmUntil {
		return
	}
	if cause, ok := e.improvement(); ok {
		e.steward.called = true
		e.End(cause)
	}
}

func (e *Elector) improvement() (cluster.Cause, bool) {
	newRoster := cluster.Cause{Reason: cluster.NewRoster, Node: e.Self.ID}
	if e.view.Roster.Joint() || slices.ContainsFunc(e.view.Members, func(m cluster.Member) bool { return !e.view.Roster.Has(m.Voter) }) {
		return newRoster, true
	}
	if e.contented() {
		return cluster.Cause{}, false
	}
	// An outsider comes in only if it displaces nobody.
	p := e.plan(allIDs)
	if p == nil || p.flawed || p.basis.Epoch != e.view.Epoch ||
		slices.ContainsFunc(e.view.Members, func(m cluster.Member) bool { return !among(p.nodes)(m.Voter) }) {
		return cluster.Cause{}, false
	}
	if p.roster.Joint() {
		return newRoster, true
	}
	for _, n := range p.nodes {
		if !e.view.Has(n.Member) {
			return cluster.Cause{Reason: cluster.Joining, Node: n.ID}, true
		}
	}
	return cluster.Cause{Reason: cluster.NewSettings, Node: e.Self.ID}, p.settings() != e.view.Settings
}

// contented reports that nobody asks for anything, so that no plan is needed.
func (e *Elector) contented() bool {
	return e.wish.ID == 0 && e.Settings == e.view.Settings && !slices.ContainsFunc(e.peers, func(p *peer) bool {
		return e.linked(p) && p.Fit && (p.Wish.ID != 0 || p.Settings != e.view.Settings || !e.view.Has(p.Member))
	})
}

// review sees whether the last call for an election achieved anything.
func (s *steward) review(now cluster.Instant, before, after *cluster.View) {
	same := slices.Equal(before.Members, after.Members) && before.Settings == after.Settings &&
		slices.Equal(before.Roster.Voters, after.Roster.Voters) && slices.Equal(before.Roster.Next, after.Roster.Next)
	if s.called && same {
		s.calm = min(max(2*s.calm, minBackoff), maxBackoff)
	} else {
		s.calm = 0
	}
	s.called, s.calmUntil = false, now.Add(s.calm)
	// The writes that one election held up get through before the next.
	if after.Roster.Joint() {
		s.calmUntil = s.calmUntil.Add(heartbeatInterval)
	}
}
