package client

import (
	"context"
	"iter"
	"net/url"
	"time"
)

// LockInfo is the state of a lock that is held.
type LockInfo struct {
	Name string
	// Holder is the first of the Holders.
	Holder Holder
	// Waiters are in the order in which they will be served.
	Waiters []Waiter
	// Holders has several only if they took the lock as Shared, or with a Limit.
	Holders []Holder
	Shared  bool
	Limit   int
}

// A Holder has a lock.
type Holder struct {
	Owner        string
	Token        Revision
	TTL, TTLLeft time.Duration
}

// A Waiter is in a lock's queue.
type Waiter struct {
	Owner string `json:"owner"`
}

// InspectLock returns who holds a lock and who waits, or ErrNotFound if it is free.
func (c *Client) InspectLock(ctx context.Context, name string) (LockInfo, error) {
	info, err := doJSON[lockJSON](ctx, c, read(lockPath(name), alone))
	return info.info(), err
}

// ListLocks yields the held locks whose names begin with prefix, in order, and ends
// after the first error.
func (c *Client) ListLocks(ctx context.Context, prefix string) iter.Seq2[LockInfo, error] {
	target := "/v1/locks?prefix=" + url.QueryEscape(prefix)
	return func(yield func(LockInfo, error) bool) {
		for after := ""; ; {
			page, err := doJSON[struct {
				Items []lockJSON `json:"items"`
				More  bool       `json:"more"`
			}](ctx, c, read(target+after, alone))
			if err != nil {
				yield(LockInfo{}, err)
				return
			}
			for _, j := range page.Items {
				if !yield(j.info(), nil) {
					return
				}
				after = "&after=" + url.QueryEscape(j.Name)
			}
			if !page.More || len(page.Items) == 0 {
				return
			}
		}
	}
}

// Release ends a token's hold on a lock, whoever took it. That holder finds out at its
// next renewal. The error is ErrLockLost if the token does not hold the lock.
func (c *Client) Release(ctx context.Context, name string, token Revision) error {
	_, err := c.do(ctx, c.release(name, token))
	return err
}

type lockJSON struct {
	Name    string       `json:"name"`
	Holder  holderJSON   `json:"holder"`
	Waiters []Waiter     `json:"waiters"`
	Holders []holderJSON `json:"holders"`
	Mode    string       `json:"mode"`
	Limit   int          `json:"limit"`
}

func (j lockJSON) info() LockInfo {
	info := LockInfo{Name: j.Name, Holder: j.Holder.holder(), Waiters: j.Waiters, Shared: j.Mode == "shared", Limit: j.Limit}
	for _, h := range j.Holders {
		info.Holders = append(info.Holders, h.holder())
	}
	return info
}

type holderJSON struct {
	Owner   string   `json:"owner"`
	Token   Revision `json:"token"`
	TTL     Seconds  `json:"ttl"`
	TTLLeft Seconds  `json:"ttl_left"`
}

func (j holderJSON) holder() Holder {
	return Holder{j.Owner, j.Token, j.TTL.Duration(), j.TTLLeft.Duration()}
}
