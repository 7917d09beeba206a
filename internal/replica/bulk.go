package replica

import (
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/wire"
)

const (
	// smallBytes is the most that a write may carry without being bulky.
	smallBytes = 8 << 10
	// maxBulkBytes is the size at which no more bulky writes are let in.
	maxBulkBytes = 1 << 20
	// bulkPause is the time between their turns while a disk is behind.
	bulkPause = time.Second
)

// bulk lets bulky writes in a few at a time. The rest wait in order and hold no
// stripe. So a renewal never waits behind a queue of them, nor a heartbeat
// behind many on the link.
type bulk struct {
	waiting []*Write
	// admitted is the size of those that are under way, the last since admittedAt.
	admitted   int
	admittedAt cluster.Instant
}

// begin takes the first step of a write in this view.
func (r *Replica) begin(s *session, w *Write) {
	if w.size <= smallBytes {
		r.advance(s, w)
		return
	}
	w.state, s.bulk.waiting = heldBack, append(s.bulk.waiting, w)
}

// admit starts the bulky writes for which there is room.
func (r *Replica) admit(s *session) {
	b := &s.bulk
	paused := s.order.backlog() > wire.BacklogNone && r.now.Since(b.admittedAt) < bulkPause
	for ; len(b.waiting) > 0; b.waiting[0], b.waiting = nil, b.waiting[1:] {
		switch w := b.waiting[0]; {
		case w.state != heldBack: // It has timed out.
		case paused || b.admitted >= maxBulkBytes:
			return
		default:
			w.room, b.admitted, b.admittedAt = w.size, b.admitted+w.size, r.now
			r.advance(s, w)
		}
	}
}
