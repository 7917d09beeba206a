package wal

import (
	"errors"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/latchkey-kv/latchkey/internal/node/datadir"
)

// maxFreeSegments bounds the trimmed segments that are kept for recycling.
const maxFreeSegments = 8

type segment struct {
	id    segmentID
	first Seq // Zero until appends reach the segment.
	bytes int64
}

// A chain adds segments at one end of a log and retires them at the other.
type chain struct {
	dir directory
	// layout is the manifest as it was opened, for the fields that never change.
	layout  manifest
	durable atomic.Uint64 // The last Seq that was synced.

	// saving is held while the manifest changes. Append does not take it.
	saving   sync.Mutex
	manifest manifest
	sealed   bool

	// mu is never held across a disk operation.
	mu   sync.Mutex
	live []segment // Those that the manifest lists, in order.
	free []segment
}

// save writes a changed manifest. If it fails, the disk may hold either one.
func (c *chain) save(m manifest) error {
	m.Durable = Seq(c.durable.Load())
	if err := c.dir.writeManifest(m); err != nil {
		return err
	}
	c.manifest = m
	return nil
}

// prepare returns a segment that is ready for appends. It is called for one
// segment at a time, in order.
func (c *chain) prepare(id segmentID) (*os.File, error) {
	c.mu.Lock()
	listed := id <= c.live[len(c.live)-1].id
	c.mu.Unlock()
	if !listed {
		if err := c.extend(segment{id: id, bytes: c.layout.segmentBytes(id)}); err != nil {
			return nil, err
		}
	}
	return os.OpenFile(c.dir.segmentPath(id), os.O_RDWR, 0)
}

func (c *chain) extend(s segment) error {
	if err := c.allocate(s); err != nil {
		return err
	}
	if err := datadir.SyncDir(c.dir.path); err != nil {
		return err
	}
	c.saving.Lock()
	defer c.saving.Unlock()
	m := c.manifest
	m.Newest = s.id
	if err := c.save(m); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.live = append(c.live, s)
	return nil
}

func (c *chain) allocate(s segment) error {
	c.mu.Lock()
	if len(c.free) == 0 {
		c.mu.Unlock()
		return c.dir.zeroSegment(s.id, s.bytes)
	}
	old := c.free[len(c.free)-1]
	c.free = c.free[:len(c.free)-1]
	c.mu.Unlock()
	return os.Rename(c.dir.segmentPath(old.id), c.dir.segmentPath(s.id))
}

// begin notes the first batch of a segment.
func (c *chain) begin(id segmentID, first Seq) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.live[id-c.live[0].id].first = first
}

// grow notes that a batch has outgrown its segment.
func (c *chain) grow(id segmentID, bytes int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := &c.live[id-c.live[0].id]
	s.bytes = max(s.bytes, bytes)
}

// trim retires the segments that hold only batches before keep.
func (c *chain) trim(keep Seq) error {
	c.saving.Lock()
	defer c.saving.Unlock()
	if c.sealed {
		return errClosed
	}
	c.mu.Lock()
	n := 0
	for n+1 < len(c.live) && c.live[n+1].first != 0 && c.live[n+1].first <= keep {
		n++
	}
	retired, oldest := slices.Clone(c.live[:n]), c.live[n]
	c.mu.Unlock()
	if n == 0 {
		return nil
	}

	m := c.manifest
	m.Oldest, m.First = oldest.id, oldest.first
	if err := c.save(m); err != nil {
		return err
	}
	c.mu.Lock()
	c.live = slices.Delete(c.live, 0, n)
	c.mu.Unlock()
	return c.retire(retired)
}

// retire recycles or removes segments that the manifest no longer lists.
func (c *chain) retire(segments []segment) (err error) {
	for _, s := range segments {
		c.mu.Lock()
		// Only a segment that was created at the final size fits any later place.
		recycle := s.id > segmentDoublings && s.bytes == c.layout.segmentBytes(s.id) && len(c.free) < maxFreeSegments
		if recycle {
			c.free = append(c.free, s)
		}
		c.mu.Unlock()
		if !recycle {
			err = errors.Join(err, os.Remove(c.dir.segmentPath(s.id)))
		}
	}
	return err
}

// seal makes the manifest vouch for every batch.
func (c *chain) seal() error {
	c.saving.Lock()
	defer c.saving.Unlock()
	c.sealed = true
	return c.save(c.manifest)
}

func (c *chain) size() (bytes int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range slices.Concat(c.live, c.free) {
		bytes += s.bytes
	}
	return bytes
}
