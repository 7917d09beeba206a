package kv

import (
	"time"

	"github.com/latchkey-kv/latchkey/clock"
)

// A RestoreClock counts the wall clock in Lamport ticks.
//
// A restored cluster must begin above every fencing token that was ever issued: by the cluster
// that made the backup, and by those restored from it since. The backup knows nothing of these,
// and only the wall clock can tell two restores of it apart. So a restore sets the Lamport clock
// to a RestoreClock, whose ticks are shorter than the cluster's are on average. The cluster then
// stays behind it for life, and the next restore begins ahead of the cluster.
type RestoreClock struct {
	sinceYear int
	tick      time.Duration
}

var (
	// SlowClock allows 8,000 ticks a second. Its revisions stay below 10^14, which Lua's JSON keeps exact, until 2037.
	SlowClock = RestoreClock{2025, 125 * time.Microsecond}
	// FastClock allows 100,000 ticks a second, and is always ahead of SlowClock.
	FastClock = RestoreClock{2020, 10 * time.Microsecond}
)

// At returns what c reads at a time. That is zero before c begins.
func (c RestoreClock) At(now time.Time) clock.Time {
	return clock.Time(max(0, now.Sub(time.Date(c.sinceYear, time.January, 1, 0, 0, 0, 0, time.UTC))/c.tick))
}
