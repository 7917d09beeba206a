package load

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

// maxSteadyCalls bounds the calls of one kind that wait for one node.
const maxSteadyCalls = 64

// A Steady load starts writes and reads on every node at a fixed rate, whether or not
// earlier ones have ended. It outlasts faults, and notes what each node did.
type Steady struct {
	cancel context.CancelFunc
	calls  sync.WaitGroup

	mu    sync.Mutex
	nodes []steadyNode
}

type steadyNode struct {
	// written has the times at which writes were acknowledged, in order.
	written  []time.Time
	failure  error
	failedAt time.Time
}

// StartSteady spreads so many writes a second, and as many reads, over the nodes.
// The dataset must be loaded.
func StartSteady(ctx context.Context, target Target, data Dataset, perSecond int) *Steady {
	ctx, cancel := context.WithCancel(ctx)
	s := &Steady{cancel: cancel, nodes: make([]steadyNode, len(target.Conns))}
	gap := time.Second * time.Duration(len(target.Conns)) / time.Duration(perSecond)
	for node, conn := range target.Conns {
		s.repeat(ctx, gap, func() {
			key := rand.IntN(data.Keys)
			s.note(node, true, conn.Put(ctx, data.Key(key), data.Value(nil, key, 0)))
		})
		s.repeat(ctx, gap, func() {
			_, err := data.read(ctx, conn, rand.IntN(data.Keys))
			s.note(node, false, err)
		})
	}
	return s
}

func (s *Steady) repeat(ctx context.Context, gap time.Duration, call func()) {
	due := make(chan struct{})
	for range maxSteadyCalls {
		s.calls.Go(func() {
			for range due {
				call()
			}
		})
	}
	s.calls.Go(func() {
		defer close(due)
		ticker := time.NewTicker(gap)
		defer ticker.Stop()
		for ; ctx.Err() == nil; <-ticker.C {
			select {
			case due <- struct{}{}:
			default:
			}
		}
	})
}

func (s *Steady) note(node int, write bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch n := &s.nodes[node]; {
	case err != nil:
		n.failure, n.failedAt = err, time.Now()
	case write:
		n.written = append(n.written, time.Now())
	}
}

// Pause returns the longest time without an acknowledged write on one node, among
// those that reach past since. If a call has failed there since then, it says how.
func (s *Steady) Pause(node int, since time.Time) (longest time.Duration, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := s.nodes[node]
	first, _ := slices.BinarySearchFunc(n.written, since, time.Time.Compare)
	last := since
	for _, at := range slices.Concat(n.written[max(first-1, 0):], []time.Time{time.Now()}) {
		longest, last = max(longest, at.Sub(last)), at
	}
	if n.failedAt.After(since) {
		err = n.failure
	}
	return longest, err
}

// Stop gives up the calls under way.
func (s *Steady) Stop() {
	s.cancel()
	s.calls.Wait()
}
