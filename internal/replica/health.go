package replica

import (
	"time"

	"github.com/latchkey-kv/latchkey/election"
	"github.com/latchkey-kv/latchkey/internal/cluster"
)

func (r inside) Condition() election.Condition {
	c := election.Condition{Cluster: r.disk.Cluster(), View: r.disk.View(), Promised: r.disk.Promised(), Applied: r.disk.Applied()}
	c.DiskSlow, c.DiskStalled = r.disk.Trouble(r.now)
	c.Serves, c.Source = r.serving(), r.source()
	if r.learner != nil { // The elector asks once before there is one.
		c.CaughtUp = r.learner.CaughtUp(r.now)
		c.Behind, c.Pace = r.learner.Effort()
		c.Restoring, _ = r.learner.Snapshot()
	}
	return c
}

// reportLoad tells the elector what is under way, from which it knows when to probe
// the members and whether to hold a lease.
func (r *Replica) reportLoad() {
	r.elector.SetLoad(election.Load{
		Waiting: r.InFlight() > 0 || r.now >= r.reads.stuckAt(), Following: r.relay != nil,
		Applied: r.disk.Applied(), Backlog: r.disk.Backlog(), SyncTime: r.syncTime(), SlowLog: r.disk.SlowLog(r.now),
		Stalled: r.session != nil && r.now >= r.session.stall.from(),
	})
	if r.gate.takeUse() {
		r.elector.WantReadLease()
	}
}

// syncMemory is how long an append tells of the disk. A node that is kept out for a slow one
// may have nothing more to append.
const syncMemory = 5 * time.Second

func (r *Replica) syncTime() time.Duration {
	if r.now.Since(r.syncedAt) > syncMemory {
		return r.syncAge()
	}
	return max(r.lastSync, r.syncAge())
}

// syncAge returns how long the append that is under way has taken, if one is.
func (r *Replica) syncAge() time.Duration { return max(r.now.Since(r.disk.SyncingSince()), 0) }

// servingUntil returns how long TTLs may run: while a renewal could get through.
func (r *Replica) servingUntil() cluster.Instant {
	if r.disk.Err() != nil || r.session == nil {
		return cluster.LongAgo
	}
	return min(r.elector.ServingUntil(), r.session.stall.from())
}
