package sim

import (
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
)

func TestAMemberWithSlowFlushesLeavesBeforeItStopsWrites(t *testing.T) {
	t.Parallel()
	play(t, 3, "central", func(s script) {
		s.n(3).disk.flushTime = 9 * time.Second
		load := s.startTraffic(7<<10, 1, 2)
		load.expectPause(50*ms, 6*time.Second, 1, 2)
		s.expectView(0, 1, 2)
		s.expectLaggard(3, cluster.SlowDisk)
		s.expectLockToEnd(1, 1100*ms)
	})
}

// restartWithSmallFlushes makes backlogs fill quickly.
func (s script) restartWithSmallFlushes() {
	s.shortHistory = true
	s.powerLoss(nil, nil)
	s.heal(s.machines)
	s.awaitPeace()
}

func TestTheSlowestDiskLeavesThoughTheOthersFallBehindToo(t *testing.T) {
	playEach(t, "central", func(s script, victim cluster.NodeID) {
		s.restartWithSmallFlushes()
		for _, m := range s.machines {
			m.disk.flushTime = 150 * ms
		}
		s.startTraffic(2000, 1, 2, 3)
		s.expectView(5*time.Second, 1, 2, 3)
		s.runFor(3 * time.Second)
		s.expectView(0, 1, 2, 3)
		s.expectViewChanges(0, func() { s.runFor(5 * time.Second) })
		s.n(victim).disk.flushTime = time.Second
		s.expectView(8*time.Second, s.others(victim)...)
		s.expectLaggard(victim, cluster.SlowDisk)
	})
}

func TestTTLsRunThroughALongFlushOnANeededMember(t *testing.T) {
	play(t, 3, "central", func(s script) {
		s.crash(s.n(2), reset)
		s.expectView(time.Second, 1, 3)
		s.n(3).disk.flushTime = time.Minute
		s.do(1, increment("n"))
		for range 2 { // The flush is half overdue, and then overdue.
			s.runFor(7 * time.Second)
			s.expectLockToEnd(1, 1100*ms)
		}
	})
}

func TestAnOutsiderReplacesAMemberWhoseSlowLogIsNeeded(t *testing.T) {
	play(t, 3, "central", func(s script) {
		load := s.startTraffic(100, 3)
		s.cutBoth(s.n(1), s.n(2))
		s.expect("a view of two", time.Second, func() bool { return len(s.oracle.latest.Members) == 2 })
		inside := s.oracle.latest.Members[0].ID
		s.n(inside).disk.slowBy = 100 * ms
		s.expectView(2*time.Second, 3-inside, 3)
		load.expectPause(20*ms, time.Second, 3)
	})
}

func TestANodeWithASlowLogIsKeptOut(t *testing.T) {
	play(t, 3, "central", func(s script) {
		load := s.startTraffic(100, 1, 2)
		s.crash(s.n(3), reset)
		s.runFor(300 * ms)
		s.n(3).disk.slowBy = 600 * ms
		s.n(3).start()
		s.runFor(3 * time.Second) // Its first tries come before the others know its disk.
		s.expectViewChanges(0, func() { load.expectPause(20*ms, 3*time.Second, 1, 2) })
		load.stop()
		s.heal(s.machines)
		s.expectView(recoveryLimit, 1, 2, 3)
	})
}
