package sim

import (
	"testing"
	"time"
)

// A restarted node assumes grants to the roster that it last installed, which a
// departing voter is no longer on.
func TestADepartingVotersLeaseIsNotForgottenInARestart(t *testing.T) {
	play(t, 3, "central", func(s script) {
		for _, m := range s.machines {
			m.settings.Lease = 2 * time.Second
			m.process.input(func() { m.process.replica.SetSettings(m.settings) })
		}
		s.keepReading()
		s.runFor(time.Second)
		s.remove(1, 2)
		s.expectJointView(1)
		s.runFor(20 * ms)
		s.n(1).process.paused = true
		s.expect("the new roster on both disks", time.Second, func() bool {
			return len(s.n(2).process.replica.Report().View.Roster.Voters) == 2
		})
		s.runFor(20 * ms)
		for _, m := range s.machines[1:] {
			m.process.exit(reset)
			m.start()
		}
		s.do(2, increment("n")) // The oracle looks at what node 1 would read.
	})
}

func TestAReadAloneGetsAnOverdueMemberDropped(t *testing.T) {
	play(t, 3, "central", func(s script) {
		s.n(3).moveAway(5 * ms)
		s.expectView(3*time.Second, 1, 2)
		s.runFor(500 * ms)
		s.n(2).process.paused = true
		began := s.now
		s.get(1, "n", true)
		if s.now-began > 130*ms {
			s.failf("the read takes %v", s.now-began)
		}
	})
}
