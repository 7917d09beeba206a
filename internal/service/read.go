package service

import (
	"bytes"
	"cmp"
	"time"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/replica"
)

// maxScans is how many lists and locks are read at once. The rest wait their turn,
// which depends on no client. An item is charged once its size is known, so this
// also bounds the items that are not yet charged.
const maxScans = 4

// scope returns what r must wait for.
func (r *Read) scope() replica.Scope {
	if r.Page != nil {
		return replica.Everything
	}
	return replica.Named(r.Name)
}

// read fills in the outcome of a read that has waited for its scope.
func (s *Service) read(o *Outcome, memory *Loan) {
	var err error
	switch {
	case o.Read.Page != nil:
		err = s.list(o, memory)
	case o.Read.Locks:
		err = s.getLock(o, memory)
	default:
		err = s.get(o, memory)
	}
	o.Problem = cmp.Or(ProblemOf(err), o.Problem)
	if err != nil || o.Problem != nil && o.Problem.Code == Overloaded {
		o.Revision = 0
	} else {
		o.Decided = true
	}
}

func (s *Service) get(o *Outcome, memory *Loan) (err error) {
	r := &o.Read
	o.Revision, err = s.node.Store().Read(func(records kv.Scanner) {
		record, borrowed := records.(kv.Lender).Borrow(kv.Data.Key(r.Name))
		switch {
		case !record.Exists():
			o.Problem = NotFound.Because("the key %.64q does not exist", r.Name)
		case r.Match != nil && !r.Match.Has(record.Revision):
			o.Problem = conditionFailed(r.Name, record.Revision)
		case r.NoneMatch != nil && r.NoneMatch.Has(record.Revision):
			o.Unchanged, o.Record.Revision = true, record.Revision
		case !memory.Hold(len(record.Value)):
			o.Problem = memory.Refusal()
		case borrowed:
			record.Value = bytes.Clone(record.Value)
			fallthrough
		default:
			o.Record = record
		}
	})
	return err
}

func (s *Service) getLock(o *Outcome, memory *Loan) (err error) {
	defer s.scans.enter().leave()
	item, now := Item{Name: o.Read.Name}, s.node.Store().Clock()
	o.Revision, err = s.node.Store().Read(func(records kv.Scanner) {
		item.Lock = command.Inspect(records, item.Name)
		item.Left = timeLeft(records, kv.Locks.Key(item.Name), item.Lock.Holder.TTL, now)
	})
	if item.Lock.Holder.Token == 0 {
		o.Problem = NotFound.Because("nobody holds the lock %.64q", item.Name)
	} else if !memory.Hold(o.Read.Into.Add(item)) {
		o.Problem = memory.Refusal()
	}
	return err
}

// list reads from a cut, so that a long page holds up no update.
func (s *Service) list(o *Outcome, memory *Loan) error {
	defer s.scans.enter().leave()
	cut, err := s.node.Store().Cut()
	if err != nil {
		return err
	}
	defer cut.Close()
	r, space := &o.Read, kv.Data
	if r.Locks {
		space = kv.Locks
	}
	o.Revision = cut.Revision()
	r.Into.Begin(o.Revision)
	now, items, answerBytes := s.node.Store().Clock(), 0, 0
	return cut.Read(func(records kv.Scanner) {
		records.Scan(space.Key(r.Name), space.Key(r.Page.After), func(k kv.Key, record kv.Record) bool {
			item := Item{Name: k.Name(), Record: record}
			if r.Locks {
				item.Lock = command.Inspect(records, item.Name)
				if item.Lock.Holder.Token == 0 {
					return true // A free lock has a record for as long as absent waiters keep their places.
				}
			}
			o.More = items >= r.Page.Limit || answerBytes >= r.Page.MaxBytes
			if o.More {
				return false
			}
			item.Left = timeLeft(records, k, record.TTL, now)
			items, answerBytes = items+1, r.Into.Add(item)
			if !memory.Hold(answerBytes) {
				o.Problem = memory.Refusal()
			}
			return o.Problem == nil
		})
	})
}

func timeLeft(records kv.Scanner, k kv.Key, ttl time.Duration, now kv.ServiceTime) time.Duration {
	if ttl == 0 {
		return 0
	}
	ends, _ := records.Ends(k)
	return min(max(time.Duration(ends-now), 0), ttl).Truncate(time.Millisecond)
}
