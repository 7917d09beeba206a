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
}

// Retention says what a flush keeps.
type Retention struct {
	// Bytes is how much history stays on the disk, and also how much of what it replaced.
	Bytes int
	// Needed is the revision that the hindmost peer has. What follows it is kept
	// up to NeededBytes, so that the peer can finish catching up.
	Needed      kv.Revision
	NeededBytes int
	// Above, if not zero, is the number of users' records above which some may
	// stay in the overlay for a later flush.
	Above int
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
	s.trimHistory(keep)
	s.sealRecent(keep)
	s.trimPast(keep)
	s.checkpoint()
	for _, space := range spaces {
		if space != kv.Data {
			s.take(s.activeKeys(space.Key(""), s.active.Len()))
		}
	}
	s.freshBytes, s.purged = 0, nil
	return &Flush{Revision: s.applied, store: s, disk: s.disk, writes: s.flushing}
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
	if err := s.Err(); err != nil {
		return err
	}
	err := f.disk.Commit(func(yield func(kv.Key, []byte) bool) {
		f.writes.Scan(func(k kv.Key, e entry) bool { return yield(k, e) })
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
	s.mu.Unlock()
	image.Close()
	return nil
}
