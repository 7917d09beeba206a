package store

import (
	"slices"
	"sort"
	"time"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// Retention says what a flush keeps. The history and the past always end together.
type Retention struct {
	// Bytes is how much of the latest updates stays in any case.
	Bytes int
	// Older ones stay until they have reached Age by the store's clock, as far as they and
	// what they replaced take no more than Room beyond Bytes.
	Age  time.Duration
	Room int
	// Needed is the revision that the hindmost peer has. What follows it is kept
	// up to NeededBytes, so that the peer can finish catching up.
	Needed      kv.Revision
	NeededBytes int
	// Above, if not zero, is the number of users' records above which some may
	// stay in the overlay for a later flush.
	Above int
	// End, if it lies above Usage's Scrubbed, has the flush take a step in a scrub up to that
	// revision, whatever the other fields say. It must not exceed Usage's Erase.
	End kv.Revision
}

// An era is whole chunks of the history that are given up together.
type era struct {
	first, last kv.Revision
	// bytes is the size of its updates. held is the space that it keeps from other use: that
	// of what they replaced, and of themselves without the large values.
	bytes, held int
	// unixMilli is from the first update's label, and ended is when the last was applied.
	unixMilli int64
	ended     kv.ServiceTime
}

// eras sum up the history, in a size that does not grow with it.
type eras struct {
	list        []era
	bytes, held int
}

// Beyond maxEras, neighbours are joined as far as they stay below one part in leastEras.
const maxEras, leastEras = 256, 64

func (es *eras) code(c *codec.Coder) {
	codec.Int(c, &es.bytes)
	codec.Int(c, &es.held)
	for i := range codec.Len(c, &es.list) {
		e := &es.list[i]
		codec.Uint(c, &e.first)
		codec.Uint(c, &e.last)
		codec.Int(c, &e.bytes)
		codec.Int(c, &e.held)
		codec.Int(c, &e.unixMilli)
		codec.Int(c, &e.ended)
	}
}

// begin adds an era, whose first update begins a chunk.
func (es *eras) begin(first *kv.Update) {
	if len(es.list) >= maxEras {
		joined := es.list[:1]
		for _, e := range es.list[1:] {
			if to := &joined[len(joined)-1]; to.bytes+to.held+e.bytes+e.held <= (es.bytes+es.held)/leastEras {
				to.last, to.ended, to.bytes, to.held = e.last, e.ended, to.bytes+e.bytes, to.held+e.held
			} else {
				joined = append(joined, e)
			}
		}
		es.list = joined
	}
	es.list = append(es.list, era{first: first.Revision, unixMilli: first.Label.UnixMilli})
}

// extend adds an update to the last era, and returns the size of that.
func (es *eras) extend(r kv.Revision, now kv.ServiceTime, bytes, held int) int {
	e := &es.list[len(es.list)-1]
	e.last, e.ended, e.bytes, e.held = r, now, e.bytes+bytes, e.held+held
	es.bytes, es.held = es.bytes+bytes, es.held+held
	return e.bytes
}

func (es *eras) dropFirst() (last kv.Revision) {
	e := es.list[0]
	es.list, es.bytes, es.held = es.list[1:], es.bytes-e.bytes, es.held-e.held
	return e.last
}

// endAt drops the eras up to a revision. The one that it cuts then begins with the next
// update, and keeps its sums.
func (es *eras) endAt(r kv.Revision, next *kv.Update) {
	for len(es.list) > 0 && es.list[0].last <= r {
		es.dropFirst()
	}
	if len(es.list) > 0 && next != nil {
		es.list[0].first, es.list[0].unixMilli = next.Revision, next.Label.UnixMilli
	}
}

// timeAfter returns the first time that an era above a revision begins with, or zero.
func (es *eras) timeAfter(r kv.Revision) time.Time {
	for _, e := range es.list[sort.Search(len(es.list), func(i int) bool { return es.list[i].first > r }):] {
		if e.unixMilli != 0 {
			return time.UnixMilli(e.unixMilli)
		}
	}
	return time.Time{}
}

// Outlived reports whether a flush would give up some of the history.
func (s *Store) Outlived(keep Retention) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.outlived(keep)
}

func (s *Store) outlived(keep Retention) bool {
	if len(s.eras.list) < 2 { // The last may still grow.
		return false
	}
	first := &s.eras.list[0]
	rest := s.eras.bytes - first.bytes
	switch {
	case first.last > s.settled: // It may have the only durable copy of a record.
	case rest < keep.Bytes:
	case first.last > keep.Needed && rest < keep.NeededBytes:
	case first.ended.Add(keep.Age) > s.Clock() && s.eras.held <= keep.Bytes+keep.Room:
	default:
		return true
	}
	return false
}

// trim moves the floor up, and reports whether it has left anything to reclaim.
func (s *Store) trim(keep Retention) bool {
	eras := len(s.eras.list)
	s.scrubTo(keep.End)
	for s.outlived(keep) {
		s.floor = max(s.floor, s.eras.dropFirst()) // A restore may have set it higher.
	}
	s.sealRecent(keep)
	stale := len(s.runs) - len(s.runsAfter(s.floor))
	s.runs = slices.Delete(s.runs, 0, stale)
	return stale > 0 || len(s.eras.list) < eras
}
