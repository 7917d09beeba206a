package election

import (
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
)

func (w *world) wantLastElection(reason cluster.Reason, of ...cluster.NodeID) {
	w.t.Helper()
	for _, id := range of {
		if got := w.host(id).won; got.Cause.Reason != reason || got.Took <= 0 || got.Took >= longStall {
			w.t.Errorf("node %d tells of an election of %v, because %s; want a short one for the reason %s", id, got.Took, got.Cause, reason)
		}
	}
}

func TestAnElectionAfterAnOutageHasItsOwnCauseAndLength(t *testing.T) {
	w := newWorld(t, 3)
	w.start(1, 2, 3)
	w.untilView(1, 2, 3)
	w.crash(3)
	w.untilView(1, 2)
	w.wantLastElection(cluster.LinkBroken, 1, 2)
	w.crash(1)
	w.run(12 * time.Second)
	w.start(1)
	w.untilView(1, 2)
	w.wantLastElection(cluster.Majority, 1, 2)
}

func TestTimeOutsideTheViewIsNoPartOfAnElection(t *testing.T) {
	for _, outsider := range (ids{1, 3}) {
		w := newWorld(t, 3)
		w.start(1, 2, 3)
		w.untilView(1, 2, 3)
		w.cuts = []link{{outsider, 2}, {outsider, 4 - outsider}}
		w.run(12 * time.Second)
		w.cuts = nil
		w.untilView(1, 2, 3)
		w.wantLastElection(cluster.Joining, 1, 2, 3)
	}
}
