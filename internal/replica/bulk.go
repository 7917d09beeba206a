package replica

import (
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/wire"
)

const (
	// smallBytes is the most that a write may carry without being bulky.
	smallBytes = 8 << 10
	// maxBulkBytes is the size at which a lane lets no more in.
	maxBulkBytes = 1 << 20
	// bulkPause is the time between a lane's turns while a disk is behind.
	bulkPause = time.Second
	// narrowStripes is as many stripes as a key and a fence take.
	narrowStripes = 2
)

// bulk lets bulky writes in a few at a time. The rest wait in order and hold no
// stripe. So a renewal never waits behind a queue of them, nor a heartbeat
// behind many on the link.
//
// A write keeps its room while it gathers its stripes, at a round trip each.
// Those with many have their own lane, so that they hold up only each other.
type bulk struct{ narrow, wide lane }

type lane struct {
	waiting []*Write
	// admitted is the size of those that are under way, the last since admittedAt.
	admitted   int
	admittedAt cluster.Instant
}

func newBulk() bulk {
	return bulk{lane{admittedAt: cluster.LongAgo}, lane{admittedAt: cluster.LongAgo}}
}

func (b *bulk) laneOf(w *Write) *lane {
	if len(w.stripes) > narrowStripes {
		return &b.wide
	}
	return &b.narrow
}

// begin takes the first step of a write in this view.
func (r *Replica) begin(s *session, w *Write) {
	if w.size <= smallBytes {
		r.advance(s, w)
		return
	}
	l := s.bulk.laneOf(w)
	w.state, l.waiting = heldBack, append(l.waiting, w)
}

// admit starts the writes for which a lane has room.
func (r *Replica) admit(s *session, l *lane) {
	paused := s.order.backlog() > wire.BacklogNone && r.now.Since(l.admittedAt) < bulkPause
	for ; len(l.waiting) > 0; l.waiting[0], l.waiting = nil, l.waiting[1:] {
		switch w := l.waiting[0]; {
		case w.state != heldBack: // It has timed out.
		case paused || l.admitted >= maxBulkBytes:
			return
		default:
			w.room, l.admitted, l.admittedAt = w.size, l.admitted+w.size, r.now
			r.advance(s, w)
		}
	}
}
