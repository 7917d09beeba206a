// Package durable keeps what a node must not forget: its promise, the view that
// it last installed, the updates that it has logged, and its store.
//
// Every change is a record in the log (log.go). The store reaches its own disk
// later (flush.go), and only then is the log trimmed. So the two together always
// rebuild all that was reported as durable (recovery.go).
package durable

import (
	"cmp"
	"slices"
	"time"

	"github.com/latchkey-kv/latchkey/internal/base/invariant"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/node/wal"
	"github.com/latchkey-kv/latchkey/internal/wire"
	"github.com/latchkey-kv/latchkey/store"
)

// A Disk does the I/O. None of its methods blocks.
type Disk interface {
	// Append makes a batch durable, for Logged. One is under way at a time.
	Append(batch []byte)
	// Trim lets the batches before keep go.
	Trim(keep wal.Seq)
	// Flush commits f, for Flushed. One is under way at a time.
	Flush(f *store.Flush)
}

// An Owner is the replica around a State.
type Owner interface {
	Applied(*kv.Update, kv.Outcome)
	// Fail reports damage in the store.
	Fail(error)
	// Hindmost returns the lowest revision from which a peer needs the history.
	Hindmost() kv.Revision
}

// Limits size the history and the flushes.
type Limits struct {
	// HistoryBytes is how much history is kept, and HoldBytes how much while a peer
	// needs it to catch up.
	HistoryBytes, HoldBytes int
	// More is kept for HistoryAge, as far as the bytes that HistoryRoom returns, if it is set.
	HistoryAge  time.Duration
	HistoryRoom func() int
	// FlushBytes of applied updates start a flush ahead of its time. It takes at
	// least FlushRecords of the users' records.
	FlushBytes, FlushRecords int
}

// A State changes at once, and calls a method's then once the change is durable.
type State struct {
	*ledger
	owner Owner
	store *store.Store
	log   log
	flush flusher
	// paused is set once ApplySome has stopped short in the present turn.
	paused, busy bool
}

// Cluster returns the id of the node's cluster, or zero.
func (s *State) Cluster() cluster.ID { return s.cluster }

// Promised returns the highest epoch that the node has promised.
func (s *State) Promised() cluster.Epoch { return s.promised }

// View returns the last one installed, or the zero View.
func (s *State) View() *cluster.View { return s.view }

// Applied returns the store's revision.
func (s *State) Applied() kv.Revision { return s.applied }

// Tail returns the logged updates above Applied, in order, until the next change.
func (s *State) Tail() []*kv.Update { return s.tail }

// Join names the cluster whose data the node is about to copy.
func (s *State) Join(id cluster.ID, then func()) {
	s.join(id)
	s.log.checkpoint(func(wal.Seq) { then() })
}

// Promise leaves all epochs below the given one.
func (s *State) Promise(epoch cluster.Epoch, then func()) {
	if epoch <= s.promised {
		invariant.Broken("epoch %d is promised after %d", epoch, s.promised)
	}
	s.promise(epoch)
	s.log.promise(func(wal.Seq) { then() })
}

// Install replaces the view and the tail, in one record.
func (s *State) Install(v *cluster.View, tail []*kv.Update, then func()) {
	if v.Epoch != s.promised || len(tail) > 0 && tail[0].Revision <= s.applied {
		invariant.Broken("view %d, with %d updates, is installed on promise %d and revision %d", v.Epoch, len(tail), s.promised, s.applied)
	}
	s.install(v, slices.Clone(tail))
	s.log.checkpoint(func(wal.Seq) { then() })
}

// Accept logs a new update of the installed view. Logged returns it.
func (s *State) Accept(u *kv.Update) {
	if u.Epoch != s.promised || u.Revision <= s.applied {
		invariant.Broken("update %d of view %d is logged on promise %d and revision %d", u.Revision, u.Epoch, s.promised, s.applied)
	}
	s.insert(u)
	s.log.update(u)
}

// ApplyWhile applies the tail, from its start, as far as stable allows.
func (s *State) ApplyWhile(stable func(kv.Revision) bool) {
	for len(s.tail) > 0 && stable(s.tail[0].Revision) && s.apply(s.tail[0]) {
	}
}

// ApplySome is ApplyWhile, but stops when the store has done a slice of the reading that
// large updates need. Busy then asks for another turn.
func (s *State) ApplySome(stable func(kv.Revision) bool) {
	s.ApplyWhile(func(r kv.Revision) bool {
		due := stable(r)
		s.paused = due && !s.store.Prepare(s.tail[0])
		return due && !s.paused
	})
}

// Due returns the last update that waits behind one which ApplySome has left unfinished in
// this turn, or else Applied.
func (s *State) Due() kv.Revision {
	if s.paused {
		return s.tail[len(s.tail)-1].Revision
	}
	return s.applied
}

// Busy reports whether the last turn has left work that waits for no input.
func (s *State) Busy() bool { return s.busy }

// Learn logs and applies the update that follows Applied in a peer's history. It
// reports false if the store is damaged.
func (s *State) Learn(u *kv.Update) bool {
	s.log.learned(u)
	return s.apply(u)
}

func (s *State) apply(u *kv.Update) bool {
	outcome, err := s.store.Apply(u)
	if err != nil {
		s.owner.Fail(err)
		return false
	}
	s.reach(u.Revision)
	s.owner.Applied(u, outcome)
	return true
}

// Replace takes the content of a store that is durable, and leaves it the old one.
func (s *State) Replace(loaded *store.Store) {
	s.log.commit()
	s.store.Replace(loaded)
	s.reach(s.store.Revision())
	s.flush.skip()
	s.log.skip()
}

// Scrub ends the history at a revision that an update has asked to erase. It calls then once
// the store's entries, and the batches of the log from keep on, hold no value that was gone by then.
// One is under way at a time.
func (s *State) Scrub(end kv.Revision, then func(keep wal.Seq)) { s.flush.scrub(end, then) }

// Hurry has what is applied flushed without delay, before the node stops.
func (s *State) Hurry() { s.flush.hurry() }

// Settle starts the disk requests that are due. No flush may begin while a
// snapshot is wanted.
func (s *State) Settle(now cluster.Instant, mayFlush bool) {
	purged := mayFlush && s.purge()
	s.busy, s.paused = s.paused || purged, false
	if mayFlush && s.flush.due(now, &s.log) {
		s.flush.begin(s.owner.Hindmost(), &s.log)
	}
	s.flush.run(now)
	s.log.run(now)
}

// purge does a slice of the clearing up after large deletes, and reports whether it did.
// It adds no more to the overlay than the flushes take away.
func (s *State) purge() bool {
	if usage := s.store.Usage(); !usage.Purging || usage.UnflushedBytes >= 2*s.flush.FlushBytes || s.flush.hurried {
		return false
	}
	worked, err := s.store.Purge()
	if err != nil {
		s.owner.Fail(err)
	}
	return worked
}

// Logged ends the last Append, and returns the accepted updates that it stored.
func (s *State) Logged(seq wal.Seq, err error) []*kv.Update { return s.log.done(seq, err) }

// Flushed ends the last Flush.
func (s *State) Flushed(err error) {
	if damage := s.store.Err(); damage != nil {
		s.owner.Fail(damage)
	}
	s.flush.done(err)
}

// Flushing reports whether a flush has begun and has yet to succeed.
func (s *State) Flushing() bool { return s.flush.unfinished != nil }

// SyncingSince returns when the Append that is under way began, or Never.
func (s *State) SyncingSince() cluster.Instant { return s.log.request.since() }

// Err returns the failure of the last disk request of either kind, if it failed.
func (s *State) Err() error { return cmp.Or(s.log.request.err, s.flush.request.err) }

// Quiet reports whether the disk has done all that it can.
func (s *State) Quiet() bool {
	return s.Err() != nil || !s.log.request.running && !s.flush.request.running
}

// Backlog says how much the disk has yet to do. Once that is enough, more updates
// would only fill the node's memory.
func (s *State) Backlog() wire.Backlog {
	return wire.Backlog(min(max(s.log.halvesBehind(), s.flush.halvesBehind()), int(wire.BacklogFull)))
}

// Trouble reports whether a disk request is half overdue, and whether it is overdue.
func (s *State) Trouble(now cluster.Instant) (slow, stalled bool) {
	halves := max(s.log.request.halvesLate(now, appendTimeout), s.flush.request.halvesLate(now, flushTimeout))
	return halves >= 1, halves >= 2
}

// SlowLog reports whether the disk cannot store a write in time. A long flush does not
// count, since it holds nothing back until the backlog is full.
func (s *State) SlowLog(now cluster.Instant) bool {
	return s.Err() != nil || s.log.request.halvesLate(now, appendTimeout) >= 1
}

const (
	// A disk request is overdue after this long. A flush may have much to write.
	appendTimeout = time.Second
	flushTimeout  = 10 * time.Second
	// retryDelay is how long a failed one waits to be repeated.
	retryDelay = time.Second
)

// A request is the last of one kind that went to the Disk.
type request struct {
	running bool
	began   cluster.Instant
	err     error
}

func (r *request) mayStart(now cluster.Instant) bool {
	return !r.running && (r.err == nil || now.Since(r.began) >= retryDelay)
}

func (r *request) start(now cluster.Instant) { r.running, r.began = true, now }

func (r *request) end(err error) { r.running, r.err = false, err }

func (r *request) since() cluster.Instant {
	if r.running {
		return r.began
	}
	return cluster.Never
}

func (r *request) halvesLate(now cluster.Instant, timeout time.Duration) int {
	if r.err != nil {
		return 2
	}
	return int(now.Since(min(r.since(), now)) / (timeout / 2))
}
