package store

import (
	"iter"
	"sync"

	"github.com/tidwall/btree"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

// minGapRecords is how many dead records in a row take longer to walk than to seek past.
const minGapRecords = 8

// gaps are spans in which no record is live, though dead ones may await their purge.
// They are only an aid, so nodes need not agree on them and a restart forgets them.
//
// A large delete of a range leaves one. The keys of an owner lie among others, so
// the first reader that walks over them leaves theirs.
type gaps struct {
	mu sync.Mutex
	// starts has each gap's From under its To. No two overlap.
	starts btree.Map[kv.Key, kv.Key]
}

func (g *gaps) clone() *gaps {
	g.mu.Lock()
	defer g.mu.Unlock()
	return &gaps{starts: *g.starts.Copy()}
}

// above returns the first gap that ends above k.
func (g *gaps) above(k kv.Key) (gap kv.Span) {
	g.starts.Ascend(k.Next(), func(to, from kv.Key) bool {
		gap = kv.Span{From: from, To: to}
		return false
	})
	return gap
}

// end returns where the gap around k ends, if k lies in one.
func (g *gaps) end(k kv.Key) (kv.Key, bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	gap := g.above(k)
	return gap.To, gap.Has(k)
}

func (g *gaps) add(span kv.Span) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for gap := g.above(span.From); !gap.Within(span).Empty(); gap = g.above(span.From) {
		g.starts.Delete(gap.To)
		span = kv.Span{From: min(span.From, gap.From), To: max(span.To, gap.To)}
	}
	g.starts.Set(span.To, span.From)
}

// fill takes a key that has been written out of its gap.
func (g *gaps) fill(k kv.Key) {
	g.mu.Lock()
	defer g.mu.Unlock()
	gap := g.above(k)
	if !gap.Has(k) {
		return
	}
	g.starts.Delete(gap.To)
	for _, part := range [...]kv.Span{{From: gap.From, To: k}, gap.Above(k)} {
		if !part.Empty() {
			g.starts.Set(part.To, part.From)
		}
	}
}

// live yields the present records that a sweep covers.
func (r *reader) live(sweep kv.Sweep) iter.Seq2[kv.Key, stored] {
	return func(yield func(kv.Key, stored) bool) {
		for !sweep.Span.Empty() {
			sweep.Span.From = r.liveUpToGap(sweep, yield)
		}
	}
}

// liveUpToGap returns where the walk goes on: after a gap, or at the sweep's end.
func (r *reader) liveUpToGap(sweep kv.Sweep, yield func(kv.Key, stored) bool) kv.Key {
	var deadFrom kv.Key
	dead := 0
	endDead := func(to kv.Key) {
		if dead >= minGapRecords {
			r.gaps.add(kv.Span{From: deadFrom, To: to})
		}
		dead = 0
	}
	for k, found := range r.candidates(sweep) {
		switch {
		case r.stands(k, &found.Record):
			endDead(k)
			if !yield(k, found) {
				return sweep.Span.To
			}
			continue
		case sweep.Owner.Exists(): // The keys between an owner's are not seen.
			continue
		case dead == 0:
			deadFrom = k
		}
		if dead++; dead%minGapRecords != 0 {
			continue
		}
		if end, ok := r.gaps.end(k); ok {
			endDead(end)
			return end
		}
	}
	if !r.preparation.dropped() {
		endDead(sweep.Span.To)
	}
	return sweep.Span.To
}
