package store

import (
	"bytes"
	"encoding/binary"
	"iter"
	"slices"
	"sort"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

const (
	// chunkBytes is the size at which a chunk is full. Larger chunks are cheaper
	// for bbolt, and dearer to search.
	chunkBytes = 32 << 10
	// chunkRoom leaves room for the item that fills a chunk.
	chunkRoom = chunkBytes + chunkBytes/4
	// headRoom is the most that a chunk's entry has before its items, and
	// itemRoom the most that comes before each.
	headRoom = checksumBytes + binary.MaxVarintLen64
	itemRoom = 2 * binary.MaxVarintLen64
)

// A journal is a list of items in revision order. It is stored in chunks, each
// under its first revision, so that bbolt sees a few sequential keys.
type journal struct {
	space  kv.Space
	chunks []chunk
	// open holds headRoom and then the items of the last chunk, while that takes more.
	// It becomes the chunk's entry, so that no item is copied twice.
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
	return numbered(j.space, c.first)
}

// append returns its copy of the item, which never changes.
func (j *journal) append(s sink, r kv.Revision, now kv.ServiceTime, item []byte) []byte {
	if len(j.open)+itemRoom+len(item) > cap(j.open) {
		// The items handed out keep their buffer alive, so it must not be outgrown. What
		// it leaves unused is less than this item, which at worst doubles a journal's memory.
		j.close(s)
		j.chunks = append(j.chunks, chunk{first: r, began: now})
		j.open = make([]byte, headRoom, max(chunkRoom, headRoom+itemRoom+len(item)))
	}
	c := codec.Encoder(j.open)
	codec.Uint(&c, &r)
	codec.Bytes(&c, &item)
	added := len(c.Buffer()) - len(j.open)
	j.open, j.bytes, j.unsaved = c.Buffer(), j.bytes+added, j.unsaved+added

	last := &j.chunks[len(j.chunks)-1]
	last.last, last.ended = r, now
	last.items++
	last.bytes += added
	kept := slices.Clip(j.open[len(j.open)-len(item):])
	if last.bytes >= chunkBytes {
		j.close(s)
	}
	return kept
}

// save copies the open chunk to the overlay.
func (j *journal) save(s sink) {
	if j.unsaved > 0 {
		j.put(s, bytes.Clone(j.open))
	}
}

// close has the next item begin a new chunk.
func (j *journal) close(s sink) {
	if j.unsaved > 0 {
		j.put(s, j.open)
	}
	j.open = nil
}

// put gives the overlay the open chunk or a copy of it, with its head filled in.
func (j *journal) put(s sink, open []byte) {
	last := &j.chunks[len(j.chunks)-1]
	head, k := codec.Encoder(blankEntry(binary.MaxVarintLen64)), j.key(last)
	codec.Int(&head, &last.ended)
	e := entry(open[headRoom-len(head.Buffer()):])
	copy(e, head.Buffer())
	s.set(k, e.seal(k))
	j.unsaved = 0
}

// rewrite replaces each item of a chunk by what change returns.
func (j *journal) rewrite(s *state, i int, change func(kv.Revision, []byte) []byte) {
	if i == len(j.chunks)-1 {
		j.close(s)
	}
	c, old := &j.chunks[i], j.content(s, i)
	e := newChunk(c.ended, old, change)
	if _, content := splitChunk(e); !bytes.Equal(content, old) {
		j.bytes, c.bytes = j.bytes+len(content)-c.bytes, len(content)
		s.set(j.key(c), e.seal(j.key(c)))
	}
}

// newChunk returns an unsealed one with what change makes of some items. Nil leaves one out.
func newChunk(ended kv.ServiceTime, content []byte, change func(kv.Revision, []byte) []byte) entry {
	c := codec.Encoder(blankEntry(headRoom + len(content)))
	codec.Int(&c, &ended)
	for at, item := range items(content) {
		if item = change(at, item); item != nil {
			codec.Uint(&c, &at)
			codec.Bytes(&c, &item)
		}
	}
	return c.Buffer()
}

func (j *journal) dropFirst(s *state) {
	s.set(j.key(&j.chunks[0]), nil)
	j.bytes -= j.chunks[0].bytes
	j.chunks = j.chunks[1:]
	if len(j.chunks) == 0 {
		j.open, j.unsaved = nil, 0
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
	if i == len(j.chunks)-1 && j.open != nil {
		return j.open[headRoom:]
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
