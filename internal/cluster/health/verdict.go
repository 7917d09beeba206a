package health

import (
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/wire"
)

const (
	// progressTimeout ends a view with a silent member that serf does not report,
	// even if no request waits and no majority answers.
	progressTimeout = 750 * time.Millisecond
	// maxStretches is how often the timeouts of a forming view may double.
	maxStretches = 4
)

// A Verdict says what the members' health means for the work of the active view.
// It rests on the same facts as Judge. So whatever holds back writes or TTLs also
// counts against the member that causes it, and lasts only if that one is needed.
type Verdict struct {
	// Backlog is the worst of the members'.
	Backlog wire.Backlog
	// ServingUntil is how long a renewal could get through, and so how long TTLs run.
	ServingUntil cluster.Instant
}

var noView = Verdict{ServingUntil: cluster.LongAgo}

// Verdict returns the present one.
func (m *Monitor) Verdict() Verdict { return m.verdict }

func (m *Monitor) conclude() {
	if !m.active {
		m.verdict = noView
		return
	}
	v := Verdict{Backlog: m.ownDisk.backlog, ServingUntil: cluster.Never}
	for _, member := range m.view.Members {
		if member.ID != m.self.ID {
			p := m.peer(member.ID)
			v.Backlog = max(v.Backlog, p.disk.backlog)
			v.ServingUntil = min(v.ServingUntil, p.heardAt.Add(linkTimeout), p.answered.Add(maxRoundTrip))
		}
	}
	if v.Backlog == wire.BacklogFull || !m.LogsKeepUp(m.roster, cluster.InView(m.view)) {
		v.ServingUntil = cluster.LongAgo
	}
	m.verdict = v
}

// Judge says what is wrong, if anything, with a member of the view. It is overdue
// only if something waits for it.
func (m *Monitor) Judge(id cluster.NodeID, waiting bool) (reason cluster.Reason, failed bool) {
	p := m.peer(id)
	reason, lags := m.lags(p)
	switch {
	case m.JustWoke():
		return 0, false
	case p.suspected && m.now.Since(p.heardAt) > m.Stretch(linkTimeout):
		return cluster.GossipFailure, true
	case m.now.Since(max(p.heardAt, m.viewSince)) > m.Stretch(progressTimeout)+p.usualTrip():
		return cluster.NoProgress, true
	case p.SlowDisk && !p.Fit:
		return cluster.DiskTrouble, true
	// A long tail holds up the heartbeats of a forming view. So haste gets one try.
	case !m.active && m.stretches > 0:
		return 0, false
	default:
		return reason, lags && (waiting || reason != cluster.Overdue)
	}
}

// lags says how a voter falls short of what a majority manages, if it does.
func (m *Monitor) lags(p *Peer) (reason cluster.Reason, lags bool) {
	switch {
	case p.lag.lasting || p.stalls.lasting:
		return cluster.SlowLink, true
	case m.holdsBack(p):
		return cluster.SlowDisk, true
	default:
		return cluster.Overdue, m.overdue(p)
	}
}

// Lags reports whether a peer is a laggard, and not merely overdue.
func (m *Monitor) Lags(id cluster.NodeID) bool {
	reason, lags := m.lags(m.peer(id))
	return lags && reason != cluster.Overdue
}

// Stretch lengthens a timeout after proposals that have run out of time. A long
// tail on a slow link holds up heartbeats, and is no shorter at the next try.
func (m *Monitor) Stretch(timeout time.Duration) time.Duration { return timeout << m.stretches }

// ViewPromised notes the view whose members are to be judged.
func (m *Monitor) ViewPromised(v *cluster.View) { m.view, m.viewSince, m.roster = v, m.now, v.Roster }

// ViewBegan returns timeouts to their usual length, and ends its members' probation.
func (m *Monitor) ViewBegan() {
	m.active, m.stretches = true, 0
	for _, p := range m.peers {
		if m.member(p) {
			p.probation.end(m.now)
		}
	}
	m.conclude()
}

// Review returns the cause as this node sees it. To a slow node, or across a slow
// link, a sound member can seem late. So where this node finds another member late,
// and not the one that is blamed, it believes its own measurement.
func (m *Monitor) Review(cause cluster.Cause) cluster.Cause {
	if !cause.Reason.Lateness() {
		return cause
	}
	reviewed := cause
	for _, p := range m.peers {
		switch reason, lags := m.lags(p); {
		case !lags || !m.member(p) || !reason.Lateness():
		case p.ID == cause.Node:
			return cause
		default:
			reviewed = cluster.Cause{Reason: reason, Node: p.ID}
		}
	}
	return reviewed
}

// Doubt keeps the next view from counting on a peer that may be gone. If it is not,
// its answer to the next heartbeat links it again.
func (m *Monitor) Doubt(id cluster.NodeID) { m.peer(id).doubted = m.now }

// GiveUpOn reports whether a peer that an election waits for is overdue. It has then
// held up the cluster as a member would have, and is treated alike.
func (m *Monitor) GiveUpOn(id cluster.NodeID) bool {
	p := m.peer(id)
	if m.JustWoke() || m.stretches > 0 || !m.overdue(p) {
		return false
	}
	p.probation.begin(cluster.Overdue, m.now)
	m.Doubt(id)
	return true
}

// ViewEnded puts on probation the node that the cause blames, and every member that
// is a laggard, so that one election is rid of them all.
func (m *Monitor) ViewEnded(cause cluster.Cause) {
	r := cause.Reason
	if !m.active && (r.Lateness() || r == cluster.GossipFailure || r == cluster.Timeout) {
		m.stretches = min(m.stretches+1, maxStretches)
	}
	for _, p := range m.peers {
		reason, lags := m.lags(p)
		switch {
		case p.ID == cause.Node:
			p.probation.begin(r, m.now)
		case lags && m.member(p) && reason != cluster.Overdue:
			p.probation.begin(reason, m.now)
		}
		if r == cluster.Overdue && (p.ID == cause.Node || m.lateness(p) >= m.pace.patience()/2) {
			m.Doubt(p.ID)
		}
	}
	if r == cluster.SlowLink {
		m.pace.explained()
	}
	m.view, m.active = nil, false
	m.conclude()
}
