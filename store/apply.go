package store

import (
	"fmt"

	"github.com/latchkey-kv/latchkey/internal/codec"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// Apply applies the next update. It fails only once [Store.Err] is set.
func (s *Store) Apply(u *kv.Update) (kv.Outcome, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.err(); err != nil {
		return kv.Outcome{}, err
	}
	if u.Revision <= s.applied {
		panic(fmt.Sprintf("store: update %d comes after %d", u.Revision, s.applied))
	}
	now := s.Clock()
	outcome := kv.Outcome{Verdict: s.judge(u)}
	if outcome.Verdict == kv.Applied {
		for i := range u.Accesses {
			if a := &u.Accesses[i]; a.Effect != kv.Keep {
				s.write(a.Key, &s.found[i], &a.Record, now)
			}
		}
		outcome.Swept = s.sweep(u.Sweep, now)
		s.keepReceipt(u, len(outcome.Swept), now)
		s.forget(u.Forget)
	}
	s.applied = u.Revision
	s.remember(u, outcome)
	clear(s.found)
	return outcome, s.err()
}

// judge gives u its verdict, and leaves the records that it accesses in found.
func (s *state) judge(u *kv.Update) kv.Verdict {
	if u.Receipt.Exists() {
		if _, ok := s.receipt(u.Receipt.ID); ok {
			return kv.Duplicate
		}
	}
	s.found = s.found[:0]
	for i := range u.Accesses {
		r, _ := s.record(u.Accesses[i].Key)
		if r.Revision != u.Accesses[i].Read {
			return kv.Void
		}
		s.found = append(s.found, r)
	}
	return kv.Applied
}

// write replaces k's old record, and keeps the indexes and the sums in step.
func (s *state) write(k kv.Key, old *stored, r *kv.Record, now kv.ServiceTime) {
	e := recordEntry(k, r)
	if e != nil {
		s.digest += kv.Digest(e.sum())
	}
	s.set(k, e)
	s.digest -= old.sum
	s.count(k, &old.Record, -1)
	s.count(k, r, 1)
	if old.Lock != r.Lock {
		s.rebind(k, old.Lock, r.Lock)
	}
	if old.TimedAt != r.TimedAt || old.TTL != r.TTL {
		s.retime(k, &old.Record, r, now)
	}
}

func recordEntry(k kv.Key, r *kv.Record) entry {
	if !r.Exists() {
		return nil
	}
	c := codec.Encoder(blankEntry(16 + len(r.Lock) + len(r.Value)))
	r.Code(&c)
	return entry(c.Buffer()).seal(k)
}

func (s *state) count(k kv.Key, r *kv.Record, sign int64) {
	s.bytes += sign * r.Size(k)
	if r.Exists() && k.Space() == kv.Data {
		s.keys += sign
	}
}

func boundPrefix(lock string) kv.Key { return boundSpace.Key(lock + kv.Separator) }

func (s *state) rebind(k kv.Key, from, to string) {
	if from != "" {
		s.set(boundPrefix(from)+k, nil)
	}
	if to != "" {
		index := boundPrefix(to) + k
		s.set(index, blankEntry(0).seal(index))
	}
}

// sweep removes the keys that an update's Sweep stands for, and returns them.
func (s *state) sweep(target kv.Key, now kv.ServiceTime) (swept []kv.Key) {
	if target == "" {
		return nil
	}
	var found []stored
	if target.Space() == kv.Data {
		for k, e := range s.scan(target, "") {
			swept, found = append(swept, k), append(found, s.decode(k, e))
		}
	} else {
		prefix := boundPrefix(target.Name())
		for index := range s.scan(prefix, "") {
			k := index[len(prefix):]
			r, _ := s.record(k)
			swept, found = append(swept, k), append(found, r)
		}
	}
	for i, k := range swept {
		s.write(k, &found[i], new(kv.Record), now)
	}
	return swept
}
