//go:build linux

package faulttest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// stopwatch writes to every node, and notes when each of them takes a write.
type stopwatch map[*node]*journal[time.Duration]

func writerOn(n *node) string { return fmt.Sprintf("node %d write", n.ID) }

func (s stopwatch) start(l *load) {
	for _, n := range l.targets {
		acknowledged := new(journal[time.Duration])
		s[n] = acknowledged
		l.work(writerOn(n), time.Millisecond, func() bool {
			ok := request{method: "PUT", path: fmt.Sprint("/v1/kv/pause/", n.ID)}.send(n).ok()
			if ok {
				acknowledged.add(l.now())
			}
			return ok
		})
	}
}

func (stopwatch) check(*load) {}

// longestPause times the longest gap between writes on any one of the nodes that
// change returns: during it, and for a while after, so that a second pause is not
// missed. Each node is timed alone, since one that still hears all the others may
// go on writing while they wait.
func (s stopwatch) longestPause(l *load, change func() (survivors []*node)) (longest time.Duration) {
	const aftermath = time.Second
	// The rest is random, or each fault would meet the nodes' timers in one phase.
	time.Sleep(aftermath/2 + rand.N(aftermath/2))
	began := l.now()
	survivors := change()
	time.Sleep(aftermath)
	for _, n := range survivors {
		l.waitProgress(writerOn(n))
		longest = max(longest, longestGap(s[n].snapshot(), began))
	}
	return longest
}

// longestGap looks at the gaps between rising times that end after since.
func longestGap(times []time.Duration, since time.Duration) (longest time.Duration) {
	for i := 1; i < len(times); i++ {
		if times[i] > since {
			longest = max(longest, times[i]-times[i-1])
		}
	}
	return longest
}

// BenchmarkPause reports the longest time for which a node that stays in the view
// took no write, with default settings: when a fault strikes, and when the node
// that was left out rejoins. Unlike the pauses suite in bench, it drops real packets,
// gossip included, and sends no reads.
func BenchmarkPause(b *testing.B) {
	for _, f := range faults {
		for _, victim := range victims {
			b.Run(f.name+"/"+victim.role, func(b *testing.B) {
				lacking(b, f.unavailable())
				c, watch := startNetworkedCluster(b, nil), stopwatch{}
				l := startLoad(c, watch)
				var pauses, rejoins []time.Duration
				for b.Loop() {
					var heal func()
					var majority []*node
					pauses = append(pauses, watch.longestPause(l, func() []*node {
						heal = f.inject(c, c.Node(victim.id))
						majority = c.waitMajority(f, c.Node(victim.id))
						return majority
					}))
					rejoins = append(rejoins, watch.longestPause(l, func() []*node {
						heal()
						c.waitView(c.Nodes...)
						return majority
					}))
					l.waitProgress() // The next fault may spare the node that this one left out.
				}
				l.halt()
				b.ReportMetric(0, "ns/op")
				reportSpread(b, "pause", pauses)
				reportSpread(b, "rejoin", rejoins)
			})
		}
	}
}

func reportSpread(b *testing.B, name string, samples []time.Duration) {
	slices.Sort(samples)
	b.ReportMetric(samples[len(samples)/2].Seconds()*1000, name+"-median-ms")
	b.ReportMetric(samples[len(samples)-1].Seconds()*1000, name+"-max-ms")
}
