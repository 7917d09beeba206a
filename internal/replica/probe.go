package replica

import (
	"github.com/latchkey-kv/latchkey/election"
	"github.com/latchkey-kv/latchkey/internal/cluster"
)

// A prober shows that this node is still a member, with one heartbeat at a time
// for all the reads that wait.
type prober struct {
	elector *election.Elector
	// after is the heartbeat that waiting reads need a successor of, and sent the
	// last that went out for their sake.
	after, sent cluster.Instant
}

// vouchedAlready is a probe that any vouch is later than.
const vouchedAlready = cluster.LongAgo - 1

// need returns the heartbeat after which a majority must answer another.
func (p *prober) need() cluster.Instant {
	p.after = p.elector.LastProbe()
	return p.after
}

// needFor is need for a read, which may make do with a lease.
func (p *prober) needFor(read *Read, now cluster.Instant) cluster.Instant {
	if read.TrustsClock {
		p.elector.WantReadLease()
		if now < p.elector.ReadLeaseUntil() {
			return vouchedAlready
		}
	}
	return p.need()
}

// asking reports whether a heartbeat is under way, before whose answer no other is sent.
func (p *prober) asking() bool { return p.elector.Vouched() < p.sent }

func (p *prober) settle() {
	if p.after == p.elector.LastProbe() && !p.asking() {
		p.elector.Probe()
		p.sent = p.elector.LastProbe()
	}
}
