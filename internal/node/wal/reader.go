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
	next   Seq
	// last is where batch next-1 starts, and end is where batch next belongs.
	last, end position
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
// and searches the rest for strays.
func (r *reader) read(id segmentID, m mark, src io.Reader, size int64) error {
	in := bufio.NewReaderSize(src, 64<<10)
	var expected int64
	for offset := int64(0); offset+sectorBytes <= size; {
		sector, err := in.Peek(sectorBytes)
		if err != nil {
			return err
		}
		h, ok := decodeHeader(sector, m)
		if !ok {
			_, _ = in.Discard(sectorBytes) // Peek has buffered them.
			offset += sectorBytes
			continue
		}
		here := position{id, offset}
		if h.seq != r.next || offset != expected {
			return strayError{h.seq, here}
		}
		r.end = here
		length := recordBytes(h.length)
		offset += length
		if offset > size {
			break
		}
		record := make([]byte, length)
		if _, err := io.ReadFull(in, record); err != nil {
			return err
		}
		if body := record[headerBytes:]; checksum(body) == h.bodySum {
			if err := r.replay(h.seq, body[:h.length:h.length]); err != nil {
				return fmt.Errorf("batch %d: %w", h.seq, err)
			}
			r.next, r.last, r.end, expected = h.seq+1, here, position{id, offset}, offset
		}
	}
	return nil
}
