package election

import (
	"fmt"
	"slices"
	"testing"

	"github.com/latchkey-kv/latchkey/internal/cluster"
)

// wantRosters compares the rosters of all activated views. A joint one reads "[1 2]+[1 2 3]".
func (w *world) wantRosters(want ...string) {
	w.t.Helper()
	var got []string
	for _, v := range w.activated {
		text := fmt.Sprint(v.Roster.IDs())
		if v.Roster.Joint() {
			text += fmt.Sprint("+", cluster.Roster{Voters: v.Roster.Next}.IDs())
		}
		got = append(got, text)
	}
	if !slices.Equal(got, want) {
		w.t.Errorf("the rosters were %q, want %q", got, want)
	}
}

// wipe gives a node that is down an empty data directory.
func (h *host) wipe() {
	h.self.Dir++
	h.state = Condition{View: new(cluster.View), CaughtUp: true}
}

// The nodes have installed a joint view, but none knows that it was active. So
// the next view is joint again.
func TestJointRosterNeedsBothMajorities(t *testing.T) {
	for name, test := range map[string]struct {
		up   ids
		want []string
	}{
		"the old majority alone": {up: ids{1, 2, 4}},
		"the new majority alone": {up: ids{3, 4, 5}},
		"both":                   {up: ids{2, 3, 4}, want: []string{"[1 2 3]+[3 4 5]", "[3 4 5]", "[3 4 5]"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 5)
			w.host(1).state.View.Roster = cluster.Roster{Voters: voters(1, 2, 3), Next: voters(3, 4, 5)} // All share that view.
			w.start(test.up...)
			w.run(ages)
			// Node 2 is needed to install the new roster, and one more view lets it go.
			w.wantRosters(test.want...)
		})
	}
}

func TestRosterChangesThroughJointView(t *testing.T) {
	w := newWorld(t, 3)
	w.start(1, 2, 3)
	w.untilView(1, 2, 3)
	w.host(2).elector.Wish(cluster.Change{ID: 1, Remove: true})
	w.run(ages)
	w.wantRosters("[1 2 3]", "[1 2 3]+[2 3]", "[2 3]")
}

func TestWipedNodeHasNoVoteUntilOthersSwapItIn(t *testing.T) {
	w := newWorld(t, 3)
	w.host(3).wipe()
	w.start(2, 3)
	w.run(ages)
	w.wantViews("proposed", w.proposed)

	w.start(1)
	w.run(ages)
	last := w.activated[len(w.activated)-1]
	if last.Roster.Joint() || !last.Roster.Has(w.host(3).self.Voter) || !last.Has(w.host(3).self) {
		t.Errorf("the last view is %+v, want node 3's new directory in it", last)
	}
}

func TestFoundingTakesAllNodes(t *testing.T) {
	w := newWorld(t, 3)
	for _, h := range w.hosts {
		h.wipe()
	}
	w.start(2, 3)
	w.run(ages)
	w.wantRosters()

	w.start(1)
	w.run(ages)
	w.wantRosters("[1 2 3]")
}
