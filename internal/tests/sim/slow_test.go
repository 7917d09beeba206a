package sim

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/lockmgr"
)

const ms = time.Millisecond

// playEach runs a story on three nodes, with each of them as the victim once.
func playEach(t *testing.T, strategy string, story func(s script, victim cluster.NodeID)) {
	t.Helper()
	var victim cluster.NodeID
	play(t, 3, strategy, func(s script) {
		victim = victim%3 + 1
		story(s, victim)
	})
}

func (s script) others(id cluster.NodeID) []cluster.NodeID {
	return slices.DeleteFunc(s.oracle.latest.Roster.IDs(), func(other cluster.NodeID) bool { return other == id })
}

func (s script) expectLaggard(id cluster.NodeID, reasons ...cluster.Reason) {
	s.expect(fmt.Sprintf("all know that node %d is a laggard for one of %v", id, reasons), 2*time.Second, func() bool {
		return !slices.ContainsFunc(s.machines, func(m *machine) bool {
			laggards := m.process.replica.Report().Laggards
			return len(laggards) != 1 || laggards[0].Node != id || !slices.Contains(reasons, laggards[0].Reason)
		})
	})
}

func TestLosingAnyNodePausesWritesBriefly(t *testing.T) {
	faults := map[string]func(s script, victim, other *machine){
		"stop":      func(s script, victim, _ *machine) { s.cleanStop(victim, nil) },
		"kill":      func(s script, victim, _ *machine) { s.crash(victim, reset) },
		"freeze":    func(s script, victim, _ *machine) { s.pause(victim, nil) },
		"isolation": func(s script, victim, _ *machine) { s.isolate(victim, nil) },
		"cut link":  func(s script, victim, other *machine) { s.cutBoth(victim, other) },
		"deaf link": func(s script, victim, other *machine) { s.cut(other, victim) },
		"mute link": func(s script, victim, other *machine) { s.cut(victim, other) },
		"hung disk": func(_ script, victim, _ *machine) { victim.disk.hung = true },
	}
	for name, strike := range faults {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for i, strategy := range lockmgr.Names() {
				playEach(t, strategy, func(s script, victim cluster.NodeID) {
					load := s.startTraffic(100, 1, 2, 3)
					s.keepReading()
					s.runFor(100*ms + s.upTo(50*ms))
					began, limit := s.now, 60*ms
					if strategy == timedStrategy { // Its every write waits out two delays, which these faults exceed.
						limit, s.timely = limit+4*s.settings.MaxDelay, false
					}
					s.expectViewChanges(1, func() {
						strike(s, s.n(victim), s.n(s.others(victim)[i%2]))
						s.expect("a view of two", 2*time.Second, func() bool { return len(s.oracle.latest.Members) == 2 })
						s.runFor(100 * ms)
					})
					load.expectPauseSince(began, limit, s.oracle.latest.IDs()...)
					if strings.HasSuffix(name, "link") { // The node that is left out follows.
						load.expectPauseSince(began, 2*limit, 1, 2, 3)
					}
				})
			}
		})
	}
}

func TestARejoinPausesWritesBriefly(t *testing.T) {
	playEach(t, "central", func(s script, victim cluster.NodeID) {
		load := s.startTraffic(100, s.others(victim)...)
		s.keepReading()
		s.crash(s.n(victim), reset)
		s.runFor(300 * ms)
		s.n(victim).start()
		load.expectPause(20*ms, time.Second, s.others(victim)...)
		s.expectView(0, 1, 2, 3)
	})
}

func TestASlowNodeLeavesTheViewAndReturnsWhenItKeepsPace(t *testing.T) {
	for name, test := range map[string]struct {
		slow    func(*machine)
		reasons []cluster.Reason
	}{
		"10 ms away":     {func(m *machine) { m.moveAway(10 * ms) }, []cluster.Reason{cluster.SlowLink}},
		"120 ms away":    {func(m *machine) { m.moveAway(120 * ms) }, []cluster.Reason{cluster.SlowLink}},
		"on a thin link": {func(m *machine) { m.throttle(megabit) }, []cluster.Reason{cluster.SlowLink, cluster.Overdue}},
		"stuttering":     {func(m *machine) { m.stutter(200*ms, 400*ms) }, []cluster.Reason{cluster.Overdue}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			playEach(t, "central", func(s script, victim cluster.NodeID) {
				healthy := s.others(victim)
				load := s.startTraffic(2000, 1, 2, 3)
				before := load.count(500*ms, healthy...)
				s.runFor(s.upTo(50 * ms))
				test.slow(s.n(victim))
				s.runFor(3 * time.Second)
				s.expectViewChanges(0, func() {
					if after := load.count(2*time.Second, healthy...); after < 4*before*8/10 {
						s.failf("%d writes in two seconds, after %d in half of one", after, before)
					}
				})
				s.expectLaggard(victim, test.reasons...)
				for _, v := range s.oracle.views {
					if v.Rank(healthy[0]) < 0 || v.Rank(healthy[1]) < 0 {
						s.failf("view %d, of %v, has dropped a healthy node", v.Epoch, v.IDs())
					}
				}
				load.stop()
				s.heal(s.machines)
				s.expectView(recoveryLimit, 1, 2, 3)
			})
		})
	}
}

// Node 3's first answer comes quickly and its second does not, so it blames node 2.
func TestAFarNodeCannotGetAHealthyOneDropped(t *testing.T) {
	play(t, 3, "central", func(s script) {
		s.send(3, increment("n"))
		s.n(3).routeTo(s.n(1)).slowBy, s.n(3).routeTo(s.n(2)).slowBy = 0, 120*ms
		s.runFor(6 * ms)
		s.n(3).moveAway(120 * ms)
		s.runFor(3 * time.Second)
		s.expectView(0, 1, 2)
		for _, v := range s.oracle.views {
			if v.Rank(1) < 0 || v.Rank(2) < 0 {
				s.failf("view %d, of %v, has dropped a healthy node", v.Epoch, v.IDs())
			}
		}
	})
}

func TestALaggardReturnsAtOnceWhenAMajorityNeedsIt(t *testing.T) {
	play(t, 3, "central", func(s script) {
		load := s.startTraffic(100, 1)
		s.n(3).moveAway(5 * ms)
		s.expectView(2*time.Second, 1, 2)
		s.runFor(500 * ms)
		s.pause(s.n(2), nil)
		load.expectPause(130*ms, time.Second, 1)
		s.expectView(0, 1, 3)
		s.n(2).resume()
		s.expectView(5*time.Second, 1, 2)
	})
}

// relapse has a node lag and mend until its term is over half a minute. It ends outside the view.
func (s script) relapse(id cluster.NodeID) {
	for range 6 {
		s.expectView(time.Minute, 1, 2, 3)
		s.n(id).moveAway(5 * ms)
		s.expectView(2*time.Second, s.others(id)...)
		s.n(id).moveAway(0)
	}
}

func TestALaggardReturnsAfterALongTerm(t *testing.T) {
	t.Parallel()
	play(t, 3, "central", func(s script) {
		s.relapse(3)
		s.expectViewChanges(0, func() { s.runFor(5 * time.Second) })
		s.awaitPeace()
	})
}

func TestTheCheckOfProgressExcusesNoDropThatComesLate(t *testing.T) {
	t.Parallel()
	play(t, 3, "central", func(s script) {
		s.relapse(3)
		s.after(recoveryLimit, func() { s.n(2).moveAway(5 * ms) })
		s.after(recoveryLimit+3*time.Second, func() { s.n(2).moveAway(0) })
		if s.runThroughProbation(func() bool { return len(s.oracle.latest.Members) == 3 }) {
			s.failf("the check passed")
		}
	})
}

func TestANodeThatHasMendedReplacesALaggardBeforeItsTermEnds(t *testing.T) {
	t.Parallel()
	playEach(t, "central", func(s script, mended cluster.NodeID) {
		s.relapse(mended)
		s.runFor(3 * time.Second)
		laggard := s.others(mended)[0]
		s.n(laggard).moveAway(5 * ms)
		s.expectView(2*time.Second, s.others(laggard)...)
	})
}

// Nodes 3 and 4 each object to nodes 5 and 6, which a view without them needs.
func TestTwoLaggardsDoNotKeepEachOtherInTheView(t *testing.T) {
	play(t, 6, "central", func(s script) {
		s.startTraffic(100, 1)
		s.n(5).moveAway(5 * ms)
		s.n(6).moveAway(5 * ms)
		s.expectView(3*time.Second, 1, 2, 3, 4)
		s.heal([]*machine{s.n(1), s.n(2), s.n(5), s.n(6)})
		s.runFor(4 * time.Second)
		s.expectView(0, 1, 2, 3, 4)
		s.n(3).disk.slowBy, s.n(4).disk.slowBy = 100*ms, 100*ms
		s.expectView(3*time.Second, 1, 2, 5, 6)
	})
}

func (s script) expectLockToEnd(on cluster.NodeID, within time.Duration) {
	s.do(on, command.Write{Command: &command.Acquire{Name: "l", TTL: time.Second}})
	next := s.send(on, command.Write{Command: &command.Acquire{Name: "l", TTL: time.Second, Wait: time.Minute}})
	s.expect("the lock passes on", within, func() bool { return next.came })
	s.must(next.err)
}

func TestTTLsRunWhileAMembersMessagesAreLate(t *testing.T) {
	for name, needed := range map[string]bool{"the others can do without it": false, "it is needed": true} {
		t.Run(name, func(t *testing.T) {
			play(t, 3, "central", func(s script) {
				within := 1100 * ms
				if needed {
					s.crash(s.n(2), reset)
					s.expectView(time.Second, 1, 3)
					within = 2500 * ms
				}
				s.n(3).routeTo(s.n(1)).slowBy, s.n(3).routeTo(s.n(2)).slowBy = 350*ms, 350*ms
				s.expectLockToEnd(1, within)
			})
		})
	}
}

func TestFollowersNeitherSwellHeartbeatsNorSlowAFailover(t *testing.T) {
	playWithFollowers(t, 3, 32, "central", func(s script) {
		for _, peer := range s.n(4).process.replica.Report().Peers {
			if len(peer.Links) > 3 || len(peer.Feeds) > 0 {
				s.failf("n%d tells a follower of %d links and %d feeds", peer.ID, len(peer.Links), len(peer.Feeds))
			}
		}
		load := s.startTraffic(100, 1)
		s.expectViewChanges(1, func() {
			s.pause(s.n(35), nil)
			s.crash(s.n(34), reset)
			s.pause(s.n(3), nil)
			load.expectPause(60*ms, 200*ms, 1)
		})
	})
}

func TestAClusterThatIsSlowAllOverServesAndDropsNobody(t *testing.T) {
	for _, roundTrip := range []time.Duration{300 * ms, 500 * ms} {
		play(t, 3, "central", func(s script) {
			leased, unleased := s.keepReading()
			s.expectViewChanges(0, func() {
				for _, m := range s.machines {
					m.moveAway(roundTrip / 2)
				}
				s.runFor(time.Second)
				s.expectLockToEnd(1, time.Second+6*roundTrip)
			})

			s.crash(s.n(3), reset)
			s.expectView(8*roundTrip, 1, 2)
			s.do(1, increment("n"))
			s.runFor(2 * roundTrip)
			*leased, *unleased = 0, 0
			s.runFor(2 * time.Second)
			s.expect("leases serve every read", 0, func() bool { return *leased > 0 && *unleased == 0 })

			s.powerLoss(nil, nil)
			for _, m := range s.machines {
				m.start()
			}
			s.expectView(20*time.Second, 1, 2, 3)
			s.do(2, increment("n"))
		})
	}
}

func TestAMinorityIsNotToldToStartNodesThatRun(t *testing.T) {
	play(t, 3, "central", func(s script) {
		s.pause(s.n(2), nil)
		s.pause(s.n(3), nil)
		s.runFor(time.Second)
		if reason := s.n(1).process.replica.Report().Reason; !strings.Contains(reason, "[2 3] are connected") || strings.Contains(reason, "start") {
			s.failf("the reason is %q", reason)
		}
	})
}
