package catchup

import (
	"iter"
	"slices"
	"testing"

	"github.com/latchkey-kv/latchkey/election"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/replica/durable"
	"github.com/latchkey-kv/latchkey/internal/tests/memdisk"
	"github.com/latchkey-kv/latchkey/internal/wal"
	"github.com/latchkey-kv/latchkey/internal/wire"
	"github.com/latchkey-kv/latchkey/store"
)

const peerID = 2

// A rig is an empty node, beside a peer that has applied revisions 1 to 3.
type rig struct {
	*Learner
	t         *testing.T
	peer      *store.Store
	asked     []*wire.Fetch
	forming   bool
	restoring bool
}

func (r *rig) Send(_ cluster.NodeID, m wire.Body)  { r.asked = append(r.asked, m.(*wire.Fetch)) }
func (r *rig) Restore(cluster.NodeID, kv.Revision) { r.restoring = true }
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
	n := election.Node{Status: &wire.Status{View: &cluster.View{Ballot: cluster.Ballot{Epoch: 1}}, Applied: r.peer.Revision()}}
	n.ID = peerID
	return slices.Values([]election.Node{n})
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, peer: memdisk.Open(t, new(memdisk.Disk))}
	for revision := range kv.Revision(3) {
		u := &kv.Update{Epoch: 1, Revision: revision + 1}
		u.Seal()
		if _, err := r.peer.Apply(u); err != nil {
			t.Fatal(err)
		}
	}
	r.Learner = New(r, r, durable.NewRecovery(memdisk.Open(t, new(memdisk.Disk)), "data").Resume(durable.Limits{FlushBytes: 1 << 20}, r, r, 0))
	return r
}

func (r *rig) answer(wantApplied kv.Revision) {
	r.t.Helper()
	reply, err := Serve(r.peer, r.asked[len(r.asked)-1])
	r.OnHistory(peerID, reply)
	if err != nil || r.disk.Applied() != wantApplied {
		r.t.Errorf("revision %d is applied, want %d (%v)", r.disk.Applied(), wantApplied, err)
	}
}

func TestANodeIsCaughtUpOnceItHasHadEverything(t *testing.T) {
	r := newRig(t)
	r.Assess()
	r.Settle(0)
	r.Settle(0)
	if r.CaughtUp(0) || len(r.asked) != 1 {
		t.Errorf("it has asked %d times, and caught up is %t", len(r.asked), r.CaughtUp(0))
	}
	r.answer(3)
	if !r.CaughtUp(0) {
		t.Error("it is not caught up")
	}
}

func TestAfterAPromiseOnlyTheBaseIsApplied(t *testing.T) {
	r := newRig(t)
	r.Settle(0)
	r.forming = true
	r.disk.Promise(2, func() {})
	r.answer(0)
	v := &cluster.View{Ballot: cluster.Ballot{Epoch: 2}}
	r.Install(&wire.Install{View: v, Base: 2, Source: peerID}, nil)
	r.Settle(0)
	r.answer(2)
	if r.disk.View() != v {
		t.Error("the view is not installed")
	}
}

func TestAHistoryThatIsGoneCallsForASnapshot(t *testing.T) {
	r := newRig(t)
	r.Settle(0)
	tooFar := r.OnHistory(peerID, &wire.History{Gone: true})
	r.Settle(0)
	if !tooFar || !r.restoring || len(r.asked) != 1 {
		t.Errorf("too far is %t and restoring %t, after %d fetches", tooFar, r.restoring, len(r.asked))
	}
}
