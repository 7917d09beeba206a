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

func TestATTLNeitherRestartsNorRunsThroughAPowerLoss(t *testing.T) {
	play(t, 3, "central", func(s script) {
		write := put("k", "v")
		write.TTL = 10 * time.Second
		s.do(1, command.Write{Command: write})
		s.runFor(6 * time.Second)
		s.powerLoss(nil, nil)
		s.runFor(time.Minute)
		s.heal(s.machines)
		s.runFor(3800 * time.Millisecond)
		s.expect("the key is still there", 0, func() bool { return s.value(1, "k") == "v" })
		s.expect("the key expires", 2*time.Second, func() bool { return s.value(1, "k") == "" })
	})
}

func TestAnIdempotencyKeyLastsFiveMinutes(t *testing.T) {
	play(t, 2, "central", func(s script) {
		write := increment("n").WithKey("once")
		s.do(1, write)
		s.runFor(290 * time.Second)
		if got := s.do(2, write).Results[0].Value; string(got) != "1" {
			s.failf("the repeat counts to %s", got)
		}
		s.expect("the key is forgotten", 20*time.Second, func() bool { return s.n(1).process.store.Usage().Receipts == 0 })
	})
}

func TestHolderAndQueueSurviveAFailover(t *testing.T) {
	play(t, 3, "central", func(s script) {
		acquire := command.Write{Command: &command.Acquire{Name: "l", TTL: time.Minute, Wait: time.Minute}}
		token := s.do(3, acquire).Holder.Token
		var waiters []*reply
		for _, m := range []*machine{s.n(3), s.n(2), s.n(1)} {
			waiters = append(waiters, s.send(m.id, acquire))
			s.runFor(20 * time.Millisecond)
		}
		s.crash(s.n(3), reset)
		s.runFor(2 * time.Second)
		// The waiter whose node is lost is passed over, and the rest keep their order.
		for _, next := range waiters[1:] {
			s.expect("the next waiter still waits", 0, func() bool { return !next.came })
			if refusal := s.do(1, command.Write{Command: &command.Release{Name: "l", Token: token}}).Refusal; refusal != command.Accepted {
				s.failf("the release is refused with %d", refusal)
			}
			token = s.await(next).Holder.Token
		}
	})
}

func (s script) waitersOf(lock string) (owners []string) {
	_, err := s.n(1).process.store.Read(func(records kv.Content) { owners = command.Inspect(records, lock).Waiters })
	s.must(err)
	return owners
}

func TestAKilledNodesWaiterLeavesTheList(t *testing.T) {
	play(t, 3, "central", func(s script) {
		for _, id := range []cluster.NodeID{1, 3, 2} {
			s.send(id, command.Write{Command: &command.Acquire{Name: "l", Owner: fmt.Sprint(id), TTL: time.Hour, Wait: time.Hour}})
			s.runFor(20 * time.Millisecond)
		}
		s.expect("two waiters", 0, func() bool { return slices.Equal(s.waitersOf("l"), []string{"3", "2"}) })
		s.crash(s.n(3), reset)
		s.expect("one waiter", 2*time.Second, func() bool { return slices.Equal(s.waitersOf("l"), []string{"2"}) })
	})
}

func TestATTLDoesNotRunWhileDisksStopAllRenewals(t *testing.T) {
	play(t, 3, "central", func(s script) {
		token := s.do(1, command.Write{Command: &command.Acquire{Name: "l", TTL: 3 * time.Second}}).Holder.Token
		s.n(1).disk.hung, s.n(2).disk.full = true, true
		s.send(3, increment("n"))
		s.runFor(10 * time.Second)
		s.heal(s.machines)
		s.runFor(time.Second)
		if refusal := s.do(3, command.Write{Command: &command.Renew{Name: "l", Token: token}}).Refusal; refusal != command.Accepted {
			s.failf("the renewal is refused with %d", refusal)
		}
	})
}

// putShortLived puts many keys with a TTL at once, and waits for the answers.
func (s script) putShortLived(prefix string, count int, ttl time.Duration) {
	s.oracle.unmodelled = true
	var replies []*reply
	for i := range count {
		write := put(fmt.Sprint(prefix, i), "v")
		write.TTL = ttl
		replies = append(replies, s.send(1, command.Write{Command: write}))
	}
	for _, r := range replies {
		s.must(s.await(r).err)
	}
}

func TestExpiryKeepsUpWithWritersOfShortLivedKeys(t *testing.T) {
	t.Parallel()
	play(t, 1, "central", func(s script) {
		s.n(1).disk.slowBy = 100 * time.Millisecond
		const writers, rounds = 4000, 7
		for round := range rounds {
			s.putShortLived(fmt.Sprint(round, "/"), writers, command.MinTTL)
			if timers := s.n(1).process.store.Usage().Timers; timers > 3*writers {
				s.failf("%d keys have piled up", timers)
			}
		}
	})
}

func TestALockEndsOnTimeAmidAMassExpiry(t *testing.T) {
	t.Parallel()
	play(t, 1, "central", func(s script) {
		const ttl = time.Second
		s.putShortLived("k", 14_000, ttl)
		s.n(1).disk.slowBy = 20 * time.Millisecond
		s.do(1, command.Write{Command: &command.Acquire{Name: "l", TTL: ttl}})
		next := s.send(1, command.Write{Command: &command.Acquire{Name: "l", TTL: ttl, Wait: time.Minute}})
		s.expect("the lock passes on", ttl+100*time.Millisecond, func() bool { return next.came })
		s.expect("keys are still expiring", 0, func() bool { return s.n(1).process.store.Usage().Keys > 0 })
	})
}

func TestLeasesThatEndTogetherShareUpdatesAndTakeOnlyTheirOwnKeys(t *testing.T) {
	play(t, 3, "central", func(s script) {
		const leases, ttl = 40, time.Second
		var ids []kv.LeaseID
		for id := kv.LeaseID(1); len(ids) <= leases; id++ {
			if id.Key().Stripe() == 0 {
				ids = append(ids, id)
			}
		}
		lasting, ending := ids[0], ids[1:]
		s.do(1, command.Write{Command: &command.GrantLease{ID: lasting, TTL: time.Hour}})
		var grants []*reply
		for _, id := range ending {
			grants = append(grants, s.send(1, command.Write{Command: &command.GrantLease{ID: id, TTL: ttl}}))
		}
		for _, r := range grants {
			s.must(s.await(r).err)
		}
		for _, id := range ids {
			write := put(fmt.Sprint("k", id), "v")
			write.Lease = id
			s.do(2, command.Write{Command: write})
		}
		keys := func() int { return int(s.n(1).process.store.Usage().Keys) }
		before := len(s.oracle.history)
		s.expect("the leases end", 2*ttl, func() bool { return keys() == 1 })
		if s.value(1, fmt.Sprint("k", lasting)) != "v" {
			s.failf("a lasting lease has lost its key")
		}
		if updates := len(s.oracle.history) - before; updates > leases/4 {
			s.failf("%d leases took %d updates to end", leases, updates)
		}
	})
}
