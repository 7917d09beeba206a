package command

import (
	"fmt"
	"slices"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

// A draft is an update in the making. It notes the revision of each record that
// a command reads, and shows the command its own writes.
type draft struct {
	Env
	// ranges is Records again, in a draft that is settled as its update is applied.
	ranges Settling
	// cut is Records once more, in a draft that is only evaluated for a reading.
	cut     Source
	reading Reading
	// rehearsal is set while it is unknown whether the draft will be refused, and so
	// whether the keys that it deletes are worth counting.
	rehearsal bool
	fence     Fence
	caller    caller
	update    kv.Update
	// found holds what each of update.Accesses found in the store.
	found  []kv.Record
	effort effort
	// index finds a key among the accesses once they are too many to scan.
	index map[kv.Key]int
	// written counts the accesses that come first, in the order of their writes. Watchers see that order.
	written int

	writes      bool
	growthBytes int64
	// answerBytes is what the keys and values in the answer take, or may come to take.
	answerBytes int
	// metered is set by the commands that the quota may refuse.
	metered bool

	// Most writes touch one key. They need no allocation beyond the draft.
	oneAccess [1]kv.Access
	oneFound  [1]kv.Record
}

const maxScannedAccesses = 16

func newDraft(env Env, w *Write) *draft {
	d := &draft{Env: env, fence: w.Fence, caller: caller{w.Author, w.Grants}}
	d.update = kv.Update{Epoch: env.Epoch, Revision: env.Revision, Rules: env.Rules, Accesses: d.oneAccess[:0]}
	d.found = d.oneFound[:0]
	return d
}

// newSettlement returns the draft in which every node decides the deferred part of u.
func newSettlement(u *kv.Update, records Settling, meters Meters, w *Write, rehearsal bool) *draft {
	d := newDraft(Env{Records: records, Meters: meters, Epoch: u.Epoch, Revision: u.Revision, Rules: u.Rules}, w)
	d.ranges, d.rehearsal, d.effort = records, rehearsal, effort{old: u.Rules == kv.OldRules}
	return d
}

// expect makes room for so many accesses in a new draft.
func (d *draft) expect(accesses int) {
	d.update.Accesses, d.found = slices.Grow(d.update.Accesses, accesses), slices.Grow(d.found, accesses)
	if accesses > maxScannedAccesses {
		d.index = make(map[kv.Key]int, accesses)
	}
}

// adopt takes over what the origin has decided.
func (d *draft) adopt(accesses []kv.Access) {
	for _, a := range accesses {
		i := d.access(a.Key)
		d.update.Accesses[i] = a
	}
}

// get returns k's record, and makes the update depend on its revision. That of a user's
// key may omit its value, which few commands need.
func (d *draft) get(k kv.Key) kv.Record { return d.current(d.access(k)) }

// lookUp returns the stored record for get.
func (d *draft) lookUp(k kv.Key) kv.Record {
	if k.Space() == kv.Data {
		return d.Records.Head(k)
	}
	return d.Records.Record(k)
}

// whole returns a record of k with its value. Only a stored one can have omitted it.
func (d *draft) whole(k kv.Key, r kv.Record) kv.Record {
	if r.Omitted > 0 {
		return d.Records.Record(k)
	}
	return r
}

// before is get without the draft's own effects.
func (d *draft) before(k kv.Key) kv.Record {
	i := d.access(k)
	return d.found[i]
}

// answers adds to the size of the answer, and reports whether that is within its limit.
func (d *draft) answers(bytes int) bool {
	d.answerBytes += bytes
	return d.answerBytes <= MaxTxnBytes
}

// overloaded reports whether the draft has cost more than an update may.
func (d *draft) overloaded() bool { return d.effort.excess() != Accepted }

// peek returns k's record without making the update depend on it. That is safe
// only if whatever changes k also changes a record that the caller got with get.
func (d *draft) peek(k kv.Key) kv.Record {
	if i, ok := d.find(k); ok {
		return d.current(i)
	}
	return d.Records.Record(k)
}

func (d *draft) put(k kv.Key, r kv.Record) {
	r.Revision, r.Created, r.Version = d.Revision, d.Revision, 1
	if old := d.get(k); old.Exists() && k.Space() == kv.Data {
		r.Created, r.Version = old.Created, old.Version+1
	}
	d.set(k, r)
}

func (d *draft) delete(k kv.Key) { d.set(k, kv.Record{}) }

func (d *draft) set(k kv.Key, r kv.Record) {
	if r.Omitted > 0 {
		panic(fmt.Sprintf("command: %q would be stored without its value", k))
	}
	i := d.markWritten(d.access(k))
	old, a := d.current(i), &d.update.Accesses[i]
	d.writes = d.writes || old.Exists() || r.Exists()
	d.growthBytes += r.Size(k) - old.Size(k)
	a.Record = r
	d.effort.write(&r)
	switch {
	case r.Exists():
		a.Effect = kv.Put
	case d.found[i].Exists():
		a.Effect = kv.Delete
	default:
		a.Effect = kv.Keep
	}
}

// markWritten moves an access behind those that were written before it, and returns its place.
func (d *draft) markWritten(i int) int {
	if i < d.written {
		return i
	}
	to, all := d.written, d.update.Accesses
	all[i], all[to], d.found[i], d.found[to] = all[to], all[i], d.found[to], d.found[i]
	if d.index != nil {
		d.index[all[i].Key], d.index[all[to].Key] = i, to
	}
	d.written++
	return to
}

func (d *draft) sweep(s kv.Sweep) { d.update.Sweeps, d.writes = append(d.update.Sweeps, s), true }

// rollBack drops the effects so far, and keeps the reads.
func (d *draft) rollBack() {
	for i := range d.update.Accesses {
		d.update.Accesses[i].Effect, d.update.Accesses[i].Record = kv.Keep, kv.Record{}
	}
	d.update.Sweeps, d.writes, d.growthBytes, d.answerBytes = nil, false, 0, 0
}

// dropFound lets go of the old records once the command has decided. The update
// points into the draft, and would keep their values in memory while it waits.
func (d *draft) dropFound() {
	clear(d.found)
	clear(d.oneFound[:])
}

func (d *draft) current(i int) kv.Record {
	if a := &d.update.Accesses[i]; a.Effect != kv.Keep {
		return a.Record
	}
	return d.found[i]
}

// access returns the place of k among the accesses, adding it if it is new.
func (d *draft) access(k kv.Key) int {
	if i, ok := d.find(k); ok {
		return i
	}
	r := d.lookUp(k)
	a := kv.Access{Key: k, Read: r.Revision}
	if r.Exists() && d.update.Sweeps.Cover(k, &r) {
		a.Effect = kv.Delete
	}
	d.update.Accesses = append(d.update.Accesses, a)
	d.found = append(d.found, r)
	if k.Space() == kv.Data {
		d.effort.name(&r)
	}
	if len(d.found) > maxScannedAccesses {
		if d.index == nil {
			d.index = make(map[kv.Key]int)
		}
		d.index[k] = len(d.found) - 1
	}
	return len(d.found) - 1
}

func (d *draft) find(k kv.Key) (int, bool) {
	for i := range min(len(d.found), maxScannedAccesses) {
		if d.update.Accesses[i].Key == k {
			return i, true
		}
	}
	i, ok := d.index[k]
	return i, ok
}
