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
			l.vouch(k)
		} else if l.check(k, found) {
			e = found
		}
	})
	return e, e != nil
}

// vouch checks the place at which the image would have k, until Verify has checked them all.
// A damaged key misleads a search, which would take an entry for absent. It has not been
// misled if it ends between two sound entries that lie on either side of k.
func (l *layers) vouch(k kv.Key) {
	if l.damage.verified.Load() {
		return
	}
	below, e := l.image.Before(k)
	above, f := l.image.Seek(k)()
	if below != "" && l.check(below, e) && below >= k || above != "" && l.check(above, f) && above < k {
		l.damage.report("its keys are out of order at %.64q", k)
	}
}

// before returns the last key of k's space below it, or none. No overlay may hide one.
func (l *layers) before(k kv.Key) (last kv.Key) {
	l.damage.guard(func() {
		if found, e := l.image.Before(k); found != "" && l.check(found, e) {
			last = own(found)
		}
	})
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

// seekImage returns a cursor over the image, which ends at any damage.
func (l *layers) seekImage(from kv.Key) kv.Cursor {
	var next kv.Cursor
	return func() (k kv.Key, e []byte) {
		l.damage.guard(func() {
			if next == nil {
				l.vouch(from)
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
func (l *layers) span(span kv.Span) iter.Seq2[kv.Key, entry] { return l.merge(span, own) }

// lend is span for a caller that keeps no key.
func (l *layers) lend(span kv.Span) iter.Seq2[kv.Key, entry] {
	return l.merge(span, func(k kv.Key) kv.Key { return k })
}

func (l *layers) merge(span kv.Span, fromImage func(kv.Key) kv.Key) iter.Seq2[kv.Key, entry] {
	return func(yield func(kv.Key, entry) bool) {
		if span.Empty() {
			return
		}
		overlaid, stored := l.seekOverlays(span.From), l.seekImage(span.From)
		over, written := overlaid()
		k, e := stored()
		for span.Has(over) || span.Has(k) {
			if over == "" || k != "" && k < over {
				if !yield(fromImage(k), e) {
					return
				}
				k, e = stored()
				continue
			}
			if written != nil && !yield(over, written) {
				return
			}
			if k == over {
				k, e = stored()
			}
			over, written = overlaid()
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
