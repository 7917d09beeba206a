package election

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/cluster/health"
)

const (
	// answerTimeout is the textbook's T, the wait for an ANSWER, and
	// coordinatorTimeout its T′, the wait for a COORDINATOR.
	answerTimeout      = 100 * time.Millisecond
	coordinatorTimeout = 200 * time.Millisecond
	// retryDelay parts rivals whose proposals have blocked each other.
	retryDelay = 10 * time.Millisecond
)

// bully is Garcia-Molina's algorithm of 1982. A node that lacks a coordinator
// sends ELECTION to the higher ids. If none sends an ANSWER, it sends COORDINATOR
// to the lower ones. If one does, it awaits that one's COORDINATOR, or starts again.
//
// Unlike the textbook's, a node that cannot coordinate answers no, which spares
// the candidate its wait. Two may win at once; the promises then stop one.
type bully struct {
	node contender
	rand *rand.Rand
	role role
	// unanswered lists the higher ids that a candidate has yet to hear from.
	unanswered []cluster.NodeID
	// awaited is the higher id that an onlooker has left the election to, if any.
	awaited cluster.NodeID
	// until ends the wait of a candidate or an onlooker.
	until cluster.Instant
	// roundTrip is the longest to a node that takes part. Every wait allows for it.
	roundTrip time.Duration
}

type role uint8

const (
	leaderless role = iota // Calls an election as soon as one could succeed.
	candidate              // Has sent ELECTION, and awaits ANSWER.
	onlooker               // Awaits COORDINATOR.
	decided                // Has sent or accepted COORDINATOR.
)

// A contender is the node that a bully runs on.
type contender interface {
	// rivals lists the higher ids, unless no election could succeed.
	rivals() (higher []cluster.NodeID, ok bool)
	sendElection(to cluster.NodeID)
	// sendAnswer says whether this node takes the election over.
	sendAnswer(to cluster.NodeID)
	// sendCoordinator proposes a view and calls onCoordinator, if it can.
	sendCoordinator()
}

func (b *bully) allowFor(roundTrip time.Duration) { b.roundTrip = roundTrip }

func (b *bully) step(now cluster.Instant) {
	if b.role == onlooker && now >= b.deadline() {
		b.becomeLeaderless()
	}
	if b.role == leaderless {
		if higher, ok := b.node.rivals(); ok {
			b.becomeCandidate(higher, now)
		}
	}
	if b.role == candidate && now >= b.deadline() {
		b.becomeCoordinator(now)
	}
}

// deadline returns when the present wait is over.
func (b *bully) deadline() cluster.Instant {
	switch {
	case b.role == leaderless, b.role == decided:
		return cluster.Never
	case b.role == candidate && len(b.unanswered) == 0:
		return cluster.LongAgo
	}
	return b.until
}

// waitsFor lists the higher ids whose word the election waits for.
func (b *bully) waitsFor() []cluster.NodeID {
	switch {
	case b.role == candidate:
		return slices.Clone(b.unanswered)
	case b.role == onlooker && b.awaited != 0:
		return []cluster.NodeID{b.awaited}
	}
	return nil
}

func (b *bully) becomeLeaderless() { b.role = leaderless }

func (b *bully) becomeCandidate(higher []cluster.NodeID, now cluster.Instant) {
	b.role, b.unanswered, b.until = candidate, higher, now.Add(answerTimeout+2*b.roundTrip)
	for _, id := range higher {
		b.node.sendElection(id)
	}
}

func (b *bully) becomeOnlooker(of cluster.NodeID, wait time.Duration, now cluster.Instant) {
	b.role, b.awaited, b.until = onlooker, of, now.Add(jitter(b.rand, wait+b.roundTrip))
}

func (b *bully) becomeCoordinator(now cluster.Instant) {
	// A winner that finds no view to propose gives the others a turn.
	b.becomeOnlooker(0, health.HeartbeatInterval, now)
	b.node.sendCoordinator()
}

// onElection starts no election: a node without a coordinator holds its own anyway.
func (b *bully) onElection(from cluster.NodeID) { b.node.sendAnswer(from) }

func (b *bully) onAnswer(from cluster.NodeID, takesOver bool, now cluster.Instant) {
	if b.role == candidate && takesOver && slices.Contains(b.unanswered, from) {
		b.becomeOnlooker(from, coordinatorTimeout, now)
	}
	b.unanswered = slices.DeleteFunc(b.unanswered, func(id cluster.NodeID) bool { return id == from })
}

func (b *bully) onCoordinator() { b.role = decided }

// onCrash stops waiting for a node. It is as good as an answer of no.
func (b *bully) onCrash(id cluster.NodeID, now cluster.Instant) {
	b.onAnswer(id, false, now)
	if b.role == onlooker && b.awaited == id {
		b.becomeLeaderless()
	}
}

// onViewEnded starts again: at once, unless a rival may be what stopped the view.
func (b *bully) onViewEnded(wasActive bool, now cluster.Instant) {
	if wasActive {
		b.becomeLeaderless()
	} else {
		b.becomeOnlooker(0, retryDelay, now)
	}
}

// jitter returns between d and twice d.
func jitter(r *rand.Rand, d time.Duration) time.Duration {
	return d + time.Duration(r.Int64N(int64(d)))
}
