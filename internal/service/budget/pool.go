package budget

import (
	"context"
	"slices"
	"sync"
)

// A Pool is a supply of something that callers borrow. It is safe for concurrent use,
// and its exported fields do not change once it is in use.
type Pool struct {
	// Label names the pool in metrics, and Unit in a refusal.
	Label, Unit string
	Size        int
	// A loan of up to Free takes nothing.
	Free int
	// Elastic lets a loan be larger than the pool. It then takes all of it.
	Elastic bool

	mu      sync.Mutex
	used    int
	waiting []*waiter
}

// A waiter is a loan that waits for so much more. Its channel is closed once it has that.
type waiter struct {
	caller string
	more   int
	lent   chan struct{}
}

// Used returns how much is borrowed.
func (p *Pool) Used() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.used
}

// lend reports whether there was room. Its caller holds the lock, as does that of serve.
func (p *Pool) lend(_ string, n int) bool {
	fits := p.used+n <= p.Size
	if fits {
		p.used += n
	}
	return fits
}

// serve lends to those who wait, in their order.
func (p *Pool) serve() {
	for len(p.waiting) > 0 && p.lend(p.waiting[0].caller, p.waiting[0].more) {
		close(p.waiting[0].lent)
		p.waiting = p.waiting[1:]
	}
}

// A Loan is what one thing has from a pool. One goroutine at a time may use it.
// The zero Loan can only be repaid.
type Loan struct {
	pool   *Pool
	caller string
	taken  int
}

// Loan returns an empty loan to the caller of a name.
func (p *Pool) Loan(caller string) Loan { return Loan{pool: p, caller: caller} }

// Pool returns the pool that l is from.
func (l *Loan) Pool() *Pool { return l.pool }

// price returns what a loan of n takes from the pool.
func (p *Pool) price(n int) int {
	switch {
	case n <= p.Free:
		return 0
	case p.Elastic:
		return min(n, p.Size)
	}
	return n
}

// Hold raises the loan to n in all, and reports whether it could. It does not wait.
func (l *Loan) Hold(n int) bool {
	p := l.pool
	more := p.price(n) - l.taken
	if more <= 0 {
		return true
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	lent := p.lend(l.caller, more)
	if lent {
		l.taken += more
	}
	return lent
}

// Await is Hold that waits for its turn, until ctx ends. It fails at once if the pool is too
// small. Loans that wait while they hold something may be waiting for each other.
func (l *Loan) Await(ctx context.Context, n int) bool {
	p := l.pool
	more := p.price(n) - l.taken
	if more <= 0 || l.taken+more > p.Size {
		return more <= 0
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.waiting) > 0 || !p.lend(l.caller, more) {
		w := &waiter{l.caller, more, make(chan struct{})}
		p.waiting = append(p.waiting, w)
		if !p.await(ctx, w) {
			return false
		}
	}
	l.taken += more
	return true
}

// await lets go of the lock while it waits.
func (p *Pool) await(ctx context.Context, w *waiter) (lent bool) {
	p.mu.Unlock()
	select {
	case <-w.lent:
	case <-ctx.Done():
	}
	p.mu.Lock()
	select {
	case <-w.lent:
		return true
	default:
		p.waiting = slices.DeleteFunc(p.waiting, func(other *waiter) bool { return other == w })
		p.serve()
		return false
	}
}

// Lower gives back what the loan has beyond n.
func (l *Loan) Lower(n int) {
	p := l.pool
	if l.taken == 0 || l.taken <= p.price(n) {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.used -= l.taken - p.price(n)
	l.taken = p.price(n)
	p.serve()
}

// Repay gives everything back. The loan can then be raised again.
func (l *Loan) Repay() { l.Lower(0) }
