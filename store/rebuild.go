package store

import (
	"fmt"
	"io"
	"time"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

const (
	// rebuildFlushBytes is larger than a node's, since nobody waits for a rebuild's flushes.
	rebuildFlushBytes = 4 << 20
	// rebuildAbove is how many records go to the disk together, without a tour.
	rebuildAbove = 256
)

// A Rebuild brings the store on a disk forward, outside any cluster. It keeps no history.
type Rebuild struct{ s *Store }

// lentDisk stays open when its store is closed.
type lentDisk struct{ kv.Disk }

func (lentDisk) Close() error { return nil }

// NewRebuild begins with what Create or Load has left on a disk, which stays the caller's to close.
func NewRebuild(disk kv.Disk) (*Rebuild, error) {
	s, err := Open(lentDisk{disk})
	return &Rebuild{s}, err
}

// Apply applies the next update of another store's history, and makes sure that it comes out the same.
func (b *Rebuild) Apply(a Applied) error {
	if _, err := b.s.Apply(a.Update); err != nil {
		return err
	}
	if b.s.digest != a.Digest {
		return fmt.Errorf("after revision %d the digest is %v, and the cluster's was %v", a.Update.Revision, b.s.digest, a.Digest)
	}
	if len(b.s.tombstones) > 0 {
		if _, err := b.s.Purge(); err != nil {
			return err
		}
	}
	return b.flushIfDue(Retention{Above: rebuildAbove})
}

// Put adds a record from outside, under a key that has none. It is quickest in the order of keys.
func (b *Rebuild) Put(k kv.Key, r kv.Record) error {
	s := b.s
	written := s.packer.pack(s, s.grain, k, &r)
	s.count(k, &written, 1)
	s.place(k, new(kv.Record), &written, s.Clock())
	return b.flushIfDue(Retention{})
}

func (b *Rebuild) flushIfDue(keep Retention) error {
	if b.s.freshBytes+b.s.history.unsaved < rebuildFlushBytes {
		return nil
	}
	return b.s.BeginFlush(keep).Commit()
}

// Store returns the store as it is now, for reading only.
func (b *Rebuild) Store() *Store { return b.s }

// Finish leaves the disk as Load does for a restore, and returns its revision.
func (b *Rebuild) Finish(moveOn MoveOn) (kv.Revision, error) {
	// The waiting records touch nearly every page, and so are too many for one commit.
	for b.s.active.Len() > rebuildAbove {
		if err := b.s.BeginFlush(Retention{Above: rebuildAbove}).Commit(); err != nil {
			return 0, err
		}
	}
	if err := b.s.BeginFlush(Retention{}).Commit(); err != nil {
		return 0, err
	}
	e, revision, err := Source{Name: b.s.disk.Name()}.restored(b.s.entry(), moveOn)
	if err != nil {
		return 0, err
	}
	return revision, commitMeta(b.s.disk, e)
}

// Close ends the rebuild, whether it is finished or not.
func (b *Rebuild) Close() { _ = b.s.Close() } // That of a lent disk cannot fail.

// WriteEmptyBackup writes that of a store before its first update.
func WriteEmptyBackup(w io.Writer) error {
	return newSnapshotWriter(w, inlineFormat, 0).end(meta{outdated: true}, new(damage))
}

// LastBy is RevisionAt among some consecutive updates. The time is known to lie after that of an earlier revision.
func LastBy(earlier kv.Revision, updates []*kv.Update, t time.Time) (kv.Revision, error) {
	dates := []dated{{max(earlier, 1), t.UnixMilli()}}
	for _, u := range updates {
		dates = append(dates, dated{u.Revision, u.Label.UnixMilli})
	}
	return lastBy(dates, t.UnixMilli())
}
