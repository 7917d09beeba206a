package store

import (
	"cmp"
	"fmt"
	"iter"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

// A Move copies a store to a new disk while it serves, and so leaves behind the free
// pages and whatever they once held.
//
// It copies in key order, a slice at a time, between flushes. A flush writes to both disks
// what lies below the next key to be copied, so the two are always equal below that key.
// What it writes above makes the next slice larger, so no rate of writes keeps a move from its end.
type Move struct {
	store *Store
	to    kv.Disk
	// The store's committing lock guards the rest. Keys from next on are yet to be copied.
	next kv.Key
	// addedBytes is what flushes have written among those since the last step.
	addedBytes int
	err        error
}

// lastKey lies above the keys of every space.
const lastKey kv.Key = "\xff"

// BeginMove begins to copy the store to an empty disk. Until Finish or Abandon, the store
// must not be replaced, closed or moved again. Any goroutine may run the move.
func (s *Store) BeginMove(to kv.Disk) *Move {
	s.committing.Lock()
	defer s.committing.Unlock()
	s.move = &Move{store: s, to: to}
	return s.move
}

// Step leaves about so many bytes fewer to copy than the last one did, and reports whether none are left.
func (m *Move) Step(bytes int) (done bool, err error) {
	s := m.store
	s.committing.Lock()
	defer s.committing.Unlock()
	from, slice, next := imageLayers(s.image, s.damage), batch{disk: m.to}, lastKey
	bytes, m.addedBytes = bytes+m.addedBytes, 0
copying:
	for _, space := range spaces {
		for k, e := range from.span(space.All().Within(kv.Span{From: m.next, To: lastKey})) {
			if slice.bytes >= bytes {
				next = k
				break copying
			}
			slice.set(k, e)
		}
	}
	if m.err = cmp.Or(m.err, s.Err()); m.err == nil {
		m.next, m.err = next, slice.commit()
	}
	return m.next == lastKey, m.err
}

// follow repeats a flush on the copy. A failure ends the move, and not the flush.
func (m *Move) follow(writes iter.Seq2[kv.Key, []byte]) {
	if m == nil || m.err != nil {
		return
	}
	m.err = m.to.Commit(func(yield func(kv.Key, []byte) bool) {
		for k, e := range writes {
			if k >= m.next {
				m.addedBytes += len(k) + len(e)
			} else if !yield(k, e) {
				return
			}
		}
	})
}

// Finish follows the last Step. It has install make the copy the disk that a restart would
// find, and moves the store to it. It returns the old disk, whose Close waits for the cuts
// that still read it. If install cannot tell which disk that is, it returns ErrInDoubt.
func (m *Move) Finish(install func() error) (old kv.Disk, err error) {
	s := m.store
	s.committing.Lock()
	defer s.committing.Unlock()
	if m.err != nil {
		return nil, m.err
	}
	if m.next != lastKey {
		panic(fmt.Sprintf("store: a move is finished at %.64q", m.next))
	}
	image, err := m.to.Image()
	if err != nil {
		return nil, err
	}
	if err := install(); err != nil {
		image.Close()
		s.damage.note(err)
		return nil, err
	}
	s.mu.Lock()
	image, s.image = s.image, image
	old, s.disk, s.move = s.disk, m.to, nil
	s.mu.Unlock()
	image.Close()
	return old, nil
}

// Abandon ends a move that has not finished, and closes the copy.
func (m *Move) Abandon() error {
	m.store.committing.Lock()
	defer m.store.committing.Unlock()
	m.store.move = nil
	return m.to.Close()
}
