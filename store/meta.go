package store

import (
	"fmt"

	"github.com/latchkey-kv/latchkey/internal/codec"
	"github.com/latchkey-kv/latchkey/internal/datadir"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// formatVersion covers the spaces and the layout of their entries.
const formatVersion uint32 = 1

var metaKey = metaSpace.Key("state")

// meta is the store's own state, which every flush saves.
type meta struct {
	applied kv.Revision
	// settled is the revision up to which the disk has all users' records. Later
	// changes to them may be only in the history.
	settled kv.Revision
	tour    tour
	// floor is the lowest revision after which the history is whole.
	floor kv.Revision
	// forgotten is the revision up to which receipts have been dropped.
	forgotten kv.Revision
	// digest is the sum of the checksums of all records.
	digest kv.Digest
	// The rest is brought up to date only by checkpoint. Open compares the counts
	// with the chunks that it finds, and so notices a lost one.
	savedClock                   kv.ServiceTime
	historyChunks, receiptChunks int
}

func (m *meta) code(c *codec.Coder) {
	codec.Uint(c, &m.applied)
	codec.Uint(c, &m.settled)
	codec.Uint(c, &m.tour.began)
	codec.String(c, &m.tour.next)
	codec.Int(c, &m.tour.left)
	codec.Uint(c, &m.floor)
	codec.Uint(c, &m.forgotten)
	codec.Uint(c, &m.digest)
	codec.Int(c, &m.savedClock)
	codec.Int(c, &m.historyChunks)
	codec.Int(c, &m.receiptChunks)
}

func (m *meta) entry() entry {
	c, version := codec.Encoder(blankEntry(64)), formatVersion
	codec.Uint(&c, &version)
	m.code(&c)
	return entry(c.Buffer()).seal(metaKey)
}

// decodeMeta reads the meta entry of the named disk or snapshot.
func decodeMeta(source string, e entry) (m meta, err error) {
	if !e.intact(metaKey) {
		return m, datadir.Damaged(source, "its state is missing or fails its checksum")
	}
	c := codec.Decoder(e.payload())
	var version uint32
	codec.Uint(&c, &version)
	if version > formatVersion {
		return m, fmt.Errorf("%s was %w (data format %d, and this one reads up to %d); run that release or a later one",
			source, datadir.ErrNewer, version, formatVersion)
	}
	m.code(&c)
	if c.End() != nil {
		return m, datadir.Damaged(source, "its state is malformed")
	}
	return m, nil
}

// checkpoint completes the active overlay, so that the layers alone describe
// the store.
func (s *Store) checkpoint() {
	s.history.save(&s.state)
	s.receipts.save(&s.state)
	s.savedClock = s.Clock()
	s.historyChunks, s.receiptChunks = len(s.history.chunks), len(s.receipts.chunks)
	s.set(metaKey, s.entry())
}
