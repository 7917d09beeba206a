package sim

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/replica"
)

// unlockedIncrement names so many keys that it takes no stripes, which would keep its attempts apart.
func unlockedIncrement(key string) command.Write {
	ops := []command.Op{{Kind: command.Add, Key: key, By: 1}}
	for range 400 {
		ops = append(ops, command.Op{Kind: command.Get, Key: "other"})
	}
	return txnOf(ops...)
}

func TestAttemptsThatStraddleTheSwitchApplyOnce(t *testing.T) {
	playIn(t, scenario{founders: 3, followers: 1, upgrades: true}, "central", func(s script) {
		for _, id := range []cluster.NodeID{4, 1, 3} {
			s.restartUpgraded(id)
			s.expectRules(kv.OldRules)
		}
		early := withKey(increment("early"), "early")
		s.do(4, early)
		s.restartUpgraded(2)
		s.n(1).moveAway(2 * ms) // So it is the last to hear that all know the new rules.
		var replies []*reply
		for round := 0; s.n(3).process.store.Usage().Rules == kv.OldRules; round++ {
			s.expect("a node to switch", 10*time.Second, func() bool { return s.oracle.rules == kv.NewRules })
			for id := range cluster.NodeID(3) {
				replies = append(replies, s.send(id+1, withKey(unlockedIncrement("n"), fmt.Sprint(round))))
			}
			s.runFor(200 * time.Microsecond)
		}
		for _, r := range replies {
			s.must(s.await(r).err)
		}
		s.do(4, early)
		s.runFor(100 * ms)
		if got, want := s.value(1, "n")+" "+s.value(1, "early"), fmt.Sprint(len(replies)/3, " 1"); got != want {
			s.failf("the counters are %s, want %s", got, want)
		}
	})
}

func TestAnOldFollowersLateCopyIsRefusedAfterTheSwitch(t *testing.T) {
	play(t, 3, "central", func(s script) {
		retry := withKey(increment("n"), "k")
		s.do(1, retry)
		late := retry
		late.ID = kv.RequestID{}
		if r := s.await(s.send(2, late)); !errors.Is(r.err, replica.ErrOutdated) || s.value(2, "n") != "1" {
			s.failf("the copy gets %v, and leaves %q", r.err, s.value(2, "n"))
		}
	})
}

func TestEveryNodeRefusesARepeatOnlyOnceItsReceiptIsGone(t *testing.T) {
	playWithFollowers(t, 3, 1, "central", func(s script) {
		s.expectFollowing(4, time.Second)
		write := withKey(increment("n"), "k")
		write.Since = new(s.oracle.revision())
		before := s.do(1, increment("other")).Revision
		first := s.do(1, write).Revision
		for _, through := range []kv.Revision{before, first} {
			s.do(1, command.Write{Command: &command.Forget{Through: through}})
			s.runFor(100 * ms)
			for _, id := range []cluster.NodeID{2, 4} {
				if r := s.await(s.send(id, write)); errors.Is(r.err, replica.ErrOutdated) != (through == first) || s.value(id, "n") != "1" {
					s.failf("a repeat on n%d gets %v, and leaves %q", id, r.err, s.value(id, "n"))
				}
			}
		}
	})
}

func TestARevokeNeverTakesAKeyThatCameWhileItWasUnderWay(t *testing.T) {
	play(t, 3, "central", func(s script) {
		refusals := map[command.Refusal]int{}
		for round := range 20 {
			id, key := kv.LeaseID(round+1), fmt.Sprint("foreign", round)
			s.do(1, command.Write{Command: &command.GrantLease{ID: id, TTL: time.Hour}, Author: tenant})
			attach := unlockedIncrement("n")
			attach.Command.(*command.Txn).Then[0] = command.Op{Kind: command.Put, Key: key, Value: []byte("v"), Leasing: command.Leasing{Lease: id}}
			attached := s.send(3, attach)
			s.runFor(time.Duration(round) * 50 * time.Microsecond)
			revoked := s.do(1, command.Write{Command: &command.RevokeLease{ID: id}, Author: tenant, Grants: tenantGrants(s.dice().Prefix)})
			refusals[revoked.Refusal]++
			if s.await(attached).Refusal == command.Accepted && s.value(3, key) != "v" {
				s.failf("the revoke has deleted %s", key)
			}
		}
		if refusals[command.LeaseBeyond] == 0 {
			s.failf("no revoke came second: %v", refusals)
		}
	})
}
