package client

import (
	"cmp"
	"strconv"
	"sync/atomic"
	"time"
)

// freshFor is how long the revision of a write stands for the present.
const freshFor = time.Second

// A firstSent tells a node when a write first left, so that it is not applied again once
// the cluster may have forgotten its idempotency key. The zero firstSent tells nothing.
type firstSent struct {
	// after is a revision from just before, which holds however long the attempt is under way.
	after Revision
	// at stands in for it in the repeats of a client that knew of none.
	at time.Time
}

// earliest returns what holds for both of two writes.
func (f firstSent) earliest(other firstSent) firstSent {
	f.after = min(cmp.Or(f.after, other.after), cmp.Or(other.after, f.after))
	if f.at.IsZero() || !other.at.IsZero() && other.at.Before(f.at) {
		f.at = other.at
	}
	return f
}

func (f firstSent) appendHeaders(to []byte) []byte {
	if f.after != 0 {
		to = append(strconv.AppendUint(append(to, "Idempotency-Since: "...), uint64(f.after), 10), "\r\n"...)
	}
	if !f.at.IsZero() {
		to = append(strconv.AppendInt(append(to, "Idempotency-Age: "...), age(f.at).Milliseconds()+1, 10), "ms\r\n"...)
	}
	return to
}

// age is time.Since, but also counts a sleep of the machine, in which only the wall clock runs.
func age(t time.Time) time.Duration { return max(time.Since(t), time.Since(t.Round(0))) }

// A lastWrite is the revision of a recent write, and when that was sent.
type lastWrite struct {
	revision  atomic.Uint64
	unixMilli atomic.Int64
}

func (l *lastWrite) note(r Revision, sent time.Time) {
	if r != 0 && l.unixMilli.Load() != sent.UnixMilli() {
		l.revision.Store(uint64(r))
		l.unixMilli.Store(sent.UnixMilli())
	}
}

// fresh returns the revision, or zero if so much may have been forgotten since that a node would
// refuse a write for it.
func (l *lastWrite) fresh(now time.Time) Revision {
	if now.Sub(time.UnixMilli(l.unixMilli.Load())).Abs() > freshFor {
		return 0
	}
	return Revision(l.revision.Load())
}
