package election

import (
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
)

// longStall is more than it takes the nodes to learn that a view has ended.
const longStall = time.Second

// A stopwatch times elections, for operators. An election begins when a view ends. If none can
// succeed for long, because this node is kept out or reaches no majority, the next is a new one.
type stopwatch struct {
	began cluster.Instant
	// stalledAt is since when no election could succeed, or Never.
	stalledAt cluster.Instant
}

func startedAt(now cluster.Instant) stopwatch { return stopwatch{began: now, stalledAt: cluster.Never} }

func (s *stopwatch) stall(now cluster.Instant) { s.stalledAt = min(s.stalledAt, now) }

func (s *stopwatch) stalledLong(now cluster.Instant) bool { return s.stalledAt <= now.Add(-longStall) }

func (s *stopwatch) resume(now cluster.Instant) {
	if s.stalledLong(now) {
		s.began = now
	}
	s.stalledAt = cluster.Never
}

func (s *stopwatch) elapsed(now cluster.Instant) time.Duration { return now.Since(s.began) }
