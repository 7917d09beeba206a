package service

import "sync/atomic"

// SmallBytes is the size of body or answer that counts against no budget: it is
// no more than a connection costs anyway. So however many large transfers stall,
// small requests get through.
const SmallBytes = 8 << 10

// Limits bound what clients can make a node hold, through all front ends together.
type Limits struct {
	Connections, Requests, Batches     Budget
	Waiters, Watchers, Backups         Budget
	BodyBytes, AnswerBytes, EventBytes Budget
	// Renewals of locks and leases take nothing from Requests or Batches, which other writes can use up.
	Renewals Budget
	// SpoolBytes are on disk.
	SpoolBytes Budget
}

// NewLimits returns the limits that every node has.
func NewLimits() *Limits {
	return &Limits{
		Connections: Budget{Label: "connections", Unit: "connections", Size: 32768},
		Requests:    Budget{Label: "requests", Unit: "requests in flight", Size: 8192},
		Batches:     Budget{Label: "batches", Unit: "batches in flight", Size: 4096},
		Renewals:    Budget{Label: "renewals", Unit: "renewals in flight", Size: 65536},
		BodyBytes:   Budget{Label: "body_bytes", Unit: "bytes of request bodies in flight", Size: 64 << 20},
		AnswerBytes: Budget{Label: "answer_bytes", Unit: "bytes of answers in flight", Size: 128 << 20},
		EventBytes:  Budget{Label: "event_bytes", Unit: "bytes of events in flight", Size: 64 << 20},
		Waiters:     Budget{Label: "waiters", Unit: "clients waiting for locks", Size: 10000},
		Watchers:    Budget{Label: "watchers", Unit: "watchers", Size: 10000},
		SpoolBytes:  Budget{Label: "spool_bytes", Unit: "bytes of present keys being sent to watchers", Size: 1 << 30},
		Backups:     Budget{Label: "backups", Unit: "backups at once", Size: 2},
	}
}

// Budgets returns them all.
func (l *Limits) Budgets() []*Budget {
	return []*Budget{&l.Connections, &l.Requests, &l.Batches, &l.Renewals, &l.BodyBytes, &l.AnswerBytes, &l.EventBytes, &l.Waiters, &l.Watchers, &l.SpoolBytes, &l.Backups}
}

// A Budget is a supply of something that requests borrow. None waits for it.
type Budget struct {
	// Label names the budget in metrics, and Unit in a refusal.
	Label, Unit string
	// Size does not change once the budget is in use.
	Size int64
	used atomic.Int64
}

// Used returns how much is borrowed.
func (b *Budget) Used() int64 { return b.used.Load() }

// Take borrows n, or nothing if less is left.
func (b *Budget) Take(n int) *Problem {
	if n != 0 && b.used.Add(int64(n)) > b.Size {
		b.Give(n)
		return b.Exhausted()
	}
	return nil
}

// Give returns what was borrowed.
func (b *Budget) Give(n int) {
	if n != 0 {
		b.used.Add(-int64(n))
	}
}

// Exhausted returns the refusal of a request for which too little is left.
func (b *Budget) Exhausted() *Problem {
	return Overloaded.Because("this node is at its limit of %d %s, and applied nothing; try again shortly, or try another node", b.Size, b.Unit)
}

// A Loan is the memory that one body or one answer has from a budget of bytes.
type Loan struct {
	from  *Budget
	bytes int
}

// Loan returns an empty loan.
func (b *Budget) Loan() Loan { return Loan{from: b} }

// Hold raises the loan to so many bytes in all, and reports whether it could. Up
// to SmallBytes are free.
func (l *Loan) Hold(bytes int) bool {
	if bytes <= max(l.bytes, SmallBytes) {
		return true
	}
	if l.from.Take(bytes-l.bytes) != nil {
		return false
	}
	l.bytes = bytes
	return true
}

// Refusal returns the problem of a request for which Hold has failed.
func (l *Loan) Refusal() *Problem { return l.from.Exhausted() }

// Repay gives everything back.
func (l *Loan) Repay() {
	l.from.Give(l.bytes)
	l.bytes = 0
}
