package sim

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/replica"
	"github.com/latchkey-kv/latchkey/internal/wire"
)

// expectFollowing waits for a node to serve from outside the view, and returns its source.
func (s script) expectFollowing(id cluster.NodeID, limit time.Duration) *machine {
	source := func() cluster.NodeID { return s.n(id).process.replica.Report().Source }
	s.expect("a follower", limit, func() bool { return source() != 0 })
	return s.n(source())
}

// get makes a linearizable read.
func (s script) get(id cluster.NodeID, key string, quorum bool) (value string) {
	p, r := s.n(id).process, new(reply)
	done := func(err error) { value, r.err, r.came = s.value(id, key), err, true }
	p.input(func() { p.replica.Read(&replica.Read{Scope: replica.Named(key), TrustsClock: !quorum, Done: done}) })
	s.must(s.await(r).err)
	return value
}

// cutEnds cuts the link between nodes 1 and 3, and waits for one of them to follow node 2.
func (s script) cutEnds() (out, in cluster.NodeID) {
	s.cutBoth(s.n(1), s.n(3))
	s.expect("a view of two", 2*time.Second, func() bool { return len(s.oracle.latest.Members) == 2 })
	out, in = 1, 3
	if s.oracle.latest.Rank(1) >= 0 {
		out, in = 3, 1
	}
	s.expectFollowing(out, time.Second)
	return out, in
}

func TestWithOneLinkCutAllThreeServe(t *testing.T) {
	play(t, 3, "central", func(s script) {
		out, _ := s.cutEnds()
		s.expectViewChanges(0, func() {
			for i, id := range []cluster.NodeID{1, 2, 3, 1, 3} {
				s.do(id, increment("n"))
				if got := s.get(out, "n", i%2 == 0); number([]byte(got)) != i+1 {
					s.failf("the follower reads %q after %d increments", got, i+1)
				}
			}
			s.runFor(3 * time.Second)
		})
	})
}

func TestAFollowersWaiterKeepsItsTurn(t *testing.T) {
	acquire := command.Write{Command: &command.Acquire{Name: "job", TTL: time.Minute, Wait: time.Minute}}
	play(t, 3, "ricart-agrawala", func(s script) {
		held := s.do(2, acquire)
		out, in := s.cutEnds()
		s.runFor(100 * time.Millisecond)
		first := s.send(out, acquire)
		s.runFor(50 * time.Millisecond)
		second := s.send(2, acquire)
		s.runFor(2 * time.Second)
		// This member cannot see the follower, and has only node 2's word that it is there.
		s.do(in, command.Write{Command: &command.Release{Name: "job", Token: held.Holder.Token}})
		s.await(first)
		if first.err != nil || first.Holder.Token == 0 || second.came {
			s.failf("the first waiter is told %+v, and the second %+v", first, second)
		}
	})
}

func TestAWriteWhoseReplyIsLostAppliesOnce(t *testing.T) {
	playWithFollowers(t, 3, 1, "lamport", func(s script) {
		source := s.expectFollowing(4, time.Second)
		s.cut(source, s.n(4))
		if answer := s.do(4, increment("n")); string(answer.Results[0].Value) != "1" || s.get(4, "n", false) != "1" {
			s.failf("it is answered %+v, and leaves %q", answer, s.value(4, "n"))
		}
	})
}

func TestSilenceAfterAWriteHasLeftIsNoRefusal(t *testing.T) {
	playWithFollowers(t, 3, 1, "central", func(s script) {
		for id := range cluster.NodeID(3) {
			s.cut(s.n(id+1), s.n(4))
		}
		if r := s.await(s.send(4, increment("n"))); !errors.Is(r.err, replica.ErrOutcomeUnknown) || s.value(1, "n") != "1" {
			s.failf("the write that left gets %v, and leaves %q", r.err, s.value(1, "n"))
		}
		if r := s.await(s.send(4, increment("n"))); !errors.Is(r.err, replica.ErrNotApplied) || s.value(1, "n") != "1" {
			s.failf("a later one gets %v, and leaves %q", r.err, s.value(1, "n"))
		}
	})
}

func TestALateCopyIsRefusedOnceItsReceiptIsGone(t *testing.T) {
	playWithFollowers(t, 3, 1, "central", func(s script) {
		source := s.expectFollowing(4, time.Second)
		late := increment("n").Forwarded(1, 1, s.oracle.revision())
		forward := func() {
			p := source.process
			p.input(func() {
				p.replica.Receive(4, wire.Message{Body: &wire.Forward{Errand: wire.Errand{Boot: 1, Number: 1}, Write: late.Marshal()}})
			})
			s.runFor(100 * time.Millisecond)
		}
		forward()
		s.do(1, command.Write{Command: &command.Forget{Through: s.oracle.revision()}})
		forward()
		if s.value(1, "n") != "1" {
			s.failf("two copies leave %q", s.value(1, "n"))
		}
	})
}

// The acquire lies in a frozen member's socket until the follower has cleared up after it.
func TestAnAcquireThatOutlastsItsRequestIsGivenBack(t *testing.T) {
	acquire := command.Write{Command: &command.Acquire{Name: "job", TTL: time.Hour}}
	for name, late := range map[string]command.Write{"plain": acquire, "keyed": acquire.WithKey("k")} {
		t.Run(name, func(t *testing.T) {
			playWithFollowers(t, 3, 1, "central", func(s script) {
				source := s.expectFollowing(4, time.Second)
				others := slices.DeleteFunc(slices.Clone(s.machines[:3]), func(m *machine) bool { return m == source })
				source.process.paused = true
				for _, m := range others {
					s.cutBoth(m, s.n(4))
				}
				if r := s.await(s.send(4, late)); !errors.Is(r.err, replica.ErrOutcomeUnknown) {
					s.failf("the acquire gets %+v", r)
				}
				for _, m := range others {
					s.mendBoth(m, s.n(4))
				}
				s.do(4, increment("n"))
				cleared := s.oracle.revision()
				source.resume()
				s.expect("the acquire to be applied", 2*time.Second, func() bool { return s.oracle.revision() > cleared })
				s.runFor(time.Second)
				if answer := s.do(4, acquire); answer.Refusal != command.Accepted {
					s.failf("the lock is held by %+v, whom nobody has told", answer.Holder)
				}
			})
		})
	}
}

func TestAFollowerOutlivesItsSource(t *testing.T) {
	for name, fail := range map[string]func(script, *machine){
		"killed":  func(_ script, m *machine) { m.process.exit(reset) },
		"stopped": func(s script, m *machine) { s.cleanStop(m, m) },
		"frozen":  func(_ script, m *machine) { m.process.paused = true },
	} {
		t.Run(name, func(t *testing.T) {
			playWithFollowers(t, 3, 1, "suzuki-kasami", func(s script) {
				source := s.expectFollowing(4, time.Second)
				r := s.send(4, increment("n"))
				s.runUntilSent(s.n(4), wire.KindForward)
				fail(s, source)
				if s.await(r).err != nil || s.get(4, "n", true) != "1" {
					s.failf("the write gets %v, and leaves %q", r.err, s.value(4, "n"))
				}
			})
		})
	}
}

// The follower's requests are the only ones, so no member has a reason of its own to look.
func TestAFrozenSourceHoldsAFollowerUpOnlyBriefly(t *testing.T) {
	for name, request := range map[string]func(script, cluster.NodeID){
		"a write": func(s script, id cluster.NodeID) { s.do(id, increment("n")) },
		"a read":  func(s script, id cluster.NodeID) { s.get(id, "n", true) },
	} {
		for id := cluster.NodeID(4); id <= 6; id++ { // Each has another source.
			t.Run(fmt.Sprint(name, " on n", id), func(t *testing.T) {
				playWithFollowers(t, 3, 3, "central", func(s script) {
					source := s.expectFollowing(id, time.Second)
					s.do(id, increment("n"))
					source.process.paused = true
					began := s.now
					request(s, id)
					if s.now-began > 70*time.Millisecond {
						s.failf("it takes %v", s.now-began)
					}
				})
			})
		}
	}
}

func TestAFollowersProbesEndNoSoundView(t *testing.T) {
	playWithFollowers(t, 3, 1, "central", func(s script) {
		s.cut(s.n(4), s.expectFollowing(4, time.Second))
		s.expectViewChanges(0, func() { s.do(4, increment("n")) })
	})
}

func TestAFollowerMakesNoMajority(t *testing.T) {
	playWithFollowers(t, 3, 2, "central", func(s script) {
		s.n(1).process.exit(reset)
		s.n(2).process.exit(reset)
		s.runFor(2 * time.Second)
		for id := cluster.NodeID(3); id <= 5; id++ {
			if r := s.await(s.send(id, increment("n"))); !errors.Is(r.err, replica.ErrNotApplied) || s.n(id).process.serves() {
				s.failf("n%d answers %v", id, r.err)
			}
		}
	})
}

func TestAFrozenFollowerHoldsNothingUp(t *testing.T) {
	big := command.Write{Command: put("big", strings.Repeat("x", 256<<10))}
	playWithFollowers(t, 3, 1, "central", func(s script) {
		s.n(4).process.paused = true
		s.expectViewChanges(0, func() {
			for range 40 {
				began := s.now
				s.do(1, big)
				if s.now-began > 30*time.Millisecond {
					s.failf("a write takes %v", s.now-began)
				}
			}
		})
		if waiting := len(s.n(4).process.inbox); waiting > 100 {
			s.failf("%d frames wait for the follower", waiting)
		}
		s.n(4).resume()
		s.expect("the follower to catch up", 2*time.Second, func() bool { return s.n(4).process.applied == s.oracle.revision() })
	})
}

// The member's answer overtakes the updates for which the follower had no room.
func TestALaggingFollowersReadWaitsUntilItIsLevel(t *testing.T) {
	playWithFollowers(t, 3, 1, "central", func(s script) {
		s.expectFollowing(4, time.Second)
		s.n(4).process.paused = true
		for range 16 {
			s.do(1, command.Write{Command: put("big", largestValue[:256<<10])})
		}
		s.do(1, increment("n"))
		s.n(4).resume()
		if got := s.get(4, "n", true); got != "1" {
			s.failf("it reads %q", got)
		}
	})
}

func TestAFollowersTTLsRunOnlyWithTheCluster(t *testing.T) {
	playWithFollowers(t, 3, 1, "central", func(s script) {
		write := put("k", "")
		write.TTL = time.Minute
		s.do(4, command.Write{Command: write})
		left := func() time.Duration {
			d, _ := s.n(4).process.store.NextExpiry(kv.KeyTimer)
			return d
		}
		s.runFor(10 * time.Second)
		for id := range cluster.NodeID(3) {
			s.cutBoth(s.n(id+1), s.n(4))
		}
		s.runFor(10 * time.Second)
		if left() < 49*time.Second || left() > 51*time.Second {
			s.failf("%v are left after 10 s of following, and 10 s alone", left())
		}
	})
}

func TestANodeCatchesUpOverASlowLink(t *testing.T) {
	play(t, 3, "central", func(s script) {
		s.n(3).process.exit(reset)
		for _, key := range []string{"a", "b", "c"} {
			s.do(1, command.Write{Command: put(key, strings.Repeat("x", 1<<20))})
		}
		s.n(3).throttle(megabit)
		s.n(3).start()
		// The three values alone take 25 s.
		s.expect("node 3 to catch up", 40*time.Second, func() bool { return s.n(3).process.applied == s.oracle.revision() })
		s.expect("node 3 to serve", 20*time.Second, s.n(3).process.serves)
	})
}

func TestARemovedVoterDoesNotFollow(t *testing.T) {
	play(t, 3, "central", func(s script) {
		s.remove(3, 1)
		s.expectView(2*time.Second, 1, 2)
		s.runFor(time.Second)
		s.do(1, increment("n"))
		s.runFor(time.Second)
		if s.n(3).process.serves() || s.value(3, "n") != "" {
			s.failf("node 3 serves (%t), or has the value %q", s.n(3).process.serves(), s.value(3, "n"))
		}
	})
}

func TestASlowLinkCarriesEachUpdateOnce(t *testing.T) {
	play(t, 3, "central", func(s script) {
		s.n(3).process.exit(reset)
		for i := range 200 {
			s.do(1, command.Write{Command: put(fmt.Sprint(i), largestValue[:16<<10])})
		}
		s.n(3).throttle(megabit)
		s.n(3).start()
		// The values alone take 27 s.
		s.expect("node 3 to serve", 40*time.Second, s.n(3).process.serves)
	})
}

func (s script) remove(id, through cluster.NodeID) {
	p := s.n(through).process
	p.input(func() { p.replica.ChangeRoster(cluster.Change{ID: id, Remove: true}, func(error) {}) })
}

func (s script) expectJointView(on cluster.NodeID) {
	s.expect("a joint view", 5*time.Second, func() bool {
		v := s.n(on).process.view
		return v != nil && v.Roster.Joint()
	})
}

// Its own log cannot tell it from a node that has yet to be admitted.
func TestAVoterThatSawOnlyItsJointViewStopsServingOnceRemoved(t *testing.T) {
	play(t, 3, "central", func(s script) {
		s.n(1).process.exit(reset)
		s.n(1).disk = s.newDisk()
		s.n(1).start()
		s.expectJointView(1)
		s.cutBoth(s.n(1), s.n(3))
		s.expectFollowing(1, 2*time.Second)
		s.remove(1, 2)
		s.runFor(time.Second)
		if len(s.oracle.latest.Roster.Voters) != 2 || s.n(1).process.serves() {
			s.failf("the roster is %v, and node 1 serves: %t", s.oracle.latest.Roster.IDs(), s.n(1).process.serves())
		}
	})
}

func TestALargeWriteGetsThroughASlowFollower(t *testing.T) {
	playWithFollowers(t, 3, 1, "central", func(s script) {
		s.n(4).throttle(10 * megabit)
		for _, key := range []string{"a", "b"} {
			s.do(4, command.Write{Command: put(key, largestValue)})
		}
	})
}

func TestARestartedFollowerTakesNoAnswerMeantForItsLastRun(t *testing.T) {
	playWithFollowers(t, 1, 1, "central", func(s script) {
		s.do(1, increment("new"))
		s.expectFollowing(2, time.Second)
		s.n(1).disk.slowBy = 400 * time.Millisecond
		s.send(2, increment("old"))
		s.runFor(10 * time.Millisecond)
		s.n(2).process.exit(reset)
		s.n(2).start()
		s.expectFollowing(2, time.Second)
		s.expect("the old write is still under way", 0, func() bool { return s.value(1, "old") == "" })
		if got := s.do(2, increment("new")).Results[0].Value; string(got) != "2" {
			s.failf("the second increment is answered %s", got)
		}
	})
}

func TestAFollowersReadRestsOnNoQuestionOfAnotherRun(t *testing.T) {
	playWithFollowers(t, 1, 1, "central", func(s script) {
		s.expectFollowing(2, time.Second)
		s.n(1).process.paused = true
		p, served := s.n(2).process, false
		var askedAt cluster.Instant
		p.input(func() {
			askedAt = p.clock()
			p.replica.Read(&replica.Read{Scope: replica.Everything, Done: func(err error) { served = err == nil }})
		})
		for _, boot := range []cluster.BootID{p.self.Boot + 1, p.self.Boot} {
			s.runFor(10 * time.Millisecond)
			p.input(func() { p.replica.Receive(1, wire.Message{Body: &wire.Told{Boot: boot, SentAt: askedAt}}) })
			s.runFor(10 * time.Millisecond)
			s.expect("only its own run's answer serves the read", 0, func() bool { return served == (boot == p.self.Boot) })
		}
	})
}
