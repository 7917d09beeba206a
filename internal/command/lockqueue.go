package command

import (
	"cmp"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// MaxWaiters bounds the queue of one named lock, and MaxHolders those that share it.
// They also bound the update of a release that parks or promotes them all.
const (
	MaxWaiters = 5000
	MaxHolders = 1024
)

// A lock is a named lock that a draft has read and may change. Its user calls
// save after changing it.
type lock struct {
	d *draft
	lockState
}

// peeker reads a lock's entries, for which its head vouches.
type peeker struct{ *draft }

func (p peeker) Record(k kv.Key) kv.Record { return p.peek(k) }
func (p peeker) Head(k kv.Key) kv.Record   { return p.peek(k) }

func (d *draft) lock(name string) *lock {
	return &lock{d, lockState{name, decodeHead(d.get(kv.Locks.Key(name))), peeker{d}}}
}

// fenceHolds reports whether the write's fence lets it through.
func (d *draft) fenceHolds() bool {
	if d.fence.Lock == "" {
		return true
	}
	_, holds := d.lock(d.fence.Lock).heldBy(d.fence.Token)
	return holds && !d.revived(d.fence.Token)
}

// revived reports whether a token comes from a backup. The cluster that made the backup may
// have given its lock to another since, so the token is good only for a release.
func (d *draft) revived(token kv.Revision) bool { return token <= d.Restored }

// save promotes the waiters that the change has made room for, and writes the head.
// So a stored lock never has a waiter whose turn has come.
func (l *lock) save() {
	l.promote()
	key := kv.Locks.Key(l.name)
	if l.free() && l.queue.length == 0 {
		l.d.delete(key)
		return
	}
	c := codec.Encoder(make([]byte, 0, 96+len(l.sole.Owner)))
	l.code(&c)
	l.d.put(key, kv.Record{Value: c.Buffer(), TTL: l.sole.TTL, TimedAt: l.sole.timedAt})
}

// admits reports whether the holders leave room for another.
func (l *lock) admits(shares bool) bool {
	return l.free() || shares && l.sole.Token == 0 && l.sharers.length < cmp.Or(l.limit, MaxHolders)
}

// promote serves the queue in order, up to the first waiter that must go on waiting.
func (l *lock) promote() {
	for e := range l.walk(&l.queue) {
		switch {
		case !l.admits(true):
			return
		case e.parked():
		case e.stranded(l.d.Present):
			l.park(e) // Its node may only be cut off, and resume it.
		case l.admits(e.shares):
			l.leave(e)
			l.grant(e)
		default:
			return
		}
	}
}

// nextInLine reports whether a ticket has only parked waiters before it.
func (l *lock) nextInLine(t Ticket) bool {
	for e := range l.walk(&l.queue) {
		if e.ticket == t || !e.parked() {
			return e.ticket == t
		}
	}
	return true
}

// grant makes a new holder, whose token is this very update's revision. Sharers that
// get in together take the numbers that follow. Each of them takes an update to end,
// so the revision has passed all their tokens by the time that the lock is free.
func (l *lock) grant(e entry) Holder {
	e.Token, e.timedAt = max(l.d.Revision, l.highest+1), l.d.Revision
	if !e.shares {
		l.sole = e.hold
		return e.Holder
	}
	l.highest = e.Token
	l.link(&l.sharers, e)
	l.d.put(tokenKey(l.name, e.Token), kv.Record{Value: e.ticket[:]})
	return e.Holder
}

// keep stores a change to a holder.
func (l *lock) keep(e entry) {
	if e.shares {
		l.store(e)
	} else {
		l.sole = e.hold
	}
	l.save()
}

// owner returns a holder as the owner of keys.
func (l *lock) owner(e entry) kv.Owner {
	if e.shares {
		return kv.Owner{Lock: l.name, Token: e.Token}
	}
	return kv.Owner{Lock: l.name}
}

// bind notes that the end of a token's holder must sweep keys, and returns it as their owner.
func (l *lock) bind(token kv.Revision) kv.Owner {
	e, _ := l.heldBy(token)
	if !e.bound {
		e.bound = true
		l.keep(e)
	}
	return l.owner(e)
}

// leave ends a holder, or takes a waiter out of the queue.
func (l *lock) leave(e entry) {
	if e.bound {
		l.d.sweep(l.owner(e).Sweep())
	}
	switch {
	case e.waits():
		l.unlink(&l.queue, e)
	case e.shares:
		l.unlink(&l.sharers, e)
		l.d.delete(tokenKey(l.name, e.Token))
	default:
		l.sole = hold{}
	}
}

// expire ends the holder or the waiter whose timer lies under k.
func (l *lock) expire(k kv.Key) {
	if t, ok := ticketOf(k); !ok {
		l.leave(entry{hold: l.sole})
	} else if e, ok := l.entry(t); ok {
		l.leave(e)
	}
	l.save()
}

func (l *lock) store(e entry) {
	c := codec.Encoder(make([]byte, 0, 96+len(e.Owner)))
	e.code(&c)
	r := kv.Record{Value: c.Buffer(), TimedAt: e.timedAt}
	if e.parked() {
		r.TTL = parkTime
	} else if !e.waits() {
		r.TTL = e.TTL
	}
	l.d.put(WaiterKey(l.name, e.ticket), r)
}

func (l *lock) park(e entry) {
	e.timedAt = l.d.Revision
	l.store(e)
}

// evictParked takes the place of the first waiter that has gone, if there is one.
func (l *lock) evictParked() bool {
	for e := range l.walk(&l.queue) {
		if e.parked() {
			l.leave(e)
			return true
		}
	}
	return false
}

func (l *lock) link(ch *chain, e entry) {
	e.prev, e.next = ch.last, Ticket{}
	if last, ok := l.entry(ch.last); ok {
		last.next = e.ticket
		l.store(last)
	} else {
		ch.first = e.ticket
	}
	ch.last = e.ticket
	ch.length++
	l.store(e)
}

func (l *lock) unlink(ch *chain, e entry) {
	if prev, ok := l.entry(e.prev); ok {
		prev.next = e.next
		l.store(prev)
	} else {
		ch.first = e.next
	}
	if next, ok := l.entry(e.next); ok {
		next.prev = e.prev
		l.store(next)
	} else {
		ch.last = e.prev
	}
	ch.length--
	l.d.delete(WaiterKey(l.name, e.ticket))
}
