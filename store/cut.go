package store

import (
	"cmp"
	"fmt"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

// A Cut is the store as it was at one revision. It holds up no update, but
// bbolt cannot reuse its pages until it is closed, so it must not wait on a
// network.
type Cut struct {
	layers layers
	meta   *meta
	recent *recent
	gaps   *gaps
	pacer  pacer
}

// Cut takes a cut, from any goroutine.
func (s *Store) Cut() (*Cut, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.err(); err != nil {
		return nil, err
	}
	// If a flush has just committed, this image is newer than the store's own.
	// They differ only in that flush's keys, which the cut finds in the flushing
	// overlay first, so either image gives the same answers.
	image, err := s.disk.Image()
	if err != nil {
		s.damage.note(err)
		return nil, fmt.Errorf("read %s: %w", s.disk.Name(), err)
	}
	s.checkpoint()
	return &Cut{
		layers: layers{active: s.active.Copy(), flushing: s.flushing, image: image, damage: s.damage},
		meta:   new(s.clone()),
		recent: s.recent.clone(),
		gaps:   s.gaps.clone(),
	}, nil
}

// Revision returns the revision at which c was taken.
func (c *Cut) Revision() kv.Revision { return c.meta.applied }

// Clock returns what the store's read when c was taken.
func (c *Cut) Clock() kv.ServiceTime { return c.meta.savedClock }

// Oldest returns the lowest revision that c can be read at.
func (c *Cut) Oldest() kv.Revision { return c.meta.oldest() }

// Read is ReadAt for the cut's own revision.
func (c *Cut) Read(read func(kv.Content)) error { return c.ReadAt(kv.Present, read) }

// ReadAt is like Store.ReadAt, but may take its time.
func (c *Cut) ReadAt(at kv.Revision, read func(kv.Content)) error {
	err := c.reader().read(at, read)
	return cmp.Or(err, c.pacer.stopped)
}

func (c *Cut) reader() *reader {
	return &reader{layers: &c.layers, meta: c.meta, recent: c.recent, gaps: c.gaps, pacer: &c.pacer, at: kv.Present}
}

// Pace has step called for each record that a walk looks at, dead and past ones too, unless
// it is nil. It may block, and so lets long reads take turns.
func (c *Cut) Pace(step func()) { c.pacer.each = step }

// Stop cuts every walk and count short from now on. ReadAt and Revisions then return err.
func (c *Cut) Stop(err error) { c.pacer.stopped = err }

// Stopped returns what Stop was given.
func (c *Cut) Stopped() error { return c.pacer.stopped }

type pacer struct {
	each    func()
	stopped error
}

// step reports whether the walk goes on.
func (p *pacer) step() bool {
	if p != nil && p.each != nil && p.stopped == nil {
		p.each()
	}
	return p == nil || p.stopped == nil
}

// Close releases the cut.
func (c *Cut) Close() { c.layers.image.Close() }
