package election

import (
	"slices"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/cluster/health"
)

// compromiseDelay gives a majority of trouble-free nodes the first chance.
const compromiseDelay = 150 * time.Millisecond

// A steward says when a plan is worth an election. It holds a flawed plan back
// for a while, and a working view is ended ever more rarely if that changes nothing.
type steward struct {
	// compromiseAt is when a flawed plan becomes good enough.
	compromiseAt cluster.Instant
	// called is set from ending a working view until the next one.
	called bool
	// backoff doubles whenever such a call leads to the same view again.
	backoff    time.Duration
	nextCallAt cluster.Instant
}

// consider starts the wait for a flawless plan when any plan first exists. The
// wait runs from when the peers' news will have come.
func (s *steward) consider(p *plan, from cluster.Instant) {
	if p == nil {
		s.stopCompromising()
	} else {
		s.compromiseAt = min(s.compromiseAt, from.Add(compromiseDelay))
	}
}

func (s *steward) stopCompromising() { s.compromiseAt = cluster.Never }

func (s *steward) accepts(p *plan, now cluster.Instant) bool {
	return p != nil && (!p.flawed() || p.unrivalled() || now >= s.compromiseAt)
}

// improve tells the coordinator of a working view whether to end it, and why.
func (s *steward) improve(v *cluster.View, known *survey, now cluster.Instant) (cause cluster.Cause, ok bool) {
	if now >= s.nextCallAt {
		cause, ok = improvement(v, known)
		s.called = s.called || ok
	}
	return cause, ok
}

func improvement(v *cluster.View, s *survey) (cluster.Cause, bool) {
	newRoster := cluster.Cause{Reason: cluster.NewRoster, Node: v.Coordinator}
	if v.Roster.Joint() || slices.ContainsFunc(v.Members, func(m cluster.Member) bool { return !v.Roster.Has(m.Voter) }) {
		return newRoster, true
	}
	asks := func(n Node) bool { return n.Fit && (n.Wish.ID != 0 || n.Settings != v.Settings || !v.Has(n.Member)) }
	if !asks(s.self) && !slices.ContainsFunc(s.peers, asks) {
		return cluster.Cause{}, false
	}
	// An outsider comes in only if it displaces nobody.
	p := s.plan(allIDs)
	if p == nil || p.flawed() || p.basis.Epoch != v.Epoch ||
		slices.ContainsFunc(v.Members, func(m cluster.Member) bool { return !among(p.nodes)(m.Voter) }) {
		return cluster.Cause{}, false
	}
	if p.roster.Joint() {
		return newRoster, true
	}
	for _, n := range p.nodes {
		if !v.Has(n.Member) {
			return cluster.Cause{Reason: cluster.Joining, Node: n.ID}, true
		}
	}
	return cluster.Cause{Reason: cluster.NewSettings, Node: v.Coordinator}, p.settings() != v.Settings
}

// review sees whether the last call for an election achieved anything.
func (s *steward) review(now cluster.Instant, before, after *cluster.View) {
	same := slices.Equal(before.Members, after.Members) && before.Settings == after.Settings &&
		slices.Equal(before.Roster.Voters, after.Roster.Voters) && slices.Equal(before.Roster.Next, after.Roster.Next)
	if s.called && same {
		s.backoff = health.NextBackoff(s.backoff)
	} else {
		s.backoff = 0
	}
	s.called, s.nextCallAt = false, now.Add(s.backoff)
	// A joint view ends at once. First it serves the writes that its election held up.
	if after.Roster.Joint() {
		s.nextCallAt = s.nextCallAt.Add(health.HeartbeatInterval)
	}
}
