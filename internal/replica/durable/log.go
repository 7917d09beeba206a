package durable

import (
	"fmt"
	"slices"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/node/wal"
)

// A batch in the log is a sequence of records, each behind its kind. The numbers
// are part of the stored format.
type recordKind uint8

const (
	// recordCheckpoint holds the whole ledger. Once the store has flushed its
	// applied revision, nothing before the record is needed.
	recordCheckpoint recordKind = iota + 1
	// recordPromise raises the promised epoch.
	recordPromise
	// recordUpdate adds an update to the tail.
	recordUpdate
	// recordCommit says that the tail was applied up to a revision.
	recordCommit
	// recordLearned holds an update that was applied from a peer's history.
	recordLearned
)

const (
	// batchBytes is the size at which a batch takes no more records.
	batchBytes = 8 << 20
	// maxQueuedBytes bounds the records that wait for the disk.
	maxQueuedBytes = 32 << 20
)

// log writes the ledger's changes as records. One batch is on its way to the disk
// at a time, and the next takes all that arrives meanwhile.
type log struct {
	disk    Disk
	ledger  *ledger
	request request
	open    batch
	// full holds the closed batches, oldest first.
	full []batch
	// spare is the buffer of the last batch written.
	spare []byte
	// committed is the applied revision, as far as the records show it.
	committed kv.Revision
	// grown is roughly the size of the records after the last anchor.
	grown int
}

type batch struct {
	records  codec.Coder
	accepted []*kv.Update
	// then is what waits for the batch to be durable.
	then []func(wal.Seq)
}

// record begins a record, and returns where its fields go.
func (l *log) record(kind recordKind, then func(wal.Seq)) *codec.Coder {
	if then != nil {
		l.open.then = append(l.open.then, then)
	}
	l.grown++
	codec.Uint(&l.open.records, &kind)
	return &l.open.records
}

func (l *log) update(u *kv.Update) {
	l.makeRoom()
	kv.CodeUpdate(l.record(recordUpdate, nil), &u)
	l.open.accepted, l.grown = append(l.open.accepted, u), l.grown+len(u.Encoded())
}

func (l *log) learned(u *kv.Update) {
	l.makeRoom()
	l.commit()
	kv.CodeUpdate(l.record(recordLearned, nil), &u)
	l.committed, l.grown = u.Revision, l.grown+len(u.Encoded())
}

func (l *log) commit() {
	if l.committed < l.ledger.applied {
		l.committed = l.ledger.applied
		codec.Uint(l.record(recordCommit, nil), &l.committed)
	}
}

func (l *log) promise(then func(wal.Seq)) {
	codec.Uint(l.record(recordPromise, then), &l.ledger.promised)
}

func (l *log) checkpoint(then func(wal.Seq)) {
	l.makeRoom()
	l.commit()
	c := l.record(recordCheckpoint, then)
	before := len(c.Buffer())
	l.ledger.code(c)
	l.grown += len(c.Buffer()) - before
}

// skip begins anew from a store that has reached its revision without the tail.
func (l *log) skip() {
	l.committed = l.ledger.applied
	l.checkpoint(nil)
}

// anchorDue reports whether an anchor is worth its cost. It writes the tail
// again, so it must let the log drop several times as much.
func (l *log) anchorDue() bool {
	const gain = 8
	tail, spare := l.ledger.tail, l.grown
	for i := 0; i < len(tail) && spare > 0; i++ {
		spare -= gain * len(tail[i].Encoded())
	}
	return spare > 0
}

// anchor writes the checkpoint up to which the log will be trimmed.
func (l *log) anchor(then func(wal.Seq)) {
	l.checkpoint(then)
	l.grown = 0
}

func (l *log) makeRoom() {
	if len(l.open.records.Buffer()) >= batchBytes {
		l.closeBatch()
	}
}

// divide has the next record begin a batch.
func (l *log) divide() {
	if len(l.open.records.Buffer()) > 0 {
		l.closeBatch()
	}
}

func (l *log) closeBatch() {
	l.commit()
	l.full = append(l.full, l.open)
	l.open, l.spare = batch{records: codec.Encoder(l.spare)}, nil
}

func (l *log) run(now cluster.Instant) {
	if !l.request.mayStart(now) {
		return
	}
	if len(l.full) == 0 {
		l.divide()
	}
	if len(l.full) > 0 {
		l.request.start(now)
		l.disk.Append(l.full[0].records.Buffer())
	}
}

func (l *log) done(seq wal.Seq, err error) []*kv.Update {
	if err != nil {
		l.request.end(fmt.Errorf("the log cannot be written: %w", err))
		return nil
	}
	l.request.end(nil)
	b := l.full[0]
	l.full = slices.Delete(l.full, 0, 1)
	if cap(b.records.Buffer()) <= batchBytes {
		l.spare = b.records.Buffer()[:0]
	}
	for _, then := range b.then {
		then(seq)
	}
	return b.accepted
}

// halvesBehind measures what waits for the disk in halves of its bound.
func (l *log) halvesBehind() int {
	size := len(l.open.records.Buffer())
	for i := range l.full {
		size += len(l.full[i].records.Buffer())
	}
	return size / (maxQueuedBytes / 2)
}
