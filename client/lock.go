package client

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"
)

// A Lock is one hold on a named lock. It renews itself until it is unlocked or
// lost, and is safe for concurrent use.
//
// A paused process can act before it sees that its context has ended. So write
// through the Lock, whose writes the cluster refuses once it is lost, and give
// other systems its Token to check.
type Lock struct {
	client *Client
	name   string
	token  Revision
	terms  lockTerms

	ctx context.Context
	end context.CancelCauseFunc

	mu      sync.Mutex
	expiry  time.Time
	renewal *time.Timer
	// alarm ends ctx. It does not depend on any request returning.
	alarm *time.Timer
}

// Name returns the lock's name.
func (l *Lock) Name() string { return l.name }

// Token returns the fencing token, which is higher than every earlier holder's.
func (l *Lock) Token() Revision { return l.token }

// Context returns a context that ends before the lock's TTL can pass it to anyone
// else, and at Unlock. If the lock was lost, context.Cause matches ErrLockLost.
func (l *Lock) Context() context.Context { return l.ctx }

// Expiry returns the time up to which the TTL is sure to last. Renewals move it on.
func (l *Lock) Expiry() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.expiry
}

// Unlock ends the lock's context and releases it. The error is ErrLockLost if it
// was lost or released before. The release is sent even if ctx has ended.
func (l *Lock) Unlock(ctx context.Context) error {
	l.stop(nil)
	c := l.client
	if !c.enter() {
		return ErrClosed
	}
	defer c.busy.Done()
	req := c.release(l.name, l.token)
	_, err := c.do(ctx, req)
	if _, cut := errors.AsType[*failure](err); cut && ctx.Err() != nil {
		err = c.tidy(func(ctx context.Context) error { return c.finish(ctx, req) })
	}
	if cause := context.Cause(l.ctx); errors.Is(cause, ErrLockLost) {
		return cause
	}
	return err
}

// Put is Client.Put, fenced by the lock.
func (l *Lock) Put(ctx context.Context, key string, value []byte, options ...WriteOption) (Revision, error) {
	revision, err := l.client.Put(ctx, key, value, l.fenced(options)...)
	return revision, l.heed(err)
}

// Delete is Client.Delete, fenced by the lock.
func (l *Lock) Delete(ctx context.Context, key string, options ...WriteOption) (Deletion, error) {
	deletion, err := l.client.Delete(ctx, key, l.fenced(options)...)
	return deletion, l.heed(err)
}

// DeletePrefix is Client.DeletePrefix, fenced by the lock.
func (l *Lock) DeletePrefix(ctx context.Context, prefix string, options ...WriteOption) (Deletion, error) {
	deletion, err := l.client.DeletePrefix(ctx, prefix, l.fenced(options)...)
	return deletion, l.heed(err)
}

// Add is Client.Add, fenced by the lock.
func (l *Lock) Add(ctx context.Context, key string, n int64, options ...WriteOption) (int64, error) {
	sum, err := l.client.Add(ctx, key, n, l.fenced(options)...)
	return sum, l.heed(err)
}

// Txn is Client.Txn, fenced by the lock.
func (l *Lock) Txn(ctx context.Context, txn Txn, options ...WriteOption) (TxnResult, error) {
	result, err := l.client.Txn(ctx, txn, l.fenced(options)...)
	return result, l.heed(err)
}

func (l *Lock) fenced(options []WriteOption) []WriteOption {
	return append(slices.Clip(options), Fence(l.name, l.token))
}

// heed ends the hold if err says that it is over. A write that was never sent
// because the lock's context had ended is made to say so too.
func (l *Lock) heed(err error) error {
	if errors.Is(err, ErrLockLost) {
		l.stop(err)
	} else if errors.Is(err, ErrNotApplied) && errors.Is(context.Cause(l.ctx), ErrLockLost) {
		return &failure{ErrNotApplied, []error{err, ErrLockLost}, fmt.Sprintf("not applied: the lock %q is lost", l.name)}
	}
	return err
}

// hold begins to keep a lock whose TTL began after sent.
func (l *Lock) hold(sent time.Time) {
	l.ctx, l.end = context.WithCancelCause(l.client.life)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.renewal = time.AfterFunc(time.Hour, l.renew)
	l.alarm = time.AfterFunc(time.Hour, func() { l.stop(l.overdue()) })
	l.extend(sent)
	if time.Until(l.expiry) <= l.terms.grace {
		l.end(l.overdue()) // The caller must not get ahead of the alarm.
	}
}

func (l *Lock) overdue() error {
	return fmt.Errorf("%w: %q could not be renewed within its TTL of %v", ErrLockLost, l.name, l.terms.ttl)
}

// extend sets the timers for a TTL that began after sent. The margin allows for
// this clock and a node's being 1% off in opposite directions, and for a late timer.
func (l *Lock) extend(sent time.Time) {
	ttl := l.terms.ttl
	margin := ttl/50 + min(ttl/10, 100*time.Millisecond)
	l.expiry = sent.Add(ttl - margin)
	l.alarm.Reset(time.Until(l.expiry) - l.terms.grace)
	l.renewal.Reset(l.renewEvery() - time.Since(sent))
}

func (l *Lock) renewEvery() time.Duration { return l.terms.ttl / 3 }

func (l *Lock) renew() {
	sent, err := l.renewOnce(l.ctx)
	err = l.heed(err)
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.ctx.Err() != nil:
	case err != nil:
		l.renewal.Reset(min(l.renewEvery()/4, maxPause))
	default:
		l.extend(sent)
	}
}

// renewOnce returns when the attempt that succeeded was sent. It uses no
// idempotency key, for a remembered answer would say nothing about that time.
func (l *Lock) renewOnce(ctx context.Context) (sent time.Time, err error) {
	c := l.client
	req := request{message: message{method: http.MethodPut, target: lockPath(l.name) + "?token=" + l.token.text()}}
	if len(c.nodes) > 1 {
		// A short TTL must not run out while a frozen node is given its due.
		req.patience = min(c.patience, l.renewEvery()/2)
	}
	res, err := c.do(ctx, req)
	return res.sent, err
}

func (l *Lock) stop(cause error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.end(cause)
	l.renewal.Stop()
	l.alarm.Stop()
}
