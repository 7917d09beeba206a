package command

import (
	"slices"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

// A Cost is what a write may take from every member.
type Cost struct {
	Payer Payer
	// Bytes is the size of the keys and values that its update may carry.
	Bytes int
	// Records counts those that it may access, and Timers the TTLs that it may start.
	Records, Timers int
}

// A Payer is the one on whose account a write is made.
type Payer uint8

// The payers. Each kind of timer has its own, so that no lock waits for keys.
const (
	Clients Payer = iota
	LockTimers
	KeyTimers
)

// Cost estimates w from the records as they are before it is decided.
func (w *Write) Cost(records kv.Reader) Cost {
	cost := w.Command.cost()
	// A receipt holds the values that its transaction read.
	if w.Keyed() {
		cost.Bytes += w.fetchedBytes(records)
	}
	return cost
}

// HoldEstimate asks w's Memory for room for the answer that these records would
// give, and reports whether it got it.
func (w *Write) HoldEstimate(records kv.Reader) bool {
	return w.Memory == nil || w.Memory.Hold(min(w.fetchedBytes(records), MaxTxnBytes))
}

func (w *Write) fetchedBytes(records kv.Reader) int {
	if t, ok := w.Command.(*Txn); ok {
		return max(fetchedBytes(t.Then, records), fetchedBytes(t.Else, records))
	}
	return 0
}

func fetchedBytes(ops []Op, records kv.Reader) (size int) {
	for _, op := range ops {
		if op.Kind == Get && size <= MaxTxnBytes {
			size += len(records.Record(kv.Data.Key(op.Key)).Value)
		}
	}
	return size
}

func (c *Cost) add(op Op) {
	c.Bytes, c.Records = c.Bytes+len(op.Key)+len(op.Value), c.Records+1
	if op.TTL > 0 {
		c.Timers++
	}
}

func (s *Single) cost() (c Cost) {
	c.add(s.Op)
	return c
}

// Bytes returns the size of the transaction's keys and values, in both branches.
func (t *Txn) Bytes() int { return t.cost().Bytes }

func (t *Txn) cost() (c Cost) {
	for _, condition := range t.If {
		c.add(Op{Key: condition.Key})
	}
	for _, op := range slices.Concat(t.Then, t.Else) {
		c.add(op)
	}
	return c
}

func (e *Expire) cost() (c Cost) {
	for _, t := range e.Timers {
		c.add(Op{Key: t.Key.Name()})
		c.Payer = [...]Payer{kv.LockTimer: LockTimers, kv.KeyTimer: KeyTimers}[t.Key.TimerKind()]
	}
	return c
}

// A renewal moves a timer, and a release passes one on. Only an acquire adds one.
func (a *Acquire) cost() Cost      { return Cost{Bytes: len(a.Name) + len(a.Owner), Records: 1, Timers: 1} }
func (r *Renew) cost() Cost        { return Cost{Bytes: len(r.Name), Records: 1} }
func (r *Release) cost() Cost      { return Cost{Bytes: len(r.Name), Records: 1} }
func (p *DeletePrefix) cost() Cost { return Cost{Bytes: len(p.Prefix), Records: 1} }
func (p *PassOver) cost() Cost     { return Cost{Bytes: len(p.Name), Records: MaxTxnItems} }
func (*Forget) cost() Cost         { return Cost{Records: 1} }
