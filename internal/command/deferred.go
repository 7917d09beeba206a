package command

import (
	"fmt"
	"iter"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// No stripe guards a range of keys. A transaction that was decided on one, and checked
// when it is applied, could be void for ever under steady writes to that range. So its
// origin sends the transaction itself, and every node decides it in its place in the
// order of updates, from the replicated records alone.

// Stripes are taken one after the other. A wide transaction takes none, and is deferred too.
const (
	// maxQuickNames is the width beyond which that is quicker.
	maxQuickNames = 16
	// maxLockedNames is the width beyond which taking them could outlast the request.
	maxLockedNames = 384
)

// What takes no stripes can void a write again and again. So under the new rules a write that was
// void is deferred. One that fetches values is then charged the largest answer, and so has more tries first.
const fetchingTries = 3

// wide reports whether t takes no stripes. The old rules would leave the writes that it overtakes no way out.
func (t *Txn) wide(rules kv.Rules) bool {
	names := 0
	t.names(func(string) { names++ })
	return names > maxLockedNames || names > maxQuickNames && rules != kv.OldRules && !t.Has((*Op).Fetches) && t.portable()
}

// portable reports whether t fits an update, with the values that it compares.
func (t *Txn) portable() bool { return t.costAs(true).Bytes <= MaxTxnBytes }

// ranged reports whether t tests or deletes a span.
func (t *Txn) ranged() bool { return t.Scans() || t.Has((*Op).Ranged) }

// NoteVoid tells w that an update of it was void.
func (w *Write) NoteVoid() { w.voids++ }

// Deferred reports whether w is a write of keys that is decided only as it is applied.
func (w *Write) Deferred(rules kv.Rules) bool {
	overtaken := w.voids > 0 && rules != kv.OldRules
	switch c := w.Command.(type) {
	case *Txn:
		return c.ranged() || c.wide(rules) || overtaken && c.portable() && (w.voids >= fetchingTries || !c.Has((*Op).Fetches))
	case *Single:
		return overtaken
	case *Expire:
		return overtaken && c.Timers[0].Key.Space() == kv.Data
	}
	return false
}

// Scans reports whether t tests a span.
func (t *Txn) Scans() bool {
	for c := range t.Conditions() {
		if c.Ranged() {
			return true
		}
	}
	return false
}

// putOff makes w the deferred part of the draft's update. What depends on this node is
// judged now, as if every operation would run.
func (w *Write) putOff(d *draft) {
	r, deferred, t := w.Command.(deferrable), new(kv.Deferred), new(Txn)
	switch r := r.(type) {
	case *Txn:
		t = r
	case *Single:
		t.Then = []Op{r.Op}
	case *Expire:
		d.update.Label.Expiry = true
		for _, timer := range r.Timers {
			deferred.Keys = append(deferred.Keys, timer.Key)
		}
	}
	for op := range t.Ops() {
		switch {
		case op.Kind == Get, op.Kind == Nest, op.Kind == Abort:
		case op.Ranged():
			deferred.Spans = append(deferred.Spans, op.Span)
		default:
			deferred.Keys = append(deferred.Keys, kv.Data.Key(op.Key))
		}
		if op.Bind {
			d.lock(d.fence.Lock).bind(d.fence.Token)
		}
		if op.Fetches() {
			d.answerBytes = MaxTxnBytes
		}
	}
	if d.growthBytes = d.mostGrowth(t, noRecord); d.growthBytes > d.RoomBytes { // Only then are the present sizes worth a search.
		d.growthBytes = d.mostGrowth(t, d.Records.Head)
	}
	d.metered = true
	d.putOff(r, deferred)
}

// mostGrowth is that of t if all that grows a key were to run, and nothing that shrinks one.
func (d *draft) mostGrowth(t *Txn, present func(kv.Key) kv.Record) (bytes int64) {
	for op := range t.Ops() {
		if op.Kind == Put || op.Kind == Add {
			k := kv.Data.Key(op.Key)
			old, written := present(k), kv.Record{Revision: d.Revision, Value: op.Value}
			bytes += max(written.Size(k)-old.Size(k), 0)
		}
	}
	return bytes
}

func noRecord(kv.Key) kv.Record { return kv.Record{} }

// A deferrable request can be decided as its update is applied.
type deferrable interface {
	request
	answer(*draft) Answer
}

// putOff has every node decide r, which may write what deferred names.
func (d *draft) putOff(r deferrable, deferred *kv.Deferred) {
	c := encoderFor(r)
	w := Write{Command: r, Fence: d.fence, Author: d.caller.name, Grants: d.caller.grants}
	w.codeDeferred(&c, d.Rules)
	deferred.Txn = c.Buffer()
	d.update.Deferred, d.writes = deferred, true
}

// codeDeferred lays out what a settlement needs of w. The old rules put off only transactions.
func (w *Write) codeDeferred(c *codec.Coder, rules kv.Rules) {
	if rules == kv.OldRules {
		if c.Decoding() {
			w.Command = new(Txn)
		}
		w.Fence.code(c)
		w.Command.(*Txn).describe(c)
		return
	}
	w.describe(c)
	codec.String(c, &w.Author)
	w.Grants.code(c)
	if _, ok := w.Command.(deferrable); !ok {
		c.Fail()
	}
}

// Settling is the records just before an update with a deferred part.
type Settling interface {
	kv.Reader
	// Heads and Covered are those of kv.Content.
	Heads(kv.Span) iter.Seq2[kv.Key, kv.Record]
	Covered(kv.Sweep) iter.Seq2[kv.Key, kv.Record]
}

// Settle decides the deferred part of u. It returns a sealed update with all of u's
// effects, and the encoded answer.
func Settle(u *kv.Update, records Settling, meters Meters) (settled *kv.Update, answer []byte, err error) {
	var w Write
	c := codec.TrustingDecoder(u.Deferred.Txn)
	w.codeDeferred(&c, u.Rules)
	if err := c.End(); err != nil {
		return nil, nil, fmt.Errorf("the deferred part of update %d: %w", u.Revision, err)
	}
	d, a := w.settle(u, records, meters, true)
	if len(d.update.Sweeps) > 0 {
		d, a = w.settle(u, records, meters, false)
	}
	d.update.Seal()
	return &d.update, a.encode(), nil
}

func (w *Write) settle(u *kv.Update, records Settling, meters Meters, rehearsal bool) (*draft, Answer) {
	d := newSettlement(u, records, meters, w, rehearsal)
	d.expect(len(u.Accesses) + len(u.Deferred.Keys))
	d.adopt(u.Accesses)
	a := w.Command.(deferrable).answer(d)
	if refused, over := d.overQuota(); over {
		d.rollBack()
		a = refused
	}
	d.adopt(u.Accesses) // A refusal has rolled them back, but the origin counts on them.
	d.dropFound()
	return d, a
}

// Remembered reports whether an answer of Settle is to leave a receipt.
func Remembered(answer []byte) bool {
	var refusal Refusal
	c := codec.TrustingDecoder(answer)
	codec.Uint(&c, &refusal)
	return !refusal.Passing()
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
