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
	disk   kv.Disk
	writes *overlay
	// reclaim, if set, finds what earlier flushes have given up. givesUp is set if this one adds to that.
	reclaim func() *reclaimer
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
	f := &Flush{Revision: s.applied, store: s, disk: s.disk, writes: s.flushing, givesUp: s.trim(keep) || s.purged != nil}
	s.checkpoint()
	for _, space := range spaces {
		if space != kv.Data {
			s.take(s.activeKeys(space.Key(""), s.active.Len()))
		}
	}
	if image, found, size := s.image, s.damage, s.freshBytes; s.reclaiming {
		f.reclaim = func() *reclaimer { return reclaim(image, found, size, keep.Room/2) }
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
	freed := new(reclaimer)
	if f.reclaim != nil && s.Err() == nil {
		freed = f.reclaim()
	}
	if err := s.Err(); err != nil {
		return err
	}
	err := f.disk.Commit(func(yield func(kv.Key, []byte) bool) {
		more := true
		for _, writes := range [...]*overlay{&freed.writes, f.writes} {
			writes.Scan(func(k kv.Key, e entry) bool {
				more = more && yield(k, e)
				return more
			})
		}
	})
	if err != nil {
		s.damage.note(err)
		return fmt.Errorf("write %s: %w", f.disk.Name(), err)
	}
	image, err := f.disk.Image()
	if err != nil {
		s.damage.note(err)
		return fmt.Errorf("read %s: %w", f.disk.Name(), err)
	}
	s.mu.Lock()
	image, s.image, s.flushing = s.image, image, new(overlay)
	s.reclaiming = f.givesUp || freed.unfinished
	s.mu.Unlock()
	image.Close()
	return nil
}
