package command

import (
	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// MaxExpiries bounds the timers of one Expire.
const MaxExpiries = 128

// Expire ends the records whose timers have run out. One that has been timed
// anew since is left alone. At most one of the timers may be a lock's, since an
// update ends one holder.
type Expire struct{ Timers []kv.Timer }

func (e *Expire) names(visit func(string)) {
	for _, t := range e.Timers {
		visit(t.Key.Stem())
	}
}

func (e *Expire) decide(d *draft) Answer {
	d.update.Label.Expiry = true
	return e.answer(d)
}

func (e *Expire) answer(d *draft) Answer {
	for _, t := range e.Timers {
		if d.overloaded() {
			break // The next round has the rest.
		}
		if r := d.get(t.Key); r.TTL == 0 || r.TimedAt != t.TimedAt {
			continue
		}
		switch t.Key.Space() {
		case kv.Data:
			d.delete(t.Key)
		case kv.Leases:
			d.endLease(t.Key.Lease())
		default:
			d.lock(t.Key.Stem()).expire(t.Key)
		}
	}
	return Answer{}
}

func (e *Expire) describe(c *codec.Coder) {
	for i := range codec.Len(c, &e.Timers) {
		codec.String(c, &e.Timers[i].Key)
		codec.Uint(c, &e.Timers[i].TimedAt)
	}
}

// Compact makes the revisions below Floor unreadable through etcd's API.
type Compact struct{ Floor kv.Revision }

func (*Compact) names(func(string)) {}

func (c *Compact) decide(d *draft) Answer {
	if c.Floor <= d.Compacted || c.Floor >= d.Revision {
		return Answer{Refusal: OutOfHistory}
	}
	d.update.Floor, d.writes = c.Floor, true
	return Answer{}
}

func (c *Compact) describe(coder *codec.Coder) { codec.Uint(coder, &c.Floor) }

// Forget drops the receipts of all revisions up to Through.
type Forget struct{ Through kv.Revision }

func (*Forget) names(func(string)) {}

func (f *Forget) decide(d *draft) Answer {
	d.update.Forget, d.writes = f.Through, true
	return Answer{}
}
