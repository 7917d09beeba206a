package clock

import (
	"slices"
	"time"
)

// A Reading is a time on the synchronized clock, in nanoseconds.
type Reading int64

// Add returns the reading d after r.
func (r Reading) Add(d time.Duration) Reading { return r + Reading(d) }

// Sub returns how long after earlier r is.
func (r Reading) Sub(earlier Reading) time.Duration { return time.Duration(r - earlier) }

// MaxDrift is δ, the fraction by which any node's monotonic clock is assumed to
// run fast or slow at most. Only the error bound of [Synchronized.Offset]
// depends on it.
const MaxDrift = 0.01

// maxSampleAge is how long a silent peer still counts as part of the group.
const maxSampleAge = time.Second

// Synchronized is a clock that follows the leading clock of its group, and
// never steps back. Its methods take the caller's monotonic time, measured from
// any fixed origin.
type Synchronized struct {
	// origin is the reading at monotonic time zero. It only grows.
	origin Reading
	// latest is the highest reading given out.
	latest Reading
	// samples holds the newest round trip to each peer heard from lately.
	samples []sample
}

// A sample says that a peer's clock showed remote at some moment between the
// local monotonic times sent and received.
type sample struct {
	peer           uint16
	sent, received time.Duration
	remote         Reading
}

func (s sample) expired(mono time.Duration) bool { return mono-s.received > maxSampleAge }

// NewSynchronized returns a clock that reads wall at monotonic time mono.
func NewSynchronized(mono time.Duration, wall Reading) *Synchronized {
	return &Synchronized{origin: wall.Add(-mono), latest: wall}
}

// Read returns the synchronized time. It is never below an earlier result, even
// if mono is.
func (c *Synchronized) Read(mono time.Duration) Reading {
	c.latest = max(c.latest, c.origin.Add(mono))
	return c.latest
}

// Observe takes in one round trip: a probe left at sent, the peer read remote
// from its clock, and the answer arrived at received.
func (c *Synchronized) Observe(peer uint16, sent, received time.Duration, remote Reading) {
	if received < sent {
		return
	}
	// The peer has certainly reached remote by now. Adding half the round trip
	// would be closer on average, but overshoots when the way back is the faster
	// one. A clock that cannot step back keeps every overshoot, its peers copy
	// it, and the whole group runs away.
	c.origin = max(c.origin, remote.Add(-received))

	c.samples = slices.DeleteFunc(c.samples, func(s sample) bool { return s.expired(received) })
	fresh := sample{peer: peer, sent: sent, received: received, remote: remote}
	switch i := slices.IndexFunc(c.samples, func(s sample) bool { return s.peer == peer }); {
	case i < 0:
		c.samples = append(c.samples, fresh)
	case c.samples[i].sent <= sent:
		c.samples[i] = fresh
	}
}

// Offset estimates how far the group's leading clock is ahead of this one. The
// true figure is within errorBound of offset, whatever the delays, if drift is
// within [MaxDrift] and nobody follows a clock that this one has not observed.
// The group is this node and the peers observed in the last second. With no
// such peer, both results are zero.
func (c *Synchronized) Offset(mono time.Duration) (offset, errorBound time.Duration) {
	now := c.origin.Add(mono)
	var atMost, oldest time.Duration
	for _, s := range c.samples {
		if s.expired(mono) {
			continue
		}
		// The peer read its clock halfway through the round trip at a guess, and
		// at its very start at the earliest.
		age := mono - s.sent
		ahead := s.remote.Add(age).Sub(now)
		offset = max(offset, ahead-(s.received-s.sent)/2)
		atMost = max(atMost, ahead)
		oldest = max(oldest, age)
	}
	// The lead may have changed hands between samples, so drift counts from the
	// oldest of them.
	atMost += divergence(oldest)
	// This clock is one of the group, so the truth lies between 0 and atMost.
	return offset, max(offset, atMost-offset)
}

// divergence returns how far two clocks can drift apart while a third, which may
// itself be slow, counts d.
func divergence(d time.Duration) time.Duration {
	return time.Duration(float64(d) * 2 * MaxDrift / (1 - MaxDrift))
}
