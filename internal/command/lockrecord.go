package command

import (
	"fmt"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/codec"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// A named lock is stored as a head record and a doubly linked list of waiter
// records, so that an update carries a change and never the whole queue. Every
// change rewrites the head, whose revision thus vouches for the list.

// A Ticket tells one acquire from another. Repeats under one idempotency key
// share it. The zero Ticket ends a list.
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

type head struct {
	holder Holder
	// ticket and attempt say whom the holder's grant was made for.
	ticket  Ticket
	attempt Attempt
	// shared is set once a second attempt has been told of the grant. The first
	// may then no longer give it back on its client's behalf.
	shared bool
	// bound is set if any key may be bound to the holder.
	bound bool

	first, last Ticket
	waiters     int
}

func (h *head) code(c *codec.Coder) {
	h.holder.code(c)
	codec.Fixed(c, h.ticket[:])
	h.attempt.code(c)
	codec.Bool(c, &h.shared)
	codec.Bool(c, &h.bound)
	codec.Int(c, &h.waiters)
	if h.waiters > 0 {
		codec.Fixed(c, h.first[:])
		codec.Fixed(c, h.last[:])
	}
}

type waiter struct {
	ticket     Ticket // From its key.
	prev, next Ticket
	owner      string
	ttl        time.Duration
	attempt    Attempt
	// keyed waiters can be repeated, and so are worth parking.
	keyed bool
	// parkedAt is set while no request waits on the ticket. Such a waiter keeps
	// its place for parkTime, and is passed over.
	parkedAt kv.Revision
}

// stranded reports whether w still has its turn, though its node is absent.
func (w *waiter) stranded(p Presence) bool { return w.parkedAt == 0 && !p.Has(w.attempt.Member) }

// parkTime is how long a client has to repeat an acquire and keep its place.
const parkTime = time.Minute

func (w *waiter) code(c *codec.Coder) {
	codec.Fixed(c, w.prev[:])
	codec.Fixed(c, w.next[:])
	codec.String(c, &w.owner)
	codec.Int(c, &w.ttl)
	w.attempt.code(c)
	codec.Bool(c, &w.keyed)
}

// WaiterKey returns the key under which a ticket waits for a lock.
func WaiterKey(name string, t Ticket) kv.Key {
	return kv.Waiters.Key(name + kv.Separator + string(t[:]))
}

func decodeHead(r kv.Record) (h head) {
	if r.Exists() {
		c := codec.Decoder(r.Value)
		h.code(&c)
		mustEnd(&c, r)
	}
	return h
}

func decodeWaiter(t Ticket, r kv.Record) (w waiter, ok bool) {
	if !r.Exists() {
		return w, false
	}
	c := codec.Decoder(r.Value)
	w.code(&c)
	mustEnd(&c, r)
	w.ticket, w.parkedAt = t, r.TimedAt
	return w, true
}

// mustEnd panics on a record that passed its checksum and still does not decode.
func mustEnd(c *codec.Coder, r kv.Record) {
	if err := c.End(); err != nil {
		panic(fmt.Sprintf("lock record %x of revision %d: %v", r.Value, r.Revision, err))
	}
}

// LockInfo is a named lock as clients see it.
type LockInfo struct {
	// Holder has a zero Token if the lock is free.
	Holder Holder
	// Waiters are the owners of those that wait, first to last.
	Waiters []string
}

// Inspect reads a named lock.
func Inspect(records kv.Reader, name string) LockInfo {
	h := decodeHead(records.Record(kv.Locks.Key(name)))
	info := LockInfo{Holder: h.holder}
	for t := h.first; t != (Ticket{}); {
		w, ok := decodeWaiter(t, records.Record(WaiterKey(name, t)))
		if ok && w.parkedAt == 0 {
			info.Waiters = append(info.Waiters, w.owner)
		}
		t = w.next
	}
	return info
}
