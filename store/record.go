package store

import (
	"encoding/binary"

	"github.com/cespare/xxhash/v2"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// stored is a record with the entry that it aliases. If it has a ref, its value is omitted.
type stored struct {
	kv.Record
	ref   ref
	entry entry
	// borrowed is set if the entry may be the image's.
	borrowed bool
}

func newStored(k kv.Key, r *kv.Record, value ref) stored {
	if !r.Exists() {
		return stored{}
	}
	s := stored{Record: *r, ref: value}
	if value.exists() {
		s.Value, s.Omitted = nil, value.size
	}
	c := codec.Encoder(blankEntry(56 + len(s.Lock) + len(s.Value)))
	s.code(&c)
	s.entry = entry(c.Buffer()).seal(k)
	return s
}

func (r *stored) code(c *codec.Coder) {
	if codeRefMark(c, r.ref.exists()) {
		r.ref.code(c)
		r.Omitted = r.ref.size
	}
	r.Code(c)
}

// sum returns what the record adds to a digest: the checksum of an entry that holds its value.
func (r *stored) sum() kv.Digest {
	if r.entry == nil || r.ref.exists() {
		return r.ref.digest
	}
	return kv.Digest(r.entry.sum())
}

// digestOf returns a record's sum, without copying its value into an entry.
func digestOf(k kv.Key, r *kv.Record) kv.Digest {
	// A record is coded as its first fields, its value behind the length, and its lineage.
	first, all := kv.Record{Revision: r.Revision, TTL: r.TTL, TimedAt: r.TimedAt, Lock: r.Lock}, r.Head()
	c := codec.Encoder(make([]byte, 0, 128))
	first.Code(&c)
	valueAt := len(c.Buffer()) - 1
	c = codec.Encoder(c.Buffer()[:0])
	all.Code(&c)
	var sum xxhash.Digest
	var length [binary.MaxVarintLen64]byte
	sum.Reset()
	for _, part := range [...][]byte{c.Buffer()[:valueAt], binary.AppendUvarint(length[:0], uint64(len(r.Value))), r.Value, c.Buffer()[valueAt+1:]} {
		_, _ = sum.Write(part) // It cannot fail.
	}
	return kv.Digest(sum.Sum64() ^ keySum(k))
}

// decode reads the payload of a record or of a version.
func (l *layers) decode(k kv.Key, payload []byte) stored {
	r, c := stored{borrowed: true}, codec.Decoder(payload)
	r.code(&c)
	if c.End() != nil {
		l.damage.report("the record %.64q is malformed", k)
	}
	return r
}

func (l *layers) decodeEntry(k kv.Key, e entry) stored {
	r := l.decode(k, e.payload())
	r.entry = e
	return r
}

// record returns what lies under k, even if that is dead.
func (l *layers) record(k kv.Key) (r stored) {
	if e, borrowed := l.get(k); e != nil {
		r = l.decodeEntry(k, e)
		r.borrowed = borrowed
	}
	return r
}

// refIn returns the ref of a record's payload, if it has one.
func refIn(payload []byte) (r ref) {
	if c := codec.Decoder(payload); codeRefMark(&c, false) {
		r.code(&c)
	}
	return r
}
