package store

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// ErrClosed reports a read of a store that has been closed.
var ErrClosed = errors.New("the store is closed")

// A Store is safe for concurrent use, but only one goroutine may change it.
type Store struct {
	mu sync.RWMutex
	state
	// clock is a kv.ServiceTime. It moves far more often than anything else, so
	// it is outside the lock.
	clock    atomic.Int64
	observer Observer
	// committing is held while the disk is written or exchanged. It guards move, keeps
	// the image open, and is taken before mu.
	committing sync.Mutex
	move       *Move
}

// state is all that Replace exchanges.
type state struct {
	layers
	meta
	disk   kv.Disk
	closed bool
	// freshBytes is roughly what the active overlay has gained since the last flush began.
	// freshValueBytes is the part of that which is large values.
	freshBytes, freshValueBytes int
	grain                       grain
	// reclaiming is set while the disk may hold what it has given up.
	reclaiming bool
	scrub      scrub
	// upgraded is the meta entry for Upgrade, if the disk's is of an earlier format.
	upgraded entry

	// history lists only its last chunk.
	history  journal
	recent   *recent
	gaps     *gaps
	receipts receipts
	timers   timers
	tenants  *tenants
	// preparation is that of the next update, if it needs one. worked is the work since the last
	// pause, which comes when that reaches slice.
	preparation   *preparation
	worked, slice int
	// replacedBytes is what has been copied to the past since the last pause for that.
	replacedBytes int
	// displacedBytes is the size of what the present update has replaced.
	displacedBytes int
	// purged has the keys that Purge has removed since the last flush began.
	purged []kv.Key
	// These are buffers that Apply and BeginFlush reuse, so as not to allocate. They
	// grow to what the largest update needs.
	found   []stored
	refs    []ref
	listed  []kv.Key
	scratch codec.Coder
}

// encoder returns one whose output is valid until the next is asked for.
func (s *state) encoder() *codec.Coder {
	s.scratch = codec.Encoder(s.scratch.Buffer()[:0])
	return &s.scratch
}

// Close releases the disk, without a flush. It waits for every Cut to close.
// No flush may be running.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil
	}
	s.closed = true
	s.dropPreparation()
	s.image.Close()
	return s.disk.Close()
}

// Replace gives s the content of other, and other that of s, for the caller to
// close. No flush of s may be running.
func (s *Store) Replace(other *Store) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dropPreparation()
	other.slice, other.grain = s.slice, s.grain
	s.state, other.state = other.state, s.state
	s.clock.Store(other.clock.Load())
	s.showAll()
}

// Err reports why the store serves no more, if it does not: it is closed, it has
// found damage, or a commit is in doubt.
func (s *Store) Err() error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.err()
}

func (s *state) err() error {
	if s.closed {
		return ErrClosed
	}
	return s.damage.err()
}

// Revision returns that of the last applied update.
func (s *Store) Revision() kv.Revision {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.applied
}

// Clock reads the clock by which TTLs and receipts age.
func (s *Store) Clock() kv.ServiceTime { return kv.ServiceTime(s.clock.Load()) }

// Advance moves the clock on.
func (s *Store) Advance(d time.Duration) { s.clock.Add(int64(d)) }

// Usage sums up what a store holds.
type Usage struct {
	Revision kv.Revision
	// Rules are the latest that any update has named.
	Rules kv.Rules
	// Restored is the revision at which the cluster began from a backup, if it did.
	Restored kv.Revision
	// Amended is the revision of the last change to the records of tenants.
	Amended kv.Revision
	// Digest is equal on stores whose records are equal.
	Digest kv.Digest
	Keys   int64
	// Bytes is what the quota counts.
	Bytes int64
	// HistoryBytes is the size of the updates that are kept. HistoryHeld is the space that
	// they and what they replaced take, beyond that of the present records.
	HistoryBytes, HistoryHeld int
	// OldestTime is the earliest that RevisionAt takes, or zero if it takes none.
	OldestTime time.Time
	// HistoryFloor is the lowest revision after which the history is whole.
	HistoryFloor kv.Revision
	// Oldest is the lowest revision that can be read. Compacted is the highest Floor of
	// any update, which is the same on all stores at one revision, and bounds only etcd's API.
	Oldest, Compacted kv.Revision
	// Erase is the highest of any update. No entry holds a value that was gone by Scrubbed.
	Erase, Scrubbed kv.Revision
	// Purging is set from a large delete until Purge has cleared its records away.
	Purging      bool
	Receipts     int
	ReceiptBytes int
	// Forgotten is the revision up to which receipts have been dropped.
	Forgotten kv.Revision
	Timers    int
	// UnflushedBytes is the size of what was applied since the last flush began.
	UnflushedBytes int
	// Settled is set once no flush is needed, other than for later updates.
	Settled bool
}

// Usage returns the figures as of one revision.
func (s *Store) Usage() Usage {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return Usage{
		Oldest: s.oldest(), Compacted: s.compacted, Amended: s.tenants.amended, Erase: s.erase, Scrubbed: s.scrubbed, Purging: len(s.tombstones) > 0,
		Revision: s.applied, Rules: s.rules, Restored: s.restored, Digest: s.digest, Keys: s.keys, Bytes: s.bytes,
		HistoryBytes: s.eras.bytes, HistoryHeld: s.eras.held, OldestTime: s.eras.timeAfter(s.oldest()), HistoryFloor: s.floor,
		Receipts: len(s.receipts.index), ReceiptBytes: s.receipts.bytes, Forgotten: s.forgotten, Timers: s.timers.count(),
		UnflushedBytes: s.freshBytes + s.history.unsaved + s.packer.openBytes, Settled: s.settled == s.applied && s.purged == nil && !s.reclaiming,
	}
}

// FreeBytes returns the room within the store's file that later flushes will use again.
func (s *Store) FreeBytes() int64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.disk.FreeBytes()
}

// UsedBytes returns the rest of what the file's pages take, which is about the size of a rebuilt one.
func (s *Store) UsedBytes() int64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.closed {
		return 0
	}
	return s.image.Bytes() - s.disk.FreeBytes()
}

// A sink takes entries: the store itself, a snapshot, or a disk that is being loaded.
type sink interface{ set(kv.Key, entry) }

// set puts an entry in the active overlay. A nil entry deletes.
func (s *state) set(k kv.Key, e entry) {
	const overheadBytes = 64
	old, replaced := s.active.Set(k, e)
	if replaced {
		s.freshBytes += len(e) - len(old)
	} else {
		s.freshBytes += overheadBytes + len(k) + len(e)
	}
}
