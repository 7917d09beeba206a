package store

import (
	"encoding/binary"
	"slices"
	"sort"
	"strings"
	"unsafe"

	"github.com/cespare/xxhash/v2"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// blockBytes is the size at which a block takes no more versions. A read checks and
// searches a whole block.
const blockBytes = 3 << 10

// A run is a list of versions, ordered by key and then by revision. It is stored in
// blocks, each under its last version, so that one seek finds any version.
type run struct {
	id runID
	// first and last are the lowest and the highest revision among its versions.
	first, last kv.Revision
	bytes       int
	// versions sizes the filter, which Open rebuilds. The run of a tombstone has none.
	versions int
	filter   filter
}

type runID uint64

func (r *run) code(c *codec.Coder) {
	codec.Uint(c, &r.id)
	codec.Uint(c, &r.first)
	codec.Uint(c, &r.last)
	codec.Int(c, &r.bytes)
	codec.Int(c, &r.versions)
}

func (m *meta) newRunID() runID {
	m.lastRun++
	return m.lastRun
}

// runsAfter returns the runs that have a version above a revision.
func (m *meta) runsAfter(r kv.Revision) []run {
	return m.runs[sort.Search(len(m.runs), func(i int) bool { return m.runs[i].last > r }):]
}

func (m *meta) addRun(r run) { m.runs = slices.Insert(m.runs, len(m.runs)-len(m.runsAfter(r.last)), r) }

func (m *meta) findRun(id runID) *run {
	if i := slices.IndexFunc(m.runs, func(r run) bool { return r.id == id }); i >= 0 {
		return &m.runs[i]
	}
	return nil
}

func (r *run) blocks() kv.Span {
	return pastSpace.Key(string(binary.BigEndian.AppendUint64(nil, uint64(r.id)))).AsPrefix()
}

// blocksFrom returns the span of the blocks that have v or later versions. A key may hold
// any bytes, so its zeros are escaped, and two zeros end it.
func (r *run) blocksFrom(v version) kv.Span {
	span := r.blocks()
	span.From += kv.Key(strings.ReplaceAll(string(v.key), "\x00", "\x00\x01") + string(binary.BigEndian.AppendUint64([]byte{0, 0}, uint64(v.until))))
	return span
}

func (v *version) encode(c *codec.Coder) {
	codec.String(c, &v.key)
	codec.Uint(c, &v.until)
	codec.Bytes(c, &v.payload)
}

// decodeVersion reads a version whose key aliases the input too, since a search passes
// many that it does not want.
func decodeVersion(c *codec.Coder) (v version) {
	var key []byte
	codec.Bytes(c, &key)
	codec.Uint(c, &v.until)
	codec.Bytes(c, &v.payload)
	v.key = kv.Key(unsafe.String(unsafe.SliceData(key), len(key)))
	return v
}

// A blockWriter adds versions, in order, to the end of a run.
type blockWriter struct {
	state *state
	run   *run
	block entry
	last  version
}

func (w *blockWriter) add(v version) {
	if w.block == nil {
		w.block = blankEntry(blockBytes + blockBytes/8)
	}
	c := codec.Encoder(w.block)
	v.encode(&c)
	w.block, w.last = c.Buffer(), v
	if len(w.block) >= blockBytes {
		w.endBlock()
	}
}

func (w *blockWriter) endBlock() {
	if w.block != nil {
		k := w.run.blocksFrom(w.last).From
		w.state.set(k, w.block.seal(k))
		w.run.bytes += len(w.block)
		w.block = nil
	}
}

// dropBlocks deletes a run's first blocks until they reach maxBytes, and returns their size.
func (s *state) dropBlocks(r *run, maxBytes int) (dropped int) {
	var keys []kv.Key
	for k, e := range s.span(r.blocks()) {
		keys, dropped = append(keys, k), dropped+len(e)
		if dropped >= maxBytes {
			break
		}
	}
	for _, k := range keys {
		s.set(k, nil)
	}
	r.bytes -= dropped
	return dropped
}

// loadRuns checks that each run is whole, and builds its filter.
func (s *state) loadRuns() {
	for i := range s.runs {
		r, found := &s.runs[i], 0
		r.filter = newFilter(r.versions)
		for _, e := range s.span(r.blocks()) {
			found += len(e)
			for c := codec.Decoder(e.payload()); r.filter != nil && len(c.Buffer()) > 0; {
				r.filter.add(decodeVersion(&c).key)
			}
		}
		if found != r.bytes {
			s.damage.report("it holds %d of the %d bytes of the past between revisions %d and %d", found, r.bytes, r.first, r.last)
		}
	}
}

// A versionCursor returns the next version at each call, and one with an empty key at the end.
type versionCursor func() version

// seekRun returns a cursor at the first version that is not before from.
func (l *layers) seekRun(r *run, from version) versionCursor {
	var block codec.Coder
	rest := r.blocksFrom(from)
	return func() version {
		for {
			if len(block.Buffer()) == 0 {
				k, e := l.first(rest)
				if e == nil {
					return version{}
				}
				block, rest = codec.Decoder(e.payload()), rest.Above(k)
			}
			if v := decodeVersion(&block); !v.before(from) {
				return v
			}
		}
	}
}

// A filter is a Bloom filter of keys that keeps each key's bits in one word, so that a
// look at it is one cache miss. The nil filter may have any key.
type filter []uint64

func newFilter(keys int) filter {
	const keysPerWord = 4
	if keys == 0 {
		return nil
	}
	return make(filter, 1+keys/keysPerWord)
}

// A keyHash picks a word with its high half, and four bits of that with its low half.
type keyHash uint64

func hashOf(k kv.Key) keyHash { return keyHash(xxhash.Sum64String(string(k))) }

func (h keyHash) bits() uint64 { return 1<<(h&63) | 1<<(h>>6&63) | 1<<(h>>12&63) | 1<<(h>>18&63) }

func (f filter) word(h keyHash) *uint64 { return &f[uint64(h>>32)*uint64(len(f))>>32] }

func (f filter) add(k kv.Key) {
	h := hashOf(k)
	*f.word(h) |= h.bits()
}

func (f filter) mayHave(h keyHash) bool { return f == nil || *f.word(h)&h.bits() == h.bits() }
