package durable

import (
	"bytes"
	"errors"
	"fmt"
	"testing"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/node/wal"
	"github.com/latchkey-kv/latchkey/internal/tests/memdisk"
	"github.com/latchkey-kv/latchkey/store"
)

// A rig is the Disk and the Owner of a State, which has installed view 1.
type rig struct {
	*State
	t       *testing.T
	now     cluster.Instant
	data    memdisk.Disk
	batches [][]byte
	keep    wal.Seq
	// appending and flushing are the requests under way.
	appending []byte
	flushing  *store.Flush
}

func (r *rig) Append(batch []byte)            { r.appending = bytes.Clone(batch) }
func (r *rig) Trim(keep wal.Seq)              { r.keep = keep }
func (r *rig) Flush(f *store.Flush)           { r.flushing = f }
func (r *rig) Applied(*kv.Update, kv.Outcome) {}
func (r *rig) Fail(err error)                 { r.t.Fatal(err) }
func (r *rig) Hindmost() kv.Revision          { return r.applied }

func newRig(t *testing.T) *rig {
	r := &rig{t: t, keep: 1}
	r.restart()
	r.Promise(1, func() {})
	r.Install(&cluster.View{Ballot: cluster.Ballot{Epoch: 1}, Cluster: 9}, nil, func() {})
	r.sync()
	return r
}

// restart loses what is under way.
func (r *rig) restart() {
	recovery := NewRecovery(memdisk.Open(r.t, &r.data), "data")
	for _, batch := range r.batches[r.keep-1:] {
		if err := recovery.Replay(batch); err != nil {
			r.t.Fatal(err)
		}
	}
	r.State, r.appending, r.flushing = recovery.Resume(Limits{HistoryBytes: 1 << 20, FlushBytes: 1 << 20}, r, r, r.now), nil, nil
}

func (r *rig) sync() []*kv.Update {
	r.Settle(r.now, true)
	r.batches, r.appending = append(r.batches, r.appending), nil
	return r.Logged(wal.Seq(len(r.batches)), nil)
}

func (r *rig) accept(revisions ...kv.Revision) {
	for _, revision := range revisions {
		key := kv.Data.Key(fmt.Sprint(revision))
		u := &kv.Update{Epoch: 1, Revision: revision, Accesses: []kv.Access{{Key: key, Effect: kv.Put, Record: kv.Record{Revision: revision}}}}
		u.Seal()
		r.Accept(u)
	}
}

func (r *rig) applyThrough(last kv.Revision) {
	r.ApplyWhile(func(revision kv.Revision) bool { return revision <= last })
}

func (r *rig) expect(promised cluster.Epoch, applied kv.Revision, pending int) {
	r.t.Helper()
	if r.promised != promised || r.applied != applied || len(r.tail) != pending || r.Cluster() != 9 {
		r.t.Errorf("the ledger is %+v; want promise %d, revision %d and %d pending", *r.ledger, promised, applied, pending)
	}
}

func TestARestartAppliesOnlyWhatTheLogShowsApplied(t *testing.T) {
	r := newRig(t)
	r.accept(30, 10, 20)
	r.applyThrough(10)
	if stored := r.sync(); len(stored) != 3 {
		t.Errorf("%d updates are reported as stored", len(stored))
	}
	r.applyThrough(20)
	r.accept(40)
	r.restart()
	r.expect(1, 10, 2)
}

func TestAPromiseIsReportedOnlyOnceItIsDurable(t *testing.T) {
	r, reported := newRig(t), false
	r.Promise(2, func() { reported = true })
	r.Settle(r.now, true)
	r.Logged(0, errors.New("the disk is full"))
	if _, stalled := r.Trouble(r.now); reported || !stalled {
		t.Errorf("after a failed append, reported is %t and stalled %t", reported, stalled)
	}
	r.now = r.now.Add(retryDelay)
	r.sync()
	if !reported || r.Err() != nil {
		t.Errorf("after the retry, reported is %t and the error %v", reported, r.Err())
	}
	r.restart()
	r.expect(2, 0, 0)
}

func TestTheLogIsTrimmedOnlyBehindAFlush(t *testing.T) {
	r := newRig(t)
	r.accept(10, 20)
	r.applyThrough(20)
	r.sync()
	r.now = r.now.Add(flushInterval)
	r.sync()
	if r.keep != 1 || r.flushing == nil {
		t.Fatalf("before the flush %v has ended, the log begins at batch %d", r.flushing, r.keep)
	}
	r.Flushed(r.flushing.Commit())
	if int(r.keep) != len(r.batches) {
		t.Errorf("the log begins at batch %d of %d", r.keep, len(r.batches))
	}
	r.restart()
	r.expect(1, 20, 0)
}

func TestAnUpdateBelowThePromiseIsABug(t *testing.T) {
	r := newRig(t)
	r.Promise(2, func() {})
	defer func() {
		if recover() == nil {
			t.Error("it was logged")
		}
	}()
	r.accept(10)
}
