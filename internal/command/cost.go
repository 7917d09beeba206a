package command

import "github.com/latchkey-kv/latchkey/internal/kv"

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
	LeaseTimers
	KeyTimers
	// Scanners are the clients whose transactions test ranges.
	Scanners
	// Renewers are the holders of locks and leases, whom no other write may crowd out.
	Renewers
)

// Cost estimates w from the records as they are before it is decided.
func (w *Write) Cost(records kv.Reader) Cost {
	cost := w.Command.cost()
	switch c := w.Command.(type) {
	case *Single:
		cost.Bytes += c.keptBytes(records)
	case *Txn:
		cost.Bytes += c.keptBytes(records)
		if c.Scans() {
			cost.Payer, cost.Records = Scanners, cost.Records+scanRecords
		}
	}
	// Grants travel with a write that a follower passes on, or that every node decides.
	for _, span := range w.Grants {
		cost.Bytes += len(span.From) + len(span.To)
	}
	// A receipt holds the values that its write has read.
	if w.Keyed() {
		cost.Bytes += w.fetchedBytes(records)
	}
	return cost
}

// scanRecords is the charge for ranges, whose size only applying them tells. It lets a
// node have two such transactions under way, so that other writes wait behind few.
const scanRecords = 1024

func (t *Txn) keptBytes(records kv.Reader) (size int) {
	for op := range t.Ops() {
		if size += op.keptBytes(records); size > MaxWrittenBytes {
			break
		}
	}
	return size
}

func (op *Op) keptBytes(records kv.Reader) int {
	if !op.SameValue {
		return 0
	}
	return op.storedBytes(records)
}

func (op *Op) storedBytes(records kv.Reader) int {
	head := records.Head(kv.Data.Key(op.Key))
	return head.ValueBytes()
}

// HoldEstimate asks w's Memory for room for the answer that these records would
// give, and reports whether it got it.
func (w *Write) HoldEstimate(records kv.Reader) bool {
	return w.Memory == nil || w.Memory.Hold(min(w.fetchedBytes(records), MaxTxnBytes))
}

func (w *Write) fetchedBytes(records kv.Reader) int {
	switch c := w.Command.(type) {
	case *Txn:
		return c.fetchedBytes(records)
	case *Single:
		return c.fetchedBytes(records)
	}
	return 0
}

func (t *Txn) fetchedBytes(records kv.Reader) (most int) {
	for _, ops := range [...][]Op{t.Then, t.Else} {
		size := 0
		for i := 0; i < len(ops) && size <= MaxTxnBytes; i++ {
			size += ops[i].fetchedBytes(records)
		}
		most = max(most, size)
	}
	return most
}

func (op *Op) fetchedBytes(records kv.Reader) int {
	switch {
	case op.Kind == Nest:
		return op.Txn.fetchedBytes(records)
	case !op.Fetches():
		return 0
	}
	return op.storedBytes(records)
}

func (c *Cost) add(op *Op) {
	c.Bytes, c.Records = c.Bytes+len(op.Key)+len(op.Span.From)+len(op.Span.To)+len(op.Value), c.Records+1
	if op.TTL > 0 {
		c.Timers++
	}
}

func (s *Single) cost() (c Cost) {
	c.add(&s.Op)
	return c
}

// Bytes returns the size of the transaction's keys and values, in all branches.
func (t *Txn) Bytes() int { return t.cost().Bytes }

// Total counts the transaction's conditions and operations, in all branches.
func (t *Txn) Total() int { return t.cost().Records }

func (t *Txn) cost() Cost { return t.costAs(t.ranged() || t.wide(kv.NewRules)) }

func (t *Txn) costAs(deferred bool) (c Cost) {
	comparedBytes := 0
	for condition := range t.Conditions() {
		c.add(&Op{Key: condition.Key, Span: condition.Span})
		comparedBytes += len(condition.Value)
	}
	if deferred { // Only then do the conditions travel in the update.
		c.Bytes += comparedBytes
	}
	for op := range t.Ops() {
		c.add(op)
	}
	return c
}

func (e *Expire) cost() (c Cost) {
	for _, t := range e.Timers {
		c.add(&Op{Key: t.Key.Name()})
		c.Payer = [...]Payer{kv.LockTimer: LockTimers, kv.LeaseTimer: LeaseTimers, kv.KeyTimer: KeyTimers}[t.Key.TimerKind()]
	}
	return c
}

// A renewal moves a timer, and a release passes one on. Only an acquire adds one.
func (a *Acquire) cost() Cost      { return Cost{Bytes: len(a.Name) + len(a.Owner), Records: 1, Timers: 1} }
func (r *Renew) cost() Cost        { return Cost{Payer: Renewers, Bytes: len(r.Name), Records: 1} }
func (r *Release) cost() Cost      { return Cost{Bytes: len(r.Name), Records: 1} }
func (p *DeletePrefix) cost() Cost { return Cost{Bytes: len(p.Prefix), Records: 1} }
func (p *PassOver) cost() Cost     { return Cost{Bytes: len(p.Name), Records: MaxExpiries} }
func (*GrantLease) cost() Cost     { return Cost{Records: 1, Timers: 1} }
func (*RenewLease) cost() Cost     { return Cost{Payer: Renewers, Records: 1} }
func (*RevokeLease) cost() Cost    { return Cost{Records: 1} }
func (*Compact) cost() Cost        { return Cost{Records: 1} }
func (*Forget) cost() Cost         { return Cost{Records: 1} }
