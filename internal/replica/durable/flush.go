package durable

import (
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/node/wal"
	"github.com/latchkey-kv/latchkey/store"
)

const (
	// flushInterval is the longest that a change waits for a flush. The store's
	// clock counts as one while a TTL runs.
	flushInterval = time.Second
	// maxFlushesBehind bounds what may be applied while one flush runs.
	maxFlushesBehind = 8
)

// A flusher moves the store's overlay to its disk. Once both that and an anchor
// of the same revision are durable, it trims the log up to the anchor.
type flusher struct {
	Limits
	disk    Disk
	store   *store.Store
	request request
	hurried bool
	// unfinished is set until the flush has succeeded.
	unfinished *store.Flush
	// revision and clock are what the last flush saves.
	revision kv.Revision
	clock    kv.ServiceTime
	// anchoring is set until the anchor is durable, in the batch anchor.
	anchoring bool
	anchor    wal.Seq
	// scrubbed is set during a scrub up to end. It is for the last anchor, which is under way if scrubEnds is set.
	end       kv.Revision
	scrubbed  func(keep wal.Seq)
	scrubEnds bool
}

func (f *flusher) scrub(end kv.Revision, then func(wal.Seq)) { f.end, f.scrubbed = end, then }

func (f *flusher) hurry() { f.hurried = true }

// skip notes that all of the store is on its disk.
func (f *flusher) skip() { f.revision, f.clock = f.store.Revision(), f.store.Clock() }

func (f *flusher) due(now cluster.Instant, l *log) bool {
	if f.unfinished != nil || f.anchoring {
		return false
	}
	usage := f.store.Usage()
	// A purge and a scrub wait for flushes, so those follow each other until they have ended.
	if (usage.Purging && !usage.Settled || f.scrubbed != nil) && !f.hurried {
		return true
	}
	if !f.hurried && now.Since(f.request.began) < flushInterval {
		return usage.UnflushedBytes >= f.FlushBytes
	}
	return usage.Revision != f.revision || l.anchorDue() || usage.Timers > 0 && f.store.Clock() != f.clock ||
		!f.hurried && (!usage.Settled || f.store.Outlived(f.retention(kv.MaxRevision)))
}

func (f *flusher) retention(needed kv.Revision) store.Retention {
	keep := store.Retention{Bytes: f.HistoryBytes, Age: f.HistoryAge, Needed: needed, NeededBytes: f.HoldBytes, Above: f.FlushRecords, End: f.end}
	if f.HistoryRoom != nil {
		keep.Room = f.HistoryRoom()
	}
	return keep
}

func (f *flusher) begin(needed kv.Revision, l *log) {
	f.scrubEnds = f.scrubbed != nil && f.store.Usage().Scrubbed >= f.end
	f.unfinished = f.store.BeginFlush(f.retention(needed))
	f.revision, f.clock = f.unfinished.Revision, f.store.Clock()
	l.commit()
	if f.scrubEnds {
		l.divide() // Earlier updates may still wait for the disk.
	}
	if f.scrubEnds || l.anchorDue() {
		f.anchoring = true
		l.anchor(func(seq wal.Seq) {
			f.anchoring, f.anchor = false, seq
			f.trim()
		})
	}
}

func (f *flusher) run(now cluster.Instant) {
	if f.unfinished != nil && f.request.mayStart(now) {
		f.request.start(now)
		f.disk.Flush(f.unfinished)
	}
}

func (f *flusher) done(err error) {
	f.request.end(err)
	if err == nil {
		f.unfinished = nil
		f.trim()
	}
}

func (f *flusher) trim() {
	if f.unfinished == nil && f.anchor != 0 && !f.anchoring {
		keep := f.anchor
		f.disk.Trim(keep)
		f.anchor = 0
		if then := f.scrubbed; f.scrubEnds {
			f.end, f.scrubbed, f.scrubEnds = 0, nil, false
			then(keep)
		}
	}
}

// halvesBehind measures what waits for the next flush in halves of its bound.
func (f *flusher) halvesBehind() int {
	if f.unfinished == nil && !f.anchoring {
		return 0
	}
	return f.store.Usage().UnflushedBytes / (maxFlushesBehind / 2 * f.FlushBytes)
}
