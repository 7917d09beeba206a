package health

import (
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/wire"
)

const ms = time.Millisecond

// probe asks nodes 2 and 3, has node 2 answer, and returns the heartbeat's time.
func (m *Monitor) probe(roundTrip time.Duration) cluster.Instant {
	m.pass(ms)
	sentAt := m.now
	m.Asked(2, sentAt)
	m.Asked(3, sentAt)
	m.pass(roundTrip)
	m.Answered(2, sentAt)
	return sentAt
}

// rounds has node 3 answer so much after node 2, again and again.
func (m *Monitor) rounds(span, roundTrip, later time.Duration) {
	for end := m.now.Add(span); m.now < end; {
		sentAt := m.probe(roundTrip)
		m.pass(later)
		m.Answered(3, sentAt)
		m.Beat()
	}
}

func (m *Monitor) judgement(waiting bool) string {
	if reason, failed := m.Judge(3, waiting); failed {
		return reason.String()
	}
	return ""
}

func TestWhenAMemberIsOverdue(t *testing.T) {
	for name, test := range map[string]struct {
		before    func(*Monitor)
		roundTrip time.Duration
		want      time.Duration
	}{
		"on a quick network": {func(*Monitor) {}, 0, basePatience},
		"on a slow one":      {func(*Monitor) {}, 100 * ms, basePatience + 100*ms},
		"after jitter":       {func(m *Monitor) { m.rounds(1, 0, 32*ms) }, 0, 64 * ms},
		"long after jitter":  {func(m *Monitor) { m.rounds(1, 0, 32*ms); m.rounds(3*peakMemory, 0, 0) }, 0, basePatience},
		"after a freeze":     {func(m *Monitor) { m.rounds(1, 0, 200*ms) }, 0, basePatience},
	} {
		t.Run(name, func(t *testing.T) {
			m, _ := trio()
			test.before(m)
			m.probe(test.roundTrip)
			began := m.now
			for m.judgement(true) == "" {
				m.pass(ms)
			}
			if took := m.now.Since(began); (took-test.want).Abs() > 2*ms || m.judgement(true) != "overdue" || m.judgement(false) != "" {
				t.Errorf("after %v it is %q, and %q with nothing waiting; want overdue after %v", took, m.judgement(true), m.judgement(false), test.want)
			}
		})
	}
}

func TestANodeDiscountsItsOwnPause(t *testing.T) {
	m, _ := trio()
	m.probe(0)
	m.Advance(m.now.Add(150*ms), m.now.Add(5*ms))
	if got := m.lateness(m.peer(3)); got != 5*ms {
		t.Errorf("node 3 is %v late, want the 5ms for which this node was awake", got)
	}
}

func TestWhichRoundTripsMakeALaggard(t *testing.T) {
	for name, test := range map[string]struct {
		span, roundTrip, later time.Duration
		want                   string
	}{
		"far above a majority's":    {2 * lagTime, ms, 20 * ms, "slow_link"},
		"but briefly":               {lagTime / 2, ms, 20 * ms, ""},
		"many times, and not 5 ms":  {2 * lagTime, ms / 10, 4 * ms, ""},
		"20 ms, and not many times": {2 * lagTime, 20 * ms, 20 * ms, ""},
	} {
		m, _ := trio()
		m.rounds(test.span, test.roundTrip, test.later)
		if got := m.judgement(false); got != test.want {
			t.Errorf("%s: node 3 is judged %q, want %q", name, got, test.want)
		}
	}
}

func TestWhichDelaysMakeALaggard(t *testing.T) {
	for name, test := range map[string]struct {
		// Node 3 is 50 ms late after each gap. This node then pauses, and node 2 is late.
		gap, pause, other time.Duration
		want              string
	}{
		"frequent ones":              {gap: 100 * ms, want: "slow_link"},
		"rare ones":                  {gap: 600 * ms},
		"while this node has pauses": {gap: 100 * ms, pause: 20 * ms},
		"while another is late, too": {gap: 100 * ms, other: 20 * ms},
	} {
		m, _ := trio()
		for range 100 {
			m.rounds(test.gap, ms, 0)
			m.rounds(1, 0, 50*ms)
			m.Advance(m.now.Add(test.pause), m.now)
			m.pass(ms)
			sentAt := m.now
			m.Asked(2, sentAt)
			m.Answered(3, sentAt)
			m.pass(test.other)
			m.Answered(2, sentAt)
		}
		if got := m.judgement(false); got != test.want {
			t.Errorf("%s: node 3 is judged %q, want %q", name, got, test.want)
		}
	}
}

func TestADiskIsALaggardOnlyBesideSoundOnes(t *testing.T) {
	m, _ := trio()
	m.Heard(3, &wire.Status{Fit: true, Backlog: wire.BacklogFull})
	if v := m.Verdict(); m.judgement(false) != "slow_disk" || v.Backlog != wire.BacklogFull || v.ServingUntil > m.now {
		t.Errorf("node 3 is judged %q, and the view %+v", m.judgement(false), v)
	}
	m.NoteDisk(&wire.Status{Backlog: wire.BacklogHalf})
	m.NoteDisk(new(wire.Status))
	if got := m.judgement(false); got != "" {
		t.Errorf("node 3 is judged %q, though this node's disk has only just caught up", got)
	}
}

func TestANodeBelievesItsOwnMeasurement(t *testing.T) {
	m, _ := trio()
	accusation := cluster.Cause{Reason: cluster.Overdue, Node: 2}
	if got := m.Review(accusation); got != accusation {
		t.Errorf("with no evidence of its own, it finds that %s", got)
	}
	m.probe(0)
	m.pass(basePatience)
	if got := m.Review(accusation); got.Node != 3 {
		t.Errorf("with node 3 overdue, it finds that %s", got)
	}
}

// A joint view that is abandoned has its newcomer vote for a moment.
func TestANodeThatStopsVotingIsNotLateForEver(t *testing.T) {
	m, v := trio()
	m.rounds(2*lagTime, ms, 20*ms)
	sentAt := m.probe(0)
	m.pass(2 * basePatience)
	without := *v
	without.Members, without.Roster.Voters = v.Members[:2], v.Roster.Voters[:2]
	m.ViewPromised(&without)
	m.Answered(3, sentAt)
	m.ViewPromised(v)
	if got := m.judgement(true); got != "" {
		t.Errorf("node 3 has answered, and is judged %q", got)
	}
}
