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

// timeStall takes in how late a voter's answer was. Patience widens with a member's own delays,
// so one that stutters, or whose link clogs in bursts, may never be overdue, and between
// its delays its round trips are quick. Load delays all nodes. So a delay that is several
// times any of this node's, and of a majority's, is a stall, and counts against the peer.
func (m *Monitor) timeStall(p *Peer, delay time.Duration) {
	p.delays.note(delay)
	// An overdue member is dropped anyway, and an outsider only has to prove that it has mended.
	tolerated := p.debt.ofMember && delay < m.pace.patience()
	if delay < basePatience+m.pace.need || !tolerated && !p.stalls.lasting {
		return
	}
	steady := func(q *Peer) bool { return delay >= lagFactor*max(q.delays.longest(), m.lateness(q)) }
	if delay >= lagFactor*m.pace.pauses.longest() && m.majority(true, steady) {
		p.stalls.add(delay)
	}
}
