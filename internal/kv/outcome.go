package kv

// Verdict says what came of applying an update. It is the same on every node.
type Verdict uint8

// The verdicts. Their numbers are part of the stored format.
const (
	// Applied updates took effect.
	Applied Verdict = iota
	// Void updates read a revision that no longer held, and changed nothing.
	Void
	// Duplicate updates came after another with their idempotency key, and
	// changed nothing.
	Duplicate
)

// An Outcome is what came of applying an update.
type Outcome struct {
	Verdict Verdict
	// Swept lists the keys that the update's sweeps removed. If those are too many,
	// Unlisted counts them instead, and a read of the revision before finds them.
	Swept    []Key
	Unlisted int
	// Settled is what an update with a Deferred part came to. It has none itself.
	Settled *Update
	// Answer is the encoded answer to that part. The history does not keep it.
	Answer []byte
}

// SweptCount returns how many keys the update's sweeps removed.
func (o *Outcome) SweptCount() int { return len(o.Swept) + o.Unlisted }

// Effective returns the update that has u's accesses and sweeps as they were applied.
func (u *Update) Effective(o Outcome) *Update {
	if o.Settled != nil {
		return o.Settled
	}
	return u
}
