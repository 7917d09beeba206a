package store

import (
	"bytes"

	"github.com/latchkey-kv/latchkey/internal/codec"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// stored is a record with its entry's checksum. Its value aliases the entry.
type stored struct {
	kv.Record
	sum kv.Digest
}

func (l *layers) decode(k kv.Key, e entry) (r stored) {
	if e == nil {
		return r
	}
	c := codec.Decoder(e.payload())
	r.Code(&c)
	if c.End() != nil {
		l.damage.report("the record %.64q is malformed", k)
	}
	r.sum = kv.Digest(e.sum())
	return r
}

func (l *layers) record(k kv.Key) (r stored, borrowed bool) {
	e, borrowed := l.get(k)
	return l.decode(k, e), borrowed
}

// scanner is the kv.Scanner and the kv.Lender of some layers.
type scanner struct{ *layers }

func (l scanner) Borrow(k kv.Key) (kv.Record, bool) {
	r, borrowed := l.record(k)
	return r.Record, borrowed
}

func (l scanner) Record(k kv.Key) kv.Record {
	r, borrowed := l.Borrow(k)
	if borrowed {
		r.Value = bytes.Clone(r.Value)
	}
	return r
}

func (l scanner) Scan(prefix, after kv.Key, visit func(kv.Key, kv.Record) bool) {
	for k, e := range l.scan(prefix, after+"\x00") {
		r := l.decode(k, e).Record
		r.Value = bytes.Clone(r.Value)
		if !visit(k, r) {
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
	return scanner{&s.layers}.Record(k), s.applied, s.err()
}

// Read lets read see the store at one revision, which it returns. No update is
// applied meanwhile, so read must be brief; for a long one, take a Cut. If Read
// fails, what read saw is not to be trusted.
func (s *Store) Read(read func(kv.Scanner)) (kv.Revision, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.closed {
		return 0, ErrClosed
	}
	read(scanner{&s.layers})
	return s.applied, s.err()
}
