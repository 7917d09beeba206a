package wal

import (
	"bytes"
	"slices"
)

// A Tail is the end of a segment in memory, with which a simulator can cut appends
// short as a power loss does. It keeps the remains of each, for the next to land on.
// The zero Tail is blank.
type Tail struct{ sectors []byte }

// Tear writes those sectors of a batch's record for which lands says so. It returns
// the batch that Open would then find there, or nil.
func (t *Tail) Tear(seq Seq, batch []byte, lands func() bool) (found []byte, err error) {
	const salt mark = 0x9e3779b97f4a7c15
	t.sectors = slices.Concat(t.sectors, make([]byte, max(int(recordBytes(len(batch)))-len(t.sectors), 0)))
	at := 0
	for sector := range encodeRecord(make([]byte, sectorBytes), salt, seq, batch) {
		if lands() {
			copy(t.sectors[at:], sector)
		}
		at += sectorBytes
	}
	r := reader{next: seq, replay: func(_ Seq, batch []byte) error {
		found = batch
		return nil
	}}
	err = r.read(1, salt, bytes.NewReader(t.sectors), int64(len(t.sectors)))
	return found, err
}
