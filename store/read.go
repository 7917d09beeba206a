package store

import (
	"bytes"
	"iter"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// stored is a record with the entry that its value aliases.
type stored struct {
	kv.Record
	entry entry
	// borrowed is set if the entry may be the image's.
	borrowed bool
}

func (r *stored) sum() kv.Digest {
	if r.entry == nil {
		return 0
	}
	return kv.Digest(r.entry.sum())
}

func (l *layers) decode(k kv.Key, payload []byte) (r kv.Record) {
	c := codec.Decoder(payload)
	r.Code(&c)
	if c.End() != nil {
		l.damage.report("the record %.64q is malformed", k)
	}
	return r
}

// record returns what lies under k, even if that is dead.
func (l *layers) record(k kv.Key) stored {
	e, borrowed := l.get(k)
	if e == nil {
		return stored{}
	}
	return stored{l.decode(k, e.payload()), e, borrowed}
}

// A reader is the kv.Content of a store or a cut at one revision. Only users' keys
// have a past.
type reader struct {
	*layers
	*meta
	recent *recent
	gaps   *gaps
	at     kv.Revision
	// plan, if set, has long reads pause.
	plan *plan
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

func (r *reader) Borrow(k kv.Key) (kv.Record, bool) {
	switch found := r.record(k); {
	case r.stands(k, &found.Record):
		return found.Record, found.borrowed
	case r.at == kv.Present:
		return kv.Record{}, false
	default:
		return r.pastRecord(k), true
	}
}

func (r *reader) Record(k kv.Key) kv.Record {
	record, borrowed := r.Borrow(k)
	if borrowed {
		record.Value = bytes.Clone(record.Value)
	}
	return record
}

func (r *reader) Range(span kv.Span) iter.Seq2[kv.Key, kv.Record] {
	if r.at != kv.Present {
		return r.pastRange(span)
	}
	return r.Covered(kv.Sweep{Span: span})
}

func (r *reader) Covered(sweep kv.Sweep) iter.Seq2[kv.Key, kv.Record] {
	return func(yield func(kv.Key, kv.Record) bool) {
		if r.at != kv.Present {
			r.pastRange(sweep.Span)(func(k kv.Key, record kv.Record) bool { return !sweep.Covers(k, &record) || yield(k, record) })
			return
		}
		for k, found := range r.live(sweep) {
			if !yield(k, found.Record) {
				return
			}
		}
	}
}

// candidates yields the records in the layers that a sweep covers, dead or not.
func (r *reader) candidates(sweep kv.Sweep) iter.Seq2[kv.Key, stored] {
	return func(yield func(kv.Key, stored) bool) {
		if !sweep.Owner.Exists() {
			for k, e := range r.plan.paced(r.layers, sweep.Span) {
				r.pacer.step()
				if !yield(k, stored{r.decode(k, e.payload()), e, true}) {
					return
				}
			}
			return
		}
		prefix := ownerPrefix(sweep.Owner)
		for index := range r.plan.paced(r.layers, kv.Span{From: prefix + sweep.Span.From, To: prefix + sweep.Span.To}) {
			r.pacer.step()
			k := index[len(prefix):]
			found := r.record(k)
			r.plan.spend(found.entry)
			if !yield(k, found) {
				return
			}
		}
	}
}

func (r *reader) Scan(prefix, after kv.Key, visit func(kv.Key, kv.Record) bool) {
	for k, record := range r.Range(prefix.AsPrefix().Above(after)) {
		record.Value = bytes.Clone(record.Value)
		if !visit(k, record) {
			return
		}
	}
}

// Get returns k's record, or the zero Record, and the store's revision. The
// caller may keep the record but not change it.
func (s *Store) Get(k kv.Key) (kv.Record, kv.Revision, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.closed {
		return kv.Record{}, 0, ErrClosed
	}
	return s.reader().Record(k), s.applied, s.err()
}

// Read is ReadAt for the present.
func (s *Store) Read(read func(kv.Scanner)) (kv.Revision, error) {
	return s.ReadAt(kv.Present, func(c kv.Content) { read(c) })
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
