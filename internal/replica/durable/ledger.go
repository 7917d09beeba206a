package durable

import (
	"cmp"
	"slices"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/wire"
)

// A ledger is what the log's records add up to.
type ledger struct {
	applied  kv.Revision
	cluster  cluster.ID
	promised cluster.Epoch
	view     *cluster.View
	// tail holds the logged updates above applied, in order.
	tail []*kv.Update
}

func (l *ledger) code(c *codec.Coder) {
	codec.Uint(c, &l.applied)
	codec.Uint(c, &l.cluster)
	codec.Uint(c, &l.promised)
	cluster.CodeView(c, &l.view)
	kv.CodeUpdates(c, &l.tail)
}

func (l *ledger) join(id cluster.ID) { l.cluster = id }

func (l *ledger) promise(epoch cluster.Epoch) { l.promised = epoch }

func (l *ledger) install(v *cluster.View, tail []*kv.Update) {
	l.cluster, l.view, l.tail = v.Cluster, v, tail
}

func (l *ledger) insert(u *kv.Update) { l.tail = slices.Insert(l.tail, l.above(u.Revision), u) }

// dropUndeliverable removes the updates that are too large to have reached another member.
// No node has applied one, and no view could form that had to hear of it.
func (l *ledger) dropUndeliverable() {
	if len(l.view.Members) > 1 {
		l.tail = slices.DeleteFunc(l.tail, func(u *kv.Update) bool { return !wire.Fits(u) })
	}
}

// reach notes the store's new revision. What the tail has up to there was either
// applied, or dropped by a later view.
func (l *ledger) reach(r kv.Revision) {
	passed := 0
	for passed < len(l.tail) && l.tail[passed].Revision <= r {
		passed++
	}
	clear(l.tail[:passed])
	l.applied, l.tail = r, l.tail[passed:]
}

// above returns the place in the tail of the first update above a revision.
func (l *ledger) above(r kv.Revision) int {
	i, _ := slices.BinarySearchFunc(l.tail, r+1, func(u *kv.Update, r kv.Revision) int { return cmp.Compare(u.Revision, r) })
	return i
}
