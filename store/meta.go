package store

import (
	"fmt"
	"slices"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/node/datadir"
)

// formatVersion covers the spaces, the layout of their entries, and that of the updates
// in the log. Format 2 adds the past to format 1. Format 3 adds the new rules, and refs.
const formatVersion uint32 = 3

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
	// tally is that of the records that are not dead.
	tally
	// tombstones are in revision order, and runs in the order of their last revisions.
	tombstones []tombstone
	runs       []sortedRun
	lastRun    runID
	// pastFloor is where the past begins, if an earlier format has kept less of it than of the history.
	pastFloor kv.Revision
	// compacted is the highest Floor of any update. It bounds only etcd's API, and the store keeps its past regardless.
	compacted kv.Revision
	// rules are the latest that any update has named.
	rules kv.Rules
	// restored is where the last restore from a backup moved the revision to.
	restored kv.Revision
	// erase is the highest Erase of any update, and scrubbed the end of the last scrub that is complete.
	erase, scrubbed kv.Revision
	eras            eras
	packer          packer
	// outdated is set if the entry lacks those four and most of the tally, as before format 3.
	outdated bool
	// The rest is brought up to date only by checkpoint. Open compares the counts
	// with the chunks that it finds, and so notices a lost one. Only an outdated entry counts the history's.
	savedClock                                 kv.ServiceTime
	historyChunks, receiptChunks, recentChunks int
}

// oldest returns the lowest revision that can be read.
func (m *meta) oldest() kv.Revision { return max(m.floor, m.pastFloor) }

// clone returns a copy that later changes to m leave alone.
func (m meta) clone() meta {
	m.tombstones, m.runs, m.eras.list = slices.Clone(m.tombstones), slices.Clone(m.runs), slices.Clone(m.eras.list)
	return m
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
	if !c.More(true) { // Format 1 ends here, and has kept no past.
		m.pastFloor = m.applied
		return
	}
	for i := range codec.Len(c, &m.tombstones) {
		m.tombstones[i].code(c)
	}
	for i := range codec.Len(c, &m.runs) {
		m.runs[i].code(c)
	}
	codec.Uint(c, &m.lastRun)
	codec.Uint(c, &m.pastFloor)
	codec.Uint(c, &m.compacted)
	codec.Int(c, &m.recentChunks)
	if !c.More(m.version() > 2) { // Format 2 ends here.
		return
	}
	codec.Uint(c, &m.rules)
	codec.Uint(c, &m.restored)
	if !c.More(!m.outdated) { // So does a backup.
		return
	}
	m.outdated = false
	codec.Int(c, &m.keys)
	codec.Int(c, &m.bytes)
	codec.Uint(c, &m.erase)
	codec.Uint(c, &m.scrubbed)
	m.eras.code(c)
	codec.Uint(c, &m.packer.next)
	codec.Int(c, &m.packer.filled)
}

// version returns the earliest format that can say all of m.
func (m *meta) version() uint32 {
	if m.outdated && m.rules == kv.OldRules {
		return 2
	}
	return formatVersion
}

func (m *meta) entry() entry {
	c, version := codec.Encoder(blankEntry(64)), m.version()
	codec.Uint(&c, &version)
	m.code(&c)
	return entry(c.Buffer()).seal(metaKey)
}

// decodeMeta reads the meta entry of the named disk or snapshot.
func decodeMeta(source string, e entry) (m meta, err error) {
	if !e.intact(metaKey) {
		return m, datadir.Damaged(source, "its state is missing or fails its checksum")
	}
	c := codec.TrustingDecoder(e.payload())
	var version uint32
	codec.Uint(&c, &version)
	if version > formatVersion {
		return m, fmt.Errorf("%s was %w (data format %d, and this one reads up to %d); run that release or a later one",
			source, datadir.ErrNewer, version, formatVersion)
	}
	m.outdated = true
	m.code(&c)
	if c.End() != nil {
		return m, datadir.Damaged(source, "its state is malformed")
	}
	return m, nil
}

// checkpoint completes the active overlay, so that the layers alone describe
// the store.
func (s *Store) checkpoint() {
	s.packer.endBlock(s, s.grain)
	s.history.save(&s.state)
	s.receipts.save(&s.state)
	s.tenants.save(s)
	s.recent.journal.save(&s.state)
	s.savedClock = s.Clock()
	s.receiptChunks, s.recentChunks = len(s.receipts.chunks), len(s.recent.journal.chunks)
	s.set(metaKey, s.entry())
}
