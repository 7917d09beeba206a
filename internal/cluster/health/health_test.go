package health

import (
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/wire"
)

// trio returns node 1's monitor in an active view with nodes 2 and 3, which have just answered.
func trio() (*Monitor, *cluster.View) {
	m, v := NewMonitor(cluster.Voter{ID: 1}, false, cluster.Roster{}, 0), new(cluster.View)
	for id := cluster.NodeID(1); id <= 3; id++ {
		member := cluster.Member{Voter: cluster.Voter{ID: id}}
		v.Members, v.Roster.Voters = append(v.Members, member), append(v.Roster.Voters, member.Voter)
		if id != 1 {
			m.Connect(member)
			m.Heard(id, &wire.Status{Fit: true})
			m.Answered(id, 0)
		}
	}
	m.ViewPromised(v)
	m.ViewBegan()
	return m, v
}

// pass lets time go by in steps too short to be a pause.
func (m *Monitor) pass(d time.Duration) {
	for end := m.now.Add(d); m.now < end; {
		m.Advance(min(end, m.now.Add(HeartbeatInterval)), cluster.Never)
	}
}

func TestJudgement(t *testing.T) {
	const sound = ""
	retry := func(m *Monitor) {
		v := m.view
		for _, reason := range []cluster.Reason{cluster.Joining, cluster.Timeout} {
			m.ViewEnded(cluster.Cause{Reason: reason, Node: 3})
			m.ViewPromised(v)
		}
	}
	for name, test := range map[string]struct {
		before  func(*Monitor)
		silence time.Duration
		want    string
	}{
		"a short silence":            {func(*Monitor) {}, progressTimeout, sound},
		"a long silence":             {func(*Monitor) {}, progressTimeout + 1, "no_progress"},
		"serf's word alone":          {func(m *Monitor) { m.Suspect(2) }, linkTimeout, sound},
		"serf's word and silence":    {func(m *Monitor) { m.Suspect(2) }, linkTimeout + 1, "serf_failure"},
		"an answer overrules serf":   {func(m *Monitor) { m.Suspect(2); m.Answered(2, 0) }, linkTimeout + 1, sound},
		"this node stood still":      {func(m *Monitor) { m.Advance(cluster.Instant(time.Minute), 0) }, linkTimeout - 1, sound},
		"and then heard nothing":     {func(m *Monitor) { m.Advance(cluster.Instant(time.Minute), 0) }, linkTimeout, "no_progress"},
		"a proposal ran out of time": {retry, 2 * progressTimeout, sound},
		"and then a view began":      {func(m *Monitor) { retry(m); m.ViewBegan() }, progressTimeout + 1, "no_progress"},
		"a slow disk":                {func(m *Monitor) { m.Heard(2, &wire.Status{SlowDisk: true, Fit: true}) }, 0, sound},
		"a stalled disk":             {func(m *Monitor) { m.Heard(2, &wire.Status{SlowDisk: true}) }, 0, "disk"},
	} {
		t.Run(name, func(t *testing.T) {
			m, _ := trio()
			test.before(m)
			m.pass(test.silence)
			got := sound
			if reason, failed := m.Judge(2, true); failed {
				got = reason.String()
			}
			if got != test.want {
				t.Errorf("node 2 is judged %q, want %q", got, test.want)
			}
		})
	}
}

func TestLinkNeedsRecentAnswerOnPresentConnection(t *testing.T) {
	m, v := trio()
	m.Disconnect(3)
	m.Connect(v.Members[2])
	m.Heard(3, new(wire.Status))
	m.pass(linkTimeout)
	if !m.Linked(2) || m.Linked(3) {
		t.Errorf("linked to node 2: %t, to node 3: %t; want node 2 alone", m.Linked(2), m.Linked(3))
	}
	m.pass(1)
	if m.Linked(2) {
		t.Error("a silent link still counts")
	}
}

func TestViewServesUnlessMostLogsAreSlow(t *testing.T) {
	for ownDiskSlow, want := range map[bool]cluster.Instant{false: cluster.Instant(linkTimeout), true: cluster.LongAgo} {
		m, _ := trio()
		m.NoteDisk(&wire.Status{SlowDisk: true, SlowLog: ownDiskSlow})
		m.Heard(2, &wire.Status{SlowDisk: true, SlowLog: true})
		if got := m.Verdict().ServingUntil; got != want {
			t.Errorf("with its own disk slow: %t, it serves until %d, want %d", ownDiskSlow, got, want)
		}
	}
}

func TestShunningDoublesForFailuresAlone(t *testing.T) {
	m, _ := trio()
	for i, step := range []struct {
		reason cluster.Reason
		want   time.Duration
	}{
		{cluster.LinkBroken, minBackoff}, {cluster.Joining, 0}, {cluster.DiskTrouble, 2 * minBackoff},
		{cluster.Left, minBackoff}, {cluster.NoProgress, 4 * minBackoff},
		{cluster.SlowLink, 8 * minBackoff}, {cluster.SlowDisk, 16 * minBackoff}, {cluster.SlowDisk, 32 * minBackoff}, {cluster.Overdue, maxBackoff},
	} {
		m.ViewEnded(cluster.Cause{Reason: step.reason, Node: 2})
		began := m.now
		for m.Shuns(2) {
			m.pass(time.Millisecond)
		}
		if got := m.now.Since(began); got != step.want {
			t.Errorf("step %d, %s: shunned for %v, want %v", i, step.reason, got, step.want)
		}
	}
}

func TestViewsThatFailToFormAreNoRelapses(t *testing.T) {
	m, v := trio()
	for range 8 {
		m.ViewEnded(cluster.Cause{Reason: cluster.SlowDisk, Node: 2})
		m.pass(minLaggardTerm / 2)
		m.ViewPromised(v)
	}
	m.pass(minLaggardTerm / 2)
	if m.Shuns(2) {
		t.Errorf("node 2 has never returned, and its term has grown to %v", m.peer(2).probation.term)
	}
}
