package election

import (
	"testing"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/cluster/health"
)

// There is one proposal at most, since lower ids leave it to the highest.
func TestHighestFitNodeProposesLargestFullyLinkedSet(t *testing.T) {
	all := ids{1, 2, 3, 4, 5}
	for name, test := range map[string]struct {
		up, behind, stalled ids
		cuts                []link
		want                []ids
	}{
		"all are up":                     {up: all, want: []ids{all}},
		"a bare majority":                {up: ids{1, 2, 4}, want: []ids{{1, 2, 4}}},
		"a minority":                     {up: ids{4, 5}},
		"a cut link costs the lower id":  {up: all, cuts: []link{{2, 3}}, want: []ids{{1, 3, 4, 5}}},
		"size counts for more than ids":  {up: all, cuts: []link{{4, 1}, {4, 2}}, want: []ids{{1, 2, 3, 5}}},
		"the highest has no majority":    {up: all, cuts: []link{{5, 1}, {5, 2}, {5, 3}}, want: []ids{{1, 2, 3, 4}}},
		"a majority linked through one":  {up: ids{1, 2, 3}, cuts: []link{{1, 2}}},
		"the highest has a stalled disk": {up: all, stalled: ids{5}, want: []ids{{1, 2, 3, 4}}},
		"a node is behind":               {up: all, behind: ids{2}, want: []ids{{1, 3, 4, 5}}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 5)
			w.cuts = test.cuts
			for _, id := range test.behind {
				w.host(id).state.CaughtUp = false
			}
			for _, id := range test.stalled {
				w.host(id).state.DiskStalled = true
			}
			w.start(test.up...)
			w.run(ages)
			w.wantViews("proposed", w.proposed, test.want...)
			w.wantViews("activated", w.activated, test.want...)
		})
	}
}

func TestLowerIDStandsWhenHigherFallsSilent(t *testing.T) {
	w := newWorld(t, 3)
	w.host(3).promiseHangs = true
	w.start(1, 2, 3)
	w.until("node 2 to defer to node 3", func() bool { return w.host(2).elector.bully.awaited == 3 })
	w.cuts = []link{{3, 1}, {3, 2}}
	w.untilView(1, 2)
}

func TestMembersVoteOnStrategy(t *testing.T) {
	const present = "central"
	for name, test := range map[string]struct {
		votes []string
		want  string
	}{
		"the coordinator is outvoted": {[]string{"lamport", "lamport", present}, "lamport"},
		"one dissents":                {[]string{present, present, "lamport"}, present},
		"most, though not half":       {[]string{present, "lamport", "token-ring", "lamport"}, "lamport"},
		"a tie with the present one":  {[]string{"lamport", present, present, "lamport"}, present},
		"a tie between two others":    {[]string{"lamport", "token-ring", "token-ring", "lamport"}, present},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, cluster.NodeID(len(test.votes)))
			w.host(1).state.View.Strategy = present // All share that view.
			for i, h := range w.hosts {
				h.vote.Strategy = test.votes[i]
				w.start(h.self.ID)
			}
			w.until("a view", func() bool { return len(w.activated) > 0 })
			if got := w.activated[0].Strategy; got != test.want {
				t.Errorf("the votes %v chose %s, want %s", test.votes, got, test.want)
			}
		})
	}
}

// shun has one node alone put another on probation.
func (w *world) shun(by, id cluster.NodeID) {
	w.host(by).elector.health.ViewEnded(cluster.Cause{Reason: cluster.SlowLink, Node: id})
}

func TestAnOutsiderCannotGetInByLeavingOutTheMemberThatShunsIt(t *testing.T) {
	w := newWorld(t, 3)
	w.start(1, 2)
	w.untilView(1, 2)
	w.shun(1, 3)
	w.run(2 * health.HeartbeatInterval)
	w.start(3)
	w.run(2 * health.HeartbeatInterval)
	w.host(2).elector.End(cluster.Cause{Reason: cluster.NewSettings, Node: 2})
	w.until("another view", func() bool { return len(w.activated) > 1 })
	w.wantViews("activated", w.activated, ids{1, 2}, ids{1, 2})
}

func TestANodeThatIsLetInDoesNotRefuse(t *testing.T) {
	w := newWorld(t, 3)
	w.start(2, 3)
	w.untilView(2, 3)
	w.start(1)
	w.until("node 1 to be proposed", func() bool { return len(w.proposed) > 1 })
	w.shun(1, 3)
	w.until("another view", func() bool { return len(w.activated) > 1 })
	w.wantViews("proposed", w.proposed, ids{2, 3}, ids{1, 2, 3})
}
