package command

import (
	"cmp"
	"iter"
	"slices"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

// accessesInStep is how many of its own accesses a draft looks through in the time of one step.
const accessesInStep = 32

// deleteAll deletes the keys of a span.
func (d *draft) deleteAll(span kv.Span) (result Result) {
	for range d.scan(span, d.ranges.Heads) {
		if result.Count++; d.rehearsal {
			break
		}
	}
	if result.Existed = result.Count > 0; result.Existed {
		d.deleteSpan(span)
	}
	return result
}

// scan yields the records of a span as the draft's effects so far have left the stored ones.
func (d *draft) scan(span kv.Span, stored func(kv.Span) iter.Seq2[kv.Key, kv.Record]) iter.Seq2[kv.Key, kv.Record] {
	var written []*kv.Access
	for i := range d.update.Accesses {
		if a := &d.update.Accesses[i]; a.Effect != kv.Keep && span.Has(a.Key) {
			written = append(written, a)
		}
	}
	d.effort.step(len(d.update.Accesses)/accessesInStep + len(written))
	slices.SortFunc(written, func(a, b *kv.Access) int { return cmp.Compare(a.Key, b.Key) })
	return func(yield func(kv.Key, kv.Record) bool) {
		writtenBelow := func(end kv.Key) bool {
			for ; len(written) > 0 && written[0].Key < end; written = written[1:] {
				if a := written[0]; a.Effect == kv.Put && !yield(a.Key, a.Record) {
					return false
				}
			}
			return true
		}
		for _, part := range d.unswept(span) {
			for k, r := range stored(part) {
				if !writtenBelow(k) {
					return
				}
				if replaced := len(written) > 0 && written[0].Key == k; !replaced && !yield(k, r) {
					return
				}
			}
		}
		writtenBelow(span.To)
	}
}

// deleteSpan keeps the draft's sweeps in key order, and apart from each other.
func (d *draft) deleteSpan(span kv.Span) {
	for i := range d.update.Accesses {
		if k := d.update.Accesses[i].Key; span.Has(k) {
			d.delete(k)
		}
	}
	for _, part := range d.unswept(span) {
		d.sweep(kv.Sweep{Span: part})
	}
	slices.SortFunc(d.update.Sweeps, func(a, b kv.Sweep) int { return cmp.Compare(a.Span.From, b.Span.From) })
}

// unswept returns the parts of a span that no sweep of the draft has, in key order.
func (d *draft) unswept(span kv.Span) (parts []kv.Span) {
	for _, s := range d.update.Sweeps {
		if part := (kv.Span{From: span.From, To: min(span.To, s.Span.From)}); !part.Empty() {
			parts = append(parts, part)
		}
		span.From = max(span.From, s.Span.To)
	}
	if !span.Empty() {
		parts = append(parts, span)
	}
	return parts
}
