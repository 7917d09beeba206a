package store

import (
	"encoding/binary"
	"iter"
	"math/bits"

	"github.com/cespare/xxhash/v2"
	"github.com/tidwall/btree"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

// The spaces that the store keeps for itself. Their letters are part of the
// stored format.
const (
	ownerSpace   kv.Space = 'b'
	historySpace kv.Space = 'h'
	metaSpace    kv.Space = 'm'
	pastSpace    kv.Space = 'p'
	receiptSpace kv.Space = 'r'
	timerSpace   kv.Space = 't'
	recentSpace  kv.Space = 'u'
)

// spaces lists every space, in key order.
var spaces = []kv.Space{
	ownerSpace, kv.Leases, historySpace, kv.Data, kv.Locks, metaSpace, pastSpace, receiptSpace, timerSpace, recentSpace, kv.Waiters,
}

// An entry is what lies under a key: a checksum of the key and the payload,
// and then the payload. A nil entry is absent.
type entry []byte

const checksumBytes = 8

// blankEntry returns an entry to which a payload of about size bytes can be
// appended, before it is sealed.
func blankEntry(size int) entry { return make(entry, checksumBytes, checksumBytes+size) }

func (e entry) seal(k kv.Key) entry {
	binary.LittleEndian.PutUint64(e, checksum(k, e.payload()))
	return e
}

func (e entry) payload() []byte { return e[checksumBytes:] }

func (e entry) sum() uint64 { return binary.LittleEndian.Uint64(e) }

func (e entry) intact(k kv.Key) bool {
	return len(e) >= checksumBytes && e.sum() == checksum(k, e.payload())
}

func checksum(k kv.Key, payload []byte) uint64 {
	return xxhash.Sum64(payload) ^ bits.RotateLeft64(xxhash.Sum64String(string(k)), 17)
}

// An overlay holds entries that the disk lacks. A nil entry hides the disk's.
type overlay = btree.Map[kv.Key, entry]

// layers are the places where an entry may be, newest first. An entry from the
// image is valid only until the image is closed.
type layers struct {
	active   *overlay
	flushing *overlay
	image    kv.Image
	damage   *damage
}

// get returns k's entry, and whether it is borrowed from the image.
func (l *layers) get(k kv.Key) (e entry, borrowed bool) {
	if e, ok := l.active.Get(k); ok {
		return e, false
	}
	if e, ok := l.flushing.Get(k); ok {
		return e, false
	}
	l.damage.guard(func() {
		if found := l.image.Get(k); found != nil && l.check(k, found) {
			e = found
		}
	})
	return e, e != nil
}

// seekImage returns a cursor over the image, which ends at any damage.
func (l *layers) seekImage(from kv.Key) kv.Cursor {
	var next kv.Cursor
	return func() (k kv.Key, e []byte) {
		l.damage.guard(func() {
			if next == nil {
				next = l.image.Seek(from)
			}
			if key, found := next(); key != "" && l.check(key, found) {
				k, e = key, found
			}
		})
		return k, e
	}
}

func (l *layers) check(k kv.Key, e entry) bool {
	intact := e.intact(k)
	if !intact {
		l.damage.report("the entry %.64q fails its checksum", k)
	}
	return intact
}

// first returns the first entry of a span, or a nil one.
func (l *layers) first(span kv.Span) (kv.Key, entry) {
	for k, e := range l.span(span) {
		return k, e
	}
	return "", nil
}

// span yields the entries of a span in key order. The overlay must not change meanwhile.
func (l *layers) span(span kv.Span) iter.Seq2[kv.Key, entry] {
	return func(yield func(kv.Key, entry) bool) {
		if span.Empty() {
			return
		}
		from := span.From
		cursors := [...]kv.Cursor{seek(l.active, from), seek(l.flushing, from), l.seekImage(from)}
		var keys [len(cursors)]kv.Key
		var entries [len(cursors)][]byte
		for i, next := range cursors {
			keys[i], entries[i] = next()
		}
		for {
			top := 0
			for i, k := range keys {
				if k != "" && (keys[top] == "" || k < keys[top]) {
					top = i
				}
			}
			k, e := keys[top], entry(entries[top])
			if k == "" || k >= span.To {
				return
			}
			if e != nil && !yield(k, e) {
				return
			}
			for i, next := range cursors {
				if keys[i] == k {
					keys[i], entries[i] = next()
				}
			}
		}
	}
}

func seek(o *overlay, from kv.Key) kv.Cursor {
	it := o.Iter()
	valid := it.Seek(from)
	return func() (kv.Key, []byte) {
		if !valid {
			return "", nil
		}
		k, e := it.Key(), it.Value()
		valid = it.Next()
		return k, e
	}
}
