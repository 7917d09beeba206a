package sim

import (
	"slices"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// tenant is the author of the writes that have tenantGrants.
const tenant = "tenant"

// tenantGrants are two spans that hold most of the keys which dice name, and leave three gaps.
func tenantGrants(prefix string) command.Grants {
	k := kv.Data.Key(prefix)
	return command.Grants{{From: k + "\x00a", To: k + "a\xff"}, {From: k + "\xff", To: k + "\xff\xff"}}
}

// checkGrants looks at the effects of an update before they are modelled.
func (w *world) checkGrants(effects *kv.Update, label kv.Label, rules kv.Rules) {
	if label.Author != tenant || rules == kv.OldRules {
		return
	}
	grants := tenantGrants(w.dice().Prefix)
	for _, a := range effects.Accesses {
		if a.Key.Space() != kv.Leases || a.Effect == kv.Keep {
			continue
		}
		for _, item := range w.oracle.past.At(effects.Revision).In(kv.Data.All()) {
			if item.Record.Lease == a.Key.Lease() && !slices.ContainsFunc(grants, func(s kv.Span) bool { return s.Has(item.Key) }) {
				w.failf("grants: update %d changes a lease that has the key %q", effects.Revision, item.Key)
			}
		}
	}
}

// foreignLeases returns the leases on which a write that is applied at a revision may put no key.
func (w *world) foreignLeases(write *command.Write, at kv.Revision) (foreign []kv.LeaseID) {
	o := &w.oracle
	if write.Grants == nil || o.history[o.next[at]-1].Rules == kv.OldRules {
		return nil
	}
	for _, lease := range o.past.At(at - 1).In(kv.Leases.All()) {
		made := lease.Record.Revision
		for o.past.At(made - 1)[lease.Key].Revision != 0 {
			made = o.past.At(made - 1)[lease.Key].Revision
		}
		if grant := o.history[o.next[made]-1]; grant.Rules != kv.OldRules && grant.Label.Author != write.Author {
			foreign = append(foreign, lease.Key.Lease())
		}
	}
	return foreign
}
