package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/cli/localcluster"
)

const (
	counterKey = "demo/counter"
	// clientRest keeps a laptop's cores free enough for the nodes' timers.
	clientRest = time.Millisecond
)

// clients increment one counter. Each begins at a node of its own, and fails over
// as any Go client does.
type clients struct {
	all      []*client.Client
	stopping chan struct{}
	workers  sync.WaitGroup
	// resting is read-locked for each increment, and locked while there must be none.
	resting sync.RWMutex

	mu           sync.Mutex
	acknowledged int64
	last         time.Time
	longestPause time.Duration
	// err is the first increment that failed.
	err error
}

func startClients(ctx context.Context, endpoints []string) (*clients, error) {
	cs := &clients{stopping: make(chan struct{}), last: time.Now()}
	for i := range endpoints {
		c, err := client.New(client.Config{Endpoints: slices.Concat(endpoints[i:], endpoints[:i])})
		if err != nil {
			cs.close()
			return nil, err
		}
		cs.all = append(cs.all, c)
		cs.workers.Go(func() { cs.increment(ctx, c) })
	}
	return cs, nil
}

func (cs *clients) increment(ctx context.Context, c *client.Client) {
	for {
		cs.resting.RLock()
		_, err := c.Add(ctx, counterKey, 1)
		cs.resting.RUnlock()
		if !cs.record(err) {
			return
		}
		select {
		case <-cs.stopping:
			return
		case <-time.After(clientRest):
		}
	}
}

// rest calls during while no increment is under way.
func (cs *clients) rest(during func() error) error {
	cs.resting.Lock()
	defer cs.resting.Unlock()
	return during()
}

func (cs *clients) record(err error) (ok bool) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if err != nil {
		cs.err = cmp.Or(cs.err, fmt.Errorf("an increment failed: %w", err))
		return false
	}
	now := time.Now()
	cs.acknowledged, cs.longestPause, cs.last = cs.acknowledged+1, max(cs.longestPause, now.Sub(cs.last)), now
	return true
}

// takeLongestPause returns the longest pause since its last call, and the count so far.
func (cs *clients) takeLongestPause() (pause time.Duration, acknowledged int64) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	pause, cs.longestPause = cs.longestPause, 0
	return pause, cs.acknowledged
}

// waitAcknowledged waits for an increment to be acknowledged after a time.
func (cs *clients) waitAcknowledged(ctx context.Context, after time.Time) error {
	var failure error
	err := localcluster.Poll(ctx, nil, func() error {
		cs.mu.Lock()
		defer cs.mu.Unlock()
		failure = cs.err
		if failure == nil && !cs.last.After(after) {
			return errors.New("waiting for an increment")
		}
		return nil
	})
	return cmp.Or(err, failure)
}

// finish lets the increments in flight end, so that none is left in doubt.
func (cs *clients) finish() (acknowledged int64, err error) {
	close(cs.stopping)
	cs.workers.Wait()
	return cs.acknowledged, cs.err
}

func (cs *clients) close() {
	for _, c := range cs.all {
		_ = c.Close()
	}
	cs.workers.Wait()
}
