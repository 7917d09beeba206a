package sim

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

func TestNoWriteThatFollowsARevocationIsApplied(t *testing.T) {
	playWithFollowers(t, 3, 1, "central", func(s script) {
		for round := range cluster.NodeID(16) {
			revoker, writer, key := round/4+1, round%4+1, fmt.Sprint("n", round)
			added := s.do(writer, command.Write{Command: &command.Amend{Does: command.AddUser, Name: tenant}})
			write := increment(key)
			write.Pass = command.Pass{At: added.Revision, Records: []kv.Key{kv.Users.Key(tenant)}}
			before := s.do(writer, write)
			s.do(revoker, command.Write{Command: &command.Amend{Does: command.DeleteUser, Name: tenant}})
			if after := s.do(writer, write); before.Refusal != command.Accepted || after.Refusal != command.Revoked {
				s.failf("around a revocation on n%d, writes on n%d get %v and %v", revoker, writer, before.Refusal, after.Refusal)
			}
		}
	})
}

func TestAmendmentsThatAreSentTogetherSeeEachOther(t *testing.T) {
	play(t, 3, "central", func(s script) {
		const names = 20
		var replies []*reply
		for i := range 6 * names {
			replies = append(replies, s.send(cluster.NodeID(i%3+1), command.Write{Command: &command.Amend{Does: command.AddRole, Name: fmt.Sprint(i / 6)}}))
		}
		added := slices.DeleteFunc(replies, func(r *reply) bool { return s.await(r).Refusal == command.RoleExists })
		s.runFor(100 * ms)
		record, _, err := s.n(1).process.store.Get(kv.TenancyKey)
		if s.must(err); len(added) != names || kv.Decode[kv.Tenancy](record).Roles != names {
			s.failf("%d roles are added, and the tenancy is %+v", len(added), kv.Decode[kv.Tenancy](record))
		}
	})
}

// The transactions have ranges and leases, so many are settled by each node for itself.
func TestEveryNodeMetersAQuotaAlike(t *testing.T) {
	playWithFollowers(t, 3, 1, "central", func(s script) {
		dice, refused := s.dice(), 0
		for round := range 60 {
			if round == 10 {
				s.do(2, command.Write{Command: &command.Amend{Does: command.SetQuota, Name: dice.Prefix, Quota: kv.Quota{Max: kv.Amount{Keys: 2}}}})
			}
			replies := []*reply{s.send(1, command.Write{Command: &command.GrantLease{ID: dice.Lease(), TTL: command.MinTTL}})}
			for id := range cluster.NodeID(4) {
				replies = append(replies, s.send(id+1, command.Write{Command: dice.Txn(s.oracle.revision())}))
			}
			for _, r := range replies {
				if s.await(r).Refusal == command.OverQuota {
					refused++
				}
			}
		}
		s.runFor(2 * time.Second)
		want := kv.Meter{Prefix: dice.Prefix, Quota: kv.Quota{Max: kv.Amount{Keys: 2}}}
		for _, item := range s.oracle.past.At(s.oracle.revision()).In(kv.Data.Key(dice.Prefix).AsPrefix()) {
			want.Used = want.Used.Plus(item.Record.Amount(item.Key))
		}
		for _, m := range s.machines {
			if got := m.process.store.Quotas(kv.Data.All()); !slices.Equal(got, []kv.Meter{want}) || refused == 0 {
				s.failf("after %d refusals n%d has the meters %v, want %v", refused, m.id, got, want)
			}
		}
	})
}
