package sim

import (
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/command"
)

// stutterMoreAndMore widens the others' patience, so that a machine is never overdue.
func (m *machine) stutterMoreAndMore() {
	for frozen := 20 * ms; frozen < 120*ms; frozen += frozen / 4 {
		m.stutter(frozen, 300*ms)
		m.w.runFor(299 * ms)
	}
}

func TestAMemberThatStallsWithinThePatienceLeaves(t *testing.T) {
	playEach(t, "central", func(s script, victim cluster.NodeID) {
		load := s.startTraffic(100, s.others(victim)...)
		s.expectViewChanges(0, s.n(victim).stutterMoreAndMore)
		s.expectView(5*time.Second, s.others(victim)...)
		s.expectViewChanges(0, func() { load.expectPause(20*ms, 5*time.Second, s.others(victim)...) })
		s.expectLaggard(victim, cluster.SlowLink)
		load.stop()
		s.heal(s.machines)
		s.expectView(recoveryLimit, 1, 2, 3)
	})
}

func TestANodeThatNoLongerStallsSoonReplacesALaggard(t *testing.T) {
	play(t, 3, "central", func(s script) {
		s.startTraffic(100, 1)
		s.n(3).stutterMoreAndMore()
		s.expectView(5*time.Second, 1, 2)
		s.n(3).steady()
		s.n(2).moveAway(5 * ms)
		s.expectView(4*time.Second, 1, 3)
	})
}

// Outside the view it is asked less often, and so most of its stalls seem shorter.
func TestANodeWithShortStallsStaysOutUntilTheyEnd(t *testing.T) {
	play(t, 3, "central", func(s script) {
		s.startTraffic(100, 1)
		s.n(3).stutter(25*ms, 187*ms)
		s.runFor(time.Second)
		s.n(3).stutter(45*ms, 187*ms)
		s.expectView(20*time.Second, 1, 2)
		s.expectViewChanges(0, func() { s.runFor(30 * time.Second) })
	})
}

func TestADistantNodeReturnsOnceItsStallsEnd(t *testing.T) {
	play(t, 3, "central", func(s script) {
		for away := ms; away <= 12*ms; away += ms {
			s.n(1).moveAway(away)
			s.n(3).moveAway(away * 14 / 5)
			s.runFor(200 * ms)
		}
		s.startTraffic(100, 1)
		s.expectView(5*time.Second, 1, 2, 3)
		s.n(3).stutterMoreAndMore()
		s.expectView(10*time.Second, 1, 2)
		s.expectLaggard(3, cluster.SlowLink)
		s.n(3).steady()
		s.expectView(10*time.Second, 1, 2, 3)
	})
}

// startBursts has node 1 take ever larger writes, which widen the others' patience.
func (s script) startBursts() {
	var burst func(bytes int)
	burst = func(bytes int) {
		s.send(1, command.Write{Command: put("burst", largestValue[:bytes])})
		s.after(400*ms, func() { burst(min(bytes*3/2, 15<<10)) })
	}
	s.startTraffic(10, 1)
	s.expectViewChanges(0, func() {
		burst(2 << 10)
		s.runFor(2500 * ms)
	})
}

func TestAMemberWhoseLinkClogsInBurstsLeaves(t *testing.T) {
	play(t, 3, "central", func(s script) {
		s.n(3).throttle(megabit)
		s.startBursts()
		s.expectView(6*time.Second, 1, 2)
		s.expectLaggard(3, cluster.SlowLink)
	})
}

func TestAMemberThatSendsBurstsStaysWhereAllLinksAreThin(t *testing.T) {
	play(t, 3, "central", func(s script) {
		for _, m := range s.machines {
			m.throttle(megabit)
		}
		s.startBursts()
		s.expectViewChanges(0, func() { s.runFor(30 * time.Second) })
	})
}
