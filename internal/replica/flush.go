package replica

import (
	"cmp"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/wal"
	"github.com/latchkey-kv/latchkey/internal/wire"
	"github.com/latchkey-kv/latchkey/store"
)

const (
	// flushInterval is the longest that a change waits for a flush. The store's
	// clock counts as one while a TTL runs.
	flushInterval = time.Second
	// maxFlushesBehind bounds what may be applied while one flush runs.
	maxFlushesBehind = 8
	// A disk request is overdue after this long. A flush may have much to write.
	appendTimeout = time.Second
	flushTimeout  = 10 * time.Second
	// maxQueuedLogBytes bounds the records that wait for the disk.
	maxQueuedLogBytes = 32 << 20
)

// flush moves the store's overlay to its disk, and then trims the log.
type flush struct {
	// unfinished is set until the flush has succeeded, and running while it is
	// with the host.
	unfinished *store.Flush
	running    bool
	began      cluster.Instant
	err        error
	// revision and clock are what the last flush saves.
	revision kv.Revision
	clock    kv.ServiceTime
	// anchoring is set until the checkpoint of that revision is durable, in the
	// batch anchor.
	anchoring bool
	anchor    wal.Seq
}

func (r *Replica) startFlush() {
	f := &r.flush
	switch {
	case f.running || r.err != nil:
		return
	case f.unfinished != nil:
		if r.now.Since(f.began) < diskRetryDelay {
			return
		}
	case f.anchoring || r.catchUp.snapshotFrom != 0 || !r.flushDue():
		return
	default:
		f.unfinished = r.store.BeginFlush(r.retention())
		f.revision, f.clock = r.applied, r.store.Clock()
		r.anchorFlush()
	}
	f.running, f.began = true, r.now
	r.host.Flush(f.unfinished)
}

func (r *Replica) flushDue() bool {
	f, usage := &r.flush, r.store.Usage()
	if !r.leaving && r.now.Since(f.began) < flushInterval {
		return usage.UnflushedBytes >= r.config.FlushBytes
	}
	return r.applied != f.revision || r.anchorDue() || usage.Timers > 0 && r.store.Clock() != f.clock ||
		!usage.Settled && !r.leaving
}

func (r *Replica) retention() store.Retention {
	keep := store.Retention{Bytes: r.config.HistoryBytes, Needed: r.applied, Above: r.config.FlushRecords}
	for n := range r.elector.Linked() {
		keep.Needed = min(keep.Needed, n.Applied)
	}
	return keep
}

// anchorDue reports whether a checkpoint is worth its cost. It writes the tail
// again, so it must let the log drop several times as much.
func (r *Replica) anchorDue() bool {
	const gain = 8
	spare := r.log.grown
	for i := 0; i < len(r.tail) && spare > 0; i++ {
		spare -= gain * len(r.tail[i].Encoded())
	}
	return spare > 0
}

func (r *Replica) anchorFlush() {
	if r.logCommit(); !r.anchorDue() {
		return
	}
	r.flush.anchoring = true
	r.logCheckpoint(func(seq wal.Seq) {
		r.flush.anchoring, r.flush.anchor = false, seq
		r.trim()
	})
	r.log.grown = 0
}

// Flushed reports how the last Flush ended.
func (r *Replica) Flushed(err error) {
	if damage := r.store.Err(); damage != nil {
		r.fail(damage)
	}
	if r.flush.running, r.flush.err = false, err; err == nil {
		r.flush.unfinished = nil
		r.trim()
	}
}

func (r *Replica) trim() {
	if f := &r.flush; f.unfinished == nil && f.anchor != 0 && !f.anchoring {
		r.host.Trim(f.anchor)
		f.anchor = 0
	}
}

// Quiet reports whether the disk has done all that it can, after Leave.
func (r *Replica) Quiet() bool {
	return r.diskError() != nil || !r.log.appending && !r.flush.running
}

// backlog says how much this node's disk has yet to do. Once that is enough, more
// updates would only fill its memory.
func (r *Replica) backlog() wire.Backlog {
	halves := r.log.queuedBytes() / (maxQueuedLogBytes / 2)
	if r.flush.unfinished != nil || r.flush.anchoring {
		halves = max(halves, r.store.Usage().UnflushedBytes/(maxFlushesBehind/2*r.config.FlushBytes))
	}
	return wire.Backlog(min(halves, int(wire.BacklogFull)))
}

func (r *Replica) diskError() error { return cmp.Or(r.log.err, r.flush.err) }

type diskTrouble uint8

const (
	diskFine diskTrouble = iota
	diskSlow
	diskStalled
)

func (r *Replica) diskTrouble() diskTrouble {
	lateness := func(running bool, began cluster.Instant, timeout time.Duration) diskTrouble {
		if !running {
			return diskFine
		}
		return diskTrouble(min(r.now.Since(began)/(timeout/2), time.Duration(diskStalled)))
	}
	if r.diskError() != nil {
		return diskStalled
	}
	return max(lateness(r.log.appending, r.log.began, appendTimeout), lateness(r.flush.running, r.flush.began, flushTimeout))
}
