package wal

import (
	"errors"
	"os"

	"github.com/latchkey-kv/latchkey/internal/node/datadir"
)

// Erase is a Trim that leaves no trace. Once it has succeeded, the log's files hold
// the batches from keep on, and otherwise zeros. The last batch always stays.
// Appends wait meanwhile, for about as long as it takes to write two segments.
func (l *Log) Erase(keep Seq) error {
	if err := l.Trim(keep); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.file == nil {
		return errClosed
	}
	// No segment is prepared while the spare is held.
	next := <-l.spare
	defer func() { l.spare <- next }()
	return l.chain.erase(keep, l.next-1)
}

// An extent is the bytes of a segment that hold batches.
type extent struct{ from, to int64 }

// erase wipes all but the batches from keep to last. Nothing may be appended meanwhile.
func (c *chain) erase(keep, last Seq) error {
	c.saving.Lock()
	defer c.saving.Unlock()
	m := c.manifest
	m.First = max(m.First, min(keep, last))
	kept := make(map[segmentID]extent)
	r := newReader(m, nil)
	r.replay = func(seq Seq, _ []byte) error {
		if seq <= last { // A later one is from an append that failed.
			e, begun := kept[r.last.id]
			if !begun {
				e.from = r.last.offset
			}
			kept[r.last.id] = extent{e.from, r.end.offset}
		}
		return nil
	}
	segments, err := c.dir.readSegments(r, m, last)
	if err != nil {
		return err
	}
	// The manifest lets go first, so a crash leaves only remains that no reader wants.
	if err := c.save(m); err != nil {
		return err
	}
	for _, s := range segments {
		if err := c.dir.wipeAround(s, kept[s.id]); err != nil {
			return err
		}
	}
	return c.removeUnlisted()
}

func (d directory) wipeAround(s segment, kept extent) error {
	file, err := os.OpenFile(d.segmentPath(s.id), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return errors.Join(d.zero(file, 0, kept.from), d.zero(file, kept.to, s.bytes), file.Close())
}

// removeUnlisted removes the segments that wait to be recycled, and any that a failure has left.
func (c *chain) removeUnlisted() error {
	c.mu.Lock()
	c.free = nil
	c.mu.Unlock()
	ids, err := c.dir.segments()
	for _, id := range ids {
		if id < c.manifest.Oldest || id > c.manifest.Newest {
			err = errors.Join(err, os.Remove(c.dir.segmentPath(id)))
		}
	}
	return errors.Join(err, datadir.SyncDir(c.dir.path))
}
