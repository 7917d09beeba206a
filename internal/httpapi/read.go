package httpapi

import (
	"math"
	"time"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/service"
)

const (
	defaultLimit = 1000
	// pageBytes ends a page, after the item that reaches it.
	pageBytes = 4 << 20
)

func (r *Request) parseRead(read *service.Read, q *query, c conditions) {
	*read = service.Read{
		Name: r.Name, Locks: r.Kind == GetLock || r.Kind == ListLocks,
		Consistency: q.consistency(), Match: c.match, NoneMatch: c.noneMatch,
	}
	if r.Kind != Get {
		read.Into = &listing{buffer: r.Scratch, values: q.flag(pValues, true)}
	}
	if r.Kind == List || r.Kind == ListLocks {
		read.Name = q.values[pPrefix]
		read.Page = &service.Page{After: q.values[pAfter], Limit: q.limit(defaultLimit, math.MaxInt), MaxBytes: pageBytes}
	}
}

// A listing is the JSON of a page, or of one lock, as far as it has been read.
type listing struct {
	buffer
	values, paged bool
}

// Begin implements service.Sink.
func (l *listing) Begin(r kv.Revision) {
	l.buffer, l.paged = l.revision(`{"revision":`, r).raw(`,"items":[`), true
}

// Add implements service.Sink.
func (l *listing) Add(item service.Item) int {
	if l.paged {
		l.buffer = l.element()
	}
	if item.Lock.Holder.Token != 0 {
		l.buffer = l.lock(item.Name, item.Lock, item.Left)
	} else {
		l.buffer = l.item(item.Name, item.Record, item.Left, l.values)
	}
	return len(l.buffer)
}

func (b buffer) item(key string, r kv.Record, left time.Duration, withValue bool) buffer {
	b = b.text(`{"key":`, key)
	if withValue {
		b = b.value(r.Value)
	} else {
		b = b.count(`,"size":`, len(r.Value))
	}
	b = b.revision(`,"revision":`, r.Revision)
	if r.TTL > 0 {
		b = b.seconds(`,"ttl":`, r.TTL).seconds(`,"ttl_left":`, left)
	}
	if r.Lock != "" {
		b = b.text(`,"lock":`, r.Lock)
	}
	return b.raw("}")
}

func (b buffer) lock(name string, info command.LockInfo, left time.Duration) buffer {
	b = b.text(`{"name":`, name).holder(info.Holder).seconds(`,"ttl_left":`, left).raw(`},"waiters":[`)
	for _, owner := range info.Waiters {
		b = b.element().text(`{"owner":`, owner).raw("}")
	}
	return b.raw("]}")
}

// holder leaves its object open.
func (b buffer) holder(h command.Holder) buffer {
	return b.text(`,"holder":{"owner":`, h.Owner).revision(`,"token":`, h.Token).seconds(`,"ttl":`, h.TTL)
}
