package store

import (
	"bytes"
	"strings"
	"sync"

	"github.com/tidwall/btree"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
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
	// maxUnsorted versions enter the tree together, unless a read needs them sooner. One
	// alone would miss the processor's cache at each step, and cost several times as much.
	maxUnsorted = 4096
	// leastRuns is how many runs a small history is divided into.
	leastRuns = 8
)

// A version says what a key held until a change.
type version struct {
	key   kv.Key
	until kv.Revision
	// payload is the encoded record, and is empty if the change made the key.
	payload []byte
}

func (v version) before(w version) bool {
	order := strings.Compare(string(v.key), string(w.key))
	return order < 0 || order == 0 && v.until < w.until
}

type versions = btree.BTreeG[version]

// recent holds the versions that are in no run yet.
type recent struct {
	// journal has them numbered from one, in place of revisions.
	journal journal
	// valueBytes is the size of the large values that they refer to.
	count, valueBytes int
	// first and last are the lowest and the highest of their revisions.
	first, last kv.Revision

	// Each is also in tree or in unsorted. Readers move them, and so need mu.
	mu       sync.Mutex
	tree     *versions
	unsorted []version
}

func newRecent() *recent {
	return &recent{
		tree:    btree.NewBTreeGOptions(version.before, btree.Options{NoLocks: true, Degree: 16}),
		journal: journal{space: recentSpace}, first: never,
	}
}

func (r *recent) add(v version) {
	r.count, r.first, r.last = r.count+1, min(r.first, v.until), max(r.last, v.until)
	r.unsorted, r.valueBytes = append(r.unsorted, v), r.valueBytes+refIn(v.payload).size
	if len(r.unsorted) == maxUnsorted {
		r.sorted()
	}
}

// sorted returns all the versions. The tree stays as it is until the next add.
func (r *recent) sorted() *versions {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, v := range r.unsorted {
		r.tree.Set(v)
	}
	r.unsorted = r.unsorted[:0]
	return r.tree
}

// clone returns a copy for a reader, which later changes to r leave alone.
func (r *recent) clone() *recent {
	return &recent{count: r.count, first: r.first, last: r.last, tree: r.sorted().Copy()}
}

// seek returns a cursor at the first version that is not before from.
func (r *recent) seek(from version) versionCursor {
	it := r.sorted().Iter()
	valid := it.Seek(from)
	return func() (v version) {
		if valid {
			v = it.Item()
			valid = it.Next()
		}
		return v
	}
}

// noteVersion keeps what k held until a revision.
func (s *state) noteVersion(k kv.Key, until kv.Revision, old *stored) {
	v := version{key: k, until: until}
	if old.Exists() {
		v.payload = old.entry.payload()
	}
	s.replacedBytes += len(v.payload)
	c := s.encoder()
	v.encode(c)
	item := s.recent.journal.append(s, kv.Revision(s.recent.count+1), 0, c.Buffer())
	v.payload = item[len(item)-len(v.payload):] // The old one may be the image's.
	s.recent.add(v)
}

func (s *state) loadRecent() {
	s.recent.journal.load(s, s.recentChunks, func(_ kv.Revision, item []byte) {
		c := codec.Decoder(bytes.Clone(item))
		s.recent.add(decodeVersion(&c))
	})
}

// sealRecent turns the recent versions into a run, if they are enough or begin to leave the history.
func (s *state) sealRecent(keep Retention) {
	r := s.recent
	enough := r.journal.bytes >= maxRecentBytes || r.journal.bytes+r.valueBytes >= max(keep.Bytes, s.eras.held)/leastRuns
	if r.count == 0 || !enough && r.first > s.floor {
		return
	}
	w := blockWriter{to: s, sortedRun: s.newRunID()}
	r.sorted().Scan(func(v version) bool {
		w.add(v)
		return true
	})
	w.endBlock()
	s.addRun(sortedRun{id: w.sortedRun, first: r.first, last: r.last})
	for len(r.journal.chunks) > 0 {
		r.journal.dropFirst(s)
	}
	s.recent = newRecent()
}
