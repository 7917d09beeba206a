package replica

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/codec"
	"github.com/latchkey-kv/latchkey/internal/datadir"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/store"
)

// A batch in the log is a sequence of records, each behind its kind. The numbers
// are part of the stored format.
type recordKind uint8

const (
	// recordCheckpoint holds the applied revision and all of durable. Once the
	// store has flushed that revision, nothing before the record is needed.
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

// durable is what a node must remember, beside its store.
type durable struct {
	cluster  cluster.ID
	promised cluster.Epoch
	// view is the last one installed, or the zero View.
	view *cluster.View
	// tail holds the logged updates above the applied revision, in order.
	tail []*kv.Update
}

func (d *durable) codeDurable(c *codec.Coder) {
	codec.Uint(c, &d.cluster)
	codec.Uint(c, &d.promised)
	cluster.CodeView(c, &d.view)
	kv.CodeUpdates(c, &d.tail)
}

// above returns the place in the tail of the first update above a revision.
func (d *durable) above(r kv.Revision) int {
	i, _ := slices.BinarySearchFunc(d.tail, r+1, func(u *kv.Update, r kv.Revision) int { return cmp.Compare(u.Revision, r) })
	return i
}

func (d *durable) insertInTail(u *kv.Update) { d.tail = slices.Insert(d.tail, d.above(u.Revision), u) }

func (d *durable) dropTailThrough(r kv.Revision) { d.tail = slices.Delete(d.tail, 0, d.above(r)) }

// A Recovery rebuilds a node's state from its store and its log. It applies only
// what the log shows to have been applied before. The rest of the tail is for
// the next view to adopt or to drop.
type Recovery struct {
	durable
	store *store.Store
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
	return &Recovery{durable: durable{view: new(cluster.View)}, store: s, flushed: s.Revision(), name: name}
}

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
	var revision kv.Revision
	var u *kv.Update
	switch codec.Uint(c, &kind); kind {
	case recordCheckpoint:
		codec.Uint(c, &revision)
		rec.codeDurable(c)
		if rec.anchored = true; revision > rec.store.Revision() {
			return datadir.Damaged(rec.name, fmt.Sprintf("it ends at revision %d, and the log resumes at %d", rec.store.Revision(), revision))
		}
	case recordPromise:
		codec.Uint(c, &rec.promised)
	case recordUpdate:
		if kv.CodeUpdate(c, &u); c.Err() == nil && rec.anchored {
			rec.insertInTail(u)
		}
	case recordCommit:
		codec.Uint(c, &revision)
		err := rec.apply(rec.tail[:rec.above(revision)]...)
		rec.dropTailThrough(revision)
		return err
	case recordLearned:
		if kv.CodeUpdate(c, &u); c.Err() == nil && rec.anchored {
			rec.dropTailThrough(u.Revision)
			return rec.apply(u)
		}
	default:
		c.Fail()
	}
	return nil
}

func (rec *Recovery) apply(updates ...*kv.Update) error {
	for _, u := range updates {
		if u.Revision > rec.store.Revision() {
			if _, err := rec.store.Apply(u); err != nil {
				return err
			}
		}
	}
	return nil
}
