package order

import (
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/wire"
)

const epoch = 7

// pending returns the first of three members, with an update of the second.
func pending() (*Tracker, *kv.Update) {
	v := &cluster.View{Ballot: cluster.Ballot{Epoch: epoch}}
	for id := range cluster.NodeID(3) {
		voter := cluster.Voter{ID: id + 1}
		v.Members, v.Roster.Voters = append(v.Members, cluster.Member{Voter: voter}), append(v.Roster.Voters, voter)
	}
	t, u := New(v, 0), &kv.Update{Epoch: epoch, Revision: kv.Stamp(5, 1)}
	t.Received(u.Revision, 0)
	return t, u
}

func ack(received, durable kv.Revision) *wire.Ack {
	return &wire.Ack{Received: []kv.Revision{0, received, 0}, Durable: []kv.Revision{0, durable, 0}}
}

func TestAnUpdateNeedsEveryMemberAndAMajorityOfDisks(t *testing.T) {
	tracker, u := pending()
	r := u.Revision
	tracker.Stored([]*kv.Update{u}, 0)
	tracker.OnAck(1, ack(r, r))
	if tracker.Stable(r) {
		t.Error("it is stable before the third member has it")
	}

	tracker, u = pending()
	tracker.OnAck(2, ack(r, r))
	tracker.Stored([]*kv.Update{{Epoch: epoch - 1, Revision: r}}, 0)
	if tracker.Stable(r) {
		t.Error("it is stable on one disk, beside an earlier view's update on another")
	}
	tracker.Stored([]*kv.Update{u}, 0)
	if !tracker.Stable(r) || tracker.Stable(kv.Stamp(6, 1)) {
		t.Error("it alone should be stable")
	}
}

func TestAnAcknowledgementWaitsBrieflyForTheDisk(t *testing.T) {
	tracker, u := pending()
	soon, late := cluster.Instant(time.Millisecond), cluster.Instant(ackDelay)
	if m := tracker.Acknowledge(soon, 0); m != nil {
		t.Errorf("%+v does not wait", m)
	}
	if m := tracker.Acknowledge(late, 0); m == nil || m.Received[1] != u.Revision || m.Durable[1] != 0 {
		t.Errorf("after the delay: %+v", m)
	}
	tracker.Stored([]*kv.Update{u}, late)
	if m := tracker.Acknowledge(late, cluster.Never); m == nil || m.Durable[1] != u.Revision {
		t.Errorf("after the fsync: %+v", m)
	}
}

func TestAnUpdateOutOfOrderIsABug(t *testing.T) {
	tracker, u := pending()
	defer func() {
		if recover() == nil {
			t.Error("it was taken twice")
		}
	}()
	tracker.Received(u.Revision, 0)
}
