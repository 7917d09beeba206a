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

// BeginFlush trims the history, and sets the overlay aside for a flush. It does
// not wait for the disk. The last flush must have succeeded.
func (s *Store) BeginFlush(keep Retention) *Flush {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.flushing.Len() > 0 {
		panic(fmt.Sprintf("store: a flush at %d begins before the last has ended", s.applied))
	}
	s.trimHistory(keep)
	s.checkpoint()
	s.flushing, s.active, s.activeBytes = s.active, new(overlay), 0
	return &Flush{Revision: s.applied, store: s, disk: s.disk, writes: s.flushing}
}

// Commit writes to the disk, from any goroutine, while the store carries on.
// After a failure it may be called again.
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
