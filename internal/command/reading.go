package command

import (
	"iter"
	"slices"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

// A transaction's ranges never travel. The event loop decides it without them, and the one node
// that answers it evaluates the whole of it again, on a cut of the records as it found them. So a
// range holds up no update, and may be of any size. A transaction that cannot write is only evaluated.

// A Reading is the host of a transaction that is evaluated on a cut.
type Reading interface {
	Sink
	// Begin comes before the range of an operation.
	Begin(OpKind)
	// ReadAt shows read a past revision, and reports whether it could.
	ReadAt(at kv.Revision, read func(kv.Content)) bool
	// Over reports whether the answer is no longer wanted.
	Over() bool
}

// Evaluate returns what t answers if it finds these records, and its effects get the given revision.
// It has no effects, and takes every lease to be running, since only keys have a past.
func (t *Txn) Evaluate(records kv.Content, revision kv.Revision, r Reading) Answer {
	d := newDraft(Env{Records: records, Revision: revision, Rules: kv.NewRules}, new(Write))
	d.ranges, d.cut, d.reading, d.effort.reading = records, records, r, r
	return t.answer(d)
}

// WithoutRanges returns t as the event loop takes it. An Abort stands for each range that cannot be read.
func (t *Txn) WithoutRanges(readable func(*Range) bool) *Txn {
	without := func(ops []Op) (kept []Op) {
		for _, op := range ops {
			switch {
			case op.Kind == Nest:
				op.Txn = op.Txn.WithoutRanges(readable)
			case op.Kind != Select:
				op.Range = nil
			case readable(op.Range):
				continue
			default:
				op.Kind = Abort
			}
			kept = append(kept, op)
		}
		return kept
	}
	return &Txn{If: t.If, Then: without(t.Then), Else: without(t.Else)}
}

// Changes reports whether t has changed a key, given what it has answered.
func (t *Txn) Changes(succeeded bool, results []Result) bool {
	for i, op := range t.Branch(succeeded) {
		if r := &results[i]; op.Kind == Put || op.Kind == Add || op.Kind == Delete && r.Existed || op.Kind == Nest && op.Txn.Changes(r.Succeeded, r.Results) {
			return true
		}
	}
	return false
}

// read reads a range in a draft on a cut, and reports whether its revision is to be had.
func (d *draft) read(r *Range) (s Selection, ok bool) {
	switch {
	case r.At != 0:
		ok = d.reading.ReadAt(r.At, func(past kv.Content) { s = r.Read(past, d.reading) })
		return s, ok
	case d.writes:
		return r.Read(drafted{d}, d.reading), true
	}
	return r.Read(d.cut, d.reading), true
}

// drafted is the Source of a cut as a draft's effects so far have left it.
type drafted struct{ *draft }

func (d drafted) Range(s kv.Span) iter.Seq2[kv.Key, kv.Record] { return d.scan(s, d.cut.Range) }
func (d drafted) Heads(s kv.Span) iter.Seq2[kv.Key, kv.Record] { return d.scan(s, d.cut.Heads) }

func (d drafted) Count(s kv.Span) (n int) {
	for range d.Heads(s) {
		n++
	}
	return n
}

func (d drafted) Head(k kv.Key) kv.Record {
	r, _ := d.lookUp(k, func(k kv.Key) (kv.Record, bool) { return d.cut.Head(k), false })
	return r
}

func (d drafted) Borrow(k kv.Key) (kv.Record, bool) { return d.lookUp(k, d.cut.Borrow) }

func (d drafted) lookUp(k kv.Key, stored func(kv.Key) (kv.Record, bool)) (kv.Record, bool) {
	if i, ok := d.find(k); ok && d.update.Accesses[i].Effect != kv.Keep {
		return d.current(i), false
	}
	if slices.ContainsFunc(d.update.Sweeps, func(s kv.Sweep) bool { return s.Span.Has(k) }) {
		return kv.Record{}, false
	}
	return stored(k)
}
