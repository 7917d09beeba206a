package budget

import (
	"context"
	"math"
	"sync"
	"time"
)

// longWait is how long a caller waits behind its own loans before that counts as a holdup.
const longWait = 100 * time.Millisecond

// A Pool is a supply of something that callers borrow. It is safe for concurrent use,
// and its exported fields do not change once it is in use.
type Pool struct {
	// Label names the pool in metrics, and Unit in a refusal.
	Label, Unit string
	// Size is lent to whoever comes. Reserve is lent beyond it, but only to a caller that then
	// holds no more than is left. So the one that holds most is refused first, and none gets the last of it.
	Size, Reserve int
	// A loan of up to Free takes nothing.
	Free int
	// Elastic lets a loan be larger than the pool. It then takes all of it.
	Elastic bool
	holdups *Holdups

	mu      sync.Mutex
	used    int
	held    map[string]int
	waiting Line[*waiter]
}

// A waiter is a loan that waits for so much more. Its channel is closed once it has that.
type waiter struct {
	caller string
	more   int
	lent   chan struct{}
	gone   bool
}

// Used returns how much is borrowed.
func (p *Pool) Used() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.used
}

// lend reports whether there was room. Its caller holds the lock, as do those of the next three.
func (p *Pool) lend(caller string, n int) bool {
	fits := p.used+n <= p.Size || p.held[caller]+n <= p.Size+p.Reserve-p.used-n
	if fits {
		p.book(caller, n)
	}
	return fits
}

func (p *Pool) book(caller string, n int) {
	if p.held == nil {
		p.held = make(map[string]int)
	}
	p.used += n
	if held := p.held[caller] + n; held > 0 {
		p.held[caller] = held
	} else {
		delete(p.held, caller)
	}
}

// serve lends to those who wait.
func (p *Pool) serve() {
	p.waiting.Serve(math.MaxInt, func(w *waiter) bool {
		lent := !w.gone && p.lend(w.caller, w.more)
		if lent {
			close(w.lent)
		}
		return lent || w.gone
	})
}

// refuse notes a caller that lacks room, unless others hold more.
func (p *Pool) refuse(caller string) {
	if held := p.held[caller]; held > 0 && held*len(p.held) >= p.used {
		p.holdups.Note(caller, p.Label)
	}
}

// A Loan is what one thing has from a pool. One goroutine at a time may use it.
// The zero Loan can only be repaid.
type Loan struct {
	pool   *Pool
	caller string
	taken  int
}

// Loan returns an empty loan to the caller of a name. All callers without one count as one.
func (p *Pool) Loan(caller string) Loan { return Loan{pool: p, caller: caller} }

// Turn waits for one of a pool of places that nobody keeps while waiting for a client.
func (p *Pool) Turn(caller string) *Loan {
	turn := p.Loan(caller)
	turn.Await(context.Background(), 1)
	return &turn
}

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
	} else {
		p.refuse(l.caller)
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
	if p.waiting.Has(l.caller) || !p.lend(l.caller, more) {
		w := &waiter{caller: l.caller, more: more, lent: make(chan struct{})}
		p.waiting.Push(l.caller, w)
		if !p.await(ctx, w) {
			return false
		}
	}
	l.taken += more
	return true
}

// await lets go of the lock while it waits.
func (p *Pool) await(ctx context.Context, w *waiter) (lent bool) {
	began := time.Now()
	p.mu.Unlock()
	select {
	case <-w.lent:
	case <-ctx.Done():
	}
	p.mu.Lock()
	if p.waiting.Has(w.caller) && time.Since(began) > longWait {
		p.refuse(w.caller)
	}
	select {
	case <-w.lent:
		return true
	default:
		w.gone = true
		p.serve()
		return false
	}
}

// PassTo puts the loan in another caller's name, and reports whether that one has room for it.
func (l *Loan) PassTo(caller string) bool {
	p := l.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	p.book(l.caller, -l.taken)
	if l.taken > 0 && !p.lend(caller, l.taken) {
		p.book(l.caller, l.taken)
		p.refuse(caller)
		return false
	}
	l.caller = caller
	return true
}

// Lower gives back what the loan has beyond n.
func (l *Loan) Lower(n int) {
	p := l.pool
	if l.taken == 0 || l.taken <= p.price(n) {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.book(l.caller, p.price(n)-l.taken)
	l.taken = p.price(n)
	p.serve()
}

// Repay gives everything back. The loan can then be raised again.
func (l *Loan) Repay() { l.Lower(0) }
