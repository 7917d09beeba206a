package election

import (
	"slices"
	"testing"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

func TestViewAdoptsLongestHistoryAndLatestTails(t *testing.T) {
	type tail = []kv.Revision
	type disk struct {
		logEpoch cluster.Epoch
		applied  kv.Revision
		tail     tail
	}
	for name, test := range map[string]struct {
		disks  [3]disk
		source cluster.NodeID
		tail   tail
	}{
		"tails are merged in stamp order": {
			[3]disk{{5, 10, tail{30, 40}}, {5, 9, tail{10, 20, 40}}, {5, 9, nil}}, 1, tail{20, 30, 40}},
		"what one has applied leaves the tail": {
			[3]disk{{5, 10, tail{20, 30, 40}}, {5, 30, nil}, {5, 20, tail{30}}}, 2, tail{40}},
		"the tail of a lower log epoch is dropped": {
			[3]disk{{5, 10, tail{30}}, {4, 9, tail{20}}, {4, 9, tail{20, 40}}}, 1, tail{30}},
		"the history of a lower log epoch counts": {
			[3]disk{{4, 20, tail{25}}, {5, 10, tail{20, 30}}, {5, 10, nil}}, 1, tail{30}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 3)
			for i, h := range w.hosts {
				d, view := test.disks[i], *h.state.View
				view.Epoch, h.state.View, h.state.Applied = d.logEpoch, &view, d.applied
				for _, revision := range d.tail {
					h.tail = append(h.tail, &kv.Update{Epoch: d.logEpoch, Revision: revision})
				}
			}
			w.start(1, 2, 3)
			w.untilView(1, 2, 3)
			base := test.disks[test.source-1].applied
			for _, h := range w.hosts {
				var got tail
				for _, u := range h.tail {
					got = append(got, u.Revision)
				}
				if h.install.Source != test.source || h.install.Base != base || !slices.Equal(got, test.tail) {
					t.Errorf("node %d installed the history of node %d up to %d and then %v, want node %d, %d and %v",
						h.self.ID, h.install.Source, h.install.Base, got, test.source, base, test.tail)
				}
			}
		})
	}
}

func TestViewWaitsForAllToInstallAndThenDropsLaggard(t *testing.T) {
	w := newWorld(t, 3)
	w.host(1).installHangs = true
	w.start(1, 2, 3)
	w.untilView(2, 3)
	w.wantViews("proposed", w.proposed, ids{1, 2, 3}, ids{2, 3})
	w.wantViews("activated", w.activated, ids{2, 3})
}
