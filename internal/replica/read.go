package replica

import (
	"slices"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// stuckAfter is how long a read waits before it is taken to wait for a member. Most
// need only the quickest majority, and are no reason to drop anybody.
const stuckAfter = 5 * time.Millisecond

// A Read waits until the store is linearizable for a request that has arrived.
// Its caller sets the exported fields, and reads the store itself afterwards.
type Read struct {
	Scope Scope
	// TrustsClock lets a read lease stand in for a majority's answer.
	TrustsClock bool
	// Done is called once, on the replica's goroutine. The error wraps
	// ErrNotApplied.
	Done func(error)

	arrived cluster.Instant
	// after must be applied, and a heartbeat later than probe vouched for.
	after kv.Revision
	probe cluster.Instant
}

func (read *Read) await(after kv.Revision, probe cluster.Instant) {
	read.after, read.probe = after, probe
}

// reads holds those that have no answer yet, oldest first. They outlast views.
type reads struct{ waiting []*Read }

func (rs *reads) add(read *Read, now cluster.Instant) {
	read.arrived = now
	rs.waiting = append(rs.waiting, read)
}

// stuckAt returns when the oldest read has waited for too long.
func (rs *reads) stuckAt() cluster.Instant {
	if len(rs.waiting) == 0 {
		return cluster.Never
	}
	return rs.waiting[0].arrived.Add(stuckAfter)
}

// confirm answers the reads that have waited enough.
func (rs *reads) confirm(applied kv.Revision, vouched cluster.Instant) {
	rs.waiting = slices.DeleteFunc(rs.waiting, func(read *Read) bool {
		ready := read.after <= applied && vouched > read.probe
		if ready {
			read.Done(nil)
		}
		return ready
	})
}

func (rs *reads) expire(before cluster.Instant, reason func() error) {
	for len(rs.waiting) > 0 && rs.waiting[0].arrived <= before {
		read := rs.waiting[0]
		rs.waiting[0], rs.waiting = nil, rs.waiting[1:]
		read.Done(reason())
	}
}
