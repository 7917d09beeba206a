package command

import (
	"time"

	"github.com/latchkey-kv/latchkey/internal/codec"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// MaxWaiters bounds the queue of one named lock. It also bounds the update of a
// release that must park them all.
const MaxWaiters = 5000

// A lock is a named lock that a draft has read and may change. Its user calls
// save after changing it.
type lock struct {
	d    *draft
	name string
	head
	// timedAt is the grant or renewal from which the holder's TTL runs.
	timedAt kv.Revision
}

func (d *draft) lock(name string) *lock {
	r := d.get(kv.Locks.Key(name))
	return &lock{d: d, name: name, head: decodeHead(r), timedAt: r.TimedAt}
}

func (l *lock) free() bool { return l.holder.Token == 0 }

func (l *lock) heldBy(token kv.Revision) bool { return !l.free() && l.holder.Token == token }

func (l *lock) save() {
	key := kv.Locks.Key(l.name)
	if l.free() && l.waiters == 0 {
		l.d.delete(key)
		return
	}
	c := codec.Encoder(make([]byte, 0, 96+len(l.holder.Owner)))
	l.code(&c)
	l.d.put(key, kv.Record{Value: c.Buffer(), TTL: l.holder.TTL, TimedAt: l.timedAt})
}

// grant makes a new holder, whose token is this very update's revision.
func (l *lock) grant(t Ticket, a Attempt, owner string, ttl time.Duration) {
	l.holder = Holder{Owner: owner, Token: l.d.Revision, TTL: ttl}
	l.ticket, l.attempt, l.timedAt = t, a, l.d.Revision
}

// owner returns the holder as the owner of keys.
func (l *lock) owner() kv.Owner { return kv.Owner{Lock: l.name} }

// bind notes that the holder's end must sweep keys, and returns it as their owner.
func (l *lock) bind() kv.Owner {
	if !l.bound {
		l.bound = true
		l.save()
	}
	return l.owner()
}

// release ends the holder's token and promotes the first waiter that is there
// to hear of it.
func (l *lock) release() {
	if l.bound {
		l.d.sweep(l.owner().Sweep())
	}
	l.head, l.timedAt = head{first: l.first, last: l.last, waiters: l.waiters}, 0
	for w, ok := l.waiter(l.first); ok; w, ok = l.waiter(w.next) {
		switch {
		case w.parkedAt != 0:
		case w.stranded(l.d.Present):
			l.park(w) // Its node may only be cut off, and resume it.
		default:
			l.unlink(w)
			l.grant(w.ticket, w.attempt, w.owner, w.ttl)
			return
		}
	}
}

func (l *lock) waiter(t Ticket) (waiter, bool) {
	if t == (Ticket{}) || l.waiters == 0 {
		return waiter{}, false
	}
	return decodeWaiter(t, l.d.peek(WaiterKey(l.name, t)))
}

func (l *lock) store(w waiter) {
	c := codec.Encoder(make([]byte, 0, 80+len(w.owner)))
	w.code(&c)
	r := kv.Record{Value: c.Buffer(), TimedAt: w.parkedAt}
	if w.parkedAt != 0 {
		r.TTL = parkTime
	}
	l.d.put(WaiterKey(l.name, w.ticket), r)
}

func (l *lock) park(w waiter) {
	w.parkedAt = l.d.Revision
	l.store(w)
}

// evictParked takes the place of the first waiter that has gone, if there is one.
func (l *lock) evictParked() bool {
	for w, ok := l.waiter(l.first); ok; w, ok = l.waiter(w.next) {
		if w.parkedAt != 0 {
			l.unlink(w)
			return true
		}
	}
	return false
}

func (l *lock) enqueue(w waiter) {
	if last, ok := l.waiter(l.last); ok {
		last.next, w.prev = w.ticket, last.ticket
		l.store(last)
	} else {
		l.first = w.ticket
	}
	l.last = w.ticket
	l.waiters++
	l.store(w)
}

func (l *lock) unlink(w waiter) {
	if prev, ok := l.waiter(w.prev); ok {
		prev.next = w.next
		l.store(prev)
	} else {
		l.first = w.next
	}
	if next, ok := l.waiter(w.next); ok {
		next.prev = w.prev
		l.store(next)
	} else {
		l.last = w.prev
	}
	l.waiters--
	l.d.delete(WaiterKey(l.name, w.ticket))
}
