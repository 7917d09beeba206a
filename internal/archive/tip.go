package archive

import (
	"time"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

const (
	// objectWeight is the bytes that a restore could have read in the time that it takes to ask for an object.
	objectWeight = 32 << 10
	// leastWeight keeps a small store from being backed up all the time.
	leastWeight = 64 << 20
	// newAge is how long a cluster counts as new.
	newAge = time.Minute
)

// A tip is the newest end of an archive, which is all that a shipper has to know of it.
// The zero tip is that of an empty archive.
type tip struct {
	// base is the newest full backup, and end is how far a restore gets from it.
	base object
	end  Point
	// weight is what the batches since then cost a restore.
	weight int64
}

// tip needs only the newest full backup, and the batches that end above it.
func (c Catalog) tip() (t tip) {
	if len(c.fulls) > 0 {
		for _, o := range c.route(c.fulls[len(c.fulls)-1], kv.MaxRevision) {
			t = t.with(o)
		}
	}
	return t
}

// with returns the tip once an object has been stored.
func (t tip) with(o object) tip {
	switch {
	case o.kind == full && o.last >= t.base.last:
		t.base, t.weight = o, 0
	case o.kind == batch && t.follows(o.after):
		t.weight += o.bytes + objectWeight
	default:
		return t
	}
	if o.last >= t.end.Revision {
		t.end = o.end()
	}
	return t
}

// follows reports whether a history that is whole above a revision can carry the archive on.
func (t tip) follows(floor kv.Revision) bool { return t.base.kind == full && floor <= t.end.Revision }

// wantsFull reports whether a full backup is needed or worthwhile. It is worthwhile once it is less to
// read than the batches that it saves, or if old data would else stay far longer than it is to be kept.
// Time alone makes none due, so an idle cluster sends nothing.
func (t tip) wantsFull(floor kv.Revision, keep time.Duration) bool {
	return !t.follows(floor) || t.weight >= max(t.base.bytes, leastWeight) ||
		t.end.Revision > t.base.last && t.end.Time.Sub(t.base.time) >= keep/2
}

// beginsEmpty reports whether the first full backup is to be that of revision zero, given the age of the cluster's first
// update and the size of its history. A new cluster's archive so has even its first updates. Any other begins
// at the present, since the history holds values that were deleted before anybody asked for an archive.
func (t tip) beginsEmpty(age, keep time.Duration, historyBytes int) bool {
	return t == tip{} && age.Abs() <= min(keep, newAge) && historyBytes <= leastWeight
}

// admits reports whether a full backup of a revision may be stored. It waits for the batches that
// lead up to it, if those can still be sent, or else the next shipper would leave them out.
func (t tip) admits(r, floor kv.Revision) bool { return !t.follows(floor) || r <= t.end.Revision }
