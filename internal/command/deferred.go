package command

import (
	"fmt"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// No stripe guards a range of keys. A transaction that was decided on one, and checked
// when it is applied, could be void for ever under steady writes to that range. So its
// origin sends the transaction itself, and every node decides it in its place in the
// order of updates, from the replicated records alone.

// maxLockedNames bounds the stripes of one transaction. They are taken one after the other,
// so more could outlast the request. A wider transaction takes none, and is deferred too.
const maxLockedNames = 384

func (t *Txn) wide() bool {
	names := 0
	t.allNames(func(string) { names++ })
	return names > maxLockedNames
}

// deferred reports whether t is decided only as it is applied.
func (t *Txn) deferred() bool {
	for c := range t.Conditions() {
		if c.Ranged() {
			return true
		}
	}
	for op := range t.Ops() {
		if op.Ranged() {
			return true
		}
	}
	return t.wide()
}

// putOff makes t the deferred part of the draft's update. What depends on this node is
// judged now, as if every operation would run.
func (t *Txn) putOff(d *draft) {
	deferred := new(kv.Deferred)
	for op := range t.Ops() {
		switch {
		case op.Kind == Get, op.Kind == Nest, op.Kind == Abort:
		case op.Ranged():
			deferred.Spans = append(deferred.Spans, op.Span)
		default:
			deferred.Keys = append(deferred.Keys, kv.Data.Key(op.Key))
		}
		if op.Kind == Put || op.Kind == Add {
			d.growthBytes += (&kv.Record{Revision: d.Revision, Value: op.Value}).Size(kv.Data.Key(op.Key))
		}
		if op.Bind {
			d.lock(d.fence.Lock).bind(d.fence.Token)
		}
		if op.Fetches() {
			d.answerBytes = MaxTxnBytes
		}
	}
	c := codec.Encoder(make([]byte, 0, 64+t.Bytes()))
	d.fence.code(&c)
	t.describe(&c)
	deferred.Txn = c.Buffer()
	d.update.Deferred, d.writes = deferred, true
}

// Settle decides the deferred part of u, given the records just before it. It returns
// a sealed update with all of u's effects, and the encoded answer.
func Settle(u *kv.Update, records kv.Ranger) (settled *kv.Update, answer []byte, err error) {
	var t Txn
	var fence Fence
	c := codec.TrustingDecoder(u.Deferred.Txn)
	fence.code(&c)
	t.describe(&c)
	if err := c.End(); err != nil {
		return nil, nil, fmt.Errorf("the transaction of update %d: %w", u.Revision, err)
	}
	d := newDraft(Env{Records: records, Epoch: u.Epoch, Revision: u.Revision, Rules: u.Rules}, fence)
	d.ranges = records
	adoptAccesses := func() {
		for _, a := range u.Accesses {
			i := d.access(a.Key)
			d.update.Accesses[i] = a
		}
	}
	adoptAccesses()
	a := t.answer(d)
	adoptAccesses() // A refusal has rolled them back, but the origin counts on them.
	d.dropFound()
	d.update.Seal()
	return &d.update, a.encode(), nil
}

// Conclude completes the answer that a write was decided to have, once its update
// has been applied with the given outcome.
func (a *Answer) Conclude(outcome kv.Outcome) error {
	a.Swept = outcome.SweptCount()
	if outcome.Settled == nil {
		return nil
	}
	c := codec.TrustingDecoder(outcome.Answer)
	a.code(&c)
	return c.End()
}
