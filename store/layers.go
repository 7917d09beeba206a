package store

import (
	"encoding/binary"
	"iter"
	"math/bits"
	"strings"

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
	usedSpace    kv.Space = 'q'
	receiptSpace kv.Space = 'r'
	ledgerSpace  kv.Space = 's'
	timerSpace   kv.Space = 't'
	recentSpace  kv.Space = 'u'
	valueSpace   kv.Space = 'v'
)

// spaces lists every space, in key order.
var spaces = []kv.Space{
	kv.Tenants, ownerSpace, kv.Leases, historySpace, kv.Data, kv.Locks, metaSpace, pastSpace,
	usedSpace, receiptSpace, ledgerSpace, timerSpace, recentSpace, valueSpace, kv.Waiters,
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

func checksum(k kv.Key, payload []byte) uint64 { return xxhash.Sum64(payload) ^ keySum(k) }

func keySum(k kv.Key) uint64 { return bits.RotateLeft64(xxhash.Sum64String(string(k)), 17) }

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

// imageLayers returns those that have an image alone.
func imageLayers(image kv.Image, found *damage) layers {
	return layers{active: new(overlay), flushing: new(overlay), image: image, damage: found}
}

func (l *layers) overlaid(k kv.Key) (entry, bool) {
	if e, ok := l.active.Get(k); ok {
		return e, true
	}
	return l.flushing.Get(k)
}

// get returns k's entry, and whether it is borrowed from the image.
func (l *layers) get(k kv.Key) (e entry, borrowed bool) {
	if e, ok := l.overlaid(k); ok {
		return e, false
	}
	l.damage.guard(func() {
		if found := l.image.Get(k); found == nil {
			if above, f := l.image.Seek(k)(); l.check(above, f) {
				l.vouch(k, above)
			}
		} else if l.check(k, found) {
			e = found
		}
	})
	return e, e != nil
}

// vouch checks a search for k that has ended at a sound entry, or at the end, and returns the key
// before that. A damaged key misleads a search, which would take an entry for absent. It has not
// been misled if it ends between two sound entries that lie on either side of k.
func (l *layers) vouch(k, above kv.Key) (below kv.Key) {
	l.damage.guard(func() {
		switch found, e := l.image.Before(k); {
		case !l.check(found, e):
		case found >= k || above != "" && above < k:
			l.damage.report("its keys are out of order at %.64q", k)
		default:
			below = found
		}
	})
	return below
}

// before returns the last key of k's space below it, or none. No overlay may hide one.
func (l *layers) before(k kv.Key) kv.Key {
	last := own(l.vouch(k, ""))
	for _, o := range [...]*overlay{l.active, l.flushing} {
		o.Descend(k, func(found kv.Key, _ entry) bool {
			if found != k && found.Space() == k.Space() {
				last = max(last, found)
			}
			return found == k
		})
	}
	return last
}

// own copies a key that is borrowed.
func own(k kv.Key) kv.Key { return kv.Key(strings.Clone(string(k))) }

// unchecked yields a span of the image without reading its entries. The caller guards it.
func (l *layers) unchecked(span kv.Span) iter.Seq2[kv.Key, entry] {
	return func(yield func(kv.Key, entry) bool) {
		next := l.image.Seek(span.From)
		for k, e := next(); span.Has(k) && yield(own(k), e); k, e = next() {
		}
	}
}

// seekImage returns a cursor over the image, which ends at any damage. Its keys pass through keep.
func (l *layers) seekImage(from kv.Key, keep func(kv.Key) kv.Key) kv.Cursor {
	var next kv.Cursor
	return func() (k kv.Key, e []byte) {
		l.damage.guard(func() {
			if next == nil {
				next = l.image.Seek(from)
			}
			if key, found := next(); l.check(key, found) {
				k, e = keep(key), found
			}
		})
		return k, e
	}
}

// check reports whether what the image has returned is a sound entry or the end. An entry
// whose key has lost its length is neither.
func (l *layers) check(k kv.Key, e entry) bool {
	sound := e.intact(k) || k == "" && e == nil
	if !sound {
		l.damage.report("the entry %.64q fails its checksum", k)
	}
	return sound
}

// first returns the first entry of a span, or a nil one.
func (l *layers) first(span kv.Span) (kv.Key, entry) {
	for k, e := range l.span(span) {
		return k, e
	}
	return "", nil
}

// span yields the entries of a span in key order. The overlay must not change meanwhile.
func (l *layers) span(span kv.Span) iter.Seq2[kv.Key, entry] { return l.checked(span, own) }

// lend is span for a caller that keeps no key.
func (l *layers) lend(span kv.Span) iter.Seq2[kv.Key, entry] {
	return l.checked(span, func(k kv.Key) kv.Key { return k })
}

func (l *layers) checked(span kv.Span, keep func(kv.Key) kv.Key) iter.Seq2[kv.Key, entry] {
	return func(yield func(kv.Key, entry) bool) {
		if !span.Empty() {
			l.merge(span, l.seekImage(span.From, keep), func(kv.Key, entry) bool { return true }, yield)
		}
	}
}

// merge yields a span, which is not empty, of the overlays and of a cursor over the image.
// It shows check the image's entries at which a comparison of keys turns.
func (l *layers) merge(span kv.Span, stored kv.Cursor, check, yield func(kv.Key, entry) bool) {
	overlaid := l.seekOverlays(span.From)
	k, e := stored()
	if check(k, e) {
		l.vouch(span.From, k)
	}
	for {
		end, written := overlaid()
		if !span.Has(end) {
			end = span.To
		}
		var last kv.Key
		var lastEntry entry
		for ; k != "" && k < end; k, e = stored() {
			if last, lastEntry = k, e; !yield(k, e) {
				return
			}
		}
		if !check(last, lastEntry) || !check(k, e) || end == span.To || written != nil && !yield(end, written) {
			return
		}
		if k == end {
			k, e = stored()
		}
	}
}

// seekOverlays returns a cursor over both, which yields the entries that hide others too.
func (l *layers) seekOverlays(from kv.Key) kv.Cursor {
	first, second := seek(l.active, from), seek(l.flushing, from)
	a, ofFirst := first()
	b, ofSecond := second()
	return func() (k kv.Key, e []byte) {
		if k, e = a, ofFirst; a == "" || b != "" && b < a {
			k, e = b, ofSecond
		}
		if k != "" && k == a {
			a, ofFirst = first()
		}
		if k != "" && k == b {
			b, ofSecond = second()
		}
		return k, e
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
