package store

import (
	"math/big"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// A replaced record becomes exactly one version, and its value is dead once that version's
// run has left the history. Each segment that has dead values has a ledger of them. When they
// are most of it, its blocks are written again without them.
//
// All of that is done beside the event loop, within a flush's transaction. It reads only
// what earlier flushes have committed, and deletes only what they had given up. So it meets
// no entry of an overlay, and no reader or restart can miss what it takes.

const (
	// A flush takes up to maxDroppedChunks of the history. It reads or rewrites as much of
	// runs and segments as it writes itself, and leastReclaimBytes more.
	maxDroppedChunks  = 4096
	leastReclaimBytes = 8 << 20
)

// A ledger counts the bytes of a segment's values exactly.
type ledger struct {
	// held is the size of those below the address counted. dead is part of that, unless the ledger is behind.
	counted    address
	held, dead int
	// since is the earliest revision at which one of those was replaced.
	since kv.Revision
	// slots has a bit for each dead value.
	slots   big.Int
	changed bool
}

func (l *ledger) code(c *codec.Coder) {
	codec.Uint(c, &l.counted)
	codec.Int(c, &l.held)
	codec.Int(c, &l.dead)
	codec.Uint(c, &l.since)
	bits := l.slots.Bytes()
	codec.Bytes(c, &bits)
	l.slots.SetBytes(bits)
}

// behind reports whether a dead value lies beyond those that are counted.
func (l *ledger) behind(segment address) bool { return l.slots.BitLen() > int(l.counted-segment) }

// ripe reports whether a segment is worth rewriting. Waiting until three quarters are dead
// writes a third more at worst, and waiting for one third keeps half as much again at worst.
func (l *ledger) ripe(pressed bool) bool {
	return 4*l.dead >= 3*l.held || pressed && 3*l.dead >= l.held
}

// reclaiming is what a flush asks of its reclaimer.
type reclaiming struct {
	// It spends more once the dead values exceed slackBytes.
	flushBytes, slackBytes int
	// scrubTo, unless zero, is the end of a scrub whose last stage is due.
	scrubTo kv.Revision
}

// A reclaimer works out the writes that free the space which an image no longer needs.
type reclaimer struct {
	layers
	reclaiming
	meta    meta
	writes  overlay
	ledgers map[address]*ledger
	// order has the ledgers' segments. budget is the bytes that may still be read or written.
	order  []address
	budget int
	// unfinished is set if work is left for the next flush.
	unfinished bool
}

func reclaim(image kv.Image, found *damage, asked reclaiming) *reclaimer {
	r := &reclaimer{layers: imageLayers(image, found), reclaiming: asked, ledgers: make(map[address]*ledger)}
	found.guard(func() {
		var err error
		if r.meta, err = decodeMeta(found.disk, image.Get(metaKey)); err != nil {
			found.note(err)
			return
		}
		r.dropChunks()
		r.loadLedgers()
		r.scrubRuns()
		r.budget = r.flushBytes + leastReclaimBytes
		r.dropRuns()
		r.budget = r.flushBytes + leastReclaimBytes
		r.settleLedgers()
	})
	return r
}

func (r *reclaimer) set(k kv.Key, e entry) { r.writes.Set(k, e) }

func (r *reclaimer) spend(bytes int) bool {
	r.budget -= bytes
	r.unfinished = r.unfinished || r.budget <= 0
	return r.budget > 0
}

// dropChunks deletes the history up to the floor, which lies at the end of a chunk.
func (r *reclaimer) dropChunks() {
	r.budget = maxDroppedChunks
	for k := range r.unchecked(kv.Span{From: historySpace.Key(""), To: numbered(historySpace, r.meta.floor+1)}) {
		if r.set(k, nil); !r.spend(1) {
			return
		}
	}
}

// dropRuns deletes the blocks of the runs that are no longer listed, and releases their values.
func (r *reclaimer) dropRuns() {
	listed := make(map[runID]bool, len(r.meta.runs))
	for _, run := range r.meta.runs {
		listed[run.id] = true
	}
	for rest := pastSpace.All(); ; {
		first, _ := r.image.Seek(rest.From)()
		if first == "" || r.damage.err() != nil {
			return
		}
		id := numberOf[runID](first)
		if rest.From = max(id.blocks().To, rest.From.Next()); listed[id] {
			continue
		}
		for k, e := range r.span(id.blocks()) {
			for c := codec.Decoder(e.payload()); len(c.Buffer()) > 0; {
				r.release(decodeVersion(&c))
			}
			if r.set(k, nil); !r.spend(len(e)) {
				return
			}
		}
	}
}

func (r *reclaimer) loadLedgers() {
	for k, e := range r.span(ledgerSpace.All()) {
		c := codec.Decoder(e.payload())
		r.ledger(numberOf[address](k)).code(&c)
	}
}

func (r *reclaimer) ledger(segment address) *ledger {
	if r.ledgers[segment] == nil {
		r.ledgers[segment], r.order = &ledger{counted: segment, since: never}, append(r.order, segment)
	}
	return r.ledgers[segment]
}

func (r *reclaimer) release(v version) {
	if value := refIn(v.payload); value.exists() {
		l := r.ledger(value.block.segment())
		l.slots.SetBit(&l.slots, value.block.slot()+value.index, 1)
		l.dead, l.since, l.changed = l.dead+value.size, min(l.since, v.until), true
	}
}

// settleLedgers thins the ripe segments, and saves the ledgers of the others.
func (r *reclaimer) settleLedgers() {
	dead := 0
	for _, l := range r.ledgers {
		dead += l.dead
	}
	for _, segment := range r.order {
		l, k := r.ledgers[segment], numbered(ledgerSpace, segment)
		// One run may have a value in every segment. A ledger that gets no count gets no thinning either.
		if (l.changed || l.behind(segment)) && r.spend(0) {
			r.count(segment, l)
		}
		switch {
		case (l.ripe(dead > r.slackBytes) || l.since <= r.scrubTo) && r.spend(0):
			r.thin(segment, l)
			r.set(k, nil)
			dead -= l.dead
		case l.changed:
			c := codec.Encoder(blankEntry(64))
			l.code(&c)
			r.set(k, entry(c.Buffer()).seal(k))
		}
	}
}

func blocksBetween(from, to address) kv.Span {
	return kv.Span{From: numbered(valueSpace, from), To: numbered(valueSpace, to)}
}

// count adds the blocks that a segment has gained to its ledger.
func (r *reclaimer) count(segment address, l *ledger) {
	for k, e := range r.unchecked(blocksBetween(l.counted, segment+segmentSlots)) {
		b := block(e.payload())
		l.held, l.counted, l.changed = l.held+len(b.values()), numberOf[address](k)+address(b.count()), true
		r.spend(pageBytes)
	}
}

// thin takes the dead values out of a segment. Its blocks go in one stretch, since bbolt
// rewrites the neighbours of each large entry that changes.
func (r *reclaimer) thin(segment address, l *ledger) {
	blocks := blocksBetween(segment, l.counted)
	if l.dead == l.held {
		for k := range r.unchecked(blocks) {
			r.set(k, nil)
			r.spend(pageBytes)
		}
		return
	}
	freed := 0
	for k, e := range r.span(blocks) {
		b, first, kept := block(e.payload()), numberOf[address](k).slot(), 0
		values := make([][]byte, b.count())
		for i := range values {
			if l.slots.Bit(first+i) == 0 {
				values[i] = b.value(i)
				kept += len(values[i])
			}
		}
		if kept == 0 {
			r.set(k, nil)
		} else if kept < len(b.values()) {
			r.set(k, blockEntry(k, values))
		}
		freed += len(b.values()) - kept
		r.spend(pageBytes + kept)
	}
	if freed != l.dead {
		r.damage.report("segment %d has %d dead bytes, and its ledger says %d", segment/segmentSlots, freed, l.dead)
	}
}

// pageBytes is what it costs to look at a block.
const pageBytes = 4 << 10
