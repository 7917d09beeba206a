package store

import (
	"errors"
	"sort"
	"time"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

// ErrClocksDisagree reports a time that names no one revision, since the nodes that made
// the updates around it had wall clocks over a second apart.
var ErrClocksDisagree = errors.New("the clocks that timed the updates around it disagree by over a second")

const (
	maxSkewMillis = 1000
	// witnesses is how many updates on either side of a time must agree on it.
	witnesses = 256
)

// A dated is a revision with the time in its update's label.
type dated struct {
	revision  kv.Revision
	unixMilli int64
}

// RevisionAt returns that of the last update that was made by a time. The error is
// ErrHistoryGone for one before Usage's OldestTime, or ErrClocksDisagree.
func (s *Store) RevisionAt(t time.Time) (kv.Revision, error) {
	cut, err := s.Cut()
	if err != nil {
		return 0, err
	}
	defer cut.Close()
	oldest, by := cut.Oldest(), t.UnixMilli()
	if first := cut.meta.eras.timeAfter(oldest); first.IsZero() || t.Before(first) {
		return 0, ErrHistoryGone
	}
	// Times rise with revisions, but for the skew of the clocks.
	turn := oldest + kv.Revision(sort.Search(int(cut.Revision()-oldest), func(i int) bool {
		next := cut.datesAfter(oldest+kv.Revision(i), 0, 1)
		return len(next) == 0 || next[0].unixMilli > by
	}))
	around := cut.datesAfter(turn, 0, witnesses)
	for before, end := 0, turn; before < witnesses && end > oldest; {
		start := oldest
		if k := cut.layers.chunkWith(end); k.Name() != "" {
			start = max(start, numberOf[kv.Revision](k)-1)
		}
		earlier := cut.datesAfter(start, end, 0)
		around, before, end = append(earlier, around...), before+len(earlier), start
	}
	if err := cut.layers.damage.err(); err != nil {
		return 0, err
	}
	return lastBy(around, by)
}

// datesAfter lists the updates above a revision: all up to another, and at least so many.
func (c *Cut) datesAfter(after, through kv.Revision, least int) (list []dated) {
	for r, item := range c.layers.memories(new(journal), after) {
		if r > through && len(list) >= least {
			break
		}
		list = append(list, dated{r, c.layers.damage.decodeMemory(item).Update.Label.UnixMilli})
	}
	return list
}

func lastBy(updates []dated, unixMilli int64) (last kv.Revision, err error) {
	var latest int64
	for _, u := range updates {
		latest = max(latest, u.unixMilli)
		switch {
		case u.unixMilli > unixMilli || u.unixMilli == 0:
		case latest > unixMilli && latest-u.unixMilli > maxSkewMillis:
			return 0, ErrClocksDisagree
		default:
			last = u.revision
		}
	}
	if last == 0 { // The search has met a clock that is far ahead of the oldest update's.
		return 0, ErrClocksDisagree
	}
	return last, nil
}
