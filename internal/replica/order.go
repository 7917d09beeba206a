package replica

import (
	"slices"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/wire"
)

// ackDelay is how long an acknowledgement waits for the fsync that it would
// also report. Past that it goes alone, so a slow disk holds up no majority.
const ackDelay = 5 * time.Millisecond

// order tracks how far each member has come with each origin's updates.
type order struct {
	// acks goes by rank, and includes this node's own.
	acks []wire.Ack
	// stable holds, by origin, the revision up to which its updates may be
	// applied. It is out of date while stale is set.
	stable []kv.Revision
	stale  bool
	// ackBy is when the others must hear this node's progress.
	ackBy cluster.Instant
}

func (o *order) init(size int) {
	*o = order{acks: make([]wire.Ack, size), stable: make([]kv.Revision, size), ackBy: cluster.Never}
	for i := range o.acks {
		o.acks[i] = wire.Ack{Received: make([]kv.Revision, size), Durable: make([]kv.Revision, size)}
	}
}

func (o *order) onAck(rank int, m *wire.Ack) {
	ack := &o.acks[rank]
	copy(ack.Received, m.Received)
	copy(ack.Durable, m.Durable)
	ack.Backlog, o.stale = m.Backlog, true
}

// stableThrough returns the last of an origin's updates that every member has
// received and a majority has on disk.
func (o *order) stableThrough(v *cluster.View, origin int) kv.Revision {
	received, durable := kv.MaxRevision, kv.Revision(0)
	for _, ack := range o.acks {
		received = min(received, ack.Received[origin])
		mark := ack.Durable[origin]
		if mark > durable && v.Majority(func(rank int) bool { return o.acks[rank].Durable[origin] >= mark }) {
			durable = mark
		}
	}
	return min(received, durable)
}

// backlog returns the worst of the members'.
func (o *order) backlog() (worst wire.Backlog) {
	for _, ack := range o.acks {
		worst = max(worst, ack.Backlog)
	}
	return worst
}

func (o *order) backlogged() bool { return o.backlog() == wire.BacklogFull }

// accept takes in a new update of the active view, this node's own included.
func (r *Replica) accept(s *session, u *kv.Update) {
	r.gate.touch(u)
	r.insertInTail(u)
	r.logUpdate(u)
	o, origin := &s.order, int(u.Revision.Origin())
	o.acks[origin].Received[origin], o.acks[s.rank].Received[origin] = u.Revision, u.Revision
	if origin != s.rank {
		o.ackBy = min(o.ackBy, r.now.Add(ackDelay))
	}
}

// markDurable notes that what had been received at some moment is now on disk.
func (s *session) markDurable(received []kv.Revision, now cluster.Instant) {
	own := &s.order.acks[s.rank]
	if !slices.Equal(own.Durable, received) {
		copy(own.Durable, received)
		s.order.stale, s.order.ackBy = true, now
	}
}

func (r *Replica) ackDeadline(s *session) cluster.Instant {
	if s.order.ackBy != cluster.Never && r.log.appending {
		return min(s.order.ackBy, r.log.began.Add(ackDelay))
	}
	return s.order.ackBy
}

func (r *Replica) acknowledge(s *session) {
	own, backlog := &s.order.acks[s.rank], r.backlog()
	if r.now < r.ackDeadline(s) && own.Backlog == backlog {
		return
	}
	s.order.ackBy, own.Backlog = cluster.Never, backlog
	marks := slices.Concat(own.Received, own.Durable)
	size := len(own.Received)
	r.broadcast(s, &wire.Ack{Received: marks[:size], Durable: marks[size:], Backlog: backlog})
}

// commit applies the pending updates that are stable, lowest stamp first. A
// member acknowledges an update only after sending all its own lower ones, and
// links keep order, so no lower stamp is still to come.
func (r *Replica) commit(s *session) {
	o := &s.order
	if !o.stale {
		return
	}
	o.stale = false
	for origin := range o.stable {
		o.stable[origin] = o.stableThrough(s.view, origin)
	}
	for len(r.tail) > 0 && r.tail[0].Revision <= o.stable[r.tail[0].Revision.Origin()] && r.err == nil {
		r.applyNext()
	}
}

// applyNext applies the first update of the tail.
func (r *Replica) applyNext() {
	u := r.tail[0]
	r.tail[0], r.tail = nil, r.tail[1:]
	r.apply(u)
}

func (r *Replica) apply(u *kv.Update) {
	outcome, err := r.store.Apply(u)
	if err != nil {
		r.fail(err)
		return
	}
	r.applied = u.Revision
	r.gate.applied.Store(uint64(u.Revision))
	r.host.Applied(u, outcome)
	r.settleSent(u, outcome)
	if len(outcome.Swept) > 0 {
		r.excused = u.Revision
	}
	if outcome.Verdict == kv.Applied && r.serving() != nil {
		r.wakeClaims(u)
		r.paceExpiries(u)
	}
}
