package sim

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/wire"
)

// A script is a world with no faults or clients but those that a test tells of.
// The oracle watches as always. Seeds drift as the code changes; scripts stay.
type script struct{ *world }

// play runs a story on a cluster that has formed, under several timings.
func play(t *testing.T, nodes int, strategy string, story func(script)) {
	t.Helper()
	playWithFollowers(t, nodes, 0, strategy, story)
}

func playWithFollowers(t *testing.T, nodes, followers int, strategy string, story func(script)) {
	t.Helper()
	playIn(t, scenario{founders: nodes, followers: followers}, strategy, story)
}

func playIn(t *testing.T, stage scenario, strategy string, story func(script)) {
	t.Helper()
	stage.latency, stage.diskLatency, stage.timely, stage.encoded = 200*time.Microsecond, time.Millisecond, true, true
	stage.settings = cluster.Settings{Strategy: strategy, MaxDelay: 5 * time.Millisecond, ReadLease: 40 * time.Millisecond}
	for seed := range Seed(3) {
		var log strings.Builder
		s := script{newWorld(seed, stage, &log)}
		err := s.guard(func() {
			s.heal(s.machines)
			s.awaitPeace()
			story(s)
		})
		if err != nil {
			t.Fatalf("%v\n%s", err, &log)
		}
	}
}

func (s script) n(id cluster.NodeID) *machine { return s.machines[id-1] }

func (s script) expect(what string, limit time.Duration, holds func() bool) {
	if !s.runUntil(limit, holds) {
		s.failf("expected within %v: %s%s", limit, what, s.reasons())
	}
}

// expectView waits for a view of exactly these members to be active on them all.
func (s script) expectView(limit time.Duration, members ...cluster.NodeID) {
	s.expect(fmt.Sprint("a view of ", members), limit, func() bool {
		return !slices.ContainsFunc(members, func(id cluster.NodeID) bool {
			p := s.n(id).process
			return p == nil || p.view == nil || !slices.Equal(p.view.IDs(), members)
		})
	})
}

func (s script) expectViewChanges(want int, during func()) {
	before := len(s.oracle.views)
	during()
	if len(s.oracle.views)-before != want {
		s.failf("%d view changes, want %d", len(s.oracle.views)-before, want)
	}
}

// A reply is filled in when its write is answered.
type reply struct {
	command.Answer
	err  error
	came bool
}

func (s script) send(id cluster.NodeID, w command.Write) *reply {
	r := new(reply)
	s.attempt(s.n(id).process, w, time.Hour, func(a command.Answer, err error) { *r = reply{a, err, true} })
	return r
}

func (s script) await(r *reply) *reply {
	s.expect("an answer", 5*time.Second, func() bool { return r.came })
	return r
}

func (s script) do(id cluster.NodeID, w command.Write) command.Answer {
	r := s.await(s.send(id, w))
	if r.err != nil {
		s.failf("n%d: %v", id, r.err)
	}
	return r.Answer
}

func (s script) value(id cluster.NodeID, key string) string {
	r, _, err := s.n(id).process.store.Get(kv.Data.Key(key))
	s.must(err)
	return string(r.Value)
}

func increment(key string) command.Write {
	return command.Write{Command: &command.Single{Op: command.Op{Kind: command.Add, Key: key, By: 1}}}
}

// runUntilSent lets time pass until a machine has a message of some kind on its way.
func (s script) runUntilSent(from *machine, kind wire.Kind) {
	underWay := func(end linkEnd) bool {
		return end.leaving != nil && slices.ContainsFunc(end.leaving.frames, func(f frame) bool {
			return slices.ContainsFunc(f.messages, func(m wire.Message) bool { return m.Body.Kind() == kind })
		})
	}
	for end := s.now + 5*time.Second; !slices.ContainsFunc(from.process.ends, underWay); s.runFor(10 * time.Microsecond) {
		if s.now > end {
			s.failf("n%d sends no %s", from.id, kind)
		}
	}
}
