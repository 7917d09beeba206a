package election

import (
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster/health"
)

// An election takes a few hops, and may wait for a heartbeat or two.
const electionTime = 3 * health.HeartbeatInterval

func TestNodeThatKeepsFailingWaitsLongerEachTime(t *testing.T) {
	const ms = time.Millisecond
	w := newWorld(t, 3)
	w.start(1, 2, 3)
	w.untilView(1, 2, 3)
	failOnce := func(backoff time.Duration) {
		t.Helper()
		w.crash(1)
		w.start(1)
		if out := w.untilView(1, 2, 3); out < backoff || out > backoff+electionTime {
			t.Errorf("node 1 was out for %v, want %v and one election", out, backoff)
		}
	}
	for _, backoff := range []time.Duration{200 * ms, 400 * ms, 800 * ms, 1600 * ms, 3200 * ms, 5000 * ms, 5000 * ms} {
		failOnce(backoff)
	}
	w.run(ages) // Its failures are forgotten.
	failOnce(200 * ms)
}

func TestNodeThatMajorityNeedsDoesNotBackOff(t *testing.T) {
	w := newWorld(t, 3)
	w.start(1, 2)
	w.untilView(1, 2)
	for failure := range 6 {
		w.crash(1)
		w.start(1)
		if out := w.untilView(1, 2); out > compromiseDelay+electionTime {
			t.Errorf("after failure %d there was no view for %v", failure+1, out)
		}
	}
}
