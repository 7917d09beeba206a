package store

import (
	"slices"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// A tombstone is a sweep that was too large to remove its records at once. It takes
// effect in one step all the same: the older records that it covers are dead from its
// revision on. They have left the store's tally, and no read of the present sees them.
//
// A purge then moves them to the past, a slice at a time, while later updates go on.
// Tombstones are part of the meta entry, so a flush, a cut or a snapshot in the middle
// of a purge has them too.
type tombstone struct {
	kv.Sweep
	revision kv.Revision
	// next is where the purge goes on, and run is where it puts the records.
	next kv.Key
	run  runID
}

func (t *tombstone) code(c *codec.Coder) {
	t.Code(c)
	codec.Uint(c, &t.revision)
	codec.String(c, &t.next)
	codec.Uint(c, &t.run)
}

func (t *tombstone) kills(k kv.Key, r *kv.Record) bool {
	return r.Exists() && r.Revision < t.revision && t.Covers(k, r)
}

// unpurged returns the part of the sweep that may still have dead records.
func (t *tombstone) unpurged() kv.Sweep {
	return kv.Sweep{Span: kv.Span{From: t.next, To: t.Span.To}, Owner: t.Owner}
}

// never is later than any revision at which a store is read.
const never = kv.Present + 1

// sweptAt returns the revision from which a record in the layers is dead, or never.
func (m *meta) sweptAt(k kv.Key, r *kv.Record) kv.Revision {
	for i := range m.tombstones {
		if t := &m.tombstones[i]; t.kills(k, r) {
			return t.revision
		}
	}
	return never
}

// entomb gives effect to the sweeps of a preparation that has not listed their keys.
func (s *state) entomb(p *preparation) {
	at := p.update.Revision
	for _, sweep := range p.fruitful {
		id := s.newRunID()
		s.addRun(sortedRun{id: id, first: at, last: at})
		s.tombstones = append(s.tombstones, tombstone{Sweep: sweep, revision: at, next: sweep.Span.From, run: id})
		if !sweep.Owner.Exists() {
			s.gaps.add(sweep.Span)
		}
	}
	for _, a := range p.update.Effective(p.outcome).Accesses {
		if a.Effect == kv.Put {
			s.gaps.fill(a.Key)
		}
	}
	s.subtract(p.removed)
	s.tenants.entomb(&p.census)
	s.displacedBytes += int(p.removed.bytes)
}

// Purge moves one slice of the records that large deletes have left dead to the past, and
// reports whether it had any work. It changes nothing that a read can see.
//
// It waits until flushes have taken every record from before the delete. Otherwise Open
// could redo a purged record from the history.
func (s *Store) Purge() (worked bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err() != nil || len(s.tombstones) == 0 || s.settled < s.tombstones[0].revision {
		return false, s.err()
	}
	t := &s.tombstones[0] // So no earlier one covers what it does.
	keys, dead, next := s.findDead(t)
	w := blockWriter{to: s, sortedRun: t.run} // If that run has left the history, it still releases the values.
	for i, k := range keys {
		w.add(version{k, t.revision, dead[i].entry.payload()})
	}
	w.endBlock()
	for i, k := range keys {
		s.place(k, &dead[i].Record, new(stored), 0)
	}
	t.next, s.purged = next, append(s.purged, keys...)
	if next == "" {
		s.tombstones = slices.Delete(s.tombstones, 0, 1)
	}
	if len(s.tombstones) == 0 {
		s.gaps = new(gaps)
	}
	return true, s.err()
}

// findDead returns the next slice of t's records, and the key after them if there is one.
func (s *state) findDead(t *tombstone) (keys []kv.Key, dead []stored, next kv.Key) {
	work := 0
	for k, r := range s.reader().candidates(t.unpurged()) {
		if work >= s.slice {
			return keys, dead, k
		}
		work += workOf(r.entry)
		if t.kills(k, &r.Record) {
			keys, dead, work = append(keys, k), append(dead, r), work+removalWork
		}
	}
	return keys, dead, ""
}

// killsAny reports whether a record that t has killed still lies in a span.
func (r *reader) killsAny(t *tombstone, span kv.Span) bool {
	sweep := t.unpurged()
	sweep.Span = sweep.Span.Within(span)
	for k, found := range r.candidates(sweep) {
		if r.sweptAt(k, &found.Record) == t.revision {
			return true
		}
	}
	return false
}
