//go:build linux

package faulttest

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

var floodTime = flag.Duration("flood", 10*time.Second, "how long BenchmarkFlood keeps up its load")

// BenchmarkFlood counts the view changes that clients cause who push the largest
// values, far past the limits, and ignore Retry-After. One more client makes small
// writes meanwhile.
func BenchmarkFlood(b *testing.B) {
	const clients = 900
	c := startCluster(b, 3, nil)
	epoch, value := c.waitView(c.Nodes...).Epoch, strings.Repeat("v", 1<<20)

	var taken, refused, failed, small atomic.Int64
	var slowest time.Duration
	for b.Loop() {
		flooding, cancel := context.WithTimeout(b.Context(), *floodTime)
		var workers sync.WaitGroup
		for i := range clients {
			workers.Go(func() {
				for flooding.Err() == nil {
					switch a := (request{method: "PUT", path: fmt.Sprint("/v1/kv/flood/", i), body: value}).send(c.Nodes[i%len(c.Nodes)]); {
					case a.ok():
						taken.Add(1)
					case a.status == http.StatusTooManyRequests:
						refused.Add(1)
					default:
						failed.Add(1)
					}
				}
			})
		}
		for ; flooding.Err() == nil; small.Add(1) {
			began := time.Now()
			c.put(c.Nodes[0], "small", "write")
			slowest = max(slowest, time.Since(began))
		}
		workers.Wait()
		cancel()
	}
	elections := c.waitView(c.Nodes...).ElectionsAfter(epoch)
	for _, e := range elections {
		b.Logf("view %d began at %s, because %s", e.Epoch, e.At.Format(time.TimeOnly), e.Detail)
	}
	seconds := b.Elapsed().Seconds()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(len(elections)), "view-changes")
	b.ReportMetric(float64(taken.Load())/seconds, "taken/s")
	b.ReportMetric(float64(refused.Load())/seconds, "refused/s")
	b.ReportMetric(float64(failed.Load())/seconds, "failed/s")
	b.ReportMetric(float64(small.Load())/seconds, "small/s")
	b.ReportMetric(slowest.Seconds()*1000, "small-max-ms")
	var peak float64
	for _, n := range c.Nodes {
		peak = max(peak, c.metric(n, "go_memstats_sys_bytes")) // It counts what was given back too.
	}
	b.ReportMetric(peak/(1<<20), "peak-MiB")
	c.checkIdentical(c.Nodes...)
}
