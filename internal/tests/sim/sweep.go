package sim

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
)

// Sweep runs count seeds from first, on all cores, until ctx ends. It passes
// each result to report, one at a time and roughly in order.
func Sweep(ctx context.Context, first Seed, count int, report func(Result)) {
	var taken atomic.Int64
	var reporting sync.Mutex
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for n := taken.Add(1); n <= int64(count) && ctx.Err() == nil; n = taken.Add(1) {
				result := Run(first+Seed(n-1), nil)
				reporting.Lock()
				report(result)
				reporting.Unlock()
			}
		})
	}
	workers.Wait()
}
