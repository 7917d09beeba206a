package command

import (
	"cmp"
	"encoding/binary"
	"slices"
	"time"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// Sharing says whom a holder lets in beside it. The zero Sharing lets in nobody.
type Sharing struct {
	// Shared lets in other shared holders.
	Shared bool
	// Limit, from 2 to MaxHolders, makes the lock a semaphore of so many holders.
	Limit int
}

func (s Sharing) shares() bool { return s != Sharing{} }

func (s *Sharing) code(c *codec.Coder) {
	codec.Bool(c, &s.Shared)
	codec.Int(c, &s.Limit)
}

// Acquire takes a named lock, or a place in its queue.
type Acquire struct {
	Name, Owner string
	TTL         time.Duration
	Sharing
	// Wait is how long the client will queue. It is no part of the request's
	// fingerprint, so that a repeat can ask for the time that is left.
	Wait time.Duration

	// ticket and oldTicket are made of the write's ID and OldID. A hold or a place keeps
	// the one under which it began.
	ticket, oldTicket Ticket
	attempt           Attempt
	keyed             bool
	// known is set if the ticket has been granted or queued before. If it is
	// neither now, it has ended, and must not start afresh.
	known bool
	// own is set if this very attempt has been queued before.
	own bool
}

// Begin returns a's first write as the given attempt at a request.
func (a Acquire) Begin(request *Write, attempt Attempt) *Acquire {
	a.ticket, a.oldTicket, a.attempt, a.keyed = Ticket(request.ID), Ticket(request.OldID), attempt, request.Keyed()
	if !a.keyed {
		binary.BigEndian.PutUint64(a.ticket[:], uint64(attempt.Member.Boot))
		binary.BigEndian.PutUint64(a.ticket[8:], attempt.Number)
		a.oldTicket = a.ticket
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

// WaiterKeys returns the keys of the records of which one changes when a's turn comes.
func (a *Acquire) WaiterKeys() []kv.Key {
	return slices.Compact([]kv.Key{WaiterKey(a.Name, a.ticket), WaiterKey(a.Name, a.oldTicket)})
}

// find returns what a has under either ticket.
func (a *Acquire) find(l *lockState) (entry, bool) {
	if e, found := l.find(a.ticket); found {
		return e, true
	}
	return l.find(a.oldTicket)
}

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

// Standing looks a queued attempt up. If it is granted, the answer has the revision
// from which its TTL has run, or an earlier one.
func (a *Acquire) Standing(records kv.Reader) (Standing, Answer) {
	l := readLock(records, a.Name)
	switch e, ok := a.find(&l); {
	case ok && !e.waits() && e.attempt == a.attempt:
		return Granted, Answer{Revision: min(e.Token, e.timedAt), Holder: e.Holder}
	case ok && e.waits() && !e.parked():
		return Waiting, Answer{}
	}
	return Displaced, Answer{}
}

func (a *Acquire) names(visit func(string)) { visit(a.Name) }

func (a *Acquire) decide(d *draft) Answer {
	l := d.lock(a.Name)
	e, found := a.find(&l.lockState)
	ticket := cmp.Or(e.ticket, a.ticketUnder(d.Rules))
	d.metered = !a.known
	switch {
	case found && !e.waits() && d.revived(e.Token):
		return Answer{Refusal: LockLost}
	case found && !e.waits():
		e.timedAt, e.retold = d.Revision, e.retold || e.attempt != a.attempt
		l.keep(e)
		return Answer{Holder: e.Holder}
	case a.known && !found:
		return Answer{Refusal: LockLost}
	case !found && d.hoards(false):
		return Answer{Refusal: Hoarding}
	// A free lock has only parked waiters, which meet this test when they come back.
	case !l.free() && l.limit != a.Limit:
		return Answer{Refusal: LimitMismatch}
	case l.admits(a.shares()) && l.nextInLine(ticket):
		if found {
			l.leave(e)
		}
		l.limit = a.Limit
		holder := l.grant(a.entry(ticket, cmp.Or(e.maker, d.maker())))
		l.save()
		return Answer{Holder: holder}
	case a.Wait > 0:
		return a.queue(l, e, found)
	// An attempt whose own wait is over leaves a later attempt's place alone.
	case found && (!a.own || e.attempt == a.attempt):
		l.leave(e)
		l.save()
	}
	return Answer{Refusal: LockHeld, Holder: l.firstHolder()}
}

func (a *Acquire) ticketUnder(rules kv.Rules) Ticket {
	if rules == kv.OldRules {
		return a.oldTicket
	}
	return a.ticket
}

func (a *Acquire) entry(t Ticket, maker Maker) entry {
	return entry{hold: hold{Holder: Holder{Owner: a.Owner, TTL: a.TTL}, ticket: t, attempt: a.attempt, maker: maker}, keyed: a.keyed, shares: a.shares()}
}

func (a *Acquire) queue(l *lock, e entry, queued bool) Answer {
	switch {
	case queued:
		e.attempt, e.timedAt = a.attempt, 0
		l.store(e)
	case l.queue.length >= MaxWaiters && !l.evictParked():
		return Answer{Refusal: QueueFull}
	default:
		l.link(&l.queue, a.entry(a.ticketUnder(l.d.Rules), l.d.maker()))
	}
	l.save()
	return Answer{Queued: true}
}

func (a *Acquire) describe(c *codec.Coder) { a.describeAs(c, a.shares()) }

func (a *Acquire) describeAs(c *codec.Coder, withSharing bool) {
	codec.String(c, &a.Name)
	codec.String(c, &a.Owner)
	codec.Int(c, &a.TTL)
	if withSharing {
		a.Sharing.code(c) //nolint:staticcheck // Only this part is laid out.
	}
}

func (a *Acquire) codeRest(c *codec.Coder) {
	codec.Int(c, &a.Wait)
	codec.Fixed(c, a.oldTicket[:])
	a.attempt.code(c)
	codec.Bool(c, &a.keyed)
	codec.Bool(c, &a.known)
	codec.Bool(c, &a.own)
}

func (a *Acquire) codeExtra(c *codec.Coder) { codec.Fixed(c, a.ticket[:]) }

type abandon struct{ *Acquire }

func (a *abandon) describe(c *codec.Coder) { a.describeAs(c, true) }

func (a *abandon) decide(d *draft) Answer {
	l := d.lock(a.Name)
	switch e, found := a.find(&l.lockState); {
	case !found || e.attempt != a.attempt || e.retold:
		return Answer{}
	case e.waits() && e.keyed:
		l.park(e)
	default: // Nobody has been told of this place, or this hold.
		l.leave(e)
	}
	l.save()
	return Answer{}
}

// PassOver parks the waiters of a lock whose nodes are absent, as its release would.
type PassOver struct{ Name string }

func (p *PassOver) names(visit func(string)) { visit(p.Name) }

func (p *PassOver) decide(d *draft) Answer {
	l := d.lock(p.Name)
	for e := range l.walk(&l.queue) {
		if e.stranded(d.Present) {
			l.park(e)
		}
	}
	if d.writes {
		l.save()
	}
	return Answer{}
}

// Stranded reports whether a record in the space of waiters calls for a PassOver.
func Stranded(k kv.Key, r kv.Record, present Presence) bool {
	t, isEntry := ticketOf(k)
	if !isEntry {
		return false
	}
	e, _ := decodeEntry(t, r)
	return e.stranded(present)
}

// Renew starts the TTL of a lock's holder again.
type Renew struct {
	Name  string
	Token kv.Revision
}

func (r *Renew) names(visit func(string)) { visit(r.Name) }

func (r *Renew) decide(d *draft) Answer {
	l := d.lock(r.Name)
	e, holds := l.heldBy(r.Token)
	if !holds || d.revived(r.Token) {
		return Answer{Refusal: LockLost}
	}
	e.timedAt, e.retold = d.Revision, true
	l.keep(e)
	return Answer{Holder: e.Holder}
}

// RenewsRevived reports whether w renews a token from before the restore at the given revision. The
// backup may hold a receipt of w, but to replay that would tell the holder that its token is still good.
func (w *Write) RenewsRevived(restored kv.Revision) bool {
	r, ok := w.Command.(*Renew)
	return ok && r.Token <= restored
}

func (r *Renew) describe(c *codec.Coder) {
	codec.String(c, &r.Name)
	codec.Uint(c, &r.Token)
}

// Release gives a lock up, and passes it to the next waiters.
type Release struct {
	Name  string
	Token kv.Revision
}

func (r *Release) names(visit func(string)) { visit(r.Name) }

func (r *Release) decide(d *draft) Answer {
	l := d.lock(r.Name)
	e, holds := l.heldBy(r.Token)
	if !holds {
		return Answer{Refusal: LockLost}
	}
	l.leave(e)
	l.save()
	return Answer{}
}

func (r *Release) describe(c *codec.Coder) {
	codec.String(c, &r.Name)
	codec.Uint(c, &r.Token)
}
