package service

import (
	"cmp"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/service/auth"
)

// checkOldLeases stands in where a write's grants cannot be held against a lease as it is decided:
// under the old rules, and for a key that is put on a lease made under those. It refuses the calls that
// would change a lease with a key which the caller may not write, and which it had when the batch began.
func (b *Batch) checkOldLeases() {
	var synced bool
	var unsynced *Problem
	for i := range b.calls {
		c := &b.calls[i]
		for _, id := range c.leases {
			if !b.service.isOldLease(id) {
				continue
			}
			if !synced {
				synced, unsynced = true, b.service.Sync()
			}
			c.problem = cmp.Or(c.problem, unsynced, b.service.checkLease(b.caller, id))
		}
	}
}

func (s *Service) isOldLease(id kv.LeaseID) bool {
	if s.node.Store().Usage().Rules == kv.OldRules {
		return true
	}
	lease, _, err := s.node.Store().Get(id.Key())
	return err != nil || lease.Exists() && !command.KnowsMaker(lease)
}

func (s *Service) checkLease(caller auth.Caller, id kv.LeaseID) (p *Problem) {
	_, err := s.node.Store().ReadAt(kv.Present, func(records kv.Content) {
		if !reachesLease(caller, auth.Write, id, records) {
			p = leaseBeyond()
		}
	})
	return cmp.Or(ProblemOf(err), p)
}

// reachesLease reports whether a caller has access to all the keys of a lease.
func reachesLease(caller auth.Caller, access auth.Access, id kv.LeaseID, records kv.Content) bool {
	return command.Grants(caller.Spans(access)).Reach(id, records)
}

// seesLease reports whether a lease is in a caller's list.
func seesLease(caller auth.Caller, id kv.LeaseID, lease kv.Record, records kv.Content) bool {
	return reachesLease(caller, auth.Read, id, records) && !command.Grants(caller.Spans(auth.Write)).Foreign(caller.Name, id, lease, records)
}

func leaseBeyond() *Problem {
	return Forbidden.Because("the lease has keys beyond this token's grants, or has none and is another's; use a lease of its own, or another token")
}
