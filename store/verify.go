package store

import (
	"cmp"
	"context"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

// verifySliceBytes is how much is checked in one cut, which keeps pages from being used again.
const verifySliceBytes = 8 << 20

// Verify checks all that Open has left unread, while the store serves. Damage that it finds
// stops the store, like any that a read finds.
func (s *Store) Verify(ctx context.Context) error {
	s.mu.RLock()
	disk, found := s.disk, s.damage
	s.mu.RUnlock()
	err := s.withCut(func(c *Cut) {
		if sum := c.reader().audit(ctx); ctx.Err() == nil && sum != c.meta.tally {
			c.layers.damage.report("records are missing")
		}
	})
	if err == nil {
		err = disk.Verify(ctx)
		found.note(err)
	}
	for _, space := range [...]kv.Space{historySpace, pastSpace, ledgerSpace, valueSpace} {
		for rest := space.All(); !rest.Empty() && cmp.Or(err, ctx.Err()) == nil; {
			err = s.withCut(func(c *Cut) { rest = c.layers.checkSlice(rest) })
		}
	}
	if err = cmp.Or(err, ctx.Err()); err == nil {
		found.verified.Store(true)
	}
	return err
}

// Verified reports whether Verify has passed since the store was opened or replaced.
func (s *Store) Verified() bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.damage.verified.Load()
}

func (s *Store) withCut(read func(*Cut)) error {
	cut, err := s.Cut()
	if err != nil {
		return err
	}
	defer cut.Close()
	read(cut)
	return cut.layers.damage.err()
}

// checkSlice reads the first entries of a span, and returns the rest.
func (l *layers) checkSlice(span kv.Span) kv.Span {
	size := 0
	for k, e := range l.span(span) {
		if size += len(k) + len(e); size >= verifySliceBytes {
			return span.Above(k)
		}
	}
	return kv.Span{}
}

// audit sums up the records, and holds them against the two indexes.
func (r *reader) audit(ctx context.Context) (sum tally) {
	var bound, timed int
	for _, space := range kv.RecordSpaces {
		for k, e := range r.lend(space.All()) {
			if ctx.Err() != nil {
				return sum
			}
			found := r.decodeEntry(k, e)
			if r.sweptAt(k, &found.Record) == never {
				sum.count(k, &found, 1)
			}
			if found.Owner().Exists() {
				bound++
			}
			if found.TTL > 0 {
				timed++
			}
		}
	}
	for range r.lend(ownerSpace.All()) {
		bound--
	}
	for range r.lend(timerSpace.All()) {
		timed--
	}
	if bound != 0 || timed != 0 {
		r.damage.report("entries of an index are missing")
	}
	return sum
}
