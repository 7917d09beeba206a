package store

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// A large value is stored once. It is appended to a block, and its record, its update in
// the history and later its version in the past hold a ref to it. It keeps its address
// for life, so reclaiming the space around it changes none of those.

// A grain is the size from which a value is large. It also sizes blocks and segments.
type grain int

const defaultGrain grain = 512

func (g grain) blockBytes() int   { return 64 * int(g) }
func (g grain) segmentBytes() int { return 128 * g.blockBytes() }

// SetGrain sets the size from which new values are kept apart from their records.
func (s *Store) SetGrain(bytes int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.grain = grain(bytes)
}

// An address numbers a value. A block lies under that of its first.
type address uint64

// segmentSlots is how many addresses each segment has. A segment is a stretch of blocks
// whose space is reclaimed together.
const segmentSlots = 1 << 16

func (a address) slot() int { return int(a % segmentSlots) }

// segment returns the first address of a's segment.
func (a address) segment() address { return a - a%segmentSlots }

// numbered returns a key that sorts by n, and numberOf takes n out again.
func numbered[N ~uint64](space kv.Space, n N) kv.Key {
	return space.Key(string(binary.BigEndian.AppendUint64(nil, uint64(n))))
}

func numberOf[N ~uint64](k kv.Key) N { return N(binary.BigEndian.Uint64([]byte(k.Name()[:8]))) }

// A ref stands for a large value. The zero ref stands for none.
type ref struct {
	size  int
	block address
	index int
	// check lets one value be read without the rest of its block.
	check uint32
	// digest is what the value's record adds to the store's.
	digest kv.Digest
}

func (r *ref) exists() bool { return r.size > 0 }

func (r *ref) code(c *codec.Coder) {
	if codec.Int(c, &r.size); r.exists() {
		codec.Uint(c, &r.block)
		codec.Int(c, &r.index)
		codec.Uint(c, &r.check)
		codec.Uint(c, &r.digest)
	}
}

// codeRefMark codes whether refs follow. It is a zero byte, with which no record or update
// of an earlier format begins.
func codeRefMark(c *codec.Coder, wanted bool) bool {
	if c.Decoding() {
		wanted = len(c.Buffer()) > 0 && c.Buffer()[0] == 0
	}
	if wanted {
		codec.Uint(c, new(uint8))
	}
	return wanted
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A block is the number of its values, the end of each, and the values. One that has been
// reclaimed is empty.
type block []byte

const wordBytes = 4

func blockEntry(k kv.Key, values [][]byte) entry {
	size := wordBytes
	for _, v := range values {
		size += wordBytes + len(v)
	}
	e, end := binary.LittleEndian.AppendUint32(blankEntry(size), uint32(len(values))), 0
	for _, v := range values {
		end += len(v)
		e = binary.LittleEndian.AppendUint32(e, uint32(end))
	}
	for _, v := range values {
		e = append(e, v...)
	}
	return entry(e).seal(k)
}

func (b block) word(i int) int { return int(binary.LittleEndian.Uint32(b[i*wordBytes:])) }

func (b block) count() int { return b.word(0) }

func (b block) values() []byte { return b[(1+b.count())*wordBytes:] }

func (b block) value(i int) []byte {
	start, end := 0, b.word(1+i)
	if i > 0 {
		start = b.word(i)
	}
	return b.values()[start:end:end]
}

// A packer gathers values into blocks.
type packer struct {
	// next is the address of the open block, and filled what its segment has before it.
	next   address
	filled int
	// open has the block's values where their updates left them, so each is copied once.
	open      [][]byte
	openBytes int
}

// pack returns a record as it is stored. A large value goes into the open block.
func (p *packer) pack(to sink, g grain, k kv.Key, r *kv.Record) stored {
	if k.Space() != kv.Data || len(r.Value) < int(g) {
		return newStored(k, r, ref{})
	}
	at := ref{size: len(r.Value), block: p.next, index: len(p.open), check: crc32.Checksum(r.Value, castagnoli), digest: digestOf(k, r)}
	p.open, p.openBytes = append(p.open, r.Value), p.openBytes+len(r.Value)
	if p.openBytes >= g.blockBytes() {
		p.endBlock(to, g)
	}
	return newStored(k, r, at)
}

func (p *packer) endBlock(to sink, g grain) {
	if len(p.open) == 0 {
		return
	}
	k := numbered(valueSpace, p.next)
	to.set(k, blockEntry(k, p.open))
	*p = packer{next: p.next + address(len(p.open)), filled: p.filled + p.openBytes}
	if p.filled >= g.segmentBytes() || p.next.slot() >= segmentSlots/2 {
		*p = packer{next: p.next.segment() + segmentSlots}
	}
}

// value returns what a ref stands for, and whether that is borrowed from the image.
func (r *reader) value(at *ref) (value []byte, borrowed bool) {
	if at.block == r.packer.next && at.index < len(r.packer.open) {
		return r.packer.open[at.index], false
	}
	k := numbered(valueSpace, at.block)
	if e, ok := r.overlaid(k); ok {
		return block(e.payload()).value(at.index), false
	}
	r.damage.guard(func() {
		if e := entry(r.image.Get(k)); e != nil {
			if found := block(e.payload()).value(at.index); len(found) == at.size && crc32.Checksum(found, castagnoli) == at.check {
				value = found
				return
			}
		}
		r.damage.report("value %d of block %d is missing or fails its checksum", at.index, at.block)
	})
	return value, true
}
