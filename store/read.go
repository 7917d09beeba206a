package store

import (
	"bytes"
	"iter"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

// A reader is the kv.Content of a store or a cut at one revision. Only users' keys
// have a past.
type reader struct {
	*layers
	*meta
	recent *recent
	gaps   *gaps
	at     kv.Revision
	// preparation, if set, has long reads pause.
	preparation *preparation
	// pacer does the same for a cut.
	pacer *pacer
}

func (s *state) reader() *reader {
	return &reader{layers: &s.layers, meta: &s.meta, recent: s.recent, gaps: s.gaps, at: kv.Present}
}

// read lets f see a revision, if that can be read.
func (r *reader) read(at kv.Revision, f func(kv.Content)) error {
	if at != kv.Present && (at < r.oldest() || at > r.applied) {
		return ErrHistoryGone
	}
	if at < r.applied {
		r.at = at
	}
	f(r)
	return r.damage.err()
}

// stands reports whether a record that lies in the layers is k's at the reader's revision.
func (r *reader) stands(k kv.Key, record *kv.Record) bool {
	return record.Exists() && record.Revision <= r.at && r.sweptAt(k, record) > r.at
}

// find returns k's record at the reader's revision.
func (r *reader) find(k kv.Key) stored {
	switch found := r.record(k); {
	case r.stands(k, &found.Record):
		return found
	case r.at == kv.Present:
		return stored{}
	default:
		return r.pastRecord(k)
	}
}

// whole returns a record with its value, and whether that is borrowed from the image.
func (r *reader) whole(found stored) (kv.Record, bool) {
	if found.ref.exists() {
		found.Value, found.borrowed = r.value(&found.ref)
		found.Omitted = 0
		r.preparation.spend(found.Value)
	}
	return found.Record, found.borrowed
}

func (r *reader) Borrow(k kv.Key) (kv.Record, bool) { return r.whole(r.find(k)) }

func (r *reader) Head(k kv.Key) kv.Record {
	found := r.find(k)
	return found.Head()
}

func (r *reader) Record(k kv.Key) kv.Record {
	record, borrowed := r.Borrow(k)
	if borrowed {
		record.Value = bytes.Clone(record.Value)
	}
	return record
}

func (r *reader) Range(span kv.Span) iter.Seq2[kv.Key, kv.Record] {
	return func(yield func(kv.Key, kv.Record) bool) {
		r.walk(kv.Sweep{Span: span}, func(k kv.Key, found stored) bool {
			record, _ := r.whole(found)
			return yield(k, record)
		})
	}
}

func (r *reader) Heads(span kv.Span) iter.Seq2[kv.Key, kv.Record] {
	return r.Covered(kv.Sweep{Span: span})
}

func (r *reader) Covered(sweep kv.Sweep) iter.Seq2[kv.Key, kv.Record] {
	return func(yield func(kv.Key, kv.Record) bool) {
		r.walk(sweep, func(k kv.Key, found stored) bool { return yield(k, found.Head()) })
	}
}

// walk visits the records that a sweep covers at the reader's revision.
func (r *reader) walk(sweep kv.Sweep, visit func(kv.Key, stored) bool) {
	if r.at == kv.Present {
		r.live(sweep)(visit)
		return
	}
	r.pastRange(sweep.Span)(func(k kv.Key, found stored) bool { return !sweep.Covers(k, &found.Record) || visit(k, found) })
}

// candidates yields the records in the layers that a sweep covers, dead or not.
func (r *reader) candidates(sweep kv.Sweep) iter.Seq2[kv.Key, stored] {
	return func(yield func(kv.Key, stored) bool) {
		if !sweep.Owner.Exists() {
			for k, e := range r.preparation.paced(r.layers, sweep.Span) {
				if !r.pacer.step() || !yield(k, r.decodeEntry(k, e)) {
					return
				}
			}
			return
		}
		prefix := ownerPrefix(sweep.Owner)
		for index := range r.preparation.paced(r.layers, kv.Span{From: prefix + sweep.Span.From, To: prefix + sweep.Span.To}) {
			k := index[len(prefix):]
			found := r.record(k)
			r.preparation.spend(found.entry)
			if !r.pacer.step() || !yield(k, found) {
				return
			}
		}
	}
}

// Get returns k's record, or the zero Record, and the store's revision. The
// caller may keep the record but not change it.
func (s *Store) Get(k kv.Key) (kv.Record, kv.Revision, error) { return s.lookUp(k, false) }

// Head is Get without the value.
func (s *Store) Head(k kv.Key) (kv.Record, kv.Revision, error) { return s.lookUp(k, true) }

func (s *Store) lookUp(k kv.Key, head bool) (record kv.Record, at kv.Revision, err error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.closed {
		return kv.Record{}, 0, ErrClosed
	}
	if head {
		return s.reader().Head(k), s.applied, s.err()
	}
	return s.reader().Record(k), s.applied, s.err()
}

// view runs a read while no update is applied.
func (s *Store) view(read func(*reader) error) error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.closed {
		return ErrClosed
	}
	return read(s.reader())
}

// Read is ReadAt for the present.
func (s *Store) Read(read func(kv.Content)) (kv.Revision, error) {
	return s.ReadAt(kv.Present, read)
}

// ReadAt lets read see the store at a revision, or at kv.Present, and returns which that
// was. No update is applied meanwhile, so read must be brief; for a long one, take a Cut.
//
// The error is ErrHistoryGone if the revision is too old or not yet reached. After any
// other, what read saw is not to be trusted.
func (s *Store) ReadAt(at kv.Revision, read func(kv.Content)) (kv.Revision, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.closed {
		return 0, ErrClosed
	}
	return min(at, s.applied), s.reader().read(at, read)
}
