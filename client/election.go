package client

import (
	"context"
	"errors"
	"iter"
	"slices"
)

// A Term is one leader's time in office. It is a Lock, whose Context ends with the
// term and whose writes are fenced. A put of the election's own key, alone or in a
// transaction, keeps that key tied to the term, and so may not have a TTL.
type Term struct{ *Lock }

// Campaign waits until this caller leads the named election, and publishes value,
// such as its address. An election is the lock of that name, and the key of that
// name, which holds the value for exactly as long as the lock is held.
func (c *Client) Campaign(ctx context.Context, name string, value []byte, options ...LockOption) (*Term, error) {
	if err := checkExclusive(options); err != nil {
		return nil, err
	}
	for {
		lock, err := c.Lock(ctx, name, options...)
		if err != nil {
			return nil, err
		}
		term := &Term{lock}
		err = term.Proclaim(ctx, value)
		if err == nil {
			return term, nil
		}
		if !errors.Is(err, ErrLockLost) {
			_ = lock.Unlock(ctx) // If this fails too, the lock expires.
			return nil, err
		}
	}
}

// Proclaim publishes a new value without a new election. The error is ErrLockLost
// if the term is over.
func (t Term) Proclaim(ctx context.Context, value []byte) error {
	_, err := t.Put(ctx, t.name, value)
	return err
}

// Put is Lock.Put, but keeps the election's key tied to the term.
func (t Term) Put(ctx context.Context, key string, value []byte, options ...WriteOption) (Revision, error) {
	if key == t.name && !slices.Contains(options, UntilUnlocked()) {
		if slices.ContainsFunc(options, WriteOption.isTTL) {
			return 0, t.refuseTTL()
		}
		options = append(slices.Clip(options), UntilUnlocked())
	}
	return t.Lock.Put(ctx, key, value, options...)
}

// Txn is Lock.Txn, but keeps the election's key tied to the term.
func (t Term) Txn(ctx context.Context, txn Txn, options ...WriteOption) (TxnResult, error) {
	txn.Then, txn.Else = slices.Clone(txn.Then), slices.Clone(txn.Else)
	for _, branch := range [][]Op{txn.Then, txn.Else} {
		for i, op := range branch {
			if op.json.Op != "put" || op.json.key() != t.name {
				continue
			}
			if op.json.TTL != nil && !op.json.TTL.untilUnlocked {
				return TxnResult{}, t.refuseTTL()
			}
			branch[i].json.TTL = &ttlJSON{untilUnlocked: true}
		}
	}
	return t.Lock.Txn(ctx, txn, options...)
}

func (t Term) refuseTTL() error {
	return invalid("the key %q lasts as long as the term; put it without a TTL", t.name)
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
