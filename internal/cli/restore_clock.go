package cli

import (
	"fmt"
	"time"

	"github.com/latchkey-kv/latchkey/clock"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/lockmgr"
)

const (
	// maxRestoredTime leaves half of the revisions for the cluster's life.
	maxRestoredTime = uint64(kv.MaxRevision) / 2 / lockmgr.MaxSize
	// minSkipTicks is more than a cluster's clock can have run since its backup: a
	// million ticks a second for twelve days.
	minSkipTicks = 1 << 40
)

// restoredRevision returns where a restore at the time now takes a backup's
// revision. A skip above zero is the least number of ticks to move on, with which
// the operator stands in for a wall clock that is behind.
//
// The slow clock serves only a backup that is behind it, and that no older release can have
// restored: that would have issued tokens by the fast one.
func restoredRevision(backup kv.Revision, rules kv.Rules, now time.Time, skip clock.Time) (kv.Revision, error) {
	wall, slow := kv.FastClock.At(now), kv.SlowClock.At(now)
	reads := "this machine's clock reads " + now.UTC().Format(time.RFC3339)
	switch {
	case uint64(wall) > maxRestoredTime:
		return 0, fmt.Errorf("%s, which would leave too few revisions below 2^53; set the clock", reads)
	case skip == 0 && (slow == 0 || wall <= backup.Time()):
		return 0, fmt.Errorf("%s, which is too early for a backup at revision %d, so fencing tokens could repeat; "+
			"set the clock or, if it is right, give --skip-ticks %d, and double that for each further restore of this backup",
			reads, backup, uint64(minSkipTicks))
	case skip == 0 && rules != kv.OldRules && backup.Time() < slow:
		wall = slow
	}
	return kv.Stamp(max(wall, backup.Time()+skip), backup.Origin()), nil
}

// etcdLead is more than etcd's revision can have risen since its snapshot.
const etcdLead = 1_000_000_000

// afterEtcd returns where a restore of etcd's snapshot begins, given where the clock would have it. The two are
// close only if the snapshot stems from a restored cluster, and even then a later restore begins higher.
func afterEtcd(snapshot, byClock kv.Revision) kv.Revision {
	return max(byClock, snapshot+etcdLead+(byClock-snapshot)/2)
}
