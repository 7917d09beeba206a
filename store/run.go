package store

import (
	"encoding/binary"
	"slices"
	"sort"
	"strings"
	"unsafe"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// blockBytes is the size at which a block takes no more versions. A read checks and
// searches a whole block.
const blockBytes = 3 << 10

// A sortedRun is a list of versions, ordered by key and then by revision. It is stored in
// blocks, each under its last version, so that one seek finds any version.
type sortedRun struct {
	id runID
	// first and last are the lowest and the highest revision among its versions.
	first, last kv.Revision
	// bytes is the size of its blocks. Only format 2 needs it.
	bytes int
}

type runID uint64

func (r *sortedRun) code(c *codec.Coder) {
	codec.Uint(c, &r.id)
	codec.Uint(c, &r.first)
	codec.Uint(c, &r.last)
	codec.Int(c, &r.bytes)
	codec.Int(c, new(int)) // Format 2 may size a filter by it.
}

func (m *meta) newRunID() runID {
	m.lastRun++
	return m.lastRun
}

// runsAfter returns the runs that have a version above a revision.
func (m *meta) runsAfter(r kv.Revision) []sortedRun {
	return m.runs[sort.Search(len(m.runs), func(i int) bool { return m.runs[i].last > r }):]
}

func (m *meta) addRun(r sortedRun) {
	m.runs = slices.Insert(m.runs, len(m.runs)-len(m.runsAfter(r.last)), r)
}

func (id runID) blocks() kv.Span { return numbered(pastSpace, id).AsPrefix() }

// blocksFrom returns the span of the blocks that have v or later versions.
func (id runID) blocksFrom(v version) kv.Span {
	span := id.blocks()
	span.From += kv.Key(binary.BigEndian.AppendUint64(terminated(v.key), uint64(v.until)))
	return span
}

// terminated encodes a key so that it keeps its order whatever follows it. Its zeros are
// escaped, and two zeros end it. That could double a long key beyond what bbolt takes, so
// the rest of one goes in padded groups, each with the number of bytes that are left.
func terminated(k kv.Key) []byte {
	const escapedBytes, groupBytes = 2 << 10, 8
	head, rest := string(k[:min(len(k), escapedBytes)]), k[min(len(k), escapedBytes):]
	out := append([]byte(strings.ReplaceAll(head, "\x00", "\x00\x01")), 0, byte(min(len(rest), 1)))
	for rest != "" {
		group := [groupBytes + 1]byte{groupBytes: byte(min(len(rest), groupBytes+1))}
		rest = rest[copy(group[:groupBytes], rest):]
		out = append(out, group[:]...)
	}
	return out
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
	to        sink
	sortedRun runID
	bytes     int
	block     entry
	last      version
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
		k := w.sortedRun.blocksFrom(w.last).From
		w.to.set(k, w.block.seal(k))
		w.bytes += len(w.block)
		w.block = nil
	}
}

// A versionCursor returns the next version at each call, and one with an empty key at the end.
type versionCursor func() version

// seekRun returns a cursor at the first version that is not before from.
func (l *layers) seekRun(id runID, from version) versionCursor {
	var block codec.Coder
	rest := id.blocksFrom(from)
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
