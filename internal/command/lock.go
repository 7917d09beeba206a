package command

import (
	"encoding/binary"
	"time"

	"github.com/latchkey-kv/latchkey/internal/codec"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// Acquire takes a named lock, or a place in its queue.
type Acquire struct {
	Name, Owner string
	TTL         time.Duration
	// Wait is how long the client will queue. It is no part of the request's
	// fingerprint, so that a repeat can ask for the time that is left.
	Wait time.Duration

	ticket  Ticket
	attempt Attempt
	keyed   bool
	// known is set if the ticket has been granted or queued before. If it is
	// neither now, it has ended, and must not start afresh.
	known bool
	// own is set if this very attempt has been queued before.
	own bool
}

// Begin returns a's first write as the given attempt, under an idempotency
// key's id if there is one.
func (a Acquire) Begin(id kv.RequestID, attempt Attempt) *Acquire {
	a.ticket, a.attempt, a.keyed = Ticket(id), attempt, id != kv.RequestID{}
	if !a.keyed {
		binary.BigEndian.PutUint64(a.ticket[:], uint64(attempt.Member.Boot))
		binary.BigEndian.PutUint64(a.ticket[8:], attempt.Number)
	}
	return &a
}

// Repeat returns the write that follows when a's receipt shows that an earlier
// attempt was granted or queued.
func (a Acquire) Repeat() *Acquire {
	a.known = true
	return &a
}

// Resume returns the write with which a queued attempt takes up its place or its
// grant again. Unless it is to wait, it then leaves the queue.
func (a Acquire) Resume(wait bool) *Acquire {
	a.known, a.own = true, true
	if !wait {
		a.Wait = 0
	}
	return &a
}

// Abandon returns the write that clears up after an attempt whose client has
// gone without an answer.
func (a *Acquire) Abandon() Command { return &abandon{a} }

// WaiterKey returns the key of the record that changes when a's turn comes.
func (a *Acquire) WaiterKey() kv.Key { return WaiterKey(a.Name, a.ticket) }

// Standing is where a queued attempt stands.
type Standing uint8

// The standings.
const (
	// Waiting attempts have nothing to do.
	Waiting Standing = iota
	// Granted attempts hold the lock.
	Granted
	// Displaced attempts must Resume to learn their fate.
	Displaced
)

// Standing looks a queued attempt up, and returns the lock's holder too.
func (a *Acquire) Standing(records kv.Reader) (Standing, Holder) {
	h := decodeHead(records.Record(kv.Locks.Key(a.Name)))
	if h.holder.Token != 0 && h.ticket == a.ticket && h.attempt == a.attempt {
		return Granted, h.holder
	}
	if w, ok := decodeWaiter(a.ticket, records.Record(a.WaiterKey())); ok && w.parkedAt == 0 {
		return Waiting, h.holder
	}
	return Displaced, h.holder
}

func (a *Acquire) names(visit func(string)) { visit(a.Name) }

func (a *Acquire) decide(d *draft) Answer {
	l := d.lock(a.Name)
	w, queued := l.waiter(a.ticket)
	d.metered = !a.known
	switch {
	case !l.free() && l.ticket == a.ticket:
		l.timedAt, l.shared = d.Revision, l.shared || l.attempt != a.attempt
	case a.known && !queued:
		return Answer{Refusal: LockLost}
	case l.free(): // Then all its waiters are parked, and are passed over.
		if queued {
			l.unlink(w)
		}
		l.grant(a.ticket, a.attempt, a.Owner, a.TTL)
	case a.Wait > 0:
		return a.queue(l, w, queued)
	default:
		// An attempt whose own wait is over leaves a later attempt's place alone.
		if queued && (!a.own || w.attempt == a.attempt) {
			l.unlink(w)
			l.save()
		}
		return Answer{Refusal: LockHeld, Holder: l.holder}
	}
	l.save()
	return Answer{Holder: l.holder}
}

func (a *Acquire) queue(l *lock, w waiter, queued bool) Answer {
	switch {
	case queued:
		w.attempt, w.parkedAt = a.attempt, 0
		l.store(w)
	case l.waiters >= MaxWaiters && !l.evictParked():
		return Answer{Refusal: QueueFull}
	default:
		l.enqueue(waiter{ticket: a.ticket, owner: a.Owner, ttl: a.TTL, attempt: a.attempt, keyed: a.keyed})
	}
	l.save()
	return Answer{Queued: true}
}

func (a *Acquire) describe(c *codec.Coder) {
	codec.String(c, &a.Name)
	codec.String(c, &a.Owner)
	codec.Int(c, &a.TTL)
}

func (a *Acquire) codeRest(c *codec.Coder) {
	codec.Int(c, &a.Wait)
	codec.Fixed(c, a.ticket[:])
	a.attempt.code(c)
	codec.Bool(c, &a.keyed)
	codec.Bool(c, &a.known)
	codec.Bool(c, &a.own)
}

type abandon struct{ *Acquire }

func (a *abandon) decide(d *draft) Answer {
	l := d.lock(a.Name)
	w, queued := l.waiter(a.ticket)
	switch {
	case !l.free() && l.attempt == a.attempt && !l.shared:
		l.release() // Nobody has been told of this grant.
	case !queued || w.attempt != a.attempt:
		return Answer{}
	case w.keyed:
		l.park(w)
	default:
		l.unlink(w)
	}
	l.save()
	return Answer{}
}

// PassOver parks the waiters of a lock whose nodes are absent, as its release would.
type PassOver struct{ Name string }

func (p *PassOver) names(visit func(string)) { visit(p.Name) }

func (p *PassOver) decide(d *draft) Answer {
	l := d.lock(p.Name)
	for w, ok := l.waiter(l.first); ok; w, ok = l.waiter(w.next) {
		if w.stranded(d.Present) {
			l.park(w)
		}
	}
	if d.writes {
		l.save()
	}
	return Answer{}
}

// Stranded reports whether the record of a waiter calls for a PassOver.
func Stranded(r kv.Record, present Presence) bool {
	w, _ := decodeWaiter(Ticket{}, r)
	return w.stranded(present)
}

// Renew starts the TTL of a lock's holder again.
type Renew struct {
	Name  string
	Token kv.Revision
}

func (r *Renew) names(visit func(string)) { visit(r.Name) }

func (r *Renew) decide(d *draft) Answer {
	l := d.lock(r.Name)
	if !l.heldBy(r.Token) {
		return Answer{Refusal: LockLost}
	}
	l.timedAt, l.shared = d.Revision, true
	l.save()
	return Answer{Holder: l.holder}
}

func (r *Renew) describe(c *codec.Coder) {
	codec.String(c, &r.Name)
	codec.Uint(c, &r.Token)
}

// Release gives a lock up, and passes it to the next waiter.
type Release struct {
	Name  string
	Token kv.Revision
}

func (r *Release) names(visit func(string)) { visit(r.Name) }

func (r *Release) decide(d *draft) Answer {
	l := d.lock(r.Name)
	if !l.heldBy(r.Token) {
		return Answer{Refusal: LockLost}
	}
	l.release()
	l.save()
	return Answer{}
}

func (r *Release) describe(c *codec.Coder) {
	codec.String(c, &r.Name)
	codec.Uint(c, &r.Token)
}
