package cli

import (
	"fmt"
	"time"

	"github.com/latchkey-kv/latchkey/clock"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/lockmgr"
)

// A restored cluster must begin above every fencing token that was ever issued:
// by the cluster that made the backup, and by those restored from it since. The
// backup knows nothing of these, and only the wall clock can tell two restores of
// it apart. So a restore sets the Lamport clock to the wall clock, counted in ticks
// that are shorter than any cluster's are on average. A cluster then stays behind
// the wall clock for life, and the next restore begins ahead of it.
const (
	// wallTick allows a cluster 100,000 ticks a second, and lasts until 2064.
	wallTick = 10 * time.Microsecond
	// maxRestoredTime leaves half of the revisions for the cluster's life.
	maxRestoredTime = uint64(kv.MaxRevision) / 2 / lockmgr.MaxSize
	// minSkipTicks is more than a cluster's clock can have run since its backup: a
	// million ticks a second for twelve days.
	minSkipTicks = 1 << 40
)

var (
	wallEpoch = time.Date(2020, time.January, 1, 0, 0, 0, 0, time.UTC)
	// A clock before earliestWall was never set. From then on, the wall clock is
	// many times minSkipTicks ahead of any cluster that began at zero.
	earliestWall = wallEpoch.AddDate(5, 0, 0)
)

// restoredRevision returns where a restore at the time now takes a backup's
// revision. A skip above zero is the least number of ticks to move on, with which
// the operator stands in for a wall clock that is behind.
func restoredRevision(backup kv.Revision, now time.Time, skip clock.Time) (kv.Revision, error) {
	wall := clock.Time(max(0, now.Sub(wallEpoch)/wallTick))
	reads := "this machine's clock reads " + now.UTC().Format(time.RFC3339)
	switch {
	case uint64(wall) > maxRestoredTime:
		return 0, fmt.Errorf("%s, which would leave too few revisions below 2^53; set the clock", reads)
	case skip == 0 && (now.Before(earliestWall) || wall <= backup.Time()):
		return 0, fmt.Errorf("%s, which is too early for a backup at revision %d, so fencing tokens could repeat; "+
			"set the clock or, if it is right, give --skip-ticks %d, and double that for each further restore of this backup",
			reads, backup, uint64(minSkipTicks))
	}
	return kv.Stamp(max(wall, backup.Time()+skip), backup.Origin()), nil
}
