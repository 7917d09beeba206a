package client

import (
	"context"
	"errors"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"
)

const (
	defaultLockTTL = 15 * time.Second
	// maxQueueing is the longest wait that a node accepts.
	maxQueueing = 24 * time.Hour
)

// A LockOption changes how a lock is acquired or held.
type LockOption struct{ apply func(*lockTerms) }

type lockTerms struct {
	owner            string
	ttl, wait, grace time.Duration
	// sharing is the part of the query that says who may hold it besides.
	sharing string
}

func termsOf(options []LockOption) lockTerms {
	terms := lockTerms{ttl: defaultLockTTL, wait: math.MaxInt64}
	for _, o := range options {
		if o.apply != nil {
			o.apply(&terms)
		}
	}
	return terms
}

// checkExclusive refuses the options that would give a role to several callers at once.
func checkExclusive(options []LockOption) error {
	if termsOf(options).sharing != "" {
		return invalid("a leader or a registration has one holder; leave out Shared and Limit")
	}
	return nil
}

// LockTTL sets how long the lock outlives a holder that has died or is cut off:
// from 100 ms to 30 days, and 15 seconds by default.
func LockTTL(d time.Duration) LockOption { return LockOption{func(t *lockTerms) { t.ttl = d }} }

// Owner labels the holder for those who inspect the lock. It confers nothing.
func Owner(label string) LockOption { return LockOption{func(t *lockTerms) { t.owner = label }} }

// MaxWait bounds the wait for a lock, after which the error is ErrLockHeld.
func MaxWait(d time.Duration) LockOption { return LockOption{func(t *lockTerms) { t.wait = d }} }

// Grace has a lock that cannot be renewed end its context d before its Expiry, to
// leave time for stopping. It is at most a third of the TTL.
func Grace(d time.Duration) LockOption { return LockOption{func(t *lockTerms) { t.grace = d }} }

// Shared takes the lock beside other shared holders, as a reader. Once an exclusive
// caller waits, later shared ones queue behind it.
func Shared() LockOption { return LockOption{func(t *lockTerms) { t.sharing += "&mode=shared" }} }

// Limit makes the lock a semaphore of n holders, up to 1,024. All its users must give
// the same n, or the error is ErrLimitMismatch.
func Limit(n int) LockOption {
	return LockOption{func(t *lockTerms) { t.sharing += "&limit=" + strconv.Itoa(n) }}
}

// TryLock is Lock with no wait: if the lock is taken, the error is ErrLockHeld.
func (c *Client) TryLock(ctx context.Context, name string, options ...LockOption) (*Lock, error) {
	return c.Lock(ctx, name, append(slices.Clip(options), MaxWait(0))...)
}

// Lock waits for its turn at the named lock, through failovers and outages, until
// ctx ends or MaxWait is over. Every call is a holder of its own, so goroutines
// that share a client exclude each other.
//
// The context governs only the wait. If it ends first, the call leaves the queue,
// and gives back a grant that crossed the cancellation.
func (c *Client) Lock(ctx context.Context, name string, options ...LockOption) (*Lock, error) {
	terms := termsOf(options)
	if terms.wait < 0 {
		return nil, invalid("the wait %v is negative; use 0 not to wait", terms.wait)
	}
	if terms.grace != 0 && (terms.grace < 0 || terms.grace > terms.ttl/3) {
		return nil, invalid("a grace of %v does not suit a TTL of %v; use a third of it at most", terms.grace, terms.ttl)
	}
	if !c.enter() {
		return nil, ErrClosed
	}
	defer c.busy.Done()
	ctx, cancel := c.untilClosed(ctx)
	defer cancel()

	for began, wait := time.Now(), terms.wait; ; wait = max(terms.wait-time.Since(began), 0) {
		lock, err := c.acquire(ctx, name, terms, min(wait, maxQueueing))
		// A grant can expire unseen in a failover. Then there is nothing to do but
		// queue again, which is worth one last try even when the wait is over.
		expired := errors.Is(err, ErrLockLost) && (wait > 0 || time.Since(began) < c.timeout)
		if stillQueueing := errors.Is(err, ErrLockHeld) && wait > maxQueueing; !expired && !stillQueueing {
			return lock, err
		}
	}
}

// acquire takes one place in the queue. The idempotency key stands for that place
// on whichever node is asked.
func (c *Client) acquire(ctx context.Context, name string, terms lockTerms, wait time.Duration) (*Lock, error) {
	target := lockPath(name) + "?ttl=" + durationText(terms.ttl) + terms.sharing
	if terms.owner != "" {
		target += "&owner=" + url.QueryEscape(terms.owner)
	}
	once := c.write(http.MethodPost, target, nil)
	req, asked := once, time.Now()
	if wait > 0 {
		req.manner, req.queueUntil = slow, asked.Add(wait)
	}
	grant, err := doJSON[holderJSON](ctx, c, req)
	if errors.Is(err, ErrOutcomeUnknown) {
		_ = c.tidy(func(ctx context.Context) error { return c.withdraw(ctx, name, once) }) // Or else the TTL does it.
	}
	if err != nil {
		return nil, err
	}

	// The TTL began at some time after the request was sent. If that was long ago,
	// only a renewal can show how much of it is left.
	l := &Lock{client: c, name: name, token: grant.Token, terms: terms}
	if time.Since(asked) > l.renewEvery() {
		asked, err = l.renewOnce(ctx)
	}
	for (errors.Is(err, ErrNotApplied) || errors.Is(err, ErrOutcomeUnknown)) && time.Now().Before(req.queueUntil) && ctx.Err() == nil {
		sleep(ctx, maxPause) // If ctx ends meanwhile, the renewal's error says so.
		asked, err = l.renewOnce(ctx)
	}
	if err != nil {
		if !errors.Is(err, ErrLockLost) {
			_ = c.tidy(func(ctx context.Context) error { return c.finish(ctx, c.release(name, l.token)) }) // As above.
		}
		return nil, err
	}
	l.hold(asked)
	return l, nil
}

// withdraw settles an acquire whose fate is unknown. Repeated without a wait, it
// leaves the queue or returns its grant; and if the original is still on its way,
// that finds itself answered already.
func (c *Client) withdraw(ctx context.Context, name string, acquire request) error {
	acquire.tidying = true
	grant, err := doJSON[holderJSON](ctx, c, acquire)
	if err != nil {
		return err
	}
	return c.finish(ctx, c.release(name, grant.Token))
}

// finish sees a request through even if the client is closing.
func (c *Client) finish(ctx context.Context, req request) error {
	req.tidying = true
	_, err := c.do(ctx, req)
	return err
}

func (c *Client) release(name string, token Revision) request {
	return c.write(http.MethodDelete, lockPath(name)+"?token="+token.text(), nil)
}

func lockPath(name string) string { return "/v1/locks/" + escapePath(name) }
