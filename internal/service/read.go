package service

import (
	"cmp"
	"time"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/replica"
)

// maxScans is how many lists are read at once. The rest wait their turn, which
// depends on no client.
const maxScans = 4

// scope returns what r must wait for.
func (r *Read) scope() replica.Scope {
	if r.Page != nil {
		return replica.Everything
	}
	return replica.Named(r.Name)
}

// read fills in the outcome of a read that has waited for its scope.
func (s *Service) read(o *Outcome) {
	var err error
	switch {
	case o.Read.Page != nil:
		err = s.list(o)
	case o.Read.Locks:
		err = s.getLock(o)
	default:
		err = s.get(o)
	}
	o.Problem, o.Decided = cmp.Or(ProblemOf(err), o.Problem), err == nil
}

func (s *Service) get(o *Outcome) (err error) {
	r := &o.Read
	o.Record, o.Revision, err = s.node.Store().Get(kv.Data.Key(r.Name))
	switch {
	case !o.Record.Exists():
		o.Problem = NotFound.Because("the key %.64q does not exist", r.Name)
	case r.Match != nil && !r.Match.Has(o.Record.Revision):
		o.Problem = conditionFailed(r.Name, o.Record.Revision)
	case r.NoneMatch != nil && r.NoneMatch.Has(o.Record.Revision):
		o.Unchanged, o.Record.Value = true, nil
	}
	return err
}

func (s *Service) getLock(o *Outcome) (err error) {
	item, now := Item{Name: o.Read.Name}, s.node.Store().Clock()
	o.Revision, err = s.node.Store().Read(func(records kv.Scanner) {
		item.Lock = command.Inspect(records, item.Name)
		item.Left = timeLeft(records, kv.Locks.Key(item.Name), item.Lock.Holder.TTL, now)
	})
	if item.Lock.Holder.Token == 0 {
		o.Problem = NotFound.Because("nobody holds the lock %.64q", item.Name)
	} else {
		o.Read.Into.Add(item)
	}
	return err
}

// list reads from a cut, so that a long page holds up no update.
func (s *Service) list(o *Outcome) error {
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
			if !o.More {
				item.Left = timeLeft(records, k, record.TTL, now)
				items, answerBytes = items+1, r.Into.Add(item)
			}
			return !o.More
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
