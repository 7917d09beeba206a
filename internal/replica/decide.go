package replica

import (
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/wire"
	"github.com/latchkey-kv/latchkey/lockmgr"
)

// maxUnappliedBytes bounds an origin's pending updates. It is far below what a
// link can queue, so that a burst of clients waits and does not end the view.
const maxUnappliedBytes = 4 << 20

// speculated is what a pending update of this node will leave under a key.
type speculated struct {
	record kv.Record
	by     kv.Revision
}

// foresight reads the store as it will be after this node's pending updates.
type foresight struct {
	r *Replica
	// used is set once a read has depended on such an update.
	used bool
}

func (f *foresight) Record(k kv.Key) kv.Record {
	if s, ok := f.r.session.speculation[k]; ok {
		f.used = true
		return s.record
	}
	record, _, err := f.r.store.Get(k)
	if err != nil {
		f.r.fail(err)
	}
	return record
}

// decide decides, in order of readiness, the writes that have nothing to wait for.
func (r *Replica) decide(s *session) {
	waiting, backlogged := 0, s.order.backlogged()
	for i := 0; i < len(s.deciding); i++ { // An answer may start another write.
		switch w := s.deciding[i]; {
		case w.state != deciding:
		case w.after > r.applied || backlogged || s.unapplied >= maxUnappliedBytes || r.err != nil:
			s.deciding[waiting] = w
			waiting++
		default:
			r.decideOne(s, w)
		}
	}
	clear(s.deciding[waiting:])
	s.deciding = s.deciding[:waiting]
}

func (r *Replica) decideOne(s *session, w *Write) {
	if w.Keyed() && r.replay(s, w) {
		return
	}
	s.foresight = foresight{r: r}
	usage := r.store.Usage()
	d := w.Decide(command.Env{
		Records:      &s.foresight,
		Revision:     kv.Stamp(r.lamport.Tick(), lockmgr.Rank(s.rank)),
		View:         s.view,
		RoomBytes:    r.config.QuotaBytes - usage.Bytes,
		ReceiptBytes: usage.ReceiptBytes,
	})
	w.answer = d.Answer
	switch {
	case r.err != nil:
	case d.Update == nil:
		r.unlock(s, w)
		r.reply(w, w.answer, nil)
	// Its receipt holds the values that it read, so it is bulkier than it looked.
	case len(d.Update.Receipt.Answer) > max(smallBytes, w.room):
		r.unlock(s, w)
		w.size, w.answer = w.size+len(d.Update.Receipt.Answer), command.Answer{}
		r.restart(w)
	// An answer that rests on a pending update holds only if that update does.
	// An empty update finds out.
	case d.Writes || s.foresight.used:
		r.sendUpdate(s, w, d.Update)
	default:
		r.unlock(s, w)
		w.answer.Revision = r.applied
		r.confirmWrite(s, w)
	}
}

// replay answers w from its receipt, if it has one.
func (r *Replica) replay(s *session, w *Write) bool {
	receipt, ok := r.store.Receipt(w.ID)
	if !ok {
		return false
	}
	answer, err := w.Replay(receipt.Receipt, receipt.Revision, receipt.Swept)
	if err != nil {
		r.fail(err)
		return true
	}
	r.unlock(s, w)
	w.replayed = true
	r.reply(w, answer, nil)
	return true
}

func (r *Replica) sendUpdate(s *session, w *Write, u *kv.Update) {
	u.Seal()
	w.state, w.update, w.base = sent, u, r.applied
	r.sent = append(r.sent, w)
	s.unapplied += len(u.Encoded())
	for i := range u.Accesses {
		if a := &u.Accesses[i]; a.Effect != kv.Keep {
			s.speculation[a.Key] = speculated{a.Record, u.Revision}
		}
	}
	// The others take the update itself for this node's acknowledgement, so this
	// node's readers must be waiting for it before it leaves.
	r.accept(s, u)
	r.broadcast(s, &wire.Update{Update: u})
}

func (s *session) unspeculate(u *kv.Update) {
	for i := range u.Accesses {
		if k := u.Accesses[i].Key; s.speculation[k].by == u.Revision {
			delete(s.speculation, k)
		}
	}
}
