package httpapi

import (
	"fmt"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/service"
)

const (
	defaultLimit = 1000
	// pageBytes ends a page, after the item that reaches it.
	pageBytes = 4 << 20
	// maxSpareBytes bounds the room that is made in a page beyond what append would make.
	maxSpareBytes = 256 << 10
)

func (r *Request) parseRead(read *service.Read, q *query, c conditions) {
	*read = service.Read{
		Name: r.Name, Locks: r.Kind == GetLock || r.Kind == ListLocks,
		Consistency: q.consistency(), Match: c.match, NoneMatch: c.noneMatch,
	}
	if q.has(pRevision) {
		at := q.moment(pRevision)
		read.At, read.Time = &at.Revision, at.Time
	}
	if r.Kind != Get {
		read.Into = &listing{buffer: r.Scratch, values: q.flag(pValues, true)}
	}
	if r.Kind == List || r.Kind == ListLocks {
		read.Name = q.values[pPrefix]
		read.Page = &service.Page{
			After: q.values[pAfter], Limit: q.limit(defaultLimit, math.MaxInt), MaxBytes: pageBytes,
			Separator: q.values[pSeparator], Heads: r.Kind == List && !q.flag(pValues, true),
		}
	}
}

// A listing is the JSON of a page, or of one lock, as far as it has been read.
type listing struct {
	buffer
	values, paged bool
	// folders and binaryFolders are the elements of two further lists, each behind a comma.
	folders, binaryFolders buffer
}

// Begin implements service.Sink.
func (l *listing) Begin(r kv.Revision) {
	l.buffer, l.paged = l.revision(`{"revision":`, r).raw(`,"items":[`), true
}

// Add implements service.Sink.
func (l *listing) Add(item service.Item) int {
	switch {
	case item.Folder && utf8.ValidString(item.Name):
		l.folders = l.folders.text(",", item.Name)
	case item.Folder:
		l.binaryFolders = l.binaryFolders.base64(",", []byte(item.Name))
	case !l.paged:
		l.buffer = l.lock(&item)
	case len(item.Lock.Holders) > 0:
		l.buffer = l.element().lock(&item)
	default:
		if cap(l.buffer)-len(l.buffer) < 2*len(item.Record.Value) { // append would copy a long page five times over.
			l.buffer = slices.Grow(l.buffer, min(len(l.buffer), maxSpareBytes))
		}
		l.buffer = l.element().item(item.Name, &item.Record, l.values)
		if item.Record.TTL > 0 {
			l.buffer = l.seconds(`,"ttl_left":`, item.Left)
		}
		l.buffer = l.raw("}")
	}
	return len(l.buffer) + 2*(len(l.folders)+len(l.binaryFolders)) // They are copied at the end.
}

// end returns the whole JSON of a page.
func (l *listing) end(o *service.Outcome) buffer {
	b := l.raw("]")
	if o.Read.Page.Separator != "" {
		b = b.list(`,"folders":`, l.folders)
	}
	if l.binaryFolders != nil {
		b = b.list(`,"folders_base64":`, l.binaryFolders)
	}
	return b.flag(`,"more":`, o.More).raw("}\n")
}

// item leaves its object open.
func (b buffer) item(key string, r *kv.Record, withValue bool) buffer {
	b = b.raw("{").key(key)
	if withValue {
		b = b.value(r.Value)
	} else {
		b = b.count(`,"size":`, r.ValueBytes())
	}
	b = b.revision(`,"revision":`, r.Revision).revision(`,"created":`, r.Created).count(`,"version":`, int(r.Version))
	if r.Lock != "" {
		b = b.text(`,"lock":`, r.Lock)
	}
	if r.Lease != 0 {
		b = fmt.Appendf(b, `,"lease":"%016x"`, int64(r.Lease)) // As etcdctl prints it.
	}
	if r.TTL > 0 {
		b = b.seconds(`,"ttl":`, r.TTL)
	}
	return b
}

func (b buffer) lock(item *service.Item) buffer {
	info := &item.Lock
	holder := func(b buffer, i int) buffer {
		return b.holder(info.Holders[i].Holder).seconds(`,"ttl_left":`, item.HoldersLeft[i]).raw("}")
	}
	b = holder(b.text(`{"name":`, item.Name).raw(`,"holder":`), 0).raw(`,"holders":[`)
	for i := range info.Holders {
		b = holder(b.element(), i)
	}
	b = b.raw("]")
	if info.Shared {
		b = b.raw(`,"mode":"shared"`)
	} else if info.Limit > 0 {
		b = b.count(`,"limit":`, info.Limit)
	}
	b = b.raw(`,"waiters":[`)
	for _, owner := range info.Waiters {
		b = b.element().text(`{"owner":`, owner).raw("}")
	}
	return b.raw("]}")
}

// holder leaves its object open.
func (b buffer) holder(h command.Holder) buffer {
	return b.text(`{"owner":`, h.Owner).revision(`,"token":`, h.Token).seconds(`,"ttl":`, h.TTL)
}
