package service

import (
	"cmp"
	"slices"

	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/node"
	"github.com/latchkey-kv/latchkey/internal/service/auth"
)

// checkLeases refuses the calls that would change a lease with a key which the caller
// may not write. It sees every key that was attached before the run began.
func (r *Run) checkLeases() {
	if !slices.ContainsFunc(r.calls, func(c call) bool { return c.leases != nil }) {
		return
	}
	unsynced := r.service.sync(node.Quorum)
	for i := range r.calls {
		c := &r.calls[i]
		for _, id := range c.leases {
			c.problem = cmp.Or(c.problem, unsynced, r.service.checkLease(r.caller, id))
		}
	}
}

func (s *Service) checkLease(caller auth.Caller, id kv.LeaseID) (p *Problem) {
	_, err := s.node.Store().ReadAt(kv.Present, func(records kv.Content) {
		if !reachesLease(caller, auth.Write, id, records) {
			p = leaseBeyond()
		}
	})
	return cmp.Or(ProblemOf(err), p)
}

// reachesLease reports whether a caller has access to all the keys of a lease. It looks
// at one key for each grant at most.
func reachesLease(caller auth.Caller, access auth.Access, id kv.LeaseID, records kv.Content) bool {
	if caller.May(access, "") {
		return true
	}
	for rest := (kv.Owner{Lease: id}).Sweep(); ; {
		var first kv.Key
		for first = range records.Covered(rest) {
			break
		}
		if first == "" {
			return true
		}
		prefix, granted := caller.Widest(access, first.Name())
		if !granted {
			return false
		}
		rest.Span.From = kv.Data.Key(prefix).AsPrefix().To
	}
}

func leaseBeyond() *Problem {
	return Forbidden.Because("the lease has keys beyond this token's grants; use a lease of its own, or another token")
}
