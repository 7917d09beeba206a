package command

import (
	"time"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// GrantLease starts a lease. Its client picks the id, at random as a rule.
type GrantLease struct {
	ID  kv.LeaseID
	TTL time.Duration
}

func (g *GrantLease) names(visit func(string)) { visit(g.ID.Key().Name()) }

func (g *GrantLease) decide(d *draft) Answer {
	if r := d.get(g.ID.Key()); r.Exists() {
		return Answer{Refusal: LeaseExists}
	}
	d.metered = true
	return d.timeLease(g.ID, g.TTL)
}

func (g *GrantLease) describe(c *codec.Coder) {
	codec.Uint(c, &g.ID)
	codec.Int(c, &g.TTL)
}

// RenewLease starts a lease's TTL again.
type RenewLease struct{ ID kv.LeaseID }

func (r *RenewLease) names(visit func(string)) { visit(r.ID.Key().Name()) }

func (r *RenewLease) decide(d *draft) Answer {
	lease := d.get(r.ID.Key())
	if !lease.Exists() {
		return Answer{Refusal: NoLease}
	}
	return d.timeLease(r.ID, lease.TTL)
}

func (r *RenewLease) describe(c *codec.Coder) { codec.Uint(c, &r.ID) }

// RevokeLease ends a lease, and deletes its keys.
type RevokeLease struct{ ID kv.LeaseID }

func (r *RevokeLease) names(visit func(string)) { visit(r.ID.Key().Name()) }

func (r *RevokeLease) decide(d *draft) Answer {
	if lease := d.get(r.ID.Key()); !lease.Exists() {
		return Answer{Refusal: NoLease}
	}
	d.endLease(r.ID)
	return Answer{}
}

func (r *RevokeLease) describe(c *codec.Coder) { codec.Uint(c, &r.ID) }

func (d *draft) timeLease(id kv.LeaseID, ttl time.Duration) Answer {
	d.put(id.Key(), kv.Record{TTL: ttl, TimedAt: d.Revision})
	return Answer{TTL: ttl}
}

func (d *draft) endLease(id kv.LeaseID) {
	d.delete(id.Key())
	d.sweep(kv.Owner{Lease: id}.Sweep())
}
