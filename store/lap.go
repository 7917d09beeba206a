package store

import "github.com/latchkey-kv/latchkey/internal/kv"

// lapFlushes is how many flushes it takes to go once round the users' keys. A
// longer lap has more keys share each page, and holds more of them in memory.
const lapFlushes = 16

// pageBytes is the size at which a record has no page to share, and so does not
// wait for its range.
const pageBytes = 4 << 10

// A lap moves users' records to the disk, one range of keys in each flush.
//
// bbolt writes a whole page for each changed key, and holds all of them in
// memory until it commits. Keys that wait for their range to come round share
// pages with their neighbours, and no commit is large. Meanwhile they are
// durable in the history, which goes with every flush.
type lap struct {
	// began is the revision at which the first range was taken.
	began kv.Revision
	// next is where the next range starts, and left how many there are.
	next kv.Key
	left int
}

// takeRange moves the lap's next range from the active overlay to the flushing
// one. It takes at least so many records, or all of them if that is zero.
func (s *state) takeRange(least int) {
	l := &s.lap
	if l.left == 0 || least == 0 {
		*l = lap{began: s.applied, next: kv.Data.Key(""), left: lapFlushes}
	}
	s.take(s.activeKeys(kv.Data.Key(""), pageBytes))
	ahead := s.activeKeys(l.next, 0)
	if share := max(len(ahead)/l.left, least); least > 0 && share < len(ahead) {
		s.take(ahead[:share])
		l.next, l.left = ahead[share], l.left-1
		return
	}
	s.take(ahead)
	// Whatever was waiting when the lap began has now been taken.
	s.settled, l.left = l.began, 0
}

// redo puts back in the overlay the records that the disk has only in its history.
func (s *state) redo() {
	for _, item := range s.history.after(s, s.settled) {
		a, ok := decodeApplied(item)
		if !ok {
			s.damage.report("an update after %d in the history is malformed", s.settled)
			return
		}
		if a.Verdict != kv.Applied {
			continue
		}
		for i := range a.Update.Accesses {
			if access := &a.Update.Accesses[i]; access.Effect != kv.Keep && access.Key.Space() == kv.Data {
				s.set(access.Key, recordEntry(access.Key, &access.Record))
			}
		}
		for _, k := range a.Swept {
			s.set(k, nil)
		}
	}
}
