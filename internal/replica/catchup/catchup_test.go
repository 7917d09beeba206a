package catchup

import (
	"iter"
	"slices"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/election"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/node/wal"
	"github.com/latchkey-kv/latchkey/internal/replica/durable"
	"github.com/latchkey-kv/latchkey/internal/tests/memdisk"
	"github.com/latchkey-kv/latchkey/internal/wire"
	"github.com/latchkey-kv/latchkey/store"
)

const selfID, peerID = 1, 2

// A rig is an empty node, beside a member that has applied revisions 1 to 3.
type rig struct {
	*Learner
	t    *testing.T
	now  cluster.Instant
	peer *store.Store
	feed *Feed
	// pushes are on their way to the node.
	pushes             []*wire.History
	served             time.Duration
	forming, restoring bool
}

func (r *rig) Send(_ cluster.NodeID, m wire.Body) {
	switch m := m.(type) {
	case *wire.Follow:
		r.feed.OnFollow(selfID, m)
	case *wire.Took:
		r.feed.OnTook(selfID, m)
	case *wire.History:
		r.pushes = append(r.pushes, m)
	}
}

func (r *rig) Restore(cluster.NodeID, kv.Revision) { r.restoring = true }
func (r *rig) Served(d time.Duration)              { r.served += d }
func (r *rig) Forming() bool                       { return r.forming }
func (r *rig) Removed() bool                       { return false }
func (r *rig) Installed(cluster.Ballot)            {}
func (r *rig) Append([]byte)                       {}
func (r *rig) Trim(wal.Seq)                        {}
func (r *rig) Flush(*store.Flush)                  {}
func (r *rig) Applied(*kv.Update, kv.Outcome)      {}
func (r *rig) Fail(err error)                      { r.t.Fatal(err) }
func (r *rig) Hindmost() kv.Revision               { return 0 }

func (r *rig) Linked() iter.Seq[election.Node] {
	m := cluster.Member{Voter: cluster.Voter{ID: peerID}}
	view := &cluster.View{Ballot: cluster.Ballot{Epoch: 1}, Members: []cluster.Member{m}}
	return slices.Values([]election.Node{{Member: m, Status: &wire.Status{View: view, Applied: r.peer.Revision(), Serves: true}}})
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, peer: memdisk.Open(t, new(memdisk.Disk))}
	r.feed = NewFeed(r.peer, r.Send)
	for range 3 {
		r.write(0)
	}
	disk := durable.NewRecovery(memdisk.Open(t, new(memdisk.Disk)), "data").Resume(durable.Limits{FlushBytes: 1 << 20}, r, r, 0)
	r.Learner = New(cluster.Member{Voter: cluster.Voter{ID: selfID}}, r, r, disk, 1, 0)
	return r
}

// write has the member apply an update with a value of some size.
func (r *rig) write(bytes int) {
	at := r.peer.Revision() + 1
	u := &kv.Update{Epoch: 1, Revision: at, Accesses: []kv.Access{
		{Key: kv.Data.Key("k"), Read: at - 1, Effect: kv.Put, Record: kv.Record{Revision: at, Value: make([]byte, bytes)}},
	}}
	u.Seal()
	if _, err := r.peer.Apply(u); err != nil {
		r.t.Fatal(err)
	}
	r.feed.Applied(u)
}

// step lets both nodes settle, with the member's TTLs running.
func (r *rig) step() {
	r.now = r.now.Add(pushInterval)
	r.peer.Advance(pushInterval)
	r.Assess()
	r.Settle(r.now)
	if err := r.feed.Settle(r.now, r.peer.Revision(), true); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) deliver(wantApplied kv.Revision) {
	r.t.Helper()
	for _, m := range r.pushes {
		r.OnHistory(peerID, 1, m, r.now)
	}
	r.pushes = nil
	if r.disk.Applied() != wantApplied {
		r.t.Errorf("revision %d is applied, want %d", r.disk.Applied(), wantApplied)
	}
}

func TestANodeFollowsOnceItHasHadEverything(t *testing.T) {
	r := newRig(t)
	r.step()
	if r.CaughtUp(r.now) || r.Member(r.now) != 0 {
		t.Error("it is level before the first push")
	}
	r.deliver(3)
	r.write(0)
	r.step()
	r.deliver(4)
	if !r.CaughtUp(r.now) || r.Member(r.now) != peerID || r.Member(r.now.Add(2*patience)) != 0 {
		t.Error("it is not level, or stays so without a push")
	}
}

func TestAfterAPromiseOnlyTheBaseIsApplied(t *testing.T) {
	r := newRig(t)
	r.step()
	r.forming = true
	r.disk.Promise(2, func() {})
	r.deliver(0)
	v := &cluster.View{Ballot: cluster.Ballot{Epoch: 2}}
	r.Install(&wire.Install{View: v, Base: 2, Source: peerID}, nil)
	r.step()
	r.deliver(2)
	if r.disk.View() != v {
		t.Error("the view is not installed")
	}
}

func TestAHistoryThatIsGoneCallsForASnapshot(t *testing.T) {
	r := newRig(t)
	r.step()
	tooFar := r.OnHistory(peerID, 1, &wire.History{Stream: r.pushes[0].Stream, Gone: true}, r.now)
	r.step()
	if !tooFar || !r.restoring {
		t.Errorf("too far is %t and restoring %t", tooFar, r.restoring)
	}
}

func TestAskingAgainDoesNotWidenTheWindow(t *testing.T) {
	r := newRig(t)
	for range 8 {
		r.write(pushBytes)
	}
	for range 10 * patience / pushInterval {
		r.step()
	}
	if len(r.pushes) != windowBytes/pushBytes {
		t.Fatalf("%d pushes are under way", len(r.pushes))
	}
	r.deliver(7)
	for range 8 {
		r.step()
		for _, m := range r.pushes {
			r.OnHistory(peerID, 1, m, r.now)
		}
		r.pushes = nil
	}
	r.deliver(11)
}

func TestServiceTimeCountsOnlyFromAPushThatLeftNothingOut(t *testing.T) {
	r := newRig(t)
	r.write(pushBytes)
	r.write(0)
	r.step()
	r.step()
	r.deliver(5)
	if r.served != 0 {
		t.Errorf("%v is charged for the time in which the node was behind", r.served)
	}
	r.step()
	r.deliver(5)
	if r.served != pushInterval {
		t.Errorf("%v is charged, want %v", r.served, pushInterval)
	}
}

func TestAFollowerIsHeldHistoryButSetsNoPace(t *testing.T) {
	var e Escort
	follower := election.Node{Status: &wire.Status{Applied: 5, Behind: true, Pace: 1, NeverVotes: true}}
	e.Look(0, slices.Values([]election.Node{follower}))
	u := &kv.Update{Revision: 9}
	u.Seal()
	e.Applied(u, 0)
	if e.FreeAt() > 0 || e.Hindmost(9) != 5 {
		t.Errorf("writes wait until %v, and the history is held after %d", e.FreeAt(), e.Hindmost(9))
	}
	e.Look(cluster.Instant(holdTime), slices.Values([]election.Node{}))
	if e.Hindmost(9) != 9 {
		t.Error("the history is held for a peer that is long gone")
	}
}
