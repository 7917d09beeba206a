package store

import (
	"encoding/binary"
	"iter"
	"sort"

	"github.com/latchkey-kv/latchkey/internal/codec"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// chunkBytes is the size at which a chunk is full. Larger chunks are cheaper
// for bbolt, and dearer to search.
const chunkBytes = 32 << 10

// A journal is a list of items in revision order. It is stored in chunks, each
// under its first revision, so that bbolt sees a few sequential keys.
type journal struct {
	space  kv.Space
	chunks []chunk
	// open holds the items of the last chunk, while that takes more.
	open []byte
	// unsaved counts the bytes that the overlay's copy of the open chunk lacks.
	unsaved int
	bytes   int
}

type chunk struct {
	first, last  kv.Revision
	items, bytes int
	// began and ended are when the first and the last item were added.
	began, ended kv.ServiceTime
}

func (j *journal) key(c *chunk) kv.Key {
	return j.space.Key(string(binary.BigEndian.AppendUint64(nil, uint64(c.first))))
}

func (j *journal) append(s *state, r kv.Revision, now kv.ServiceTime, item []byte) {
	if len(j.open) == 0 {
		j.chunks = append(j.chunks, chunk{first: r, began: now})
	}
	c := codec.Encoder(j.open)
	codec.Uint(&c, &r)
	codec.Bytes(&c, &item)
	added := len(c.Buffer()) - len(j.open)
	j.open, j.bytes, j.unsaved = c.Buffer(), j.bytes+added, j.unsaved+added

	last := &j.chunks[len(j.chunks)-1]
	last.last, last.ended, last.bytes = r, now, len(j.open)
	last.items++
	if len(j.open) >= chunkBytes {
		j.close(s)
	}
}

// save copies the open chunk to the overlay.
func (j *journal) save(s *state) {
	if j.unsaved == 0 {
		return
	}
	last := &j.chunks[len(j.chunks)-1]
	c, k := codec.Encoder(blankEntry(binary.MaxVarintLen64+len(j.open))), j.key(last)
	codec.Int(&c, &last.ended)
	s.set(k, entry(append(c.Buffer(), j.open...)).seal(k))
	j.unsaved = 0
}

// close has the next item begin a new chunk.
func (j *journal) close(s *state) {
	j.save(s)
	j.open = j.open[:0]
	if cap(j.open) > 4*chunkBytes {
		j.open = nil
	}
}

func (j *journal) dropFirst(s *state) {
	s.set(j.key(&j.chunks[0]), nil)
	j.bytes -= j.chunks[0].bytes
	j.chunks = j.chunks[1:]
	if len(j.chunks) == 0 {
		j.open, j.unsaved = j.open[:0], 0
	}
}

// after yields the items above a revision. They are valid while the store's
// lock is held.
func (j *journal) after(s *state, r kv.Revision) iter.Seq2[kv.Revision, []byte] {
	return func(yield func(kv.Revision, []byte) bool) {
		i := sort.Search(len(j.chunks), func(i int) bool { return j.chunks[i].last > r })
		for ; i < len(j.chunks) && s.err() == nil; i++ {
			for at, item := range items(j.content(s, i)) {
				if at > r && !yield(at, item) {
					return
				}
			}
		}
	}
}

func (j *journal) content(s *state, i int) []byte {
	if i == len(j.chunks)-1 && len(j.open) > 0 {
		return j.open
	}
	e, _ := s.get(j.key(&j.chunks[i]))
	if e == nil {
		s.damage.report("the chunk %q is missing", j.key(&j.chunks[i]))
		return nil
	}
	_, content := splitChunk(e)
	return content
}

func splitChunk(e entry) (ended kv.ServiceTime, content []byte) {
	c := codec.Decoder(e.payload())
	codec.Int(&c, &ended)
	return ended, c.Buffer()
}

func items(content []byte) iter.Seq2[kv.Revision, []byte] {
	return func(yield func(kv.Revision, []byte) bool) {
		for c := codec.Decoder(content); len(c.Buffer()) > 0; {
			var r kv.Revision
			var item []byte
			codec.Uint(&c, &r)
			codec.Bytes(&c, &item)
			if c.Err() != nil || !yield(r, item) {
				return
			}
		}
	}
}

// load lists the stored chunks, and shows each item to visit.
func (j *journal) load(s *state, wantChunks int, visit func(kv.Revision, []byte)) {
	for _, e := range s.span(j.space.All()) {
		ended, content := splitChunk(e)
		c := chunk{bytes: len(content), ended: ended}
		for r, item := range items(content) {
			c.items++
			if c.items == 1 {
				c.first = r
			}
			c.last = r
			visit(r, item)
		}
		j.chunks, j.bytes = append(j.chunks, c), j.bytes+c.bytes
	}
	if len(j.chunks) != wantChunks {
		s.damage.report("it holds %d of the %d chunks of journal %q", len(j.chunks), wantChunks, j.space)
	}
}
