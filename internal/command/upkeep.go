package command

import "github.com/latchkey-kv/latchkey/internal/kv"

// Expire ends the records whose timers have run out. One that has been timed
// anew since is left alone. At most one of the timers may be a lock's, since an
// update has one sweep and grants one token.
type Expire struct{ Timers []kv.Timer }

func (e *Expire) names(visit func(string)) {
	for _, t := range e.Timers {
		visit(t.Key.Stem())
	}
}

func (e *Expire) decide(d *draft) Answer {
	for _, t := range e.Timers {
		if r := d.get(t.Key); r.TTL == 0 || r.TimedAt != t.TimedAt {
			continue
		}
		if t.Key.Space() == kv.Data {
			d.delete(t.Key)
			continue
		}
		l := d.lock(t.Key.Stem())
		if t.Key.Space() == kv.Locks {
			l.release()
		} else if w, ok := l.waiter(Ticket([]byte(t.Key[len(t.Key)-len(Ticket{}):]))); ok {
			l.unlink(w)
		}
		l.save()
	}
	return Answer{}
}

// Forget drops the receipts of all revisions up to Through.
type Forget struct{ Through kv.Revision }

func (*Forget) names(func(string)) {}

func (f *Forget) decide(d *draft) Answer {
	d.update.Forget, d.writes = f.Through, true
	return Answer{}
}
