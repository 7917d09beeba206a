package sim

// A Path is a rare turn of events.
type Path string

// Paths counts how often each was taken. A path at zero has not been tested.
type Paths map[Path]int

const (
	pathAdopted      Path = "update adopted by a later view"
	pathDropped      Path = "update dropped by a later view"
	pathDuplicate    Path = "update met its own idempotency key"
	pathVoid         Path = "update void"
	pathLockFailure  Path = "update void because a lock failed"
	pathLostBatch    Path = "log batch lost in a crash"
	pathTornBatch    Path = "log batch torn in a crash"
	pathHistory      Path = "catch-up from history"
	pathSnapshot     Path = "catch-up from a snapshot"
	pathRefusal      Path = "proposal refused"
	pathJointWrite   Path = "write in a joint view"
	pathWipe         Path = "directory wiped"
	pathAdded        Path = "node added"
	pathRemoved      Path = "node removed"
	pathNotApplied   Path = "write answered 503"
	pathUnknown      Path = "write answered 504"
	pathHangUp       Path = "lock waiter hung up"
	pathOverslept    Path = "fenced write refused"
	pathSweep        Path = "keys swept"
	pathTombstone    Path = "keys swept by a tombstone"
	pathDeferred     Path = "transaction decided as it was applied"
	pathPastGone     Path = "revision too old to read"
	pathScrub        Path = "history erased"
	pathRebuild      Path = "store rebuilt"
	pathExpiry       Path = "key expired"
	pathShared       Path = "lock held by several"
	pathForwarded    Path = "write passed on by a follower"
	pathFollowerRead Path = "read on a follower"
	pathSwitch       Path = "rules switched in an upgrade"
	pathWatchGone    Path = "watcher's history gone"
)

// RarePaths lists the paths that a few hundred seeds must reach.
var RarePaths = []Path{
	pathAdopted, pathDropped, pathDuplicate, pathVoid, pathLockFailure, pathLostBatch, pathTornBatch, pathHistory, pathSnapshot,
	pathRefusal, pathJointWrite, pathWipe, pathAdded, pathRemoved, pathNotApplied, pathUnknown, pathHangUp,
	pathOverslept, pathSweep, pathExpiry, pathWatchGone, pathForwarded, pathFollowerRead,
	pathTombstone, pathDeferred, pathPastGone, pathShared, pathSwitch, pathScrub, pathRebuild,
	"view ended: serf_failure", "view ended: left", "view ended: link_broken", "view ended: no_progress",
	"view ended: disk", "view ended: join", "view ended: settings", "view ended: roster",
	"view ended: overdue", "view ended: slow_link", "view ended: slow_disk",
}
