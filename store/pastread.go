package store

import (
	"cmp"
	"iter"
	"slices"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

// A record stands from its own revision until its version's. So at most one record of a
// key stands at any revision, and a read can tell that one wherever it finds it: among
// the present records, among the recent versions, or in any run.

// standing returns v's record if that stands at the reader's revision.
func (r *reader) standing(v version) (record stored, ok bool) {
	if v.until <= r.at || len(v.payload) == 0 {
		return record, false
	}
	record = r.decode(v.key, v.payload)
	return record, record.Revision <= r.at
}

// pastRecord returns the record that k had, given that its present one does not stand.
// Only the first change after the reader's revision can have replaced it.
func (r *reader) pastRecord(k kv.Key) stored {
	from := version{key: k, until: r.at + 1}
	first := version{until: never}
	consider := func(next versionCursor) {
		if v := next(); v.key == k && v.until < first.until {
			first = v
		}
	}
	runs := r.runsAfter(r.at)
	for i := range runs {
		if run := &runs[i]; run.first < first.until {
			consider(r.seekRun(run.id, from))
			if record, ok := r.standing(first); ok {
				return record
			}
		}
	}
	consider(r.recent.seek(from))
	if record, ok := r.standing(first); ok {
		return record
	}
	return stored{}
}

// seekPast returns a cursor at a key in each place that has versions above the reader's revision.
func (r *reader) seekPast(k kv.Key) []versionCursor {
	cursors := []versionCursor{r.recent.seek(version{key: k})}
	for _, run := range r.runsAfter(r.at) {
		cursors = append(cursors, r.seekRun(run.id, version{key: k}))
	}
	return cursors
}

// pastRange merges the present records of a span with the versions that stand.
func (r *reader) pastRange(span kv.Span) iter.Seq2[kv.Key, stored] {
	return func(yield func(kv.Key, stored) bool) {
		var past merger
		for _, next := range r.seekPast(span.From) {
			past.add(next)
		}
		versionsBelow := func(end kv.Key) bool {
			for len(past) > 0 && past[0].key < end {
				v := past.take()
				if record, ok := r.standing(v); !r.pacer.step() || ok && !yield(own(v.key), record) {
					return false
				}
			}
			return true
		}
		for k, found := range r.candidates(kv.Sweep{Span: span}) {
			if !versionsBelow(k) || r.stands(k, &found.Record) && !yield(k, found) {
				return
			}
		}
		versionsBelow(span.To)
	}
}

// A merger holds the next version of each of several cursors, as a heap by key.
type merger []head

type head struct {
	version
	next versionCursor
}

func (m *merger) add(next versionCursor) {
	if v := next(); v.key != "" {
		// A sorted list is a heap.
		i, _ := slices.BinarySearchFunc(*m, v.key, func(h head, k kv.Key) int { return cmp.Compare(h.key, k) })
		*m = slices.Insert(*m, i, head{v, next})
	}
}

// take removes the version with the lowest key. No add may follow it.
func (m *merger) take() version {
	heap := *m
	lowest, sinking := heap[0].version, head{heap[0].next(), heap[0].next}
	if sinking.key == "" {
		sinking, heap = heap[len(heap)-1], heap[:len(heap)-1]
		*m = heap
	}
	at := 0
	for child := 1; child < len(heap); child = 2*at + 1 {
		if child+1 < len(heap) && heap[child+1].key < heap[child].key {
			child++
		}
		if sinking.key <= heap[child].key {
			break
		}
		heap[at], at = heap[child], child
	}
	if len(heap) > 0 {
		heap[at] = sinking
	}
	return lowest
}

// Revisions returns, newest first, up to limit revisions below before at which a key in
// a span changed. It looks no further back than the oldest readable revision.
func (c *Cut) Revisions(span kv.Span, before kv.Revision, limit int) ([]kv.Revision, error) {
	r, top := c.reader(), newest{above: c.meta.oldest(), below: before, limit: limit}
	gather := func(next versionCursor, oneRevision bool) {
		for v := next(); span.Has(v.key) && r.pacer.step(); v = next() {
			top.add(v.until)
			if oneRevision {
				return
			}
		}
	}
	for i := range r.tombstones {
		if t := &r.tombstones[i]; t.revision < before && r.killsAny(t, span) {
			top.add(t.revision)
		}
	}
	from := version{key: span.From}
	gather(r.recent.seek(from), false)
	for i := len(r.runs) - 1; i >= 0 && r.runs[i].last > top.above; i-- {
		if run := &r.runs[i]; run.first < before {
			gather(r.seekRun(run.id, from), run.first == run.last)
			top.settle()
		}
	}
	top.settle()
	return top.list, cmp.Or(r.damage.err(), c.pacer.stopped)
}

// newest collects the highest revisions between two bounds.
type newest struct {
	above, below kv.Revision
	limit        int
	list         []kv.Revision
}

func (n *newest) add(r kv.Revision) {
	if n.above < r && r < n.below {
		n.list = append(n.list, r)
	}
}

// settle orders the list and cuts it to the limit. Once it is full, no lower revision matters.
func (n *newest) settle() {
	slices.SortFunc(n.list, func(a, b kv.Revision) int { return cmp.Compare(b, a) })
	n.list = slices.Compact(n.list)
	if len(n.list) >= n.limit && n.limit > 0 {
		n.above = n.list[n.limit-1]
	}
	n.list = n.list[:min(len(n.list), n.limit)]
}
