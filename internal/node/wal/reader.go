package wal

import (
	"bufio"
	"fmt"
	"io"
)

// A position is a byte of a segment.
type position struct {
	id     segmentID
	offset int64
}

// A reader replays segments in order, and finds where the log ends.
type reader struct {
	replay func(Seq, []byte) error
	// first may lie anywhere in the oldest segment, behind what Erase has left.
	first, next Seq
	// last is where batch next-1 starts, and end is where batch next belongs.
	last, end position
}

func newReader(m manifest, replay func(Seq, []byte) error) *reader {
	return &reader{replay: replay, first: m.First, next: m.First, end: position{id: m.Oldest}}
}

// A spoiledError reports the offset of a sector that has changed since it was written.
type spoiledError int64

func (e spoiledError) Error() string {
	return fmt.Sprintf("the sector at byte %d has changed since it was written", int64(e))
}

// A strayError reports a record that cannot follow those before it. Since it
// was written only after they were durable, one of them is lost.
type strayError struct {
	seq Seq
	at  position
}

func (e strayError) Error() string {
	return fmt.Sprintf("batch %d lies at byte %d of segment %x", e.seq, e.at.offset, uint64(e.at.id))
}

// read replays the run of intact records that starts a segment of size bytes,
// and searches the rest for strays and spoiled sectors.
func (r *reader) read(id segmentID, m mark, src io.Reader, size int64) error {
	in := bufio.NewReaderSize(src, 64<<10)
	var expected int64
	for offset := int64(0); offset+sectorBytes <= size; {
		sector, err := in.Peek(sectorBytes)
		if err != nil {
			return err
		}
		if m.spoiled(sector) {
			return spoiledError(offset)
		}
		h, ok := decodeHeader(sector, m)
		if !ok || h.seq < r.first {
			_, _ = in.Discard(sectorBytes) // Peek has buffered them.
			offset += sectorBytes
			continue
		}
		here := position{id, offset}
		if h.seq != r.next || offset != expected && h.seq != r.first {
			return strayError{h.seq, here}
		}
		r.end = here
		offset += h.recordBytes()
		if offset > size {
			break
		}
		record := make([]byte, h.recordBytes())
		if _, err := io.ReadFull(in, record); err != nil {
			return err
		}
		for at := sectorBytes; at < len(record); at += sectorBytes {
			if m.spoiled(record[at:]) {
				return spoiledError(here.offset + int64(at))
			}
		}
		// With no sector spoiled, a wrong sum means that some are not of this write.
		if body := h.body(record); checksum(body) == h.bodySum {
			r.next, r.last, r.end, expected = h.seq+1, here, position{id, offset}, offset
			if err := r.replay(h.seq, body[:h.length:h.length]); err != nil {
				return fmt.Errorf("batch %d: %w", h.seq, err)
			}
		}
	}
	return nil
}
