package election

import (
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/cluster/health"
	"github.com/latchkey-kv/latchkey/internal/cluster/readlease"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/wire"
)

const (
	// probeDelay is how long requests stand still before the members are probed.
	probeDelay = 5 * time.Millisecond
	// readLinger is how long after the last read a lease is still renewed.
	readLinger = 100 * time.Millisecond
	// renewals is how often a lease is renewed within its length.
	renewals = 4
	// promptLinger is how long after its probe a follower's requests are taken to wait.
	promptLinger = 2 * health.HeartbeatInterval
)

// demand is what a node's clients want of it just now. It decides on the heartbeats
// beyond the regular ones, so an idle node sends none.
type demand struct {
	// stuckSince is when waiting requests last moved, which was at the revision
	// applied. It is Never while none waits.
	stuckSince cluster.Instant
	applied    kv.Revision
	// lookAt is when to look for an overdue member.
	lookAt cluster.Instant
	// A lease is wanted until readingUntil, and is next asked for at renewAt.
	readingUntil, renewAt cluster.Instant
	// A follower's requests stand still until promptedUntil.
	promptedUntil cluster.Instant
}

var noDemand = demand{
	stuckSince: cluster.Never, lookAt: cluster.Never, readingUntil: cluster.LongAgo, renewAt: cluster.Never, promptedUntil: cluster.LongAgo,
}

func (d *demand) waiting() bool { return d.stuckSince != cluster.Never }

func (d *demand) wait(waiting bool, applied kv.Revision, now cluster.Instant) {
	switch {
	case !waiting:
		d.stuckSince, d.lookAt = cluster.Never, cluster.Never
	case !d.waiting() || applied != d.applied:
		d.stuckSince, d.applied, d.lookAt = now, applied, min(d.lookAt, now.Add(probeDelay))
	}
}

// look reports whether requests have stood still for long enough to probe, and plans
// the next look. Frequent looks also show this node its own pauses. They thin out
// when the wait is one that no quick election ends.
func (d *demand) look(now, lastPing, nextOverdue cluster.Instant, need time.Duration) (probe bool) {
	stuck := now.Since(d.stuckSince)
	if stuck < probeDelay {
		d.lookAt = min(d.stuckSince.Add(probeDelay), nextOverdue)
		return false
	}
	gap := min(max(probeDelay, stuck/8), health.HeartbeatInterval)
	d.lookAt = min(now.Add(gap), nextOverdue)
	return now.Since(lastPing) >= max(gap, need)
}

// prompt notes a follower's probe. Its requests may wait at a member that has frozen,
// where no other would know of them.
func (d *demand) prompt(now cluster.Instant) { d.promptedUntil = now.Add(promptLinger) }

func (d *demand) read(now cluster.Instant) { d.readingUntil = now.Add(readLinger) }

// ask returns the lease for a heartbeat to ask for, and plans its renewal.
func (d *demand) ask(length time.Duration, now cluster.Instant) time.Duration {
	if length == 0 || now >= d.readingUntil {
		d.stopRenewing()
		return 0
	}
	d.renewAt = now.Add(length / renewals)
	return length
}

// renewalDue lets a lease lapse that no read has used of late.
func (d *demand) renewalDue(now cluster.Instant) bool {
	if now >= d.readingUntil {
		d.stopRenewing()
	}
	return now >= d.renewAt
}

func (d *demand) stopRenewing() { d.renewAt = cluster.Never }

// viewChanged keeps the wish for a lease, which a view's first heartbeat asks for.
func (d *demand) viewChanged() {
	d.stuckSince, d.lookAt = cluster.Never, cluster.Never
	d.stopRenewing()
}

func (d *demand) deadline() cluster.Instant { return min(d.lookAt, d.renewAt) }

// A Load is what a Host has under way.
type Load struct {
	// Waiting is set while a request or an update waits for other members. It is
	// taken to move whenever Applied does.
	Waiting bool
	// Following is set while requests go through a member, from outside the view.
	Following bool
	Applied   kv.Revision
	// Backlog is how much the disk has yet to do.
	Backlog wire.Backlog
	// SyncTime is how long an append to the log takes.
	SyncTime time.Duration
	// SlowLog is set while the disk cannot store a write in time.
	SlowLog bool
	// Stalled is set while its own work holds renewals up.
	Stalled bool
}

func (l Load) waitsForSource() bool { return l.Waiting && l.Following }

// SetLoad is called before each Settle. Without it no member of an active view is overdue,
// and no disk is a laggard.
func (e *Elector) SetLoad(l Load) {
	switch {
	case e.seat.phase == active:
		e.demand.wait(l.Waiting || e.now < e.demand.promptedUntil, l.Applied, e.now)
	case l.waitsForSource():
		e.demand.wait(true, l.Applied, e.now)
	}
	if e.load.Backlog != l.Backlog || e.load.Stalled != l.Stalled {
		e.announce()
	}
	e.load = l
}

// WantReadLease reports a read that a lease has served, or could have. The next
// heartbeats ask for one.
func (e *Elector) WantReadLease() { e.demand.read(e.now) }

// askReadLease returns the lease for a heartbeat to the members to ask for.
func (e *Elector) askReadLease() time.Duration {
	var length time.Duration
	if v := e.seat.view; e.seat.phase == active && len(v.Members) > 1 {
		length = readlease.Length(v, e.health.Need(), e.health.Jitter())
	}
	return e.demand.ask(length, e.now)
}

// meetDemand sends the heartbeats that cannot wait for the next regular one.
func (e *Elector) meetDemand() {
	d := &e.demand
	if e.seat.phase != active { // An election is a request of its own.
		d.wait(e.Forming() || len(e.bully.waitsFor()) > 0 || e.load.waitsForSource(), d.applied, e.now)
	}
	switch {
	case d.waiting() && d.look(e.now, e.lastPing, e.health.NextOverdue(), e.health.Need()):
		e.probe(true)
	case d.renewalDue(e.now):
		e.probe(false)
	}
}
