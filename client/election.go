package client

import (
	"context"
	"errors"
	"iter"
)

// A Term is one leader's time in office. It is a Lock, whose Context ends with the
// term and whose writes are fenced.
type Term struct{ *Lock }

// Campaign waits until this caller leads the named election, and publishes value,
// such as its address. An election is the lock of that name, and the key of that
// name, which holds the value for exactly as long as the lock is held.
func (c *Client) Campaign(ctx context.Context, name string, value []byte, options ...LockOption) (*Term, error) {
	for {
		lock, err := c.Lock(ctx, name, options...)
		if err != nil {
			return nil, err
		}
		if _, err = lock.Put(ctx, name, value, UntilUnlocked()); err == nil {
			return &Term{lock}, nil
		}
		if !errors.Is(err, ErrLockLost) {
			_ = lock.Unlock(ctx) // If this fails too, the lock expires.
			return nil, err
		}
	}
}

// Resign ends the term. The next candidate takes over at once.
func (t *Term) Resign(ctx context.Context) error { return t.Unlock(ctx) }

// A Leader is the state of an election.
type Leader struct {
	// Elected is false while nobody leads.
	Elected bool
	// Value is what the leader published.
	Value []byte
	// Revision is one at which this was so.
	Revision Revision
}

// Observe yields who leads the named election now, and then every change. It ends
// as Watch does.
func (c *Client) Observe(ctx context.Context, name string) iter.Seq2[Leader, error] {
	return func(yield func(Leader, error) bool) {
		for event, err := range c.Watch(ctx, name, Initial()) {
			leader := Leader{Revision: event.Revision}
			for _, change := range event.Changes {
				leader.Elected, leader.Value = !change.Deleted, change.Value
			}
			if !yield(leader, err) {
				return
			}
		}
	}
}
