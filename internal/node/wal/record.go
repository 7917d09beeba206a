package wal

import (
	"encoding/binary"
	"hash/crc32"
)

// MaxBatchBytes is the size of the largest batch.
const MaxBatchBytes = 128 << 20

const (
	sectorBytes = 512
	headerBytes = 28
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	zeros      [64 << 10]byte
)

// A mark is what the records of one segment of one log have in common.
type mark uint64

// A header starts a record. The batch follows, padded to the end of a sector.
//
//	mark (8) | seq (8) | length (4) | checksum of the body (4) | checksum of the header (4)
type header struct {
	seq     Seq
	length  int
	bodySum uint32
}

// recordBytes returns the space that a batch takes in a segment.
func recordBytes(batchBytes int) int64 {
	return (headerBytes + int64(batchBytes) + sectorBytes - 1) / sectorBytes * sectorBytes
}

// encodeRecord builds a record, in buf if that is large enough.
func encodeRecord(buf []byte, m mark, seq Seq, batch []byte) []byte {
	size := recordBytes(len(batch))
	if int64(cap(buf)) < size {
		buf = make([]byte, size)
	}
	record := buf[:size]
	body := record[headerBytes:]
	clear(body[copy(body, batch):])
	binary.LittleEndian.PutUint64(record, uint64(m))
	binary.LittleEndian.PutUint64(record[8:], uint64(seq))
	binary.LittleEndian.PutUint32(record[16:], uint32(len(batch)))
	binary.LittleEndian.PutUint32(record[20:], checksum(body))
	binary.LittleEndian.PutUint32(record[24:], checksum(record[:24]))
	return record
}

// decodeHeader reports whether a sector starts a record that bears m.
func decodeHeader(sector []byte, m mark) (header, bool) {
	length := binary.LittleEndian.Uint32(sector[16:])
	if mark(binary.LittleEndian.Uint64(sector)) != m ||
		binary.LittleEndian.Uint32(sector[24:]) != checksum(sector[:24]) ||
		length > MaxBatchBytes {
		return header{}, false
	}
	return header{
		seq:     Seq(binary.LittleEndian.Uint64(sector[8:])),
		length:  int(length),
		bodySum: binary.LittleEndian.Uint32(sector[20:]),
	}, true
}

func checksum(data []byte) uint32 { return crc32.Checksum(data, castagnoli) }
