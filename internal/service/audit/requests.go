package audit

import (
	"sync"
	"sync/atomic"

	"github.com/latchkey-kv/latchkey/internal/service/auth"
)

// requests are the counts of what callers have asked for.
type requests struct {
	// byName has an *atomic.Int64 for each name that has called, until its token is revoked.
	byName sync.Map
	// forgotten is the sum of those that are gone, so that no sum over the others falls.
	forgotten atomic.Int64
}

// Count adds to a caller's requests.
func (t *Trail) Count(caller auth.Caller, requests int) {
	count, found := t.requests.byName.Load(caller.Name)
	if !found {
		count, _ = t.requests.byName.LoadOrStore(caller.Name, new(atomic.Int64))
	}
	count.(*atomic.Int64).Add(int64(requests))
}

// Forget drops the count of a name, so that tokens which come and go leave nothing behind.
func (t *Trail) Forget(name string) {
	if count, found := t.requests.byName.LoadAndDelete(name); found {
		t.requests.forgotten.Add(count.(*atomic.Int64).Load())
	}
}

// Requests returns the counts by name. For a limited viewer, all but its own are summed under the empty name.
func (t *Trail) Requests(viewer auth.Caller) map[string]int64 {
	counts, seesAll := make(map[string]int64), viewer.Unlimited()
	if !seesAll {
		counts[""] = t.requests.forgotten.Load()
	}
	for key, count := range t.requests.byName.Range {
		name := key.(string)
		if !seesAll && name != viewer.Name {
			name = ""
		}
		counts[name] += count.(*atomic.Int64).Load()
	}
	return counts
}
