package command

import "github.com/latchkey-kv/latchkey/internal/kv"

// No later update is applied while one is. So each is held to about 50 ms of work, by
// counts that are the same on every node. Only a delete of a range may take longer, once
// for each key that it removes.
const (
	// MaxNamedBytes bounds the stored values of the keys that a transaction comes to by
	// name. It may read them all.
	MaxNamedBytes = 64 << 20
	// MaxWrittenBytes bounds the values that it stores, with those that it keeps. Its
	// update then fits a frame, beside its keys and its receipt.
	MaxWrittenBytes = MaxTxnBytes + MaxValueBytes
	// MaxSteps bounds the work on its spans. A record that it tests is one step, and one
	// more for each stepBytes of its value.
	MaxSteps  = 160_000
	stepBytes = 4 << 10

	// oldNamedBytes is the one bound that the old rules put on a deferred transaction.
	oldNamedBytes = 256 << 20
)

// effort is what a draft has cost so far.
type effort struct {
	namedBytes, writtenBytes, steps int
	// old is set where nodes of an older release are making the same decision.
	old bool
	// reading is set on a cut, where work holds up no update.
	reading Reading
}

func (e *effort) name(r *kv.Record)  { e.namedBytes += r.ValueBytes() }
func (e *effort) write(r *kv.Record) { e.writtenBytes += len(r.Value) }

// step counts work on a range, and reports whether the draft may go on.
func (e *effort) step(steps int) bool {
	e.steps += steps
	return e.excess() == Accepted
}

func (e *effort) visit(r *kv.Record) bool { return e.step(1 + r.ValueBytes()/stepBytes) }

// excess returns the refusal for a draft that has passed a bound.
func (e *effort) excess() Refusal {
	switch {
	case e.reading != nil && e.reading.Over():
		return Aborted
	case e.reading != nil && e.writtenBytes <= MaxWrittenBytes, e.old && e.namedBytes <= oldNamedBytes:
		return Accepted
	case e.namedBytes > MaxNamedBytes, e.writtenBytes > MaxWrittenBytes:
		return NamesTooMuch
	case e.steps > MaxSteps:
		return TooMuchWork
	}
	return Accepted
}
