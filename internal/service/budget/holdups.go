package budget

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"
)

// holdupTime is how long a holdup is remembered, and so how often one that lasts is logged.
const holdupTime = time.Minute

// A Holdup is a caller that was refused or kept waiting, for having more than its share of a resource.
type Holdup struct{ Caller, Resource string }

// Holdups are the recent ones. They are safe for concurrent use, and nil Holdups note nothing.
type Holdups struct {
	// Log does not change once they are in use.
	Log *slog.Logger

	mu    sync.Mutex
	times map[Holdup]holdupTimes
}

type holdupTimes struct{ logged, latest time.Time }

// Note leaves out a caller without a name, who may be anybody.
func (h *Holdups) Note(caller, resource string) {
	if h == nil || caller == "" {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	key, now := Holdup{caller, resource}, time.Now()
	logged := h.times[key].logged
	if now.Sub(logged) > holdupTime {
		h.forget()
		h.Log.Warn("a caller is held back, since it uses more than its share", "caller", caller, "resource", resource)
		logged = now
	}
	h.times[key] = holdupTimes{logged, now}
}

func (h *Holdups) forget() {
	maps.DeleteFunc(h.times, func(_ Holdup, at holdupTimes) bool { return time.Since(at.latest) > holdupTime })
}

// Recent returns those of the last minute, in order.
func (h *Holdups) Recent() []Holdup {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.forget()
	return slices.SortedFunc(maps.Keys(h.times), func(a, b Holdup) int {
		return cmp.Or(cmp.Compare(a.Caller, b.Caller), cmp.Compare(a.Resource, b.Resource))
	})
}
