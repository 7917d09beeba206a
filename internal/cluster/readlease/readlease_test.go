package readlease

import (
	"slices"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/wire"
)

var a, b, c = cluster.Member{Voter: cluster.Voter{ID: 1}}, cluster.Member{Voter: cluster.Voter{ID: 2}}, cluster.Member{Voter: cluster.Voter{ID: 3}}

var view = &cluster.View{
	Ballot: cluster.Ballot{Epoch: 5}, Members: []cluster.Member{a, b, c},
	Roster:   cluster.Roster{Voters: []cluster.Voter{a.Voter, b.Voter, c.Voter}},
	Settings: cluster.Settings{ReadLease: 100}, Grace: 300,
}

func TestLedgerAssumesGrantsAfterRestartAndNeverShortensOne(t *testing.T) {
	l := NewLedger(view, 1000)
	l.Grant(Lease{a.Voter, 6, 1100}, 1000)
	l.Grant(Lease{b.Voter, 6, 1400}, 1000)
	want := []wire.ReadLease{{Holder: a.Voter, Epoch: 6, Left: 1}, {Holder: b.Voter, Epoch: 6, Left: 101}, {Holder: c.Voter, Epoch: 5, Left: 1}}
	if got := l.Running(1299); !slices.Equal(got, want) {
		t.Errorf("the leases are %v, want %v", got, want)
	}
	if got := l.Running(1400); got != nil {
		t.Errorf("the leases %v outlast their time", got)
	}
}

func TestOnlyItsHolderGivesUpALease(t *testing.T) {
	for name, test := range map[string]struct {
		from cluster.Voter
		in   cluster.Epoch
		want cluster.Instant
	}{
		"the holder is still in the view": {a.Voter, 5, 700},
		"the holder is in no view":        {a.Voter, 0, cluster.LongAgo},
		"the holder has promised another": {a.Voter, 6, cluster.LongAgo},
		"another directory has its id":    {cluster.Voter{ID: 1, Dir: 9}, 0, 700},
	} {
		l := NewLedger(view, 0)
		l.Heard(test.from, &wire.Status{View: view, Ballot: cluster.Ballot{Epoch: test.in}})
		if got := l.Over([]Lease{{a.Voter, 5, 700}}); got != test.want {
			t.Errorf("%s: the lease is over at %d, want %d", name, got, test.want)
		}
	}
}

func TestHolderNeedsMajorityOfItsView(t *testing.T) {
	h, restarted := NewHolder(view, a), b
	restarted.Boot++
	h.Answered(b, &wire.Pong{SentAt: 1000, Vouches: 4, Grants: 100})
	h.Answered(restarted, &wire.Pong{SentAt: 1000, Vouches: 5, Grants: 100})
	if h.Until() > 0 {
		t.Fatalf("strangers to the view gave a lease until %d", h.Until())
	}
	h.Answered(b, &wire.Pong{SentAt: 1000, Vouches: 5})
	if h.Vouched() != 1000 || h.Until() > 0 {
		t.Fatalf("an answer without a grant vouched for %d, with a lease until %d; want 1000 and none", h.Vouched(), h.Until())
	}
	h.Answered(c, &wire.Pong{SentAt: 900, Vouches: 5, Grants: 100})
	if h.Vouched() != 1000 || h.Until() != 990 {
		t.Errorf("vouched for at %d, with a lease until %d; want 1000 and 990", h.Vouched(), h.Until())
	}
}

func TestLengthFollowsRoundTripsUpToTheViewsBound(t *testing.T) {
	for roundTrip, want := range map[time.Duration]time.Duration{1: 100, 50: 160, 500: 300} {
		if got := Length(view, roundTrip, 10); got != want {
			t.Errorf("at a round trip of %d the lease is %d, want %d", roundTrip, got, want)
		}
	}
	if got := Allowed(&cluster.View{Grace: 300}, 100); got != 0 {
		t.Errorf("a view without leases allows one of %d", got)
	}
}
