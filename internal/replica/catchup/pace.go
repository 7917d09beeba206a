package catchup

import (
	"iter"
	"maps"
	"time"

	"github.com/latchkey-kv/latchkey/election"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/wire"
)

// A node that is far behind gets level only if the history that it needs stays, and
// grows more slowly than it is taken in. So the node has an effort, which tells its
// peers how fast it goes, and each of those has an Escort, which waits for it.

const (
	// effortSpan is how long a node is behind before it says so, and then how often it
	// measures its intake.
	effortSpan = 2 * time.Second
	// restFactor makes a node that has set the pace wait so many times as long before
	// it does again. One that can never keep up thus leaves the cluster alone most of the time.
	restFactor = 4
	// holdTime is how long the history stays for a peer that no longer says that it is
	// behind. Its link may have broken, or it may be about to slip again.
	holdTime = 30 * time.Second
	// lookInterval is how often an Escort reads the heartbeats.
	lookInterval = 100 * time.Millisecond
	// A burst of writes may run ahead of the pace by maxCredit. What has run ahead by more
	// than maxDebt is forgiven.
	maxCredit, maxDebt = 100 * time.Millisecond, 2 * time.Second
)

// weight is what an update counts for in a pace. Applying one takes about as long as
// moving 512 bytes.
func weight(u *kv.Update) int { return len(u.Encoded()) + 512 }

// An effort measures how fast a Learner takes in snapshots and updates.
type effort struct {
	// slowest is the lowest intake that is worth slowing a cluster for.
	slowest wire.Rate
	// bytes have been taken in since began, and the node has not been level meanwhile.
	began cluster.Instant
	bytes int

	behind bool
	pace   wire.Rate
	// pacedFor is how long the present catch-up has set a pace. None is set before restUntil.
	pacedFor  time.Duration
	restUntil cluster.Instant
}

func (e *effort) took(bytes int) { e.bytes += bytes }

// measure asks for half of the intake, so that the lag shrinks as fast as writes add to it.
func (e *effort) measure(now cluster.Instant) {
	span := now.Since(e.began)
	if span < effortSpan {
		return
	}
	if e.pace > 0 {
		e.pacedFor += span
	}
	intake := wire.Rate(float64(e.bytes) / span.Seconds())
	e.began, e.bytes, e.behind, e.pace = now, 0, true, 0
	if intake >= e.slowest && now >= e.restUntil {
		e.pace = intake / 2
	}
}

// level ends a catch-up.
func (e *effort) level(now cluster.Instant) {
	*e = effort{slowest: e.slowest, began: now, restUntil: max(e.restUntil, now.Add(restFactor*e.pacedFor))}
}

// An Escort keeps the history for the peers that are behind, and holds the writes to
// their pace. The zero Escort has none to wait for.
type Escort struct {
	lookAt cluster.Instant
	holds  map[cluster.NodeID]hold
	// pace is the lowest that a peer asks for, or zero. At it, the updates so far
	// would have taken until freeAt.
	pace   wire.Rate
	freeAt cluster.Instant
}

type hold struct {
	after kv.Revision
	until cluster.Instant
}

// Look reads what the connected peers say. No write waits for one that never votes.
func (e *Escort) Look(now cluster.Instant, peers iter.Seq[election.Node]) {
	if now < e.lookAt {
		return
	}
	if e.holds == nil {
		e.holds = make(map[cluster.NodeID]hold)
	}
	e.lookAt, e.pace = now.Add(lookInterval), 0
	for n := range peers {
		if h, held := e.holds[n.ID]; n.Behind {
			e.holds[n.ID] = hold{n.Applied, now.Add(holdTime)}
		} else if held {
			e.holds[n.ID] = hold{n.Applied, h.until}
		}
		if n.Pace > 0 && !n.NeverVotes && (e.pace == 0 || n.Pace < e.pace) {
			e.pace = n.Pace
		}
	}
	maps.DeleteFunc(e.holds, func(_ cluster.NodeID, h hold) bool { return now >= h.until })
}

// Hindmost lowers a revision to the lowest from which the history is held.
func (e *Escort) Hindmost(r kv.Revision) kv.Revision {
	for _, h := range e.holds {
		r = min(r, h.after)
	}
	return r
}

// Applied hears of every update, whatever its origin, so all members hold back alike.
func (e *Escort) Applied(u *kv.Update, now cluster.Instant) {
	if e.pace > 0 {
		takes := time.Duration(weight(u)) * time.Second / time.Duration(e.pace)
		e.freeAt = min(max(e.freeAt, now.Add(-maxCredit)).Add(takes), now.Add(maxDebt))
	}
}

// FreeAt returns the time before which writes are ahead of the pace.
func (e *Escort) FreeAt() cluster.Instant { return e.freeAt }
