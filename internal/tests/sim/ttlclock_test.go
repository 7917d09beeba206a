package sim

import (
	"fmt"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// timeTTLs returns how long something took, and the least and the most that any node's TTLs ran meanwhile.
func (s script) timeTTLs(during func()) (took, least, most time.Duration) {
	began, clocks := s.now, make(map[cluster.NodeID]kv.ServiceTime)
	for _, m := range s.machines {
		clocks[m.id] = m.process.store.Clock()
	}
	during()
	least = time.Hour
	for _, m := range s.machines {
		ran := time.Duration(m.process.store.Clock() - clocks[m.id])
		least, most = min(least, ran), max(most, ran)
	}
	return s.now - began, least, most
}

func (s script) expectStillTTLs(during func()) {
	if took, _, most := s.timeTTLs(during); took < time.Second || most > 350*ms {
		s.failf("TTLs ran for %v of %v", most, took)
	}
}

// slowToApply makes a write that takes node 1 about 25 ms for each walk, and the others no time.
func (s script) slowToApply(walks int) command.Write {
	s.do(1, putMany("many/", 1000))
	s.n(1).process.store.SetSlice(1)
	txn := &command.Txn{Then: []command.Op{put("k", "v").Op}}
	for range walks {
		txn.If = append(txn.If, command.Condition{Span: kv.Data.Key("many/").AsPrefix(), Is: command.Greater})
	}
	return command.Write{Command: txn}
}

func TestTTLsStandStillOnAllNodesWhileOneMemberIsStalledInApplying(t *testing.T) {
	playWithFollowers(t, 3, 1, "central", func(s script) {
		slow := s.slowToApply(50)
		s.expectStillTTLs(func() { s.do(1, slow) })
		if took, least, _ := s.timeTTLs(func() { s.runFor(time.Second) }); least < took*8/10 {
			s.failf("afterwards they run for %v of %v", least, took)
		}
	})
}

func TestTTLsStandStillWhileAFollowerRepeatsAStallButNotForEver(t *testing.T) {
	playWithFollowers(t, 1, 1, "central", func(s script) {
		s.do(1, s.slowToApply(25))
		s.n(2).process.paused = true // Its turn with that update is long.
		s.expectStillTTLs(func() { s.runFor(time.Second) })
		if _, _, most := s.timeTTLs(func() { s.runFor(time.Second) }); most < 500*ms {
			s.failf("a frozen follower lets TTLs run for only %v", most)
		}
	})
}

func TestTTLsStandStillDuringOneLongTurn(t *testing.T) {
	playWithFollowers(t, 1, 1, "central", func(s script) {
		s.expectStillTTLs(func() {
			s.n(1).process.paused = true
			s.runFor(time.Second)
			s.n(1).resume()
			s.runFor(10 * ms)
		})
	})
}

func TestTTLsRunUnderSteadyLoad(t *testing.T) {
	play(t, 3, "central", func(s script) {
		slow := s.slowToApply(2)
		took, least, _ := s.timeTTLs(func() {
			next := s.send(1, slow)
			for range 20 { // One is always waiting.
				last := next
				next = s.send(1, slow)
				s.must(s.await(last).err)
			}
		})
		if least < took*9/10 {
			s.failf("TTLs ran for %v of %v", least, took)
		}
	})
}

func TestTTLsStandStillWhileARenewalWaitsForItsStripe(t *testing.T) {
	play(t, 3, "central", func(s script) {
		token := s.do(1, command.Write{Command: &command.Acquire{Name: "l", TTL: time.Second}}).Holder.Token
		// It gathers its stripes one by one, and the lock's is its first.
		wide, fence := gathering(), command.Fence{Lock: "l", Token: token}
		for i := 0; len(wide.Then) < 250; i++ {
			if key := fmt.Sprint(i); kv.StripeOf(key) > kv.StripeOf("l") {
				wide.Then = append(wide.Then, put(key, "").Op)
			}
		}
		s.latency = 5 * ms
		s.send(1, command.Write{Command: wide, Fence: fence})
		s.runFor(50 * ms)
		s.expectStillTTLs(func() {
			if refusal := s.do(2, command.Write{Command: &command.Renew{Name: "l", Token: token}}).Refusal; refusal != command.Accepted {
				s.failf("the renewal is refused with %d", refusal)
			}
		})
	})
}

func TestARenewalPassesAQueueOfSmallWrites(t *testing.T) {
	play(t, 1, "central", func(s script) {
		s.oracle.unmodelled = true
		token := s.do(1, command.Write{Command: &command.Acquire{Name: "l", TTL: time.Minute}}).Holder.Token
		s.n(1).disk.slowBy = 20 * ms
		var last *reply
		for i := range 600 {
			last = s.send(1, command.Write{Command: put(fmt.Sprint(i), largestValue[:7<<10])})
		}
		s.do(1, command.Write{Command: &command.Renew{Name: "l", Token: token}})
		s.expect("the renewal has passed the queue", 0, func() bool { return !last.came })
	})
}
