package client

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"sync"
	"unicode/utf8"
)

// A Registration keeps keys present for as long as its process lives. It is safe for
// concurrent use.
//
// The keys are tied to a lock. A Lock gives up when it cannot renew in time, since its
// holder must never act late. A registration promises no exclusion, so it keeps trying.
// A TTL stands still while the cluster has no majority, so the keys then never go.
type Registration struct {
	client *Client
	// keys are in order, and the first is the lock's name.
	keys    []string
	puts    Txn
	options []LockOption

	stop context.CancelFunc
	// done is closed once keep has ended. Until then, only keep uses lock.
	done  chan struct{}
	lock  *Lock
	leave sync.Once

	mu  sync.Mutex
	err error
}

// Register puts the keys in one update, and keeps them until Deregister. If the process
// dies or is cut off, they go together after the TTL. If they go while it lives, for
// whatever reason, they are put back as soon as a node can be reached.
//
// It takes the lock that has the name of the lowest key, so it waits as Lock does while
// another process has registered that key. LockTTL, MaxWait and Owner apply. The
// context governs only this first wait.
func (c *Client) Register(ctx context.Context, keys map[string][]byte, options ...LockOption) (*Registration, error) {
	if err := checkExclusive(options); err != nil {
		return nil, err
	}
	if len(keys) == 0 {
		return nil, invalid("there is nothing to register; give at least one key")
	}
	r := &Registration{client: c, keys: slices.Sorted(maps.Keys(keys)), options: slices.Clone(options), done: make(chan struct{})}
	if lowest := r.keys[0]; lowest == "" || !utf8.ValidString(lowest) {
		return nil, invalid("the lowest key, %.64q, also names the registration's lock, so it must be UTF-8 and not empty", lowest)
	}
	for _, key := range r.keys {
		r.puts.Then = append(r.puts.Then, OpPutUntilUnlocked(key, bytes.Clone(keys[key])))
	}
	err := r.appear(ctx)
	for errors.Is(err, ErrLockLost) {
		err = r.appear(ctx)
	}
	if err != nil {
		if r.lock != nil {
			_ = r.lock.Unlock(ctx) // If this fails too, the lock expires.
		}
		return nil, err
	}
	r.options = append(r.options, MaxWait(math.MaxInt64))
	ctx, r.stop = context.WithCancel(c.life)
	go r.keep(ctx)
	return r, nil
}

// appear takes the lock anew, and puts the keys.
func (r *Registration) appear(ctx context.Context) error {
	lock, err := r.client.Lock(ctx, r.keys[0], r.options...)
	if err != nil {
		return err
	}
	r.lock = lock
	_, err = lock.Txn(ctx, r.puts)
	lock.stop(nil) // From here on, keep renews it.
	return err
}

func (r *Registration) keep(ctx context.Context) {
	defer close(r.done)
	for pause := r.lock.renewEvery(); sleep(ctx, pause); {
		err := r.refresh(ctx)
		if errors.Is(err, ErrLockLost) {
			r.note(err)
			err = r.appear(ctx)
		}
		r.note(err)
		pause = r.lock.renewEvery()
		if err != nil {
			pause = min(pause/4, maxPause)
		}
	}
	r.note(errDeregistered)
}

var errDeregistered = errors.New("latchkey: the registration has ended")

// refresh renews the lock, and puts the keys again if one is missing.
func (r *Registration) refresh(ctx context.Context) error {
	if _, err := r.lock.renewOnce(ctx); err != nil {
		return err
	}
	// However many keys there are, looking for them must not make the next renewal late.
	ctx, cancel := context.WithTimeout(ctx, r.lock.renewEvery())
	defer cancel()
	for _, key := range r.keys {
		if _, err := r.client.Get(ctx, key); errors.Is(err, ErrNotFound) {
			_, err = r.client.Txn(ctx, r.puts, Fence(r.lock.name, r.lock.token))
			return err
		}
	}
	return nil
}

func (r *Registration) note(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.err = err
}

// Err returns why the latest attempt to keep the keys failed, or nil if it succeeded.
func (r *Registration) Err() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.err
}

// Deregister removes the keys in one update. If it fails, they go after the TTL, as they
// do when the client is closed. Further calls do nothing.
func (r *Registration) Deregister(ctx context.Context) (err error) {
	r.leave.Do(func() {
		r.stop()
		<-r.done
		err = r.lock.Unlock(ctx)
	})
	if errors.Is(err, ErrLockLost) { // The keys have gone with it.
		return nil
	}
	return err
}
