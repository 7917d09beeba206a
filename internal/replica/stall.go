package replica

import (
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// stallAfter is how much of a wait on this node counts against TTLs.
const stallAfter = 200 * time.Millisecond

// A stall tells when a member's own work holds renewals up. It notes a moment and what waits
// then, and notes another once all of that is done. So steady load, under which something
// always waits, is no stall. One long turn of the loop is, since it notes nothing.
type stall struct {
	// The updates through due were waiting to be applied at applying.
	applying cluster.Instant
	due      kv.Revision
	// Followers begin on an update once a member is done with it, so a stall comes to them
	// next. While it echoes, they have until echoEnds to get through due.
	echoes   bool
	echoEnds cluster.Instant
	// renewals may be undecided, oldest first. Those that arrived by renewing are waited for.
	renewing cluster.Instant
	renewals []*Write
	// handover is how long a stripe may take to come although nobody keeps it.
	handover time.Duration
}

func (s *stall) addRenewal(w *Write) { s.renewals = append(s.renewals, w) }

// note takes in how far the node has applied, and how far it could have.
func (s *stall) note(now cluster.Instant, applied, due kv.Revision, followersLack func(kv.Revision) bool) {
	if took := now.Since(s.applying); applied >= s.due && took > stallAfter && !s.echoes {
		s.due, s.echoes, s.echoEnds = applied, true, now.Add(min(2*took, RequestTimeout))
	}
	if applied >= s.due && (!s.echoes || now >= s.echoEnds || !followersLack(s.due)) {
		s.applying, s.due, s.echoes = now, due, false
	}
	for len(s.renewals) > 0 && (s.renewals[0].answered || s.renewals[0].update != nil) {
		s.renewals[0], s.renewals = nil, s.renewals[1:]
	}
	if len(s.renewals) == 0 || s.renewals[0].arrived > s.renewing {
		s.renewing = now
	}
}

// allowFor sets how long a stripe may take to go round the members.
func (s *stall) allowFor(handover time.Duration) { s.handover = handover }

// from returns when the node is stalled, unless it gets further before.
func (s *stall) from() cluster.Instant {
	return min(s.applying, s.renewing.Add(s.handover)).Add(stallAfter)
}
