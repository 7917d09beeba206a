package catchup

import (
	"slices"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/wire"
)

// A subscription is a Learner's end of a peer's Feed. It has one peer at most.
type subscription struct {
	send func(cluster.NodeID, wire.Body)
	// source is zero while there is none.
	source  cluster.NodeID
	stream  wire.Stream
	heardAt cluster.Instant
	// broken is set once a push has been dropped, so that later ones leave a gap.
	broken bool
	// owed is the size of each peer's pushes that no Took has covered.
	owed map[cluster.NodeID]int
}

func (s *subscription) begin(source cluster.NodeID, after kv.Revision, now cluster.Instant) {
	if source != s.source {
		s.end()
	}
	s.source, s.stream, s.broken = source, s.stream+1, false
	s.ask(after, now)
}

// ask may be repeated, for a source that did not trust this node yet. One that has
// opened the stream goes on from what it has sent.
func (s *subscription) ask(after kv.Revision, now cluster.Instant) {
	s.heardAt = now
	s.send(s.source, &wire.Follow{Stream: s.stream, After: after})
}

func (s *subscription) end() {
	if s.source != 0 {
		s.send(s.source, new(wire.Follow))
		s.source = 0
	}
}

func (s *subscription) disconnect(id cluster.NodeID) {
	delete(s.owed, id)
	if s.source == id {
		s.source = 0
	}
}

// receive counts a push, and reports whether it belongs to the present stream.
func (s *subscription) receive(from cluster.NodeID, m *wire.History, now cluster.Instant) bool {
	s.owed[from] += m.Bytes()
	current := from == s.source && m.Stream == s.stream
	if current {
		s.heardAt = now
	}
	return current
}

func (s *subscription) drop() { s.broken = true }

// repay reopens the windows that are worth a message.
func (s *subscription) repay() {
	const worthBytes = windowBytes / 8
	var due []cluster.NodeID
	for id, bytes := range s.owed {
		if bytes >= worthBytes {
			due = append(due, id)
		}
	}
	slices.Sort(due)
	for _, id := range due {
		s.send(id, &wire.Took{Bytes: s.owed[id]})
		delete(s.owed, id)
	}
}
