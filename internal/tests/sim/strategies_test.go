package sim

import (
	"fmt"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/wire"
	"github.com/latchkey-kv/latchkey/lockmgr"
)

// contend has two clients on each of the given nodes increment one key, with no
// idempotency key and no repeat. The result stops them and checks the count.
func (s script) contend(nodes ...cluster.NodeID) (finish func()) {
	acknowledged, running, stop := 0, 0, false
	for _, id := range append(nodes, nodes...) {
		running++
		var next func()
		next = func() {
			s.attempt(s.n(id).process, increment("n"), time.Hour, func(_ command.Answer, err error) {
				acknowledged++
				if err != nil {
					s.failf("a write on n%d fails: %v", id, err)
				}
				if stop {
					running--
					return
				}
				next()
			})
		}
		next()
	}
	return func() {
		stop = true
		s.expect("the writes finish", 2*time.Second, func() bool { return running == 0 })
		s.expect(fmt.Sprint("a count of ", acknowledged), time.Second, func() bool { return s.value(nodes[0], "n") == fmt.Sprint(acknowledged) })
	}
}

func TestSwitchingStrategyUnderLoadFailsNoWrite(t *testing.T) {
	for _, from := range lockmgr.Names() {
		play(t, 3, from, func(s script) {
			finish := s.contend(1, 2, 3)
			for _, to := range lockmgr.Names() {
				for _, name := range []string{to, from} {
					settings := s.settings
					settings.Strategy = name
					s.n(1).configure(settings)
					s.n(2).configure(settings)
					s.expect("a view under "+name, time.Second, func() bool { return s.oracle.latest.Strategy == name })
					s.runFor(30 * time.Millisecond)
				}
			}
			finish()
		})
	}
}

func TestATieKeepsThePresentStrategy(t *testing.T) {
	play(t, 2, "central", func(s script) {
		settings := s.settings
		settings.Strategy = "lamport"
		s.expectViewChanges(0, func() {
			s.n(2).configure(settings)
			s.runFor(time.Second)
		})
	})
}

func TestEveryStrategyRecoversFromADeath(t *testing.T) {
	holds := func(s script, id cluster.NodeID) {
		for s.oracle.holders[hold{s.oracle.latest.Epoch, kv.StripeOf("n")}] != id {
			s.runFor(10 * time.Microsecond)
		}
	}
	// Each death returns the node that is to die now.
	deaths := map[string]func(script) cluster.NodeID{
		"requesting": func(s script) cluster.NodeID {
			s.send(2, increment("n"))
			s.runUntilSent(s.n(2), wire.KindLock)
			return 2
		},
		"holding the lock": func(s script) cluster.NodeID {
			s.send(2, increment("n"))
			holds(s, 2)
			return 2
		},
		"holding the token": func(s script) cluster.NodeID {
			s.do(2, increment("n"))
			return 2
		},
		"coordinating": func(s script) cluster.NodeID {
			s.send(1, increment("n"))
			holds(s, 1)
			return cluster.NodeID(len(s.machines))
		},
	}
	for _, strategy := range lockmgr.Names() {
		for name, death := range deaths {
			t.Run(strategy+"/"+name, func(t *testing.T) {
				for nodes := 3; nodes <= 7; nodes += 2 {
					play(t, nodes, strategy, func(s script) {
						s.crash(s.n(death(s)), reset)
						first, second := s.do(1, increment("n")), s.do(1, increment("n"))
						if number(second.Results[0].Value) <= number(first.Results[0].Value) {
							s.failf("the count goes from %s to %s", first.Results[0].Value, second.Results[0].Value)
						}
					})
				}
			})
		}
	}
}

func TestDelayBeyondItsBoundCostsSynchronizedClocksOnlyRetries(t *testing.T) {
	play(t, 3, timedStrategy, func(s script) {
		s.timely, s.latency = false, 40*time.Millisecond
		const rounds = 20
		for range rounds {
			for _, r := range []*reply{s.send(1, increment("n")), s.send(2, increment("n")), s.send(3, increment("n"))} {
				s.must(s.await(r).err)
			}
		}
		s.expect("a void update", 0, func() bool { return s.paths[pathLockFailure] > 0 })
		s.expect("every increment once", time.Second, func() bool { return s.value(1, "n") == fmt.Sprint(3*rounds) })
	})
}
