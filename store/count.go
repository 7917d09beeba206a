package store

import "github.com/latchkey-kv/latchkey/internal/kv"

// Count needs no order, and so neither merges the past nor copies a key.
func (r *reader) Count(span kv.Span) (n int) {
	if span.Empty() {
		return 0
	}
	if len(r.tombstones) > 0 {
		r.walk(kv.Sweep{Span: span}, func(kv.Key, stored) bool { n++; return true })
		return n
	}
	if r.at == kv.Present {
		// Few entries need a check: between two sound ones, a damaged key counts as it should.
		r.damage.guard(func() {
			r.merge(span, r.image.Seek(span.From), r.check, func(kv.Key, entry) bool { n++; return r.pacer.step() })
		})
		return n
	}
	for k, e := range r.lend(span) {
		if !r.pacer.step() {
			return n
		}
		if r.decode(k, e.payload()).Revision <= r.at {
			n++
		}
	}
	for _, next := range r.seekPast(span.From) {
		for v := next(); span.Has(v.key) && r.pacer.step(); v = next() {
			if _, ok := r.standing(v); ok {
				n++
			}
		}
	}
	return n
}
