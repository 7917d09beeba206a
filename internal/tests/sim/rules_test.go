package sim

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/wire"
)

func (s script) expectRules(want kv.Rules) {
	s.runFor(10 * time.Second)
	for _, m := range s.machines {
		if m.process != nil && m.process.store.Usage().Rules != want {
			s.failf("n%d does not have rules %d", m.id, want)
		}
	}
}

func (s script) restartUpgraded(id cluster.NodeID) {
	s.n(id).process.exit(reset)
	s.n(id).upgrade()
	s.n(id).start()
}

func TestTheRulesSwitchOnceEveryVoterAndFollowerKnowsThem(t *testing.T) {
	for voters, order := range map[int][]cluster.NodeID{3: {4, 1, 2, 3}, 2: {1, 2, 3}, 1: {1, 2}} {
		playIn(t, scenario{founders: voters, followers: 1, upgrades: true}, "central", func(s script) {
			for _, id := range order {
				s.do(1, increment("n"))
				s.expectRules(kv.OldRules)
				s.restartUpgraded(id)
			}
			s.expectRules(kv.NewRules) // With no client's write to bring them.
		})
	}
}

func TestAVoterThatIsDownKeepsTheOldRules(t *testing.T) {
	playIn(t, scenario{founders: 3, upgrades: true}, "central", func(s script) {
		s.n(3).process.exit(reset)
		s.restartUpgraded(1)
		s.restartUpgraded(2)
		s.expectRules(kv.OldRules)
		s.do(1, increment("n"))
		s.expectRules(kv.OldRules)
	})
}

func TestNoUpdateOutgrowsAFrame(t *testing.T) {
	play(t, 3, "central", func(s script) {
		var keep []command.Op
		for i := range 12 {
			s.do(1, command.Write{Command: put(fmt.Sprint(i), strings.Repeat("v", command.MaxValueBytes))})
			keep = append(keep, command.Op{Kind: command.Put, Key: fmt.Sprint(i), Leasing: command.Leasing{SameValue: true}})
		}
		if refusal := s.do(2, txnOf(keep...)).Refusal; refusal != command.NamesTooMuch {
			s.failf("refusal %d", refusal)
		}
		s.do(3, increment("n"))
	})
}

func TestAClusterStartsAgainWithAnOversizedUpdateInALog(t *testing.T) {
	play(t, 3, "central", func(s script) {
		last := s.do(1, increment("n")).Revision
		s.runFor(100 * ms)
		u := &kv.Update{Epoch: s.n(1).process.view.Epoch, Revision: kv.Stamp(last.Time()+1, 0), Accesses: []kv.Access{
			{Key: kv.Data.Key("huge"), Effect: kv.Put, Record: kv.Record{Value: make([]byte, wire.MaxFrameBytes)}},
		}}
		u.Seal()
		const recordUpdate = 3
		record := codec.Encoder([]byte{recordUpdate})
		kv.CodeUpdate(&record, &u)
		for _, m := range s.machines {
			m.process.exit(reset)
		}
		s.n(1).disk.store(record.Buffer())
		for _, m := range s.machines {
			m.start()
		}
		s.expectView(5*time.Second, 1, 2, 3)
		s.do(1, increment("n"))
		if s.value(1, "n") != "2" || s.value(1, "huge") != "" {
			s.failf("the counter is %s, or the update has been applied", s.value(1, "n"))
		}
	})
}
