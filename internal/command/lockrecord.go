package command

import (
	"encoding/binary"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// A named lock is stored as a head record and two doubly linked chains of entries: the
// waiters, and the holders that share it. So an update carries a change and never a
// whole chain. Every change rewrites the head, whose revision thus vouches for the rest.
// A holder that excludes all others is kept in the head itself.

// A Ticket tells one acquire from another. Repeats under one idempotency key
// share it. The zero Ticket ends a chain.
type Ticket [16]byte

// An Attempt is one HTTP request for a ticket, and the process that has it.
type Attempt struct {
	Member cluster.Member
	Number uint64
}

func (a *Attempt) code(c *codec.Coder) {
	a.Member.Code(c)
	codec.Uint(c, &a.Number)
}

// A hold is what one holder has of a lock.
type hold struct {
	Holder
	// ticket and attempt say whom it was made for.
	ticket  Ticket
	attempt Attempt
	maker   Maker
	// retold is set once a second attempt has been told of the hold. The first
	// may then no longer give it back on its client's behalf.
	retold bool
	// bound is set if any key may be bound to the holder.
	bound bool
	// timedAt is the update from which its record's TTL runs.
	timedAt kv.Revision
}

// A chain is a list of entries.
type chain struct {
	first, last Ticket
	length      int
}

func (ch *chain) code(c *codec.Coder) {
	codec.Int(c, &ch.length)
	if ch.length > 0 {
		codec.Fixed(c, ch.first[:])
		codec.Fixed(c, ch.last[:])
	}
}

type head struct {
	sole           hold
	queue, sharers chain
	// While there are sharers, limit is theirs if they hold a semaphore, and highest is
	// the last token that one was given.
	limit   int
	highest kv.Revision
}

func (h *head) code(c *codec.Coder) {
	h.sole.Holder.code(c) //nolint:staticcheck // Only this part is laid out.
	codec.Fixed(c, h.sole.ticket[:])
	h.sole.attempt.code(c)
	codec.Bool(c, &h.sole.retold)
	codec.Bool(c, &h.sole.bound)
	h.queue.code(c)
	marked := h.sole.maker != Maker{}
	if c.More(h.sharers.length > 0 || marked) {
		h.sharers.code(c)
		codec.Int(c, &h.limit)
		codec.Uint(c, &h.highest)
	}
	if c.More(marked) {
		h.sole.maker.code(c)
	}
}

// An entry is a waiter or, once it has a token, a sharer. A waiter that has a timedAt
// is parked: no request waits on it, so it keeps its place for parkTime and is passed over.
type entry struct {
	hold
	prev, next Ticket
	// keyed waiters can be repeated, and so are worth parking.
	keyed bool
	// shares is set unless it wants the lock alone.
	shares bool
}

func (e *entry) waits() bool { return e.Token == 0 }

func (e *entry) parked() bool { return e.waits() && e.timedAt != 0 }

// stranded reports whether e still has its turn to come, though its node is absent.
func (e *entry) stranded(p Presence) bool {
	return e.waits() && !e.parked() && !p.Has(e.attempt.Member)
}

// parkTime is how long a client has to repeat an acquire and keep its place.
const parkTime = time.Minute

func (e *entry) code(c *codec.Coder) {
	codec.Fixed(c, e.prev[:])
	codec.Fixed(c, e.next[:])
	codec.String(c, &e.Owner)
	codec.Int(c, &e.TTL)
	e.attempt.code(c)
	codec.Bool(c, &e.keyed)
	marked := e.maker != Maker{}
	if c.More(e.shares || marked) {
		codec.Bool(c, &e.shares)
		codec.Uint(c, &e.Token)
		codec.Bool(c, &e.retold)
		codec.Bool(c, &e.bound)
	}
	if c.More(marked) {
		e.maker.code(c)
	}
}

// WaiterKey returns the key of a ticket's entry.
func WaiterKey(name string, t Ticket) kv.Key {
	return kv.Waiters.Key(name + kv.Separator + string(t[:]))
}

// tokenKey returns the key under which a sharer's token leads to its ticket.
func tokenKey(name string, token kv.Revision) kv.Key {
	return kv.Waiters.Key(name + kv.Separator + string(binary.BigEndian.AppendUint64(nil, uint64(token))))
}

// ticketOf undoes WaiterKey.
func ticketOf(k kv.Key) (t Ticket, ok bool) {
	_, suffix, _ := strings.Cut(k.Name(), kv.Separator)
	copy(t[:], suffix)
	return t, len(suffix) == len(t)
}

func decodeHead(r kv.Record) (h head) {
	if r.Exists() {
		c := codec.Decoder(r.Value)
		h.code(&c)
		mustEnd(&c, r)
		h.sole.timedAt = r.TimedAt
	}
	return h
}

func decodeEntry(t Ticket, r kv.Record) (e entry, ok bool) {
	if !r.Exists() {
		return e, false
	}
	c := codec.Decoder(r.Value)
	e.code(&c)
	mustEnd(&c, r)
	e.ticket, e.timedAt = t, r.TimedAt
	return e, true
}

// A lockState is a named lock as some records have it.
type lockState struct {
	name string
	head
	records kv.Reader
}

func readLock(records kv.Reader, name string) lockState {
	return lockState{name, decodeHead(records.Record(kv.Locks.Key(name))), records}
}

func (l *lockState) free() bool { return l.sole.Token == 0 && l.sharers.length == 0 }

func (l *lockState) entry(t Ticket) (entry, bool) {
	if t == (Ticket{}) || l.queue.length+l.sharers.length == 0 {
		return entry{}, false
	}
	return decodeEntry(t, l.records.Record(WaiterKey(l.name, t)))
}

// walk yields a chain's entries. The one that it has just yielded may be taken out.
func (l *lockState) walk(ch *chain) iter.Seq[entry] {
	return func(yield func(entry) bool) {
		for e, ok := l.entry(ch.first); ok && yield(e); e, ok = l.entry(e.next) {
		}
	}
}

// find returns what a ticket has: a hold, a place in the queue, or nothing.
func (l *lockState) find(t Ticket) (entry, bool) {
	if l.sole.Token != 0 && l.sole.ticket == t {
		return entry{hold: l.sole}, true
	}
	return l.entry(t)
}

// heldBy returns the holder that has a token.
func (l *lockState) heldBy(token kv.Revision) (entry, bool) {
	if l.sharers.length == 0 {
		return entry{hold: l.sole}, token != 0 && l.sole.Token == token
	}
	var t Ticket
	copy(t[:], l.records.Record(tokenKey(l.name, token)).Value)
	return l.entry(t)
}

// firstHolder returns the one that has held the lock longest.
func (l *lockState) firstHolder() Holder {
	if e, ok := l.entry(l.sharers.first); ok {
		return e.Holder
	}
	return l.sole.Holder
}

// mustEnd panics on a record that passed its checksum and still does not decode.
func mustEnd(c *codec.Coder, r kv.Record) {
	if err := c.End(); err != nil {
		panic(fmt.Sprintf("lock record %x of revision %d: %v", r.Value, r.Revision, err))
	}
}

// LockInfo is a named lock as clients see it.
type LockInfo struct {
	// Holders is in the order of their tokens, and empty if the lock is free.
	Holders []Holding
	// Sharing is how they hold it.
	Sharing
	// Waiters are the owners of those that wait, first to last.
	Waiters []string
}

// A Holding is a holder, and the key of the record that has its TTL.
type Holding struct {
	Holder
	Timer kv.Key
}

// Inspect reads a named lock.
func Inspect(records kv.Reader, name string) (info LockInfo) {
	l := readLock(records, name)
	if l.sole.Token != 0 {
		info.Holders = []Holding{{l.sole.Holder, kv.Locks.Key(name)}}
	}
	for e := range l.walk(&l.sharers) {
		info.Holders = append(info.Holders, Holding{e.Holder, WaiterKey(name, e.ticket)})
		info.Sharing = Sharing{Shared: l.limit == 0, Limit: l.limit}
	}
	for e := range l.walk(&l.queue) {
		if !e.parked() {
			info.Waiters = append(info.Waiters, e.Owner)
		}
	}
	return info
}
