package sim

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/replica"
)

func TestTheHighestIDCoordinatesAgainAfterACrash(t *testing.T) {
	play(t, 3, "central", func(s script) {
		s.crash(s.n(3), reset)
		s.expectView(300*time.Millisecond, 1, 2)
		s.do(1, increment("n"))
		s.n(3).start()
		s.expectView(time.Second, 1, 2, 3)
	})
}

func TestACleanStopWaitsForNoLease(t *testing.T) {
	play(t, 3, "central", func(s script) {
		s.cleanStop(s.n(3), nil)
		s.expectView(20*time.Millisecond, 1, 2)
	})
}

func TestALastingCutCausesOneViewChange(t *testing.T) {
	for _, link := range [][2]int{{0, 1}, {0, 2}, {1, 2}, {2, 0}} {
		play(t, 3, "central", func(s script) {
			s.expectViewChanges(1, func() {
				s.cut(s.machines[link[0]], s.machines[link[1]])
				s.runFor(20 * time.Second)
			})
		})
	}
}

func TestALiveLinkOverrulesSerf(t *testing.T) {
	play(t, 3, "central", func(s script) {
		s.expectViewChanges(0, func() {
			s.falseGossip(s.n(1), s.n(3))
			s.runFor(2 * time.Second)
		})
	})
}

func TestAPauseOfEveryNodeBlamesNobody(t *testing.T) {
	play(t, 3, "central", func(s script) {
		s.expectViewChanges(0, func() {
			for _, m := range s.machines {
				m.process.paused = true
			}
			s.runFor(2 * time.Second)
			s.heal(s.machines)
			s.runFor(2 * time.Second)
		})
	})
}

// Node 3 has failed with the very epoch that node 2 then won. It used to ignore
// the end of that view, and so proposed without node 1, for ever.
func TestTheLoserOfAnEpochStillHearsOfItsEnd(t *testing.T) {
	play(t, 3, "central", func(s script) {
		s.n(3).disk.hung = true // So nobody hears of its next proposal.
		s.breakLink(s.n(1), s.n(2))
		s.expectView(5*time.Second, 1, 2)
		s.n(3).disk.heal(s.world)
		s.n(1).routeTo(s.n(3)).slowBy = 5 * time.Millisecond
		s.expectViewChanges(1, func() { s.expectView(10*time.Second, 1, 2, 3) })
	})
}

// A member with a bad disk used to stay if the other members alone were no
// majority, though a node outside the view could have made one.
func TestAnOutsiderReplacesAMemberWithABadDisk(t *testing.T) {
	play(t, 3, "central", func(s script) {
		s.cutBoth(s.n(1), s.n(2))
		s.expect("a view of two", 2*time.Second, func() bool { return len(s.oracle.latest.Members) == 2 && s.settled() })
		inside := s.oracle.latest.Members[0].ID
		s.n(inside).disk.hung = true
		s.do(3, increment("n"))
		s.expectView(0, 3-inside, 3)
	})
}

func TestAMinorityRefusesInTimeAndSaysWhichWay(t *testing.T) {
	play(t, 3, "central", func(s script) {
		s.partition(s.n(3))
		sent := s.send(3, increment("n")) // The coordinator needs no message to lock.
		s.runFor(time.Second)
		unsent := s.send(3, increment("n"))
		if err := s.await(sent).err; !errors.Is(err, replica.ErrOutcomeUnknown) {
			s.failf("the sent write is answered %v", err)
		}
		if err := s.await(unsent).err; !errors.Is(err, replica.ErrNotApplied) {
			s.failf("the unsent write is answered %v", err)
		}
	})
}

func TestWipedNodesHaveNoVote(t *testing.T) {
	play(t, 3, "central", func(s script) {
		s.do(1, increment("n"))
		s.crash(s.n(1), reset)
		s.wipe(s.n(2), nil)
		s.expectViewChanges(0, func() {
			s.n(2).start()
			s.runFor(5 * time.Second)
		})
		s.n(1).start()
		s.awaitPeace()
		if got := s.value(2, "n"); got != "1" {
			s.failf("the wiped node has %q", got)
		}
	})
}

// The tail used to hold up heartbeats for longer than a member may be silent, at
// every try alike.
func TestALongTailOnSlowLinksStillFormsAView(t *testing.T) {
	play(t, 3, "central", func(s script) {
		for _, m := range s.machines {
			m.throttle(100 * megabit)
		}
		for i := range 12 {
			s.send(cluster.NodeID(1+i%3), command.Write{Command: put(fmt.Sprint(i), strings.Repeat("#", command.MaxValueBytes))})
		}
		s.runFor(340 * time.Millisecond)
		s.breakLink(s.n(1), s.n(2))
		s.expect("a second view", 30*time.Second, func() bool { return s.oracle.latest.Epoch > 1 })
	})
}
