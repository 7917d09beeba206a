package service

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/replica"
	"github.com/latchkey-kv/latchkey/internal/service/auth"
	"github.com/latchkey-kv/latchkey/internal/service/budget"
	"github.com/latchkey-kv/latchkey/store"
)

// scope returns what r must wait for.
func (r *Read) scope() replica.Scope {
	// A revision that a client has seen on another node may be that of any key.
	if r.Page != nil || r.History != nil || r.Lease != 0 || r.At != nil {
		return replica.Everything
	}
	return replica.Named(r.Name)
}

func (r *Read) revision() kv.Revision {
	if r.At == nil {
		return kv.Present
	}
	return *r.At
}

func (r *Read) space() kv.Space {
	switch {
	case r.Locks:
		return kv.Locks
	case r.Page != nil && r.Page.Leases:
		return kv.Leases
	}
	return kv.Data
}

// span returns the keys of a list or a history.
func (r *Read) span() kv.Span {
	k := r.space().Key(r.Name)
	if r.History != nil && !r.History.Prefix {
		return k.Only()
	}
	return k.AsPrefix()
}

// read fills in the outcome of a read that has waited for its scope.
func (s *Service) read(client context.Context, caller auth.Caller, o *Outcome, memory *budget.Loan) {
	if o.Problem = s.resolve(&o.Read); o.Problem != nil {
		return
	}
	var err error
	switch {
	case o.Read.Page != nil:
		err = s.list(client, caller, o, memory)
	case o.Read.History != nil:
		err = s.history(client, caller, o, memory)
	case o.Read.Lease != 0:
		err = s.getLease(client, caller, o, memory)
	case o.Read.Locks:
		err = s.getLock(caller, o, memory)
	default:
		err = s.get(o, memory)
	}
	o.Problem = cmp.Or(ProblemOf(err), o.Problem)
	if errors.Is(err, store.ErrHistoryGone) {
		o.Problem = s.outOfHistory(o.Read.revision())
	}
	if err != nil || o.Problem != nil && o.Problem.Code == Overloaded {
		o.Revision = 0
	} else {
		o.Decided = true
	}
}

func (s *Service) get(o *Outcome, memory *budget.Loan) (err error) {
	r := &o.Read
	o.Revision, err = s.node.Store().ReadAt(r.revision(), func(records kv.Content) {
		record, borrowed := records.Borrow(kv.Data.Key(r.Name))
		switch {
		case !record.Exists():
			o.Problem = NotFound.Because("the key %.64q does not exist", r.Name)
		case r.Match != nil && !r.Match.Has(record.Revision):
			o.Problem = conditionFailed(r.Name, record.Revision)
		case r.NoneMatch != nil && r.NoneMatch.Has(record.Revision):
			o.Unchanged, o.Record.Revision = true, record.Revision
		case !memory.Hold(len(record.Value)):
			o.Problem = NoRoom(memory)
		case borrowed:
			record.Value = bytes.Clone(record.Value)
			fallthrough
		default:
			o.Record = record
		}
	})
	return err
}

func (s *Service) getLock(caller auth.Caller, o *Outcome, memory *budget.Loan) (err error) {
	defer s.limits.Scans.Turn(caller.Name).Repay()
	item, now := Item{Name: o.Read.Name}, s.node.Store().Clock()
	o.Revision, err = s.node.Store().Read(func(records kv.Content) { item.inspect(records, now) })
	if len(item.Lock.Holders) == 0 {
		o.Problem = NotFound.Because("nobody holds the lock %.64q", item.Name)
	} else if !memory.Hold(o.Read.Into.Add(item)) {
		o.Problem = NoRoom(memory)
	}
	return err
}

// inspect makes the item the lock of its name.
func (item *Item) inspect(records kv.Content, now kv.ServiceTime) {
	item.Lock = command.Inspect(records, item.Name)
	for _, h := range item.Lock.Holders {
		item.HoldersLeft = append(item.HoldersLeft, timeLeft(records, h.Timer, h.TTL, now))
	}
}

// getLease reads a lease's record, and gives its keys to the sink if there is one.
func (s *Service) getLease(client context.Context, caller auth.Caller, o *Outcome, memory *budget.Loan) error {
	cut, err := s.scan(client, caller)
	if err != nil {
		return err
	}
	defer cut.Close()
	id := o.Read.Lease
	o.Revision = cut.Revision()
	return cut.ReadAt(kv.Present, func(records kv.Content) {
		o.Record = records.Record(id.Key())
		o.Left = timeLeft(records, id.Key(), o.Record.TTL, s.node.Store().Clock())
		if !o.Record.Exists() {
			o.Problem = noLease()
		}
		if o.Read.Into == nil {
			return
		}
		if !reachesLease(caller, auth.Read, id, records) {
			o.Problem = leaseBeyond()
			return
		}
		for k, r := range records.Covered(kv.Owner{Lease: id}.Sweep()) {
			if !memory.Hold(o.Read.Into.Add(Item{Name: k.Name(), Record: r})) {
				o.Problem = NoRoom(memory)
				return
			}
		}
	})
}

func timeLeft(records kv.Content, k kv.Key, ttl time.Duration, now kv.ServiceTime) time.Duration {
	if ttl == 0 {
		return 0
	}
	ends, running := records.Ends(k)
	if !running {
		return 0
	}
	return min(max(time.Duration(ends-now), 0), ttl).Truncate(time.Millisecond)
}
