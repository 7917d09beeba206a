package budget

import (
	"context"
	"maps"
	"runtime"
	"sync"
	"time"
)

const (
	// coreShares is into how many shares the cores are divided. A caller has one of them.
	coreShares = 8
	// burst is how far a caller may be ahead of its share before it waits.
	burst = 250 * time.Millisecond
	// company is how long a request of one caller holds the others to their shares.
	company = time.Second
)

// Cores hold each caller's scans to a share of the processors while other callers make
// requests. Turns alone cannot: scans that always have one leave no core to the writes.
// They are safe for concurrent use.
type Cores struct {
	holdups *Holdups

	mu sync.Mutex
	// paid is when each caller's share will have made up for what it has used.
	paid map[string]time.Time
	// latest made the last request, at latestAt, and otherAt is the time of the last by anybody else.
	latest            string
	latestAt, otherAt time.Time
}

// Note tells of a request by a caller.
func (c *Cores) Note(caller string) {
	now := time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	if caller != c.latest {
		c.latest, c.otherAt = caller, c.latestAt
	}
	c.latestAt = now
}

// Use charges a caller for some time on a core, or refunds a negative time. It
// returns how long the caller must rest first.
func (c *Cores) Use(caller string, d time.Duration) time.Duration {
	now := time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	other := c.latestAt
	if caller == c.latest {
		other = c.otherAt
	}
	if now.Sub(other) > company {
		return 0
	}
	paid, known := c.paid[caller]
	if !known {
		maps.DeleteFunc(c.paid, func(_ string, paid time.Time) bool { return paid.Before(now) })
	}
	owed := max(paid.Sub(now), 0) + d*coreShares/time.Duration(runtime.GOMAXPROCS(0))
	c.paid[caller] = now.Add(owed)
	if owed > burst+longWait {
		c.holdups.Note(caller, "cores")
	}
	return max(owed-burst, 0)
}

// Await is Use that takes the rest, and reports whether it has before ctx ended. The rest is cut short
// once the others have left, or refunds have paid for it.
func (c *Cores) Await(ctx context.Context, caller string, d time.Duration) bool {
	for rest := c.Use(caller, d); rest > 0; rest = min(rest-company, c.Use(caller, 0)) {
		select {
		case <-time.After(min(rest, company)):
		case <-ctx.Done():
			return false
		}
	}
	return true
}
