package health

import (
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
)

const (
	// A node that ends a view by failing is shunned for minBackoff, and for twice as
	// long at each relapse.
	minBackoff = 200 * time.Millisecond
	maxBackoff = 5 * time.Second
	// A laggard's term has wider bounds. It may look sound until it is back under load.
	minLaggardTerm = time.Second
	// MaxLaggardTerm is the longest that a node stays out once it keeps pace.
	MaxLaggardTerm = time.Minute
	// A failure is a relapse if it comes within relapseTime, and one term, of the
	// end of the last probation.
	relapseTime = 10 * time.Second
	// maxProof bounds how long a node must have kept pace to return, which is
	// otherwise twice its term. Without it a rare hiccup could keep a node out for good.
	maxProof = 2 * time.Second
)

// A probation keeps a node out of the views that can do without it.
type probation struct {
	reason cluster.Reason
	term   time.Duration
	// failedAt is when the node last failed, or was seen to lag.
	failedAt, until cluster.Instant
}

// begin starts a term, if the reason is one that blames the node.
func (p *probation) begin(reason cluster.Reason, now cluster.Instant) {
	switch {
	case reason == cluster.Left:
		p.extend(reason, now, minBackoff)
	case reason == cluster.SlowLink, reason == cluster.SlowDisk:
		term := p.lastTerm(now)
		// One whose term still runs has not relapsed. A view that needed it has failed to form.
		if now >= p.until {
			term *= 2
		}
		p.term = min(max(term, minLaggardTerm), MaxLaggardTerm)
		p.extend(reason, now, p.term)
	case reason.Fault():
		p.term = NextBackoff(p.lastTerm(now))
		p.extend(reason, now, p.term)
	}
}

// lastTerm is zero once the last failure is forgiven.
func (p *probation) lastTerm(now cluster.Instant) time.Duration {
	if now.Since(p.until) > relapseTime+p.term {
		return 0
	}
	return p.term
}

// prolong has a node that still lags keep pace for a while before it returns.
func (p *probation) prolong(reason cluster.Reason, now cluster.Instant) {
	p.term = p.lastTerm(now)
	if reason == cluster.Overdue && now < p.until && p.reason.Laggard() {
		reason = p.reason // It may say more.
	}
	p.extend(reason, now, min(2*max(p.term, minBackoff), maxProof))
}

func (p *probation) extend(reason cluster.Reason, now cluster.Instant, by time.Duration) {
	p.reason, p.failedAt, p.until = reason, now, max(p.until, now.Add(by))
}

func (p *probation) end(at cluster.Instant) { p.until = min(p.until, at) }

// Beat is called at each regular heartbeat. It keeps out the voters outside the view
// that would be dropped if they were in.
func (m *Monitor) Beat() {
	m.pace.fade(m.now)
	m.pace.pauses.age(m.now)
	for _, p := range m.peers {
		p.delays.age(m.now)
		if m.Votes(p) && !m.member(p) && !m.JustWoke() {
			if reason, lags := m.lags(p); lags {
				p.probation.prolong(reason, m.now)
			}
		}
	}
	m.parole()
}

// parole cuts terms short while there is no majority without laggards or shunned nodes.
// Otherwise a member that lags now would stay for as long as one that once did is kept out.
func (m *Monitor) parole() {
	if m.majority(true, func(p *Peer) bool { return !m.Shuns(p.ID) && !m.Lags(p.ID) }) {
		return
	}
	for _, p := range m.peers {
		if m.Votes(p) {
			p.probation.end(max(m.now, p.probation.failedAt.Add(maxProof)))
		}
	}
}

// Shuns reports whether a peer should stay out of views that can do without it.
func (m *Monitor) Shuns(id cluster.NodeID) bool { return m.now < m.peer(id).probation.until }

// ShunnedFor returns the reason for a peer's latest probation.
func (p *Peer) ShunnedFor() cluster.Reason { return p.probation.reason }

// NextBackoff doubles a wait, within bounds. The first follows a wait of zero.
func NextBackoff(last time.Duration) time.Duration { return min(max(2*last, minBackoff), maxBackoff) }
