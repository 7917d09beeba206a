package health

import (
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
)

const (
	// A member may stall the others for one part in stallShare of the time. It lags once
	// it is lagTime over that.
	stallShare = 10
	// A delay is remembered for one to two delayWindows.
	delayWindow = time.Second
	// Each byte of a peer's own updates excuses byteTime, as on a link of 200 kbit/s.
	byteTime = 40 * time.Microsecond
)

// delays keeps the longest of a node's recent delays.
type delays struct {
	// present is that of the window that began at since, and past that of the one before.
	present, past time.Duration
	since         cluster.Instant
}

func (d *delays) note(delay time.Duration) { d.present = max(d.present, delay) }

func (d *delays) longest() time.Duration { return max(d.present, d.past) }

func (d *delays) age(now cluster.Instant) {
	if now.Since(d.since) >= delayWindow {
		*d = delays{past: d.present, since: now}
	}
}

// stalls adds up the delays that a peer alone has had.
type stalls struct {
	// excess is how far they are over their share of the time.
	excess time.Duration
	// lasting is set when that reaches lagTime, until there has been no stall for as long.
	lasting bool
	lastAt  cluster.Instant
}

func (s *stalls) pass(span time.Duration, now cluster.Instant) {
	s.excess = max(s.excess-min(span, lagTime)/stallShare, 0)
	s.lasting = s.lasting && now.Since(s.lastAt) < lagTime
}

func (s *stalls) note(delay time.Duration, now cluster.Instant) {
	s.excess, s.lastAt = min(s.excess+delay, lagTime), now
	s.lasting = s.lasting || s.excess == lagTime
}

// Carried notes an update from a peer. Its answers wait behind those.
func (m *Monitor) Carried(id cluster.NodeID, bytes int) { m.peer(id).debt.ahead += bytes }

// timeStall takes in the answer that a peer owed. Patience widens with a member's own delays,
// so one that stutters, or whose link clogs in bursts, may never be overdue, and between
// its delays its round trips are quick. Load delays all nodes, or those that send it. So any
// other delay that is several times any of this node's, and of a majority's, is a stall.
func (m *Monitor) timeStall(p *Peer) {
	delay := m.lateness(p)
	p.delays.note(delay)
	// An overdue member is dropped anyway.
	least := basePatience + m.pace.need
	counts := p.debt.ofMember && delay >= least && delay < m.pace.patience()
	if p.stalls.lasting {
		// An outsider is asked less often, and so its stalls seem shorter. But it must not
		// be kept out by the steady delay of a distance at which it could be a member.
		counts = delay >= min(least, basePatience/2+(lagFactor-1)*m.pace.need)
	}
	if !counts || delay < time.Duration(p.debt.ahead)*byteTime {
		return
	}
	steady := func(q *Peer) bool { return delay >= lagFactor*max(q.delays.longest(), m.lateness(q)) }
	if delay >= lagFactor*m.pace.pauses.longest() && m.majority(true, steady) {
		p.stalls.note(delay, m.now)
	}
}
