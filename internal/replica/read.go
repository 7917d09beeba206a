package replica

import (
	"slices"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// A Read waits until the store is linearizable for a request that has arrived.
// Its caller sets the exported fields, and reads the store itself afterwards.
type Read struct {
	Scope Scope
	// Quorum asks a majority even if the node holds a lease.
	Quorum bool
	// Done is called once, on the replica's goroutine. The error wraps
	// ErrNotApplied.
	Done func(error)

	arrived cluster.Instant
	// after must be applied, and a heartbeat later than probe vouched for.
	after kv.Revision
	probe cluster.Instant
}

// vouchedAlready is a probe that any vouch is later than.
const vouchedAlready = cluster.LongAgo - 1

// Read starts a read.
func (r *Replica) Read(read *Read) {
	if r.leaving || r.session == nil && r.elector.Removed() {
		read.Done(r.unavailable(ErrNotApplied))
		return
	}
	read.arrived = r.now
	r.reads = append(r.reads, read)
	if s := r.serving(); s != nil {
		r.beginRead(s, read)
	}
}

func (r *Replica) beginRead(s *session, read *Read) {
	read.after, read.probe = r.gate.awaited(read.Scope), r.needVouch(s, read.Quorum)
}

func (r *Replica) resumeReads(s *session) {
	for _, read := range r.reads {
		r.beginRead(s, read)
	}
}

// needVouch returns the heartbeat after which a majority must answer another, to
// show that this node is a member now.
func (r *Replica) needVouch(s *session, quorum bool) cluster.Instant {
	if !quorum && r.now < r.elector.LeaseUntil() {
		return vouchedAlready
	}
	s.probeAfter = r.elector.LastProbe()
	return s.probeAfter
}

// probe sends one heartbeat for all who wait for one, when the last is answered.
func (r *Replica) probe(s *session) {
	if s.probeAfter == r.elector.LastProbe() && r.elector.Vouched() >= s.probed {
		r.elector.Probe()
		s.probed = r.elector.LastProbe()
	}
}

// confirmWrite treats a write without effects as the read that it was.
func (r *Replica) confirmWrite(s *session, w *Write) {
	if w.probe = r.needVouch(s, false); r.elector.Vouched() > w.probe {
		r.reply(w, w.answer, nil)
		return
	}
	w.state, s.confirming = confirming, append(s.confirming, w)
}

// confirm answers the reads that have waited enough.
func (r *Replica) confirm(s *session) {
	if !s.serves || r.err != nil {
		return
	}
	vouched := r.elector.Vouched()
	r.reads = slices.DeleteFunc(r.reads, func(read *Read) bool {
		ready := read.after <= r.applied && vouched > read.probe
		if ready {
			read.Done(nil)
		}
		return ready
	})
	s.confirming = slices.DeleteFunc(s.confirming, func(w *Write) bool {
		if vouched > w.probe {
			r.reply(w, w.answer, nil)
		}
		return w.answered()
	})
}

func (r *Replica) expireReads(before cluster.Instant) {
	for len(r.reads) > 0 && r.reads[0].arrived <= before {
		read := r.reads[0]
		r.reads[0], r.reads = nil, r.reads[1:]
		read.Done(r.unavailable(ErrNotApplied))
	}
}
