package store

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/tidwall/btree"

	"github.com/latchkey-kv/latchkey/internal/codec"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// The past has a version for each change to a user's key. To file each under its key on
// the disk would double the pages that a write costs. So the recent versions gather in
// a tree in memory, with a journal to outlive a restart, and are then written in one
// piece as a run, in key order. Runs never change, and the oldest is dropped whole.

const (
	// maxRecentBytes is the size at which the recent versions become a run. A past read
	// seeks once in each later run, so larger runs trade memory for speed.
	maxRecentBytes = 4 << 20
	// leastRuns is how many runs a small history is divided into.
	leastRuns = 8
	// maxDroppedBytes bounds the blocks that one flush deletes.
	maxDroppedBytes = 32 << 20
)

// A version says what a key held until a change.
type version struct {
	key   kv.Key
	until kv.Revision
	// payload is the encoded record, and is empty if the change made the key.
	payload []byte
}

func (v version) before(w version) bool {
	return cmp.Or(cmp.Compare(v.key, w.key), cmp.Compare(v.until, w.until)) < 0
}

type versions = btree.BTreeG[version]

// recent holds the versions that are in no run yet.
type recent struct {
	versions *versions
	// journal has them too, numbered from one in place of revisions.
	journal journal
	// first and last are the lowest and the highest of their revisions.
	first, last kv.Revision
}

func newRecent() recent {
	return recent{
		versions: btree.NewBTreeGOptions(version.before, btree.Options{NoLocks: true, Degree: 16}),
		journal:  journal{space: recentSpace}, first: never,
	}
}

func (r *recent) index(v version) {
	r.versions.Set(v)
	r.first, r.last = min(r.first, v.until), max(r.last, v.until)
}

// noteVersion keeps what k held until a revision.
func (s *state) noteVersion(k kv.Key, until kv.Revision, old *stored) {
	v := version{key: k, until: until}
	if old.Exists() {
		v.payload = old.entry.payload()
	}
	if old.borrowed {
		v.payload = bytes.Clone(v.payload)
	}
	s.replacedBytes += len(v.payload)
	s.recent.index(v)
	c := s.encoder()
	v.encode(&c)
	s.recent.journal.append(s, kv.Revision(s.recent.versions.Len()), 0, c.Buffer())
}

func (s *state) loadRecent() {
	s.recent.journal.load(s, s.recentChunks, func(_ kv.Revision, item []byte) {
		c := codec.Decoder(bytes.Clone(item))
		s.recent.index(decodeVersion(&c))
	})
}

// sealRecent turns the recent versions into a run, if they are enough.
func (s *state) sealRecent(keep Retention) {
	r := &s.recent
	if r.versions.Len() == 0 || r.journal.bytes < min(maxRecentBytes, keep.Bytes/leastRuns) {
		return
	}
	sealed := run{id: s.newRunID(), first: r.first, last: r.last, versions: r.versions.Len()}
	sealed.filter = newFilter(sealed.versions)
	w := blockWriter{state: s, run: &sealed}
	r.versions.Scan(func(v version) bool {
		sealed.filter.add(v.key)
		w.add(v)
		return true
	})
	w.endBlock()
	s.addRun(sealed)
	for len(r.journal.chunks) > 0 {
		r.journal.dropFirst(s)
	}
	*r = newRecent()
}

// trimPast gives up the runs that lie behind the newest keep.Bytes, or behind the oldest
// readable revision. The run of one large delete stays whole, whatever its size.
func (s *state) trimPast(keep Retention) {
	newer := s.recent.journal.bytes
	for i := len(s.runs) - 1; i >= 0; i-- {
		r := &s.runs[i]
		if sharesRevision := i+1 < len(s.runs) && s.runs[i+1].last == r.last; newer >= max(keep.Bytes, 1) && !sharesRevision {
			s.pastFloor = max(s.pastFloor, r.last)
			break
		}
		newer += r.bytes
	}
	for room := maxDroppedBytes; room > 0 && s.hasStaleRun(); {
		room -= s.dropBlocks(&s.runs[0], room)
		if room > 0 {
			s.runs = slices.Delete(s.runs, 0, 1)
		}
	}
}

func (m *meta) hasStaleRun() bool { return len(m.runs) > 0 && m.runs[0].last <= m.oldest() }
