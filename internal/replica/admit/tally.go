package admit

import (
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
)

// tallyTime is about how long a receipt is kept.
const tallyTime = 5 * time.Minute

// A Tally sums bytes by caller, each for one to two tallyTimes. Its zero value is empty.
type Tally struct {
	newer, older map[string]int
	began        cluster.Instant
}

// Add counts bytes for a caller, and returns its sum.
func (t *Tally) Add(now cluster.Instant, caller string, bytes int) int {
	if age := now.Since(t.began); t.newer == nil || age >= 2*tallyTime {
		*t = Tally{newer: make(map[string]int), began: now}
	} else if age >= tallyTime {
		*t = Tally{newer: make(map[string]int), older: t.newer, began: t.began.Add(tallyTime)}
	}
	if bytes > 0 {
		t.newer[caller] += bytes
	}
	return t.newer[caller] + t.older[caller]
}
