// Package naive says in the plainest way what a store holds at each revision and what a
// transaction means, for tests to hold the real ones against.
package naive

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

// Records is all that a store holds at one revision. No method changes it.
type Records map[kv.Key]kv.Record

// In returns the records of a span, in key order.
func (rs Records) In(span kv.Span) (items []kv.Item) {
	for k, r := range rs {
		if span.From <= k && k < span.To {
			items = append(items, kv.Item{Key: k, Record: r})
		}
	}
	slices.SortFunc(items, func(a, b kv.Item) int { return cmp.Compare(a.Key, b.Key) })
	return items
}

// Apply returns the records after an update that has no deferred part and is not void,
// and the keys that its sweeps have removed.
func (rs Records) Apply(u *kv.Update) (after Records, swept []kv.Key) {
	after = Records{}
	maps.Copy(after, rs)
	for _, a := range u.Accesses {
		switch a.Effect {
		case kv.Put:
			after[a.Key] = a.Record
		case kv.Delete:
			delete(after, a.Key)
		}
	}
	for _, s := range u.Sweeps {
		for _, item := range after.In(s.Span) {
			if r := item.Record; r.Revision != u.Revision && (s.Owner == kv.Owner{} || s.Owner == r.Owner()) {
				swept = append(swept, item.Key)
				delete(after, item.Key)
			}
		}
	}
	return after, swept
}

// Check compares the records of a span with what a store shows of it, as a range and key by key.
func (rs Records) Check(got kv.Content, span kv.Span, alsoKeys ...kv.Key) error {
	var items []kv.Item
	for k, r := range got.Range(span) {
		r.Value = bytes.Clone(r.Value)
		items, alsoKeys = append(items, kv.Item{Key: k, Record: r}), append(alsoKeys, k)
	}
	if want := rs.In(span); !slices.EqualFunc(items, want, sameItem) {
		return fmt.Errorf("the span %q has\n%.600s, want\n%.600s", span, fmt.Sprint(items), fmt.Sprint(want))
	}
	heads := 0
	for k, head := range got.Heads(span) {
		if want := rs[k]; !sameRecord(head, want.Head()) || !sameRecord(got.Head(k), head) {
			return fmt.Errorf("the key %q has the head\n%.300s, want\n%.300s", k, fmt.Sprint(head), fmt.Sprint(want.Head()))
		}
		heads++
	}
	if count := got.Count(span); count != len(items) || heads != len(items) {
		return fmt.Errorf("the span %q has %d heads and a count of %d, want %d", span, heads, count, len(items))
	}
	for _, k := range alsoKeys {
		if r := got.Record(k); !sameRecord(r, rs[k]) {
			return fmt.Errorf("the key %q has\n%.300s, want\n%.300s", k, fmt.Sprint(r), fmt.Sprint(rs[k]))
		}
	}
	return nil
}

func sameItem(a, b kv.Item) bool { return a.Key == b.Key && sameRecord(a.Record, b.Record) }

// sameRecord does not tell an empty value from a nil one.
func sameRecord(a, b kv.Record) bool {
	return a.Revision == b.Revision && a.Created == b.Created && a.Version == b.Version && a.TTL == b.TTL && a.TimedAt == b.TimedAt &&
		a.Owner() == b.Owner() && bytes.Equal(a.Value, b.Value) && a.Omitted == b.Omitted
}

// A Past is the records after each update, oldest first.
type Past []State

// A State is the records from one revision on.
type State struct {
	Revision kv.Revision
	Records  Records
}

// At returns the records as of a revision.
func (p Past) At(r kv.Revision) Records {
	for _, state := range slices.Backward(p) {
		if state.Revision <= r {
			return state.Records
		}
	}
	return nil
}

// Revisions returns, newest first, up to limit revisions between two others at which a
// key of a span changed.
func (p Past) Revisions(span kv.Span, above, below kv.Revision, limit int) (list []kv.Revision) {
	for _, state := range slices.Backward(p) {
		if r := state.Revision; above < r && r < below && len(list) < limit && len(p.Changed(r, span)) > 0 {
			list = append(list, r)
		}
	}
	return list
}

// Changed returns the keys of a span that the update of a revision changed, in order.
func (p Past) Changed(r kv.Revision, span kv.Span) (keys []kv.Key) {
	before, after := p.At(r-1), p.At(r)
	for _, records := range []Records{before, after} {
		for k := range records {
			if span.From <= k && k < span.To && before[k].Revision != after[k].Revision {
				keys = append(keys, k)
			}
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}
