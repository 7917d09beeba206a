package node

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/node/gossip"
	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
)

func TestARebuildWaitsForAnotherUnlessThatStandsStill(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	first := startNode(t, 1, t.TempDir())
	_, seed := first.Addrs()
	second := startNode(t, 2, t.TempDir(), seed)
	sees := func(n, other *Node, stage gossip.Stage) bool {
		return slices.ContainsFunc(n.network.pool.Peers(), func(p gossip.Peer) bool { return p.ID == other.self.ID && p.Care.Stage == stage })
	}

	// A rebuild ends only when the old file's last reader does.
	release := sync.OnceFunc(testkit.Value(first.Store().Cut()).Close)
	defer release()
	firstDone, secondDone := make(chan error, 1), make(chan error, 1)
	go func() { firstDone <- first.Defragment(ctx) }()
	testkit.Must(t, poll(ctx, func() bool { return sees(second, first, gossip.Rebuilding) }))
	go func() { secondDone <- second.Defragment(ctx) }()
	select {
	case err := <-secondDone:
		t.Fatalf("two nodes have rebuilt at once (%v)", err)
	case <-time.After(2 * hearingTime):
	}

	testkit.Must(t, poll(ctx, func() bool {
		first.care.mu.Lock()
		defer first.care.mu.Unlock()
		first.care.movedAt = time.Now().Add(-maxStandstill)
		return len(secondDone) > 0
	}))
	testkit.Must(t, <-secondDone)
	release()
	testkit.Must(t, <-firstDone)
}
