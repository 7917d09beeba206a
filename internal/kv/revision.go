package kv

import (
	"github.com/latchkey-kv/latchkey/clock"
	"github.com/latchkey-kv/latchkey/lockmgr"
)

// A Revision is an update's place in the one order that all nodes apply: its
// Lamport time, with its origin's rank to break ties. Zero means absent.
type Revision uint64

// MaxRevision is the highest revision that JSON keeps exact.
const MaxRevision Revision = 1<<53 - 1

// Present stands for a store's latest revision, in a read that could name an earlier one.
const Present = MaxRevision + 1

// Stamp returns the revision of an update made at time t by the given member.
func Stamp(t clock.Time, origin lockmgr.Rank) Revision {
	return Revision(t)*lockmgr.MaxSize + Revision(origin)
}

// Time returns the Lamport time at which the update was made.
func (r Revision) Time() clock.Time { return clock.Time(r / lockmgr.MaxSize) }

// Origin returns the rank, in its view, of the member that made the update.
func (r Revision) Origin() lockmgr.Rank { return lockmgr.Rank(r % lockmgr.MaxSize) }
