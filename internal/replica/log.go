package replica

import (
	"fmt"
	"slices"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/codec"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/wal"
)

const (
	// batchBytes is the size at which a batch takes no more records.
	batchBytes = 8 << 20
	// diskRetryDelay is how long a failed disk request waits to be repeated.
	diskRetryDelay = time.Second
)

// log gathers records into batches. One batch is on its way to the disk at a
// time, and the next takes all that arrives meanwhile.
type log struct {
	open batch
	// full holds the closed batches, oldest first.
	full []batch
	// spare is the buffer of the last batch written.
	spare []byte
	// appending is set while full[0] is with the host, since began.
	appending bool
	began     cluster.Instant
	err       error
	// committed is the applied revision, as far as the records show it.
	committed kv.Revision
	// grown is roughly the size of the records after the last anchor.
	grown int
}

type batch struct {
	records codec.Coder
	// received is what the session had received when the batch was closed.
	session  *session
	received []kv.Revision
	// then is what waits for the batch to be durable.
	then []func(wal.Seq)
}

func (l *log) queuedBytes() int {
	size := len(l.open.records.Buffer())
	for i := range l.full {
		size += len(l.full[i].records.Buffer())
	}
	return size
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

func (r *Replica) logUpdate(u *kv.Update) {
	r.makeRoom()
	kv.CodeUpdate(r.log.record(recordUpdate, nil), &u)
	r.log.grown += len(u.Encoded())
}

func (r *Replica) logLearned(u *kv.Update) {
	r.makeRoom()
	r.logCommit()
	kv.CodeUpdate(r.log.record(recordLearned, nil), &u)
	r.log.committed, r.log.grown = u.Revision, r.log.grown+len(u.Encoded())
}

func (r *Replica) logCommit() {
	if r.log.committed < r.applied {
		r.log.committed = r.applied
		codec.Uint(r.log.record(recordCommit, nil), &r.applied)
	}
}

func (r *Replica) logPromise(then func(wal.Seq)) {
	codec.Uint(r.log.record(recordPromise, then), &r.promised)
}

func (r *Replica) logCheckpoint(then func(wal.Seq)) {
	r.makeRoom()
	r.logCommit()
	c := r.log.record(recordCheckpoint, then)
	before := len(c.Buffer())
	codec.Uint(c, &r.applied)
	r.codeDurable(c)
	r.log.grown += len(c.Buffer()) - before
}

func (r *Replica) makeRoom() {
	if len(r.log.open.records.Buffer()) >= batchBytes {
		r.closeBatch()
	}
}

func (r *Replica) closeBatch() {
	l := &r.log
	r.logCommit()
	if s := r.session; s != nil {
		l.open.session, l.open.received = s, slices.Clone(s.order.acks[s.rank].Received)
	}
	l.full = append(l.full, l.open)
	l.open, l.spare = batch{records: codec.Encoder(l.spare)}, nil
}

func (r *Replica) startAppend() {
	l := &r.log
	if l.appending || l.err != nil && r.now.Since(l.began) < diskRetryDelay {
		return
	}
	if len(l.full) == 0 && len(l.open.records.Buffer()) > 0 {
		r.closeBatch()
	}
	if len(l.full) > 0 {
		l.appending, l.began = true, r.now
		r.host.Append(l.full[0].records.Buffer())
	}
}

// Logged reports how the last Append ended.
func (r *Replica) Logged(seq wal.Seq, err error) {
	l := &r.log
	if l.appending, l.err = false, nil; err != nil {
		l.err = fmt.Errorf("the log cannot be written: %w", err)
		return
	}
	b := l.full[0]
	if l.full = slices.Delete(l.full, 0, 1); cap(b.records.Buffer()) <= batchBytes/4 {
		l.spare = b.records.Buffer()[:0]
	}
	if b.session != nil && b.session == r.session {
		b.session.markDurable(b.received, r.now)
	}
	for _, then := range b.then {
		then(seq)
	}
}
