package admit

import (
	"maps"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/command"
)

const (
	// A caller counts among those that share the room for up to twice activeTime after its last write.
	activeTime = time.Second
	// leastShareBytes keeps enough small writes under way to share an fsync.
	leastShareBytes = 32 << 10
	// heavyBytes is the charge of a write that holds up all others while it is applied. What it truly
	// costs shows only then, so if there are other callers, its own rests for as long as it has taken.
	heavyBytes = roomBytes / 4
	// longWait is how long a write waits for its caller's share before it counts as held back.
	longWait = 20 * time.Millisecond
)

// A lane is one caller's part of a queue.
type lane[W any] struct {
	caller  string
	queue   *queue[W]
	waiting []*Ticket[W]
	// inTurn is set while it is among its queue's turns.
	inTurn  bool
	charged int
	// It starts nothing before restsUntil. limitedAt is when its share last kept a write waiting.
	restsUntil, limitedAt cluster.Instant
}

// callers count the named callers that have written lately.
type callers struct {
	seen  map[string]cluster.Instant
	swept cluster.Instant
}

// sweep reports whether it was time to forget those that have gone quiet.
func (c *callers) sweep(now cluster.Instant) bool {
	if now.Since(c.swept) < activeTime {
		return false
	}
	c.swept = now
	maps.DeleteFunc(c.seen, func(_ string, at cluster.Instant) bool { return now.Since(at) > activeTime })
	return true
}

// sharers returns among how many callers a lane's queue is divided. Renewals and expiries are never held to a share.
func (s *Scheduler[W]) sharers(l *lane[W]) int {
	if payer := l.queue.payer; payer != command.Clients && payer != command.Scanners {
		return 1
	}
	if _, counted := s.callers.seen[l.caller]; !counted {
		return len(s.callers.seen) + 1
	}
	return len(s.callers.seen)
}

// limited reports whether a lane has had its share for now.
func (s *Scheduler[W]) limited(l *lane[W]) bool {
	sharers := s.sharers(l)
	if sharers == 1 || l.charged < max(roomBytes/sharers, leastShareBytes) && s.now >= l.restsUntil {
		return false
	}
	l.limitedAt = s.now
	return true
}
