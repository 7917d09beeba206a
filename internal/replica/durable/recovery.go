package durable

import (
	"cmp"
	"fmt"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/node/datadir"
	"github.com/latchkey-kv/latchkey/store"
)

// A Recovery rebuilds a node's state from its store and its log. It applies only
// what the log shows to have been applied before. The rest of the tail is for
// the next view to adopt or to drop.
type Recovery struct {
	ledger ledger
	store  *store.Store
	// flushed is the store's revision before the replay.
	flushed kv.Revision
	// name is what errors call the store's disk.
	name string
	// anchored is set from the first checkpoint. What a trim has left before it
	// is incomplete.
	anchored bool
}

// NewRecovery begins with a store that has just been opened.
func NewRecovery(s *store.Store, name string) *Recovery {
	return &Recovery{ledger: ledger{view: new(cluster.View)}, store: s, flushed: s.Revision(), name: name}
}

// Store returns the store that is being recovered.
func (rec *Recovery) Store() *store.Store { return rec.store }

// Replay takes the next batch of the log, and keeps it.
func (rec *Recovery) Replay(batch []byte) error {
	for c := codec.TrustingDecoder(batch); len(c.Buffer()) > 0; {
		if err := cmp.Or(rec.replayRecord(&c), c.Err()); err != nil {
			return err
		}
	}
	return nil
}

func (rec *Recovery) replayRecord(c *codec.Coder) error {
	var kind recordKind
	codec.Uint(c, &kind)
	switch l := &rec.ledger; kind {
	case recordCheckpoint:
		l.code(c)
		rec.anchored = true
		if l.applied > rec.store.Revision() {
			return datadir.Damaged(rec.name, fmt.Sprintf("it ends at revision %d, and the log resumes at %d", rec.store.Revision(), l.applied))
		}
	case recordPromise:
		var epoch cluster.Epoch
		codec.Uint(c, &epoch)
		l.promise(epoch)
	case recordCommit:
		var through kv.Revision
		codec.Uint(c, &through)
		return rec.apply(through, l.tail[:l.above(through)]...)
	case recordUpdate, recordLearned:
		var u *kv.Update
		kv.CodeUpdate(c, &u)
		switch {
		case c.Err() != nil || !rec.anchored:
		case kind == recordLearned:
			return rec.apply(u.Revision, u)
		default:
			l.insert(u)
		}
	default:
		c.Fail()
	}
	return nil
}

func (rec *Recovery) apply(through kv.Revision, updates ...*kv.Update) error {
	for _, u := range updates {
		if u.Revision > rec.store.Revision() {
			if _, err := rec.store.Apply(u); err != nil {
				return err
			}
		}
	}
	rec.ledger.reach(through)
	return nil
}

// Salvage takes the place of Resume when no view will ever judge the tail. Any update
// in it may have been acknowledged, so all are applied, in memory. One that rests on
// an update which never arrived is void. It returns the last view and the tail's length.
func (rec *Recovery) Salvage() (*cluster.View, int, error) {
	l := &rec.ledger
	l.reach(rec.store.Revision())
	unconfirmed := len(l.tail)
	return l.view, unconfirmed, rec.apply(l.applied, l.tail...)
}

// Resume returns the State that carries on after the last batch.
func (rec *Recovery) Resume(limits Limits, disk Disk, owner Owner, now cluster.Instant) *State {
	l := rec.ledger
	l.reach(rec.store.Revision())
	l.dropUndeliverable()
	s := &State{
		ledger: &l, owner: owner, store: rec.store, log: log{disk: disk, ledger: &l},
		flush: flusher{Limits: limits, disk: disk, store: rec.store, request: request{began: now}, revision: rec.flushed, clock: rec.store.Clock()},
	}
	s.log.skip()
	return s
}
