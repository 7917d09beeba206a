package replica

import (
	"github.com/latchkey-kv/latchkey/election"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/wire"
)

func (r inside) Condition() election.Condition {
	c := election.Condition{Cluster: r.disk.Cluster(), View: r.disk.View(), Promised: r.disk.Promised(), Applied: r.disk.Applied()}
	c.DiskSlow, c.DiskStalled = r.disk.Trouble(r.now)
	c.Serves, c.Source = r.serving(), r.source()
	if r.learner != nil { // The elector asks once before there is one.
		c.CaughtUp = r.learner.CaughtUp(r.now)
		c.Restoring, _ = r.learner.Snapshot()
	}
	return c
}

// servingUntil returns how long TTLs may run: while a renewal could get through.
func (r *Replica) servingUntil() cluster.Instant {
	if s := r.session; s == nil || s.order.Backlog() == wire.BacklogFull || r.disk.Err() != nil {
		return cluster.LongAgo
	}
	return r.elector.ServingUntil()
}
