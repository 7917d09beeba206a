package store

import (
	"fmt"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

// A Flush moves what a store had applied at one moment to its disk.
type Flush struct {
	// Revision is durable once Commit has succeeded.
	Revision kv.Revision

	store  *Store
	writes *overlay
	// reclaim is set if earlier flushes have given anything up, and givesUp if this one does.
	reclaim *reclaiming
	givesUp bool
}

// BeginFlush trims the history, and sets entries of the overlay aside for a
// flush. It does not wait for the disk. The last flush must have succeeded.
func (s *Store) BeginFlush(keep Retention) *Flush {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.flushing.Len() > 0 {
		panic(fmt.Sprintf("store: a flush at %d begins before the last has ended", s.applied))
	}
	s.flushing = new(overlay) // The old one is empty, but a cut may still read it.
	s.take(s.purged)          // The history could not redo their removal, so they cannot wait for the tour.
	s.takeRange(keep.Above)
	f := &Flush{Revision: s.applied, store: s, writes: s.flushing}
	if s.scrub.ended > s.scrubbed {
		f.reclaim = &reclaiming{flushBytes: s.freshBytes, slackBytes: keep.Room / 2, scrubTo: s.scrub.ended}
	} else if s.reclaiming {
		f.reclaim = &reclaiming{flushBytes: s.freshBytes, slackBytes: keep.Room / 2}
	}
	f.givesUp = s.trim(keep) || s.purged != nil
	s.checkpoint()
	for _, space := range spaces {
		if space != kv.Data {
			s.take(s.activeKeys(space.Key(""), s.active.Len()))
		}
	}
	s.freshBytes, s.freshValueBytes, s.purged, s.upgraded = 0, 0, nil, nil
	return f
}

// activeKeys lists up to limit of the active overlay's keys in one space, starting at from.
func (s *state) activeKeys(from kv.Key, limit int) []kv.Key {
	s.listed = s.listed[:0]
	s.active.Ascend(from, func(k kv.Key, _ entry) bool {
		if len(s.listed) == limit || k.Space() != from.Space() {
			return false
		}
		s.listed = append(s.listed, k)
		return true
	})
	return s.listed
}

// take moves entries from the active overlay to the flushing one.
func (s *state) take(keys []kv.Key) {
	for _, k := range keys {
		if e, found := s.active.Delete(k); found {
			s.flushing.Load(k, e)
		}
	}
}

// Commit writes to the disk, from any goroutine, while the store carries on.
// After a failure it may be called again, unless [Store.Err] is set.
func (f *Flush) Commit() error {
	s := f.store
	s.committing.Lock()
	defer s.committing.Unlock()
	freed := new(reclaimer)
	if f.reclaim != nil && s.Err() == nil {
		freed = reclaim(s.image, s.damage, *f.reclaim)
	}
	if err := s.Err(); err != nil {
		return err
	}
	all := func(yield func(kv.Key, []byte) bool) {
		more := true
		for _, writes := range [...]*overlay{&freed.writes, f.writes} {
			writes.Scan(func(k kv.Key, e entry) bool {
				more = more && yield(k, e)
				return more
			})
		}
	}
	if err := s.disk.Commit(all); err != nil {
		s.damage.note(err)
		return fmt.Errorf("write %s: %w", s.disk.Name(), err)
	}
	s.move.follow(all)
	image, err := s.disk.Image()
	if err != nil {
		s.damage.note(err)
		return fmt.Errorf("read %s: %w", s.disk.Name(), err)
	}
	s.mu.Lock()
	image, s.image, s.flushing = s.image, image, new(overlay)
	s.reclaiming = f.givesUp || freed.unfinished
	if !freed.unfinished {
		s.scrubbed = max(s.scrubbed, freed.scrubTo)
	}
	s.mu.Unlock()
	image.Close()
	return nil
}
