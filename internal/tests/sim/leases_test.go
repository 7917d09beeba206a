package sim

import (
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/replica"
	"github.com/latchkey-kv/latchkey/internal/wire"
)

// A restarted node assumes grants to the roster that it last installed, which a
// departing voter is no longer on.
func TestADepartingVotersLeaseIsNotForgottenInARestart(t *testing.T) {
	play(t, 3, "central", func(s script) {
		for _, m := range s.machines {
			m.settings.ReadLease = 2 * time.Second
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

// suspend stops a machine with its clock, as pausing a virtual one can, and cuts it off.
func (s script) suspend(m *machine, during func()) {
	p, began := m.process, s.now
	p.paused, p.lostTime = true, true
	for _, other := range s.machines {
		if other != m {
			s.cutBoth(m, other)
		}
	}
	during()
	p.born += s.now - began
	m.resume()
}

// overwriteBehind has k change from "old" to "new" while a node that holds a lease is suspended.
func (s script) overwriteBehind(id cluster.NodeID) {
	s.do(2, command.Write{Command: put("k", "old")})
	s.keepReading()
	s.runFor(100 * ms)
	s.suspend(s.n(id), func() { s.do(2, command.Write{Command: put("k", "new")}) })
}

func TestAStoppedClockFoolsOnlyAReadThatAsksForALease(t *testing.T) {
	play(t, 3, "central", func(s script) {
		s.overwriteBehind(1)
		p, plain := s.n(1).process, new(reply)
		s.expect("the gate is shut", 0, func() bool { return !p.replica.Gate().Alone(replica.Everything) })
		p.input(func() {
			p.replica.Read(&replica.Read{Done: func(err error) { plain.err, plain.came = err, true }})
		})
		if got := s.get(1, "k", false); got != "old" {
			s.failf("the lease read gives %q, so the story shows nothing", got)
		}
		s.runFor(100 * ms)
		s.heal(s.machines)
		if s.await(plain).err == nil && s.value(1, "k") != "new" {
			s.failf("a plain read gives an overwritten value")
		}
	})
}

// The coordinator grants its own stripes, so nothing but rule W5 stands in this write's way.
func TestAStoppedClockDoesNotFoolAWriteWithoutEffects(t *testing.T) {
	play(t, 3, "central", func(s script) {
		s.overwriteBehind(3)
		get := s.send(3, txnOf(command.Op{Kind: command.Get, Key: "k"}))
		s.runFor(100 * ms)
		s.heal(s.machines)
		s.must(s.await(get).err)
		if got := get.Results[0].Value; string(got) != "new" {
			s.failf("the transaction reads %q", got)
		}
	})
}

func TestAReadAsksOneOfTwoPeersAndThenTheOther(t *testing.T) {
	play(t, 3, "central", func(s script) {
		s.runUntilSent(s.n(1), wire.KindPing)
		s.runFor(10 * ms) // No regular heartbeat is under way, or due.
		p, read := s.n(1).process, new(reply)
		p.input(func() { p.replica.Read(&replica.Read{Done: func(err error) { read.err, read.came = err, true }}) })
		s.runUntilSent(s.n(1), wire.KindPing)
		var asked []*process
		for i, end := range p.ends {
			if end.leaving != nil && len(end.leaving.frames) > 0 {
				asked = append(asked, s.machines[i].process)
			}
		}
		if len(asked) != 1 {
			s.failf("%d peers are asked", len(asked))
		}
		asked[0].paused = true
		s.expect("the other peer's answer", 15*ms, func() bool { return read.came })
		s.must(read.err)
	})
}
