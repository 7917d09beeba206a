package store

import (
	"bufio"
	"encoding/binary"
	"io"

	"github.com/cespare/xxhash/v2"

	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/node/datadir"
)

// A snapshot is a header, entries, an empty key, and a checksum of all that follows the
// header. A key and an entry each come behind their length. A backup is a snapshot without
// the history and the past. In version 2 no entry has a ref.
var (
	snapshotFormat = datadir.Format{Magic: "latchkey snapshot\n", Version: 3}
	inlineFormat   = datadir.Format{Magic: snapshotFormat.Magic, Version: 2}
)

// snapshotHeader must keep its size in every version, so that a newer one is
// told from a damaged one.
type snapshotHeader struct{ Revision kv.Revision }

// WriteSnapshot writes all of c, for a node that is too far behind. Until the switch of
// rules that node may be of the last release, and so it is written in that one's format.
func (c *Cut) WriteSnapshot(w io.Writer) error {
	if c.meta.rules == kv.OldRules {
		return c.writeInline(w, func(to *snapshotWriter, m *meta) {
			m.floor, m.historyChunks = c.meta.floor, c.reader().inlineHistory(to)
			c.reader().inlinePast(to, m)
		})
	}
	to := newSnapshotWriter(w, snapshotFormat, c.Revision())
	for _, space := range spaces {
		if space != metaSpace {
			to.copy(c.reader(), space, false)
		}
	}
	return to.end(*c.meta, c.layers.damage)
}

// WriteBackup writes c without its history, and so without any value that has been replaced.
func (c *Cut) WriteBackup(w io.Writer) error {
	return c.writeInline(w, func(*snapshotWriter, *meta) {})
}

// writeInline writes the present records with their values, and whatever add does.
func (c *Cut) writeInline(w io.Writer, add func(*snapshotWriter, *meta)) error {
	to, m := newSnapshotWriter(w, inlineFormat, c.Revision()), *c.meta
	m.outdated, m.floor, m.recentChunks, m.runs = true, m.applied, 0, nil
	for _, space := range [...]kv.Space{kv.Tenants, ownerSpace, kv.Leases, kv.Data, kv.Locks, usedSpace, receiptSpace, timerSpace, kv.Waiters} {
		to.copy(c.reader(), space, space == kv.Data)
	}
	add(to, &m)
	return to.end(m, c.layers.damage)
}

// A snapshotWriter is a sink that does nothing more after its first error.
type snapshotWriter struct {
	out *bufio.Writer
	sum *xxhash.Digest
	err error
}

func newSnapshotWriter(w io.Writer, format datadir.Format, at kv.Revision) *snapshotWriter {
	to := &snapshotWriter{out: bufio.NewWriterSize(w, 256<<10), sum: xxhash.New()}
	_, to.err = to.out.Write(format.Encode(snapshotHeader{Revision: at}))
	return to
}

func (w *snapshotWriter) write(b []byte) {
	_, _ = w.sum.Write(b) // It cannot fail.
	_, w.err = w.out.Write(b)
}

func (w *snapshotWriter) field(b []byte) {
	w.write(binary.AppendUvarint(w.out.AvailableBuffer(), uint64(len(b))))
	w.write(b)
}

func (w *snapshotWriter) set(k kv.Key, e entry) {
	w.field(keyBytes(k))
	w.field(e)
}

func (w *snapshotWriter) copy(from *reader, space kv.Space, inline bool) {
	for k, e := range from.lend(space.All()) {
		from.pacer.step()
		if inline && refIn(e.payload()).size > 0 {
			e = from.inlined(k, from.decodeEntry(k, e))
		}
		if w.set(k, e); w.err != nil {
			return
		}
	}
}

func (w *snapshotWriter) end(m meta, found *damage) error {
	if err := found.err(); err != nil {
		return err
	}
	m.settled, m.tour = m.applied, tour{} // It has the overlay's records too, so none waits for a tour.
	w.set(metaKey, m.entry())
	w.field(nil)
	w.write(w.sum.Sum(nil))
	return w.out.Flush()
}
