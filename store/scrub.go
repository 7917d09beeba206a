package store

import (
	"cmp"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// A scrub ends the history at exactly one revision, and takes out of every entry the values that
// had been replaced or deleted by then. Flushes carry it out, in three stages:
//
//  1. The receipts up to that revision lose their values, a slice in each flush.
//  2. Once no tombstone hides a dead record, and the disk has the records as of that moment, the floor moves.
//  3. The reclaimer drops what lies below the floor, however little of a run or a segment that is.
//
// Each can be done twice, so a restart begins again. Free pages are left to a [Move].
type scrub struct {
	// redacted and ended are the revisions up to which the first two stages are done.
	redacted, ended kv.Revision
	// awaited is what the second stage needs settled. The end would not do: a purge passes over
	// a key that has been written again, whose dead record the disk has until that write settles.
	awaited kv.Revision
}

// redactSliceBytes is how much of the receipts one flush looks at.
const redactSliceBytes = 1 << 20

// scrubTo takes the next step of the first two stages.
func (s *state) scrubTo(end kv.Revision) {
	if end <= max(s.scrubbed, s.scrub.ended) {
		return
	}
	s.redactReceipts(end)
	if s.scrub.redacted < end || len(s.tombstones) > 0 && s.tombstones[0].revision <= end {
		return
	}
	if s.scrub.awaited = cmp.Or(s.scrub.awaited, s.applied); s.settled < s.scrub.awaited {
		return
	}
	if end > s.floor {
		s.endHistory(end)
	}
	s.scrub.ended, s.scrub.awaited = end, 0
}

func (s *state) redactReceipts(end kv.Revision) {
	j, budget := &s.receipts.journal, redactSliceBytes
	for i := range j.chunks {
		c := &j.chunks[i]
		if c.last <= s.scrub.redacted {
			continue
		}
		if c.first > end {
			break
		}
		if budget -= c.bytes; budget+c.bytes <= 0 {
			return
		}
		j.rewrite(s, i, func(at kv.Revision, item []byte) []byte {
			r := decodeReceipt(at, item)
			if at > end || !command.Redact(&r.Receipt) {
				return item
			}
			c := s.encoder()
			r.code(c)
			return c.Buffer()
		})
		s.scrub.redacted = min(c.last, end)
	}
	s.scrub.redacted = end
}

// endHistory moves the floor to a revision. What follows it in the same chunk becomes a chunk
// of its own, since the reclaimer drops every one that begins at or below the floor.
func (s *state) endHistory(end kv.Revision) {
	s.history.close(s)
	var next *kv.Update
	for _, item := range s.memories(&s.history, end) {
		next = s.damage.decodeMemory(item).Update
		break
	}
	s.floor = end
	s.eras.endAt(end, next)
	e, _ := s.get(s.chunkWith(end))
	if e == nil {
		return
	}
	_, content := splitChunk(e)
	later := newChunk(0, content, func(at kv.Revision, item []byte) []byte {
		if at <= end {
			return nil
		}
		return item
	})
	if _, content := splitChunk(later); len(content) > 0 {
		k := numbered(historySpace, end+1)
		s.set(k, later.seal(k))
	}
}

// scrubRuns takes the versions up to the scrub's end out of the runs that have later ones too.
func (r *reclaimer) scrubRuns() {
	for _, run := range r.meta.runs {
		if run.first > r.scrubTo {
			continue
		}
		for k, e := range r.span(run.id.blocks()) {
			var kept []version
			changed := false
			for c := codec.Decoder(e.payload()); len(c.Buffer()) > 0; {
				if v := decodeVersion(&c); v.until <= r.scrubTo {
					r.release(v)
					changed = true
				} else {
					kept = append(kept, v)
				}
			}
			if changed {
				r.set(k, nil) // Its key may name a version that is gone.
				w := blockWriter{to: r, sortedRun: run.id}
				for _, v := range kept {
					w.add(v)
				}
				w.endBlock()
			}
		}
	}
}
