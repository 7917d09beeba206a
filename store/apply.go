package store

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// Apply applies the next update. It fails only once [Store.Err] is set.
func (s *Store) Apply(u *kv.Update) (kv.Outcome, error) {
	for !s.Prepare(u) {
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.err(); err != nil {
		return kv.Outcome{}, err
	}
	if u.Revision <= s.applied {
		panic(fmt.Sprintf("store: update %d comes after %d", u.Revision, s.applied))
	}
	outcome, now := kv.Outcome{Verdict: s.judge(u)}, s.Clock()
	s.refs = s.refs[:0]
	if outcome.Verdict == kv.Applied {
		outcome = s.carryOut(u, now)
	}
	s.dropPreparation()
	s.applied, s.rules = u.Revision, max(s.rules, u.Rules)
	s.remember(u, outcome, s.refs, now)
	clear(s.found)
	s.show(u)
	return outcome, s.err()
}

// judge gives u its verdict, and leaves what lies under the keys that it accesses in found.
func (s *state) judge(u *kv.Update) kv.Verdict {
	if u.Receipt.Exists() {
		if _, ok := s.receipt(u.Receipt.ID); ok {
			return kv.Duplicate
		}
	}
	s.found = s.found[:0]
	for i := range u.Accesses {
		a := &u.Accesses[i]
		r := s.record(a.Key)
		revision := r.Revision
		if s.sweptAt(a.Key, &r.Record) != never {
			revision = 0
		}
		if revision != a.Read {
			return kv.Void
		}
		s.found = append(s.found, r)
	}
	return kv.Applied
}

// carryOut gives an update that has just been judged its effects. If it stores large
// values, it leaves a ref for each of its accesses in refs.
func (s *state) carryOut(u *kv.Update, now kv.ServiceTime) (outcome kv.Outcome) {
	receipt := u.Receipt
	if s.preparation != nil {
		outcome = s.preparation.outcome
	}
	if outcome.Settled != nil {
		receipt.Answer, s.found = outcome.Answer, s.found[:0]
		for i := range outcome.Settled.Accesses {
			var r stored
			// What the settlement found absent can only lie behind a tombstone.
			if a := &outcome.Settled.Accesses[i]; a.Read != 0 || len(s.tombstones) > 0 {
				r = s.record(a.Key)
			}
			s.found = append(s.found, r)
		}
	}
	accesses := u.Effective(outcome).Accesses
	for i := range accesses {
		var written stored
		if a := &accesses[i]; a.Effect != kv.Keep {
			written = s.packer.pack(s, s.grain, a.Key, &a.Record)
			s.write(a.Key, &s.found[i], &written, u.Revision, now)
		}
		s.refs = append(s.refs, written.ref)
	}
	if !slices.ContainsFunc(s.refs, func(r ref) bool { return r.exists() }) {
		s.refs = s.refs[:0]
	}
	for _, k := range outcome.Swept {
		old := s.record(k)
		s.write(k, &old, new(stored), u.Revision, now)
	}
	if outcome.Unlisted > 0 {
		s.entomb(s.preparation)
	}
	if outcome.Settled == nil || command.Remembered(outcome.Answer) {
		s.keepReceipt(Receipt{receipt, u.Revision, outcome.SweptCount()}, now)
	}
	s.forget(u.Forget)
	s.compacted, s.erase = max(s.compacted, min(u.Floor, u.Revision)), max(s.erase, u.Erase)
	return outcome
}

// write replaces what lies under k, and keeps the sums and the past in step.
func (s *state) write(k kv.Key, old, written *stored, at kv.Revision, now kv.ServiceTime) {
	replaced := old
	if sweptAt := s.sweptAt(k, &old.Record); sweptAt != never {
		s.noteVersion(k, sweptAt, old) // The purge will not find it any more.
		replaced = new(stored)
	}
	s.count(k, replaced, -1)
	s.count(k, written, 1)
	s.meter(k, &replaced.Record, &written.Record, at)
	s.place(k, &old.Record, written, now)
	if k.Space() == kv.Data && (replaced.Exists() || written.Exists()) {
		s.noteVersion(k, at, replaced)
		s.displacedBytes += max(int(replaced.Size(k)), len(k))
	}
}

// place puts a record in the overlay, and keeps the indexes in step.
func (s *state) place(k kv.Key, old *kv.Record, r *stored, now kv.ServiceTime) {
	s.set(k, r.entry)
	if r.Exists() && len(s.tombstones) > 0 {
		s.gaps.fill(k)
	}
	if old.Owner() != r.Owner() {
		s.rebind(k, old.Owner(), r.Owner())
	}
	if old.TimedAt != r.TimedAt || old.TTL != r.TTL {
		s.retime(k, old, &r.Record, now)
	}
}

// A tally sums up a set of records.
type tally struct {
	// digest is the sum of their checksums.
	digest kv.Digest
	// keys counts users' keys, and bytes is what the quota counts.
	keys, bytes int64
}

// count adds a record to the set if sign is 1, and takes it away if sign is -1.
func (t *tally) count(k kv.Key, r *stored, sign int64) {
	t.digest += kv.Digest(sign) * r.sum()
	t.bytes += sign * r.Size(k)
	if r.Exists() && k.Space() == kv.Data {
		t.keys += sign
	}
}

func (t *tally) subtract(part tally) {
	t.digest, t.keys, t.bytes = t.digest-part.digest, t.keys-part.keys, t.bytes-part.bytes
}

// ownerPrefix returns what comes before each of o's keys in the index of owners. After
// a lock's name and the separator, a sole holder's keys follow at once, as in format 1.
func ownerPrefix(o kv.Owner) kv.Key {
	prefix := []byte(o.Lock + kv.Separator)
	if o.Token != 0 || o.Lease != 0 {
		prefix = binary.BigEndian.AppendUint64(append(prefix, 0), uint64(o.Token))
		prefix = binary.BigEndian.AppendUint64(prefix, uint64(o.Lease))
	}
	return ownerSpace.Key(string(prefix))
}

func (s *state) rebind(k kv.Key, from, to kv.Owner) {
	if from.Exists() {
		s.set(ownerPrefix(from)+k, nil)
	}
	if to.Exists() {
		index := ownerPrefix(to) + k
		s.set(index, blankEntry(0).seal(index))
	}
}
