package store

import (
	"sort"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

// tourFlushes is how many flushes it takes to go once round the users' keys. A longer
// tour has more keys share each page, and holds more of them in memory. A flush that is
// mostly large values brings few records, and so takes as little as one of its flushSteps.
const tourFlushes, flushSteps = 16, 4

// A tour moves users' records to the disk, one range of keys in each flush.
//
// bbolt writes a whole page for each changed key, and holds all of them in
// memory until it commits. Keys that wait for their range to come round share
// pages with their neighbours, and no commit is large. Meanwhile they are
// durable in the history, which goes with every flush.
type tour struct {
	// began is the revision at which the first range was taken.
	began kv.Revision
	// next is where the next range starts, and left is how many steps remain.
	next kv.Key
	left int
}

// takeRange moves the tour's next range from the active overlay to the flushing
// one. The range has an even share of the records that the tour has yet to pass,
// but no fewer than least. If least is zero, it has every record in the overlay.
func (s *state) takeRange(least int) {
	t := &s.tour
	if t.left == 0 || least == 0 {
		*t = tour{began: s.applied, next: kv.Data.Key(""), left: tourFlushes * flushSteps}
	}
	steps := max(1, flushSteps-flushSteps*s.freshValueBytes/max(1, s.freshBytes, s.freshValueBytes))
	first := s.rank(t.next)
	ahead := s.rank(kv.Data.All().To) - first
	if share := max(ahead*steps/t.left, (least*steps+flushSteps-1)/flushSteps); least > 0 && share < ahead {
		s.take(s.activeKeys(t.next, share))
		t.next, _, _ = s.active.GetAt(first)
		t.left -= steps
		return
	}
	s.take(s.activeKeys(t.next, ahead))
	// Whatever was waiting when the tour began has now been taken.
	s.settled, t.left = t.began, 0
}

// rank counts the active overlay's keys below k, without a walk over them.
func (s *state) rank(k kv.Key) int {
	return sort.Search(s.active.Len(), func(i int) bool {
		at, _, _ := s.active.GetAt(i)
		return at >= k
	})
}

// redo puts back in the overlay the records that the disk has only in its history.
func (s *state) redo() {
	for _, item := range s.memories(&s.history, s.settled) {
		a := s.damage.decodeMemory(item)
		if a.Verdict != kv.Applied {
			continue
		}
		accesses := a.Update.Effective(a.Outcome).Accesses
		for i := range accesses {
			if access := &accesses[i]; access.Effect != kv.Keep && access.Key.Space() == kv.Data {
				var value ref
				if len(a.refs) > 0 {
					value = a.refs[i]
				}
				s.set(access.Key, newStored(access.Key, &access.Record, value).entry)
			}
		}
		for _, k := range a.Swept {
			s.set(k, nil)
		}
	}
}
