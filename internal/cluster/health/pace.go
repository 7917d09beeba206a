package health

import (
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
)

const (
	// basePatience is how long after a majority a member may answer where there is
	// no jitter. Lowering it shortens a failover, and drops more healthy members.
	basePatience = 30 * time.Millisecond
	// maxAllowance bounds what jitter can make of that.
	maxAllowance = 500 * time.Millisecond
	// The allowance for jitter is a multiple of its recent peak, or of its mean if
	// that is more. The mean rises under steady load, before the first bad delay has come.
	peakWeight, meanWeight = 2, 32
	// A peak fades to about a third in peakMemory. The mean spans meanSamples.
	peakMemory  = 2 * time.Second
	meanSamples = 32
	// A delay that exceeds the patience by nearMiss at most was jitter, and the verdict
	// on it hasty. A longer one was a fault, and says nothing about the next answer.
	nearMiss = 2 * basePatience
	// timerSlack is how late a timer may fire on a node that has not stood still.
	timerSlack = 2 * time.Millisecond

	// A round trip is slow if it is lagFactor times what a majority needs, and
	// lagFloor more than that.
	lagFactor = 3
	lagFloor  = 5 * time.Millisecond
	// A peer lags after lagTime of slow round trips. A quick one makes up for
	// lagRecovery slow ones, so a peer that is only busy at times never gets there.
	lagTime     = time.Second
	lagRecovery = 3
)

// pace is how quickly a majority answers this node, and how evenly. Peers are
// measured against it, so a cluster that is slow all over has no laggard.
type pace struct {
	// awake is a clock that stops while this node stands still.
	awake time.Duration
	// mark is when the latest heartbeat that a majority has answered was sent, and
	// need how long that took.
	mark cluster.Instant
	need time.Duration
	// peak and mean describe the jitter: the delays of members, and of this node.
	peak, mean time.Duration
	fadedAt    cluster.Instant
	// pauses are the delays of this node alone.
	pauses delays
}

func (p *pace) pass(elapsed, stoodStill time.Duration) {
	p.awake += elapsed
	if stoodStill > timerSlack {
		p.awake -= stoodStill
		p.observe(stoodStill)
		p.pauses.note(stoodStill)
	}
}

func (p *pace) observe(delay time.Duration) {
	if delay <= p.patience()+nearMiss {
		p.peak = max(p.peak, delay)
		p.mean += (min(delay, basePatience) - p.mean) / meanSamples
	}
}

// fade forgets old jitter, even while no member gives a sample.
func (p *pace) fade(now cluster.Instant) {
	kept := 1 - float64(min(now.Since(p.fadedAt), peakMemory))/float64(peakMemory)
	p.peak, p.fadedAt = time.Duration(float64(p.peak)*kept), now
	p.mean = min(p.mean, p.peak)
}

// explained forgets jitter that was the work of one slow member.
func (p *pace) explained() { p.peak, p.mean = 0, 0 }

func (p *pace) allowance() time.Duration {
	return min(max(peakWeight*p.peak, meanWeight*p.mean), maxAllowance)
}

func (p *pace) patience() time.Duration {
	return max(basePatience, p.allowance()) + min(p.need, maxRoundTrip)
}

// A debt is an answer that a majority has given and one peer has not.
type debt struct {
	open bool
	// heartbeat is the one to answer, and since is on the clock pace.awake.
	heartbeat cluster.Instant
	since     time.Duration
	// ofMember is set if the peer was in this node's view then.
	ofMember bool
	// ahead counts the bytes of the peer's updates that have come since.
	ahead int
}

// lag adds up the time for which a peer's round trips or appends have been slow.
type lag struct {
	sum time.Duration
	// lasting is set when the sum reaches lagTime, until it is back at zero.
	lasting bool
}

func (l *lag) note(slow bool, span time.Duration) {
	if !slow {
		span *= -lagRecovery
	}
	l.sum = min(max(l.sum+span, 0), lagTime)
	l.lasting = l.sum == lagTime || l.lasting && l.sum > 0
}

// measure takes in a voter's answer, which came after a silence.
func (m *Monitor) measure(p *Peer, silence time.Duration) {
	pace := &m.pace
	p.stalls.pass(silence, m.now)
	if p.debt.open && p.answered >= p.debt.heartbeat {
		m.timeStall(p)
		if p.debt.ofMember {
			pace.observe(m.lateness(p))
		}
		p.debt = debt{}
	}
	if p.answered > pace.mark && m.majority(true, func(q *Peer) bool { return q.answered >= p.answered }) {
		pace.mark, pace.need = p.answered, p.RoundTrip
	}
	slow := p.answered <= pace.mark && p.RoundTrip >= max(lagFactor*pace.need, pace.need+lagFloor)
	span := min(silence, 2*HeartbeatInterval)
	p.lag.note(slow, span)
	m.timeSyncs(p, span)
	for _, q := range m.peers {
		if owed := min(q.asked, pace.mark); !q.debt.open && q.answered < owed && m.Votes(q) {
			q.debt = debt{open: true, heartbeat: owed, since: pace.awake, ofMember: m.member(q)}
		}
	}
}

// lateness returns how long ago a majority gave an answer that a peer still owes.
func (m *Monitor) lateness(p *Peer) time.Duration {
	if !p.debt.open {
		return 0
	}
	return m.pace.awake - p.debt.since
}

func (m *Monitor) overdue(p *Peer) bool { return m.lateness(p) >= m.pace.patience() }

// NextOverdue returns when the next voter becomes overdue, unless it answers.
func (m *Monitor) NextOverdue() cluster.Instant {
	next := cluster.Never
	for _, p := range m.peers {
		if p.debt.open && !m.overdue(p) {
			next = min(next, m.now.Add(m.pace.patience()-m.lateness(p)))
		}
	}
	return next
}

// Patience returns how long after a majority a member may answer.
func (m *Monitor) Patience() time.Duration { return m.pace.patience() }

// Need returns how long a majority last took to answer.
func (m *Monitor) Need() time.Duration { return m.pace.need }

// Jitter returns the longest recent delay that was no fault.
func (m *Monitor) Jitter() time.Duration { return m.pace.peak }

// Owes reports whether a peer has yet to answer the last heartbeat that it was sent.
func (p *Peer) Owes() bool { return p.answered < p.asked }
