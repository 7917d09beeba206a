package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/replica"
)

// traffic is a caller on each of some nodes, which writes without a break.
type traffic struct {
	script
	valueBytes int
	stopped    bool
	// acknowledged has the times at which each node answered a write.
	acknowledged map[cluster.NodeID][]time.Duration
}

func (s script) startTraffic(valueBytes int, ids ...cluster.NodeID) *traffic {
	t := &traffic{script: s, valueBytes: valueBytes, acknowledged: make(map[cluster.NodeID][]time.Duration)}
	for _, id := range ids {
		t.call(id)
	}
	return t
}

func (t *traffic) call(id cluster.NodeID) {
	write := command.Write{Command: put(fmt.Sprint("traffic/", t.rand.IntN(16)), largestValue[:t.valueBytes])}
	t.attempt(t.n(id).process, write, time.Hour, func(_ command.Answer, err error) {
		if err == nil {
			t.acknowledged[id] = append(t.acknowledged[id], t.now)
		}
		if !t.stopped {
			t.after(4*ms, func() { t.call(id) })
		}
	})
}

func (t *traffic) stop() { t.stopped = true }

// since returns how many writes some nodes have answered since a time, and the
// longest that one of them answered none.
func (t *traffic) since(began time.Duration, ids ...cluster.NodeID) (writes int, pause time.Duration) {
	for _, id := range ids {
		first, _ := slices.BinarySearch(t.acknowledged[id], began)
		times := slices.Concat([]time.Duration{began}, t.acknowledged[id][first:], []time.Duration{t.now})
		writes += len(times) - 2
		for i := range times[1:] {
			pause = max(pause, times[i+1]-times[i])
		}
	}
	return writes, pause
}

// count lets time pass, and returns how many writes some nodes answered meanwhile.
func (t *traffic) count(span time.Duration, ids ...cluster.NodeID) int {
	t.runFor(span)
	writes, _ := t.since(t.now-span, ids...)
	return writes
}

func (t *traffic) expectPauseSince(began, limit time.Duration, ids ...cluster.NodeID) {
	if _, pause := t.since(began, ids...); pause > limit {
		t.failf("writes on %v pause for %v, want %v at most", ids, pause, limit)
	}
}

func (t *traffic) expectPause(limit, span time.Duration, ids ...cluster.NodeID) {
	t.runFor(span)
	t.expectPauseSince(t.now-span, limit, ids...)
}

// keepReading reads on every node as a handler would, and returns counts of the
// reads that a lease served and of those that it did not.
func (s script) keepReading() (leased, unleased *int) {
	leased, unleased = new(int), new(int)
	var read func()
	read = func() {
		for _, m := range s.machines {
			switch p, scope := m.process, replica.Named("unwritten"); {
			case p == nil || p.paused:
			case p.replica.Gate().Open(p.clock(), scope):
				*leased++
			default:
				*unleased++
				p.input(func() { p.replica.Read(&replica.Read{Scope: scope, TrustsClock: true, Done: func(error) {}}) })
			}
		}
		s.after(5*ms, read)
	}
	read()
	return leased, unleased
}
