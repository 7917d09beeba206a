package wal

import (
	"encoding/binary"
	"hash/crc32"
	"iter"
	"math/bits"
)

// MaxBatchBytes is the size of the largest batch.
const MaxBatchBytes = 128 << 20

// A record is a run of sectors, each of which can be checked alone:
//
//	mark (8) | 1 in the first sector, else 0 (1) | payload (499) | checksum (4)
//
// Their payloads hold a header and then the batch, padded with zeros:
//
//	seq (8) | length (4) | checksum of the batch (4)
const (
	sectorBytes  = 512
	firstAt      = 8
	payloadAt    = firstAt + 1
	sumAt        = sectorBytes - crc32.Size
	payloadBytes = sumAt - payloadAt
	headerBytes  = 16

	// pieceBytes is how much of a record is framed at a time. It stays in the
	// processor's cache until the kernel has taken it.
	pieceBytes = 256 << 10
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	zeros      [64 << 10]byte
)

func checksum(data []byte) uint32 { return crc32.Checksum(data, castagnoli) }

// A mark is what the sectors of one segment of one log have in common.
type mark uint64

// sum returns the checksum that a sector has if it was written with m, whatever
// mark it bears now.
func (m mark) sum(sector []byte) uint32 {
	return crc32.Update(uint32(m)^uint32(m>>32), castagnoli, sector[firstAt:sumAt])
}

// spoiled reports whether a sector was written with m and has changed since. Its mark
// and its checksum each show that it was, and a changed byte leaves one of them right.
// In a sector that a write never reached, both are wrong.
func (m mark) spoiled(sector []byte) bool {
	wrongBits := bits.OnesCount64(binary.LittleEndian.Uint64(sector) ^ uint64(m))
	if wrongBits > 8 {
		return false
	}
	return (wrongBits == 0) != (binary.LittleEndian.Uint32(sector[sumAt:]) == m.sum(sector))
}

// A header describes a record.
type header struct {
	seq     Seq
	length  int
	bodySum uint32
	// plain is set in a record of the log's first format.
	plain bool
}

// recordBytes returns the space that a batch takes in a segment.
func recordBytes(batchBytes int) int64 {
	return (headerBytes + int64(batchBytes) + payloadBytes - 1) / payloadBytes * sectorBytes
}

// encodeRecord yields a record piece by piece, each in buf, which has whole sectors.
func encodeRecord(buf []byte, m mark, seq Seq, batch []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		rest := batch
		for first := true; first || len(rest) > 0; {
			n := 0
			for ; n < len(buf) && (first || len(rest) > 0); n, first = n+sectorBytes, false {
				sector := buf[n : n+sectorBytes]
				payload := sector[payloadAt:sumAt]
				binary.LittleEndian.PutUint64(sector, uint64(m))
				sector[firstAt] = 0
				if first {
					binary.LittleEndian.PutUint64(payload, uint64(seq))
					binary.LittleEndian.PutUint32(payload[8:], uint32(len(batch)))
					binary.LittleEndian.PutUint32(payload[12:], checksum(batch))
					sector[firstAt], payload = 1, payload[headerBytes:]
				}
				taken := copy(payload, rest)
				clear(payload[taken:])
				rest = rest[taken:]
				binary.LittleEndian.PutUint32(sector[sumAt:], m.sum(sector))
			}
			if !yield(buf[:n]) {
				return
			}
		}
	}
}

// decodeHeader reports whether a sector, unless it is spoiled, starts a record of m's segment.
func decodeHeader(sector []byte, m mark) (h header, ok bool) {
	var fields []byte
	switch mark(binary.LittleEndian.Uint64(sector)) {
	case m:
		fields, ok = sector[payloadAt:], sector[firstAt] == 1
	case m.plain():
		fields, h.plain = sector[8:], true
		ok = binary.LittleEndian.Uint32(sector[plainSumAt:]) == checksum(sector[:plainSumAt])
	default:
		return header{}, false
	}
	length := binary.LittleEndian.Uint32(fields[8:])
	h.seq, h.length, h.bodySum = Seq(binary.LittleEndian.Uint64(fields)), int(length), binary.LittleEndian.Uint32(fields[12:])
	return h, ok && length <= MaxBatchBytes
}

// A plain record has a mark of its own and the same header. Nothing interrupts its batch,
// whose checksum includes the padding. Such records are read, and no longer written.
//
//	mark (8) | header (16) | checksum of both (4) | batch | padding
const (
	plainSumAt       = 8 + headerBytes
	plainHeaderBytes = plainSumAt + crc32.Size
)

func (m mark) plain() mark { return ^m }

// recordBytes returns the size of the record that h starts.
func (h header) recordBytes() int64 {
	if h.plain {
		return (plainHeaderBytes + int64(h.length) + sectorBytes - 1) / sectorBytes * sectorBytes
	}
	return recordBytes(h.length)
}

// body returns what bodySum covers, which begins with the batch. It reuses record.
func (h header) body(record []byte) []byte {
	if h.plain {
		return record[plainHeaderBytes:]
	}
	payloads := record[:0]
	for at := 0; at < len(record); at += sectorBytes {
		payloads = append(payloads, record[at+payloadAt:at+sumAt]...)
	}
	return payloads[headerBytes:][:h.length]
}
