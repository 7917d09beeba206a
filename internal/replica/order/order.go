// Package order decides when an update may be applied: once every member has
// received it, and a majority has it on disk.
//
// A member acknowledges an update only after it has sent all its own lower
// ones, and links keep order. So when the lowest pending update is stable, no
// lower one is still to come, and all members apply the same sequence.
package order

import (
	"slices"
	"time"

	"github.com/latchkey-kv/latchkey/internal/base/invariant"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/wire"
)

// ackDelay is how long an acknowledgement waits for the fsync that it would
// also report. Past that it goes alone, so a slow disk holds up no majority.
const ackDelay = 5 * time.Millisecond

// A Tracker follows how far each member of one view has come with each origin's updates.
type Tracker struct {
	view *cluster.View
	// acks goes by rank. The one that own points to is this node's.
	acks []wire.Ack
	own  *wire.Ack
	// stable holds, by origin, the revision up to which its updates may be
	// applied. It is out of date while stale is set.
	stable []kv.Revision
	stale  bool
	// ackBy is when the others must hear this node's progress.
	ackBy cluster.Instant
}

// New returns the Tracker of the member with the given rank.
func New(v *cluster.View, rank int) *Tracker {
	size := len(v.Members)
	t := &Tracker{view: v, acks: make([]wire.Ack, size), stable: make([]kv.Revision, size), ackBy: cluster.Never}
	for i := range t.acks {
		t.acks[i] = wire.Ack{Received: make([]kv.Revision, size), Durable: make([]kv.Revision, size)}
	}
	t.own = &t.acks[rank]
	return t
}

// Received notes a new update, which also stands for its origin's acknowledgement.
func (t *Tracker) Received(r kv.Revision, now cluster.Instant) {
	origin := r.Origin()
	if r <= t.own.Received[origin] {
		invariant.Broken("update %d arrives after %d of the same origin", r, t.own.Received[origin])
	}
	t.acks[origin].Received[origin], t.own.Received[origin] = r, r
	if t.own != &t.acks[origin] {
		t.ackBy = min(t.ackBy, now.Add(ackDelay))
	}
}

// Stored notes updates that have reached this node's disk.
func (t *Tracker) Stored(updates []*kv.Update, now cluster.Instant) {
	for _, u := range updates {
		if u.Epoch == t.view.Epoch {
			t.own.Durable[u.Revision.Origin()], t.stale, t.ackBy = u.Revision, true, now
		}
	}
}

// OnAck notes another member's progress.
func (t *Tracker) OnAck(rank int, m *wire.Ack) {
	ack := &t.acks[rank]
	copy(ack.Received, m.Received)
	copy(ack.Durable, m.Durable)
	t.stale = true
}

// Stable reports whether an update may be applied, once all lower ones are.
func (t *Tracker) Stable(r kv.Revision) bool {
	if t.stale {
		t.stale = false
		for origin := range t.stable {
			t.stable[origin] = t.stableThrough(origin)
		}
	}
	return r <= t.stable[r.Origin()]
}

func (t *Tracker) stableThrough(origin int) kv.Revision {
	v, received, durable := t.view, kv.MaxRevision, kv.Revision(0)
	for _, ack := range t.acks {
		received = min(received, ack.Received[origin])
		mark := ack.Durable[origin]
		if mark > durable && v.Majority(func(rank int) bool { return t.acks[rank].Durable[origin] >= mark }) {
			durable = mark
		}
	}
	return min(received, durable)
}

// Deadline returns when an acknowledgement is due, given when the fsync that is
// under way began.
func (t *Tracker) Deadline(syncingSince cluster.Instant) cluster.Instant {
	if t.ackBy == cluster.Never || syncingSince == cluster.Never {
		return t.ackBy
	}
	return min(t.ackBy, syncingSince.Add(ackDelay))
}

// Acknowledge returns what to tell the other members, or nil if that can wait.
func (t *Tracker) Acknowledge(now, syncingSince cluster.Instant) *wire.Ack {
	if now < t.Deadline(syncingSince) {
		return nil
	}
	t.ackBy = cluster.Never
	marks := slices.Concat(t.own.Received, t.own.Durable)
	return &wire.Ack{Received: marks[:len(t.acks)], Durable: marks[len(t.acks):]}
}
