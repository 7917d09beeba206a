package replica

import (
	"fmt"
	"maps"
	"slices"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/wire"
	"github.com/latchkey-kv/latchkey/lockmgr"
	"github.com/latchkey-kv/latchkey/store"
)

// maxUnappliedBytes bounds an origin's pending updates, whatever their writes were
// charged. It is far below what a link can queue, so that no burst ends the view.
const maxUnappliedBytes = 4 << 20

// ErrOutdated is an ErrOutcomeUnknown that no repeat of the write can clear up.
var ErrOutdated = fmt.Errorf("%w: the write was so long under way that its receipt may be gone", ErrOutcomeUnknown)

// A decider turns the writes that hold their stripes into updates or answers. It
// reads the store as it will be after this node's pending updates, so the writes
// of one tenure build on each other without waiting.
type decider struct {
	s *session
	r inside
	// ready holds the writes that have their stripes, and confirming those that
	// turned out to be reads.
	ready      []readyWrite
	confirming []unconfirmed
	// pending is what this node's pending updates will write, and unapplied their size.
	pending   map[kv.Key]foreseen
	unapplied int
	// unsettled has the stripes of those that have a deferred part. Their effects cannot
	// be foreseen, so the other writes of the same tenures wait for them.
	unsettled map[lockmgr.Stripe]kv.Revision
	// foresaw is set once the present decision has read from pending.
	foresaw bool
	// upset is the last update that may have changed keys without holding their stripes, or
	// that others were decided on top of and that did not take effect. A write that
	// was decided before it was applied can be void although every lock held.
	upset kv.Revision
}

type readyWrite struct {
	*Write
	after kv.Revision
}

type unconfirmed struct {
	*Write
	result command.Answer
	probe  cluster.Instant
}

type foreseen struct {
	record kv.Record
	by     kv.Revision
}

// Record and Head implement kv.Reader.
func (d *decider) Record(k kv.Key) kv.Record { return d.foresee(k, d.r.Record) }
func (d *decider) Head(k kv.Key) kv.Record   { return d.foresee(k, d.r.Head) }

func (d *decider) foresee(k kv.Key, stored func(kv.Key) kv.Record) kv.Record {
	if f, ok := d.pending[k]; ok {
		d.foresaw = true
		return f.record
	}
	return stored(k)
}

func (d *decider) add(w *Write, after kv.Revision) { d.ready = append(d.ready, readyWrite{w, after}) }

// settle decides, in order of readiness, the writes that have nothing to wait for.
func (d *decider) settle() {
	r, backlogged := d.r, d.r.elector.Backlog() == wire.BacklogFull
	d.ready = slices.DeleteFunc(d.ready, func(w readyWrite) bool {
		due := w.after <= r.disk.Applied() && !backlogged && d.unapplied < maxUnappliedBytes && r.err == nil && d.foresees(w.Write) && d.knowsID(w.Write)
		if due && !w.answered {
			d.decide(w.Write)
		}
		return due || w.answered
	})
	vouched := r.elector.Vouched()
	d.confirming = slices.DeleteFunc(d.confirming, func(w unconfirmed) bool {
		if vouched > w.probe && r.err == nil {
			r.writes.reply(w.Write, w.result, nil)
		}
		return w.answered
	})
}

// foresees reports whether pending shows all that this node's updates will do to the keys that deciding w reads.
func (d *decider) foresees(w *Write) bool {
	return len(d.unsettled) == 0 || !slices.ContainsFunc(w.hold.stripes, func(s lockmgr.Stripe) bool { return d.unsettled[s] != 0 }) ||
		w.Deferred(d.s.rules.deciding)
}

// knowsID reports whether applying would tell w from all its other attempts. Those under the old
// rules have another id, so w waits until it can find their receipts.
func (d *decider) knowsID(w *Write) bool {
	if !w.Keyed() || !d.s.rules.straddle(d.r.disk.Applied()) {
		return true
	}
	d.s.switchRules()
	return false
}

func (d *decider) decide(w *Write) {
	r, usage := d.r, d.r.store.Usage()
	if refusal := w.Pass.Check(r, usage.Amended); refusal != command.Accepted { // First, since a receipt may hold values.
		d.s.release(w)
		r.writes.reply(w, command.Answer{Refusal: refusal}, nil)
		return
	}
	if w.Keyed() && d.replay(w) {
		return
	}
	if w.Outdated(usage.Forgotten) || w.Lacks(d.s.rules.deciding) {
		d.s.release(w)
		r.writes.reply(w, command.Answer{}, ErrOutdated)
		return
	}
	d.foresaw = false
	decision := w.Decide(command.Env{
		Records: d, Epoch: d.s.view.Epoch, Revision: d.s.nextRevision(), Rules: d.s.rules.deciding, Present: d.s,
		RoomBytes: r.config.QuotaBytes - usage.Bytes, Meters: r.store.Meters(), ReceiptBytes: usage.ReceiptBytes + r.ownReceipts(w, nil),
		Compacted: usage.Compacted, Restored: usage.Restored, UnixMilli: r.config.Wall().UnixMilli(),
	})
	r.ownReceipts(w, decision.Update)
	switch {
	case r.err != nil:
	case decision.Update == nil:
		d.s.release(w)
		r.writes.reply(w, decision.Answer, nil)
	// An answer that rests on a pending update holds only if that update does.
	// An empty update finds out.
	case decision.Writes || d.foresaw:
		d.send(w, decision.Update, decision.Answer)
	default:
		d.s.release(w)
		decision.Answer.Revision = r.disk.Applied()
		d.confirming = append(d.confirming, unconfirmed{w, decision.Answer, d.s.prober.need()})
	}
}

// ownReceipts counts the receipt of an update that w has come to, if any, and returns how much its author's
// receipts count a second time. So one caller's large answers leave an eighth of the room to the others.
func (r inside) ownReceipts(w *Write, u *kv.Update) int {
	if !w.Keyed() {
		return 0
	}
	bytes := 0
	if u != nil {
		bytes = len(u.Receipt.Answer)
	}
	return min(r.receipts.Add(r.now, w.Author, bytes), command.MaxReceiptBytes/8)
}

// receiptOf returns the receipt that an earlier attempt at w has left, under these rules or the old.
// An old id stood for the requests to many names, so there only the same request counts.
func (r inside) receiptOf(w *Write, rules kv.Rules) (store.Receipt, bool) {
	receipt, found := r.store.Receipt(w.IDUnder(rules))
	if !found && rules != kv.OldRules {
		receipt, found = r.store.Receipt(w.OldID)
		found = found && receipt.Fingerprint == w.Fingerprint
	}
	return receipt, found
}

// replay answers w from its receipt, if it has one.
func (d *decider) replay(w *Write) bool {
	receipt, ok := d.r.receiptOf(w, d.s.rules.deciding)
	if !ok {
		return false
	}
	answer, err := w.Replay(receipt.Receipt, receipt.Revision, receipt.Swept)
	if answer.Replayed && w.RenewsRevived(d.r.store.Usage().Restored) {
		answer = command.Answer{Refusal: command.LockLost, Revision: answer.Revision}
	}
	if err != nil {
		d.r.Fail(err)
	} else {
		d.s.release(w)
		d.r.writes.reply(w, answer, nil)
	}
	return true
}

func (d *decider) send(w *Write, u *kv.Update, answer command.Answer) {
	u.Seal()
	d.r.writes.noteSent(w, u, answer, d.r.disk.Applied())
	d.unapplied += len(u.Encoded())
	for i := range u.Accesses {
		if a := &u.Accesses[i]; a.Effect != kv.Keep {
			d.pending[a.Key] = foreseen{a.Record, u.Revision}
		}
	}
	if u.Deferred != nil {
		for _, stripe := range w.hold.stripes {
			d.unsettled[stripe] = u.Revision
		}
	}
	d.s.publish(u)
}

// applied hears of every update. For one of this node, w is its write.
func (d *decider) applied(u *kv.Update, outcome kv.Outcome, w *Write) {
	if outcome.SweptCount() > 0 || outcome.Settled != nil {
		d.upset = u.Revision
	}
	if w == nil {
		return
	}
	d.unapplied -= len(u.Encoded())
	if u.Deferred != nil {
		maps.DeleteFunc(d.unsettled, func(_ lockmgr.Stripe, by kv.Revision) bool { return by == u.Revision })
	}
	for i := range u.Accesses {
		if k := u.Accesses[i].Key; d.pending[k].by == u.Revision {
			delete(d.pending, k)
		}
	}
	switch {
	case outcome.Verdict == kv.Applied:
	case outcome.Verdict == kv.Duplicate, d.upset > w.base:
		d.upset = u.Revision
	default:
		d.r.host.Voided(u)
	}
}
