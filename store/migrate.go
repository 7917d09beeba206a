package store

import (
	"context"
	"fmt"
	"math"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// Format 3 only adds to the earlier ones: a record, an update or a version may still hold a
// large value itself. So an upgrade rewrites the meta entry alone, and the way back, for a
// backup or a node of the last release, is to put each value where its refs are.

// survey reads a whole store of an earlier format, for the sums that its meta entry lacks.
func (s *state) survey() {
	saved := s.digest
	if s.tally = s.reader().audit(context.Background()); s.digest != saved {
		s.damage.report("records are missing")
	}
	chunks := 0
	for _, e := range s.span(historySpace.All()) {
		_, content := splitChunk(e)
		first := true
		for r, item := range items(content) {
			if first {
				s.eras.begin(s.damage.decodeMemory(item).Update)
			}
			s.eras.extend(r, s.savedClock, len(item), len(item))
			first = false
		}
		chunks++
	}
	if chunks != s.historyChunks {
		s.damage.report("it holds %d of the %d chunks of the history", chunks, s.historyChunks)
	}
	if last := s.before(numbered(valueSpace, address(math.MaxUint64))); last != "" { // Load has packed values.
		s.packer.next = numberOf[address](last).segment() + segmentSlots
	}
	s.outdated, s.historyChunks = false, 0
	s.upgraded = s.entry()
}

// Upgrade marks a disk of an earlier format as being of this one, in one commit. Open and
// reading leave it as it was. Call it before any update is logged, so that an earlier release
// refuses the log by name, and not as damaged. No flush may have begun.
func (s *Store) Upgrade() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.upgraded == nil {
		return nil
	}
	if err := commitMeta(s.disk, s.upgraded); err != nil {
		return fmt.Errorf("upgrade the data format of %s: %w", s.disk.Name(), err)
	}
	s.upgraded = nil
	return nil
}

// inlined returns a record's entry as format 2 has it.
func (r *reader) inlined(k kv.Key, found stored) entry {
	record, _ := r.whole(found)
	return newStored(k, &record, ref{}).entry
}

// inlineHistory writes the history as format 2 has it, and returns the number of its chunks.
func (r *reader) inlineHistory(to *snapshotWriter) int {
	j := journal{space: historySpace}
	var c codec.Coder
	for at, item := range r.memories(new(journal), r.floor) {
		if to.err != nil {
			break
		}
		r.pacer.step()
		a, _ := r.recall(item)
		c = codec.Encoder(c.Buffer()[:0])
		(&memory{Applied: a}).code(&c)
		j.append(to, at, 0, c.Buffer())
	}
	j.close(to)
	return len(j.chunks)
}

// inlinePast writes the past as format 2 has it, and lists its runs in m.
func (r *reader) inlinePast(to *snapshotWriter, m *meta) {
	write := func(listed sortedRun, next versionCursor) {
		w := blockWriter{to: to, sortedRun: listed.id}
		for v := next(); v.key != "" && to.err == nil; v = next() {
			if value := refIn(v.payload); value.exists() {
				v.payload = r.inlined(v.key, r.decode(v.key, v.payload)).payload()
			}
			r.pacer.step()
			w.add(v)
		}
		w.endBlock()
		listed.bytes = w.bytes
		m.addRun(listed)
	}
	for _, listed := range r.runs {
		write(listed, r.seekRun(listed.id, version{}))
	}
	if r.recent.count > 0 {
		write(sortedRun{id: m.newRunID(), first: r.recent.first, last: r.recent.last}, r.recent.seek(version{}))
	}
}
