package operation

import (
	"net/http"
	"strconv"
	"time"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/store"
)

const (
	defaultLimit = 1000
	// pageBytes ends a page, after the item that reaches it.
	pageBytes = 4 << 20
)

// A page is the part of a list that one request reads.
type page struct {
	after  string
	limit  int
	values bool
}

func (op *Operation) parseRead(q *query) {
	op.Consistency = q.consistency()
	switch op.Kind {
	case Get:
		q.fail(checkName("key", op.Name))
	case GetLock:
		q.fail(checkName("lock's name", op.Name))
	default:
		op.Name = q.name(pPrefix)
		op.page = page{after: q.name(pAfter), limit: defaultLimit, values: q.flag(pValues, true)}
		if q.has(pLimit) {
			var err error
			if op.page.limit, err = strconv.Atoi(q.values[pLimit]); err != nil || op.page.limit < 1 {
				q.malformed(pLimit, "a whole number from 1 up")
			}
		}
	}
}

// Read answers a read, appending any JSON to scratch. The caller has waited until
// the store may be read for op's Scope and Consistency.
func (op *Operation) Read(s *store.Store, scratch []byte) Result {
	var result Result
	var err error
	switch op.Kind {
	case Get:
		result, err = op.get(s, scratch)
	case GetLock:
		result, err = op.getLock(s, scratch)
	default:
		result, err = op.list(s, scratch)
	}
	if err != nil {
		return ProblemOf(err).Result(scratch)
	}
	return result
}

func (op *Operation) get(s *store.Store, scratch []byte) (Result, error) {
	record, revision, err := s.Get(kv.Data.Key(op.Name))
	result := Result{Status: http.StatusOK, ETag: record.Revision, Body: record.Value, Raw: true}
	switch {
	case !record.Exists():
		result = NotFound.Because("the key %.64q does not exist", op.Name).Result(scratch)
	case op.match != nil && !op.match.Has(record.Revision):
		result = conditionFailed(op.Name, record.Revision).Result(scratch)
	case op.noneMatch != nil && op.noneMatch.Has(record.Revision):
		result.Status, result.Body = http.StatusNotModified, nil
	}
	return result.at(revision), err
}

func (op *Operation) getLock(s *store.Store, scratch []byte) (Result, error) {
	now, b, held := s.Clock(), buffer(scratch), false
	revision, err := s.Read(func(records kv.Scanner) {
		info := command.Inspect(records, op.Name)
		if held = info.Holder.Token != 0; held {
			b = b.lock(op.Name, info, timeLeft(records, kv.Locks.Key(op.Name), info.Holder.TTL, now))
		}
	})
	if !held {
		return NotFound.Because("nobody holds the lock %.64q", op.Name).Result(scratch).at(revision), err
	}
	return Result{Status: http.StatusOK, Body: b.raw("\n")}.at(revision), err
}

// list reads from a cut, so that a long page holds up no update.
func (op *Operation) list(s *store.Store, scratch []byte) (Result, error) {
	cut, err := s.Cut()
	if err != nil {
		return Result{}, err
	}
	defer cut.Close()
	space := kv.Data
	if op.Kind == ListLocks {
		space = kv.Locks
	}
	b := buffer(scratch).revision(`{"revision":`, cut.Revision()).raw(`,"items":[`)
	now, items, more := s.Clock(), 0, false
	err = cut.Read(func(records kv.Scanner) {
		records.Scan(space.Key(op.Name), space.Key(op.page.after), func(k kv.Key, r kv.Record) bool {
			var info command.LockInfo
			if space == kv.Locks {
				// A free lock has a record for as long as absent waiters keep their places.
				if info = command.Inspect(records, k.Name()); info.Holder.Token == 0 {
					return true
				}
			}
			if more = items == op.page.limit || len(b) >= pageBytes; more {
				return false
			}
			if left := timeLeft(records, k, r.TTL, now); space == kv.Locks {
				b = b.element().lock(k.Name(), info, left)
			} else {
				b = b.element().item(k.Name(), r, left, op.page.values)
			}
			items++
			return true
		})
	})
	return Result{Status: http.StatusOK, Body: b.flag(`],"more":`, more).raw("}\n")}.at(cut.Revision()), err
}

// timeLeft is for people to read: it is this node's timer, which is no promise.
func timeLeft(records kv.Scanner, k kv.Key, ttl time.Duration, now kv.ServiceTime) time.Duration {
	if ttl == 0 {
		return 0
	}
	ends, _ := records.Ends(k)
	return min(max(time.Duration(ends-now), 0), ttl).Truncate(time.Millisecond)
}

func (b buffer) item(key string, r kv.Record, left time.Duration, withValue bool) buffer {
	if b = b.text(`{"key":`, key); withValue {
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
