package store

import "github.com/latchkey-kv/latchkey/internal/kv"

// Count needs no order, and so neither merges the past nor copies a key.
func (r *reader) Count(span kv.Span) (n int) {
	if len(r.tombstones) > 0 {
		r.walk(kv.Sweep{Span: span}, func(kv.Key, stored) bool { n++; return true })
		return n
	}
	if r.at == kv.Present {
		return r.countEntries(span, r.pacer.step)
	}
	for k, e := range r.lend(span) {
		r.pacer.step()
		if r.decode(k, e.payload()).Revision <= r.at {
			n++
		}
	}
	for _, next := range r.seekPast(span.From) {
		for v := next(); span.Has(v.key); v = next() {
			r.pacer.step()
			if _, ok := r.standing(v); ok {
				n++
			}
		}
	}
	return n
}

// countEntries counts the entries of a span, and calls step for each. It checks only the image's entries at
// which a comparison of keys turns. Between two sound ones, a damaged key counts as it should.
func (l *layers) countEntries(span kv.Span, step func()) (n int) {
	if span.Empty() {
		return 0
	}
	l.damage.guard(func() {
		l.vouch(span.From)
		next := l.image.Seek(span.From)
		k, e := next()
		sound := func(k kv.Key, e entry) bool { return k == "" || l.check(k, e) }
		passBelow := func(end kv.Key) bool {
			var last kv.Key
			var lastEntry entry
			for ; k != "" && k < end; k, e = next() {
				last, lastEntry, n = k, e, n+1
				step()
			}
			return sound(last, lastEntry) && sound(k, e)
		}
		if !sound(k, e) {
			return
		}
		overlaid := l.seekOverlays(span.From)
		for over, written := overlaid(); span.Has(over) && passBelow(over); over, written = overlaid() {
			if k == over {
				k, e = next()
			}
			if step(); written != nil {
				n++
			}
		}
		passBelow(span.To)
	})
	return n
}
