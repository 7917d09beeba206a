//go:build linux

package faulttest

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/client"
)

var soakTime = flag.Duration("soak", 10*time.Second, "how long BenchmarkSoak keeps up its load")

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
// that was left out rejoins.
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

// BenchmarkSoak counts the view changes that saturating load causes by itself.
func BenchmarkSoak(b *testing.B) {
	const callers, keys, valueBytes = 192, 100_000, 256
	c := startCluster(b, 3, nil)
	clients := make([]*client.Client, len(c.Nodes))
	for i, n := range c.Nodes {
		clients[i] = c.connect(n)
	}
	viewChanges := func() (most float64) {
		for _, n := range c.Nodes {
			most = max(most, c.metric(n, "latchkey_view_changes_total"))
		}
		return most
	}
	epoch, before := c.waitView(c.Nodes...).Epoch, viewChanges()

	var writes, failures atomic.Int64
	value := make([]byte, valueBytes)
	for b.Loop() {
		soaking, cancel := context.WithTimeout(b.Context(), *soakTime)
		var workers sync.WaitGroup
		for i := range callers {
			workers.Go(func() {
				for soaking.Err() == nil {
					if _, err := clients[i%len(clients)].Put(b.Context(), fmt.Sprint("soak/", rand.N(keys)), value); err != nil {
						failures.Add(1)
					} else {
						writes.Add(1)
					}
				}
			})
		}
		workers.Wait()
		cancel()
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(writes.Load())/b.Elapsed().Seconds(), "writes/s")
	b.ReportMetric(float64(failures.Load()), "failures")
	b.ReportMetric(viewChanges()-before, "view-changes")
	for _, e := range c.waitView(c.Nodes...).ElectionsAfter(epoch) {
		b.Logf("view %d began at %s, because %s", e.Epoch, e.At.Format(time.TimeOnly), e.Detail)
	}
	c.checkIdentical(c.Nodes...)
}
