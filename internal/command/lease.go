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
	if d.hoards(true) {
		return Answer{Refusal: Hoarding}
	}
	d.metered = true
	lease := kv.Record{TTL: g.TTL}
	if d.Rules >= kv.NewRules {
		lease.Value = new(d.caller.mark())[:]
	}
	return d.timeLease(g.ID, lease)
}

func (g *GrantLease) describe(c *codec.Coder) {
	codec.Uint(c, &g.ID)
	codec.Int(c, &g.TTL)
}

// RenewLease starts a lease's TTL again.
type RenewLease struct{ ID kv.LeaseID }

func (r *RenewLease) names(visit func(string)) { visit(r.ID.Key().Name()) }

func (r *RenewLease) decide(d *draft) Answer { return d.decideOnLease(r, r.ID, nil) }

func (r *RenewLease) answer(d *draft) Answer {
	lease, refusal := d.reachLease(r.ID)
	if refusal != Accepted {
		return Answer{Refusal: refusal}
	}
	return d.timeLease(r.ID, lease)
}

func (r *RenewLease) describe(c *codec.Coder) { codec.Uint(c, &r.ID) }

// RevokeLease ends a lease, and deletes its keys.
type RevokeLease struct{ ID kv.LeaseID }

func (r *RevokeLease) names(visit func(string)) { visit(r.ID.Key().Name()) }

func (r *RevokeLease) decide(d *draft) Answer { return d.decideOnLease(r, r.ID, d.caller.grants) }

func (r *RevokeLease) answer(d *draft) Answer {
	if _, refusal := d.reachLease(r.ID); refusal != Accepted {
		return Answer{Refusal: refusal}
	}
	d.endLease(r.ID)
	return Answer{}
}

func (r *RevokeLease) describe(c *codec.Coder) { codec.Uint(c, &r.ID) }

// decideOnLease decides r, which changes a lease and may delete keys in some spans. No stripe
// guards the set of a lease's keys, so r is put off if it must be held against them.
func (d *draft) decideOnLease(r deferrable, id kv.LeaseID, deletes []kv.Span) Answer {
	if !d.limited() {
		return r.answer(d)
	}
	d.putOff(r, &kv.Deferred{Keys: []kv.Key{id.Key()}, Spans: deletes})
	return Answer{}
}

// reachLease returns the record of a lease, if the caller may decide on the fate of its keys.
func (d *draft) reachLease(id kv.LeaseID) (kv.Record, Refusal) {
	switch lease := d.get(id.Key()); {
	case !lease.Exists():
		return lease, NoLease
	case d.limited() && !d.caller.grants.Reach(id, d.ranges),
		d.limited() && d.caller.grants.Foreign(d.caller.name, id, lease, d.ranges):
		return lease, LeaseBeyond
	default:
		return lease, Accepted
	}
}

func (d *draft) timeLease(id kv.LeaseID, lease kv.Record) Answer {
	lease.TimedAt = d.Revision
	d.put(id.Key(), lease)
	return Answer{TTL: lease.TTL}
}

func (d *draft) endLease(id kv.LeaseID) {
	d.delete(id.Key())
	d.sweep(kv.Owner{Lease: id}.Sweep())
}
